"""Workbooks: .xlsx, .xlsb, .xls and .ods. Cells become the text that a CSV file would hold."""

import io
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, time, timedelta
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from gvss_cli.core.errors import InputError, suggest
from gvss_cli.core.text import listed
from gvss_cli.ingest import limits
from gvss_cli.ingest.batch import Batch, Piece, numbered, ready
from gvss_cli.ingest.mapping import DecimalMark, Mapping
from gvss_cli.ingest.readers import sheets
from gvss_cli.ingest.readers.sheets import Row
from gvss_cli.ingest.readers.stream import Stream, as_text

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_ROWS_PER_PIECE = 50_000
_STRAY_CELL = (
    "Delete any stray cell far from the table, which Ctrl+End finds, or copy the table to a new workbook."
)


def pieces(stream: Stream, mapping: Mapping) -> Iterator[Piece]:
    is_known, content = stream.is_resumed, stream.rest()
    if is_known or not (sheet := _open_sheet(stream, content, mapping)):
        return
    if sheet.end and sheet.width > limits.COLUMNS:
        raise limits.past_limit(
            f"{stream.file.name}: sheet '{sheet.name}' reaches to column {sheet.end[1] + 1:,}, past the limit of "
            f"{limits.COLUMNS:,} columns. {_STRAY_CELL}"
        )
    rows = (row for row in _rows(sheet, mapping.decimal) if row.filled)
    early = list(islice(rows, sheets.ROWS_SEARCHED_FOR_HEADER))
    if not early:
        return
    header, _ = sheets.likeliest_header(early, mapping)
    sheets.check_header(stream.file.name, header, early, mapping)
    below = chain((row for row in early if row.start > header.start), rows)
    first_rows = None
    while some := list(islice(below, _ROWS_PER_PIECE)):
        batch = _batch(stream.file.name, header, some)
        first_rows = batch.table if first_rows is None else first_rows
        yield ready(replace(batch, first_rows=first_rows, has_typed_numbers=True))


def _try_opening(stream: Stream, content: bytes, mapping: Mapping) -> None:
    """Opens the workbook in another process first, and refuses it if that runs out of memory.

    Any other fault is ignored here, since it comes up again when the workbook is read.
    """
    least, factor = limits.WORKBOOK_MEMORY
    most = max(least, factor * stream.file.path.stat().st_size)
    wanted = [] if mapping.sheet is None else [mapping.sheet.casefold()]
    command = [sys.executable, "-P", str(Path(__file__).with_name("workbook_trial.py")), str(most), *wanted]
    trial = subprocess.run(command, input=content, capture_output=True, check=False)
    if trial.returncode < 0:
        sheet = "".join(f": sheet '{name}'" for name in as_text(trial.stdout).splitlines()[-1:])
        raise limits.past_limit(
            f"{stream.file.name}{sheet} takes more memory to open than the limit of {most >> 20:,} MB for a "
            f"workbook of its size. {_STRAY_CELL}"
        )


def _open_sheet(stream: Stream, content: bytes, mapping: Mapping) -> "CalamineSheet | None":
    from python_calamine import CalamineError, CalamineWorkbook

    _try_opening(stream, content, mapping)
    try:
        return _chosen_sheet(stream.file.name, CalamineWorkbook.from_filelike(io.BytesIO(content)), mapping)
    except CalamineError as error:
        raise InputError(
            "cannot_read",
            f"{stream.file.name} cannot be read as a workbook ({error}). If it is a zip archive, unpack it; "
            "otherwise save it again with no password, as .xlsx or as 'CSV UTF-8'.",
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
    return any(mapping.wants(text) for row in early for text in row.texts)


def _rows(sheet: "CalamineSheet", decimal: DecimalMark | None) -> Iterator[Row]:
    """Those that are not empty. A cell that is merged down over several of them is in each."""
    if not sheet.start:
        return
    left, ranges = sheet.start[1], sorted(sheet.merged_cell_ranges or (), reverse=True)
    # By column, the last row of a merged cell, and its text.
    merged: dict[int, tuple[int, str]] = {}
    for number, values in enumerate(sheet.iter_rows()):
        if values.count("") == len(values):
            continue
        cells = [value if type(value) is str else _written(value, decimal) for value in values]
        while ranges and ranges[-1][0][0] <= number:
            (top, column), (bottom, _) = ranges.pop()
            if top == number and 0 <= column - left < len(cells):
                merged[column - left] = bottom, cells[column - left]
        for column, (bottom, text) in merged.items():
            if number <= bottom:
                cells[column] = text
        yield Row(number, tuple(cells))


def _written(value: object, decimal: DecimalMark | None) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        text = str(int(value)) if value.is_integer() else repr(value)
        return text.replace(".", ",") if decimal is DecimalMark.COMMA else text
    if isinstance(value, timedelta):
        return f"{value.total_seconds()}s"
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _batch(file: str, header: Row, rows: list[Row]) -> Batch:
    columns = [pa.array(cells) for cells in zip(*(row.cells for row in rows), strict=True)]
    table = numbered(pa.array([row.start + 1 for row in rows]), columns)
    return sheets.batch_of(file, table, header.cells, lambda at: ["\t".join(rows[i].cells) for i in at], {})
