"""A script that opens a workbook from standard input under a cap on memory, and prints each sheet before it.

calamine holds every cell between a sheet's corners, and aborts its process if it cannot.
"""

import io
import os
import resource
import sys
from contextlib import suppress

from python_calamine import CalamineWorkbook, SheetVisibleEnum

if __name__ == "__main__":
    most, wanted = int(sys.argv[1]), sys.argv[2:]
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # There is a lower cap already.
        resource.setrlimit(resource.RLIMIT_AS, (most, most))
    try:
        book, held = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read())), []
        for sheet in book.sheets_metadata:
            if sheet.name.casefold() in wanted or (not wanted and sheet.visible == SheetVisibleEnum.Visible):
                print(sheet.name, flush=True)
                held.append(book.get_sheet_by_name(sheet.name))
    except MemoryError:
        os.abort()
