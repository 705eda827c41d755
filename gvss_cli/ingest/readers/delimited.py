"""CSV as spreadsheets save it. Every cell is read as text."""

import csv
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gvss_cli.core.errors import InputError
from gvss_cli.ingest import limits
from gvss_cli.ingest.batch import BadRow, Batch, Piece, numbered
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.readers.json_records import NOT_UTF8
from gvss_cli.ingest.readers.stream import BYTE_ORDER_MARK, Block, Stream
from gvss_cli.store.database import Database
from gvss_cli.store.schema import RECORD_KINDS, field_named, loose

_DELIMITERS = ",;\t|"
_ROWS_SEARCHED_FOR_HEADER = 50
_ROWS_LIKE_RECORDS = 3
_RECENT_SECONDS = 60
_UNCLOSED = "a quote is never closed. Close it, and double any quote inside a quoted cell"
_STRAY_QUOTE = "text follows a closing quote. Double any quote inside a quoted cell"


class Header(NamedTuple):
    cells: list[str]
    delimiter: str
    end: int

    @property
    def width(self) -> int:
        """Spreadsheets pad rows with empty cells, which do not count."""
        return max(index + 1 for index, cell in enumerate(self.cells) if cell.strip())


class Row(NamedTuple):
    """A row on the lines from `start` up to `stop`, counted from 0."""

    start: int
    stop: int
    cells: list[str]
    fault: str | None = None


def pieces(stream: Stream, mapping: Mapping, may_grow: bool) -> Iterator[Piece | None]:
    """None comes before a last row that has no newline."""
    csv.field_size_limit(limits.LINE_BYTES)
    header = _find_header(stream, mapping)
    if header is None:
        return
    has_grown = stream.size > 0
    stream.skip_to(header.end)
    opening = stream.opening[header.end : stream.opening.rfind(stream.newline) + 1]
    first_rows = _read(Block(1, opening), header).table
    for block in stream.blocks(partial(_whole_rows, header.delimiter)):
        yield partial(_read_block, block, header, first_rows)
    if stream.pending and not (may_grow and _is_unfinished(stream, header, has_grown)):
        yield None
        yield partial(_read_block, stream.take(len(stream.pending)), header, first_rows)


def _is_unfinished(stream: Stream, header: Header, has_grown: bool) -> bool:
    """Many files lack a last newline. The row waits if it is short, or its log is known to be growing."""
    lines = stream.pending.splitlines(keepends=True)
    row = next(_rows(lines, header.delimiter))
    if stream.holds_last_line or len(lines) > 1:
        return stream.holds_last_line
    is_recent = time.time() - stream.file.path.stat().st_mtime < _RECENT_SECONDS
    is_short = row.fault == _UNCLOSED or (any(row.cells) and len(row.cells) < header.width)
    return is_short or (has_grown and is_recent and bool(stream.file.home))


def _find_header(stream: Stream, mapping: Mapping) -> Header | None:
    """The early row, under any delimiter, that names the most fields; failing that, the widest."""
    opening = stream.opening.removeprefix(BYTE_ORDER_MARK)
    lines = opening.splitlines(keepends=True)
    mapped = {loose(column) for column in mapping.columns.values()}

    def merit(row: Row) -> tuple[int, int, int]:
        names = {cell.strip() for cell in row.cells} - {""}
        known = sum(
            loose(name) in mapped or any(field_named(k, name) for k in RECORD_KINDS) for name in names
        )
        return known, len(names), -row.start

    rows = [
        (row, delimiter)
        for delimiter in _DELIMITERS
        for row in islice(_rows(lines, delimiter), _ROWS_SEARCHED_FOR_HEADER)
        if any(cell.strip() for cell in row.cells)
    ]
    if not opening.strip(b" \r\n" + _DELIMITERS.encode()):
        return None
    if not rows or not (len(lines) > 1 or any(merit(row)[0] for row, _ in rows)):
        raise InputError(
            "bad_header", f"{stream.file.name} is not JSON, Parquet, or CSV with a header. Name its columns."
        )
    row, delimiter = max(rows, key=lambda found: merit(found[0]))
    limits.check_columns(stream.file.name, len(row.cells))
    above = [other for other, mark in rows if mark == delimiter and other.start < row.start]
    if table := _table_above(row, above, lambda other: merit(other)[0]):
        raise InputError(
            "bad_header",
            f"{stream.file.name}: line {row.start + 1} looks like the header, but there is a table above it, from "
            f"line {table.start + 1}. Put the header first, and save each table as a file of its own.",
        )
    if row.fault:
        raise InputError("bad_header", f"{stream.file.name}, line {row.start + 1}: {row.fault}.")
    return Header(row.cells, delimiter, len(stream.opening) - len(opening) + sum(map(len, lines[: row.stop])))


def _table_above(header: Row, above: list[Row], fields_named: Callable[[Row], int]) -> Row | None:
    """Where records begin that would be skipped as a title: under an earlier header, or as full rows."""

    def width(row: Row) -> int:
        return sum(bool(cell.strip()) for cell in row.cells)

    for row, below in pairwise(above):
        if fields_named(row) >= min(2, width(row), width(header)) and width(below) >= width(row):
            return row
    last = above[-_ROWS_LIKE_RECORDS:]
    is_table = len(last) == _ROWS_LIKE_RECORDS and last[0].start == header.start - len(last)
    return last[0] if is_table and all(width(row) >= max(width(header), 2) for row in last) else None


def _rows(lines: Sequence[bytes], delimiter: str) -> Iterator[Row]:
    texts = (line.decode(errors="surrogateescape") for line in lines)
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True, strict=True)
    while (start := reader.line_num) < len(lines):
        cells, fault = [], None
        try:
            cells = next(reader)
            "".join(cells).encode()
        except csv.Error as error:
            fault = _STRAY_QUOTE if "expected after" in str(error) else _UNCLOSED
        except UnicodeEncodeError:
            fault = NOT_UTF8
        yield Row(start, reader.line_num, cells, fault)


def _whole_rows(delimiter: str, data: bytes) -> int:
    """The length of `data` without a last row that stops inside a quoted cell."""
    if data.count(b'"') % 2 == 0:
        return len(data)
    lines = data.splitlines(keepends=True)
    *_, last = _rows(lines, delimiter)
    return sum(map(len, lines[: last.start])) if last.fault == _UNCLOSED else len(data)


def _read_block(block: Block, header: Header, first_rows: pa.Table, database: Database) -> Batch:
    return replace(_read(block, header), first_rows=first_rows)


def _read(block: Block, header: Header) -> Batch:
    return _read_regular(block, header) or _read_row_by_row(block, header)


def _read_regular(block: Block, header: Header) -> Batch | None:
    """The quick way, for a block in which every line is one full row."""
    names = [f"c{index}" for index in range(len(header.cells))]
    if block.data.count(b'"') % 2 or f'{header.delimiter} "'.encode() in block.data:
        return None
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(block.data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block.data) + 1),
            pyarrow.csv.ParseOptions(delimiter=header.delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != block.data.count(b"\n", 0, -1) + 1 or _may_have_other_rows(table, header):
        return None

    def written(places: Sequence[int]) -> list[str]:
        lines = block.data.splitlines()
        return [lines[place].decode() for place in places]

    lines = pa.array(np.arange(len(table)) + block.first_line)
    return Batch(numbered(lines, table.columns), _names(header), written, delimiter=header.delimiter)


def _may_have_other_rows(table: pa.Table, header: Header) -> bool:
    """Whether a row is blank, or could repeat the header."""
    blank = table
    for name in table.column_names:
        blank = blank.filter(pc.equal(pc.utf8_trim_whitespace(blank[name]), ""))
        if not len(blank):
            break
    last = header.width - 1
    return bool(len(blank) or pc.any(pc.equal(table[last], header.cells[last])).as_py())


def _read_row_by_row(block: Block, header: Header) -> Batch:
    lines = block.data.splitlines(keepends=True)
    width, columns = header.width, len(header.cells)
    good, bad, skipped = [], [], Counter[str]()

    def text_of(row: Row) -> str:
        return b"".join(lines[row.start : row.stop]).decode(errors="backslashreplace").rstrip("\r\n")

    for row in _rows(lines, header.delimiter):
        if not row.fault and not "".join(row.cells).strip():
            continue
        if fault := row.fault or _ragged(row.cells, width, columns):
            bad.append(BadRow(block.first_line + row.start, None, fault, text_of(row)))
        elif [row.cells[0].lstrip("\ufeff"), *row.cells[1:]] == header.cells:
            skipped["repeated_header"] += 1
        else:
            good.append(row)

    def written(places: Iterable[int]) -> list[str]:
        return [text_of(good[place]) for place in places]

    padded = [row.cells + [""] * (columns - len(row.cells)) for row in good]
    table = numbered(
        pa.array([block.first_line + row.start for row in good], pa.int64()),
        [pa.array([cells[index] for cells in padded], pa.string()) for index in range(columns)],
    )
    return Batch(table, _names(header), written, bad, skipped, header.delimiter)


def _ragged(cells: list[str], width: int, columns: int) -> str | None:
    if len(cells) < width:
        return f"the row has {len(cells)} cells and the header {width}. Add the missing ones, even if empty"
    if len(cells) > width and "".join(cells[columns:]).strip():
        return f"the row has {len(cells)} cells and the header {width}. Quote any cell that holds a delimiter"
    return None


def _names(header: Header) -> list[str]:
    return [cell.strip() or f"column_{index + 1}" for index, cell in enumerate(header.cells)]
