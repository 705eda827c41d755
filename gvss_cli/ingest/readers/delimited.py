"""CSV as spreadsheets save it. Every cell is read as text."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gvss_cli.core.errors import InputError
from gvss_cli.core.results import Notice
from gvss_cli.ingest import limits
from gvss_cli.ingest.batch import Batch, Piece, numbered
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.readers import csv_rows, sheets
from gvss_cli.ingest.readers.csv_rows import Dialect, OpenRow
from gvss_cli.ingest.readers.sheets import Row
from gvss_cli.ingest.readers.stream import BYTE_ORDER_MARK, Block, Stream
from gvss_cli.store.database import Database

_DELIMITERS = ",;\t|"
_RECENT_SECONDS = 60
# A quoted cell may have a few lines that happen to look like rows, but not this many.
_ROWS_PAST_A_QUOTE = 20


class Header(NamedTuple):
    file: str
    cells: list[str]
    dialect: Dialect
    end: int

    @property
    def width(self) -> int:
        """Spreadsheets pad rows with empty cells, which do not count."""
        return max(index + 1 for index, cell in enumerate(self.cells) if cell.strip())


def pieces(stream: Stream, mapping: Mapping, may_grow: bool) -> Iterator[Piece | None]:
    """None comes before a last row that has not ended."""
    csv.field_size_limit(limits.LINE_BYTES)
    header = _find_header(stream, mapping)
    if header is None:
        return
    has_grown, stream.newline = stream.size > 0, header.dialect.newline
    stream.skip_to(header.end)
    opening = stream.opening[header.end : stream.opening.rfind(stream.newline) + 1]
    first_rows = _read(Block(1 + stream.opening.count(stream.newline, 0, header.end), opening), header).table
    whole_rows = partial(csv_rows.whole_rows, header.dialect)
    for block in stream.blocks(whole_rows, partial(_never_closes, stream, header)):
        yield partial(_read_block, block, header, first_rows)
    if stream.pending and not (may_grow and _is_unfinished(stream, header, has_grown)):
        yield None
        yield partial(_read_block, stream.take(len(stream.pending)), header, first_rows)


def _never_closes(stream: Stream, header: Header, data: bytes) -> bool:
    """Whether the lines after an open quote, at the end of the file, are rows that its writer went on to."""
    lines = header.dialect.lines(data)[1:]
    later = (row for row in csv_rows.rows(lines, header.dialect.delimiter) if not row.is_blank)
    are_full = [_is_full(row, header) for row in islice(later, 2 * _ROWS_PAST_A_QUOTE)]
    stream.has_moved_on = any(are_full)
    if sum(are_full) >= _ROWS_PAST_A_QUOTE:
        return True
    return any(are_full) and all(are_full) and (stream.is_idle or not stream.holds_last_line)


def _is_unfinished(stream: Stream, header: Header, has_grown: bool) -> bool:
    """Many files lack a last newline. The row waits if it is short, or its log is known to be growing."""
    lines = header.dialect.lines(stream.pending)
    if stream.holds_last_line or len(lines) > 1:
        return stream.holds_last_line
    row = next(csv_rows.rows(lines, header.dialect.delimiter))
    is_short = isinstance(row, OpenRow) or (any(row.cells) and len(row.cells) < header.width)
    return is_short or (has_grown and stream.idle_seconds < _RECENT_SECONDS and bool(stream.file.home))


def _find_header(stream: Stream, mapping: Mapping) -> Header | None:
    """The best of the early rows, under any delimiter. None if there is none, or it is still being written."""
    opening = stream.opening.removeprefix(BYTE_ORDER_MARK)
    lines = opening.splitlines(keepends=True)
    if not opening.strip(b" \r\n" + _DELIMITERS.encode()):
        return None
    if stream.holds_last_line and b"\n" not in opening and b"\r" not in opening:
        return None
    readings = {
        delimiter: rows
        for delimiter in _DELIMITERS
        if (rows := [row for row in _early_rows(lines, delimiter) if row.filled])
    }
    merits = {mark: max(sheets.merit(row, mapping) for row in rows) for mark, rows in readings.items()}
    if not readings or not (len(lines) > 1 or max(merits.values())[0]):
        raise InputError(
            "bad_header", f"{stream.file.name} is not JSON, Parquet, or CSV with a header. Name its columns."
        )
    delimiter = max(merits, key=merits.__getitem__)
    row = sheets.header_among(stream.file.name, readings[delimiter], mapping)
    end = sum(map(len, lines[: row.stop]))
    ends_in_return = lines[row.stop - 1].endswith(b"\r") and not opening[end:].lstrip(b"\r").startswith(b"\n")
    dialect = Dialect(delimiter, b"\r" if ends_in_return else b"\n")
    return Header(stream.file.name, row.cells, dialect, len(stream.opening) - len(opening) + end)


def _early_rows(lines: list[bytes], delimiter: str) -> Iterator[Row]:
    return islice(csv_rows.rows(lines, delimiter), sheets.ROWS_SEARCHED_FOR_HEADER)


def _read_block(block: Block, header: Header, first_rows: pa.Table, database: Database) -> Batch:
    return replace(_read(block, header), first_rows=first_rows)


def _read(block: Block, header: Header) -> Batch:
    return _read_regular(block, header) or _read_row_by_row(block, header)


def _read_regular(block: Block, header: Header) -> Batch | None:
    """The quick way, for a block in which every line is one full row, and no quote is out of place."""
    names, delimiter = [f"c{index}" for index in range(len(header.cells))], header.dialect.delimiter
    quotes = csv_rows.regular_quotes(block.data, delimiter)
    if quotes is None or len(quotes) % 2:
        return None
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(block.data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block.data) + 1),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != block.data.count(b"\n", 0, -1) + 1 or _may_have_other_rows(table, header):
        return None

    def written(places: Sequence[int]) -> list[str]:
        lines = header.dialect.lines(block.data)
        return [lines[place].decode().rstrip("\r\n") for place in places]

    lines = pa.array(np.arange(len(table)) + block.first_line)
    return Batch(numbered(lines, table.columns), sheets.column_names(header.cells), written, is_sheet=True)


def _may_have_other_rows(table: pa.Table, header: Header) -> bool:
    """Whether a row is blank, or begins or ends as a header would."""
    blank = table
    for name in table.column_names:
        blank = blank.filter(pc.equal(pc.utf8_trim_whitespace(blank[name]), ""))
        if not len(blank):
            break
    names = pa.array({header.cells[header.width - 1].strip(), *sheets.words_of(header.cells)})
    ends = (pc.ascii_trim_whitespace(table[index]) for index in (0, header.width - 1))
    return bool(len(blank)) or any(pc.any(pc.is_in(column, names)).as_py() for column in ends)


def _read_row_by_row(block: Block, header: Header) -> Batch:
    lines, delimiter = header.dialect.lines(block.data), header.dialect.delimiter
    width, columns = header.width, len(header.cells)
    notices: list[Notice] = []

    def text_of(row: Row) -> str:
        return b"".join(lines[row.start : row.stop]).decode(errors="backslashreplace").rstrip("\r\n")

    def checked(row: Row) -> Row:
        if row.stop > row.start + 1 and not notices and _holds_rows(lines[row.start : row.stop], header):
            notices.append(_rows_in_a_cell(header.file, block.first_line + row.start, row.stop - row.start))
        if row.fault or width <= len(row.cells) <= columns or row.is_blank:
            return row
        return row._replace(fault=_ragged(row.cells, width, columns))

    batch = sheets.batch_of(
        header.file, map(checked, csv_rows.rows(lines, delimiter)), header.cells, block.first_line, text_of
    )
    return replace(batch, notices=notices)


def _holds_rows(lines: list[bytes], header: Header) -> bool:
    """Whether each later line of a row would be a row by itself, as between two quotes that are both stray."""
    delimiter = header.dialect.delimiter.encode()
    return header.width > 2 and all(line.count(delimiter) >= header.width - 1 for line in lines)


def _rows_in_a_cell(file: str, line: int, count: int) -> Notice:
    return Notice(
        "rows_in_a_cell",
        f"{file}, lines {line} to {line + count - 1} were read as one row, since a quoted cell spans them, but "
        "each looks like a row. If they are, double the stray quotes and put their cells in quotes.",
    )


def _is_full(row: Row, header: Header) -> bool:
    return not (row.fault or _ragged(row.cells, header.width, len(header.cells)))


def _ragged(cells: list[str], width: int, columns: int) -> str | None:
    count = f"the row has {len(cells)} cells and the header {width}"
    if len(cells) < width:
        return f"{count}. Add the missing ones, even if empty"
    if not "".join(cells[columns:]).strip():
        return None
    if "\r" in "".join(cells):
        return f"{count}. It has a carriage return with no line feed: end every line as the header ends"
    return f"{count}. Quote any cell that holds a delimiter"
