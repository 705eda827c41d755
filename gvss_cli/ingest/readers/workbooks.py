"""Workbooks: .xlsx, .xlsb, .xls and .ods. Cells become the text that a CSV file would hold."""

import io
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, time, timedelta
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING

from gvss_cli.core.errors import InputError, suggest
from gvss_cli.core.text import listed
from gvss_cli.ingest.batch import Batch, Piece
from gvss_cli.ingest.mapping import DecimalMark, Mapping
from gvss_cli.ingest.readers import sheets
from gvss_cli.ingest.readers.sheets import Row
from gvss_cli.ingest.readers.stream import Stream
from gvss_cli.store.database import Database

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

# A zip archive, and the container of Office's older formats.
SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ROWS_PER_PIECE = 50_000


def pieces(stream: Stream, mapping: Mapping, may_grow: bool) -> Iterator[Piece]:
    is_known, content = stream.size > 0, io.BytesIO()
    while stream.pending or stream.fill():
        content.write(stream.take(len(stream.pending)).data)
    sheet = None if is_known else _open_sheet(stream.file.name, content, mapping)
    if sheet is None:
        return
    rows = (row for row in _rows(sheet, mapping.decimal) if not row.is_blank)
    early = list(islice(rows, sheets.ROWS_SEARCHED_FOR_HEADER))
    if not early:
        return
    header = sheets.header_among(stream.file.name, early, mapping)
    below = chain((row for row in early if row.start > header.start), rows)
    first: list[Row] = []
    while some := list(islice(below, _ROWS_PER_PIECE)):
        first = first or some
        yield partial(_read, stream.file.name, header.cells, some, [] if some is first else first)


def _open_sheet(file: str, content: io.BytesIO, mapping: Mapping) -> "CalamineSheet | None":
    from python_calamine import CalamineError, CalamineWorkbook

    content.seek(0)
    try:
        return _chosen_sheet(file, CalamineWorkbook.from_filelike(content), mapping)
    except CalamineError as error:
        raise InputError(
            "cannot_read",
            f"{file} cannot be read as a workbook ({error}). If it is a zip archive, unpack it; otherwise save "
            "it again with no password, as .xlsx or as 'CSV UTF-8'.",
        ) from None


def _chosen_sheet(file: str, book: "CalamineWorkbook", mapping: Mapping) -> "CalamineSheet | None":
    """The sheet that was named; or the only visible one that has anything in it, or that names a field."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    worksheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if mapping.sheet is not None:
        names = {sheet.name.casefold(): sheet.name for sheet in worksheets}
        if mapping.sheet.casefold() not in names:
            known = suggest(mapping.sheet, names.values())
            raise InputError("unknown_sheet", f"{file} has no sheet '{mapping.sheet}'. {known}")
        return book.get_sheet_by_name(names[mapping.sheet.casefold()])
    visible = (book.get_sheet_by_name(s.name) for s in worksheets if s.visible == SheetVisibleEnum.Visible)
    filled = [sheet for sheet in visible if sheet.start]
    tables = [sheet for sheet in filled if _names_a_field(sheet, mapping)] or filled
    if len(tables) > 1:
        raise InputError(
            "several_sheets",
            f"{file} has several sheets: {listed(sheet.name for sheet in tables)}. Choose one with --sheet NAME.",
        )
    return tables[0] if tables else None


def _names_a_field(sheet: "CalamineSheet", mapping: Mapping) -> bool:
    early = islice((row for row in _rows(sheet, None) if row.filled), sheets.ROWS_SEARCHED_FOR_HEADER)
    return any(sheets.fields_named(row, mapping) for row in early)


def _rows(sheet: "CalamineSheet", decimal: DecimalMark | None) -> Iterator[Row]:
    """Those that are not empty. A cell that is merged down over several of them is in each."""
    if not sheet.start:
        return
    left = sheet.start[1]
    merged: dict[int, list[tuple[int, int]]] = {}
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        for number in range(top + 1, min(bottom, sheet.total_height) + 1):
            merged.setdefault(number, []).append((column - left, top))
    above: list[str] = []
    above_number = -1
    for number, values in enumerate(sheet.iter_rows()):
        cells = [value if type(value) is str else _as_text(value, decimal) for value in values]
        if not any(cells):
            continue
        for column, top in merged.get(number, ()):
            if 0 <= column < len(cells) and above_number >= top:
                cells[column] = above[column]
        above, above_number = cells, number
        yield Row(number, number + 1, cells)


def _as_text(value: object, decimal: DecimalMark | None) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        text = str(int(value)) if value.is_integer() else repr(value)
        return text.replace(".", ",") if decimal is DecimalMark.COMMA else text
    if isinstance(value, timedelta):
        return f"{value.total_seconds()}s"
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _read(file: str, header: list[str], rows: list[Row], first_rows: list[Row], database: Database) -> Batch:
    batch, first = (sheets.batch_of(file, some, header, 1, _written) for some in (rows, first_rows))
    return replace(batch, first_rows=first.table, has_typed_numbers=True)


def _written(row: Row) -> str:
    return "\t".join(row.cells)
