"""CSV as spreadsheets save it. Every cell is read as text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gvss_cli.core.errors import InputError
from gvss_cli.core.results import Notice
from gvss_cli.ingest import limits
from gvss_cli.ingest.batch import Batch, Piece, Records, as_strings, cut_at, numbered
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.readers import csv_rows, sheets
from gvss_cli.ingest.readers.csv_rows import Dialect
from gvss_cli.ingest.readers.sheets import Row
from gvss_cli.ingest.readers.stream import Block, Stream

_DELIMITERS = ",;\t|"
_RECENT_SECONDS = 60
# A quoted cell may have a few lines that happen to look like rows, but not this many.
_ROWS_PAST_A_QUOTE = 20


class Header(NamedTuple):
    row: Row
    dialect: Dialect


def pieces(stream: Stream, mapping: Mapping, may_grow: bool) -> Iterator[Piece | None]:
    """None comes before a last row that has not ended."""
    if not (header := _find_header(stream, mapping)):
        return
    file, opening, has_grown = stream.file.name, stream.opening, stream.is_resumed
    found = csv_rows.rows(opening, header.dialect)
    end = int(found.starts[found.lines.searchsorted(header.row.start) + 1])
    stream.skip_to(stream.start + end)
    first = Block(1 + opening.count(stream.newline, 0, end), opening[end : opening.rfind(stream.newline) + 1])
    first_rows = cache(lambda: _batch(file, header, *_cut(first, header)).table)

    def piece(block: Block) -> Piece:
        # Only a file's first rows show its locale by themselves.
        form = header if block.line == first.line else None
        return Records(
            form, len(block.data), partial(_cut, block, header), partial(_read, file, header, first_rows)
        )

    def whole_rows(data: bytes) -> int:
        return csv_rows.rows(data, header.dialect).open_at if b'"' in data else len(data)

    yield from map(piece, stream.blocks(whole_rows, partial(_never_closes, stream, header)))
    if stream.pending and not (may_grow and _is_unfinished(stream, header, has_grown)):
        yield None
        yield piece(stream.take(len(stream.pending)))


def _never_closes(stream: Stream, header: Header, data: bytes) -> bool:
    """Whether the lines after an open quote, at the end of the file, are rows that its writer went on to."""
    later = _early_rows(data.partition(stream.newline)[2], header.dialect)
    are_full = [
        not row.fault and row.span <= len(header.row.cells) and _has_all(row, header) for row in later
    ]
    stream.has_moved_on = any(are_full)
    if sum(are_full) >= _ROWS_PAST_A_QUOTE:
        return True
    return any(are_full) and all(are_full) and (stream.is_at_rest or not stream.holds_last_line)


def _is_unfinished(stream: Stream, header: Header, has_grown: bool) -> bool:
    """Many files lack a last newline. The row waits if it is short, or its log is known to be growing."""
    if stream.holds_last_line or stream.newline in stream.pending:
        return stream.holds_last_line
    is_short = any(
        row.filled and not _has_all(row, header) for row in _early_rows(stream.pending, header.dialect)
    )
    is_busy = has_grown and stream.file.home and not stream.codec and stream.idle_seconds < _RECENT_SECONDS
    return bool(is_short or is_busy) or not csv_rows.rows(stream.pending, header.dialect).open_at


def _has_all(row: Row, header: Header) -> bool:
    return len(row.cells) >= header.row.span


def _find_header(stream: Stream, mapping: Mapping) -> Header | None:
    """None if there is none, or it is still being written."""
    file, opening = stream.file.name, stream.opening
    if not opening.strip(b" \r\n" + _DELIMITERS.encode()):
        stream.take(len(opening) if stream.is_drained else 0)
        return None
    if stream.holds_last_line and stream.newline not in opening:
        return None
    readings: dict[tuple[int, ...], tuple[Header, list[Row]]] = {}
    for mark in (mark for mark in _DELIMITERS if mark == "," or mark.encode() in opening):
        dialect = Dialect(mark, stream.newline.decode())
        if rows := [row for row in _early_rows(opening, dialect, file) if row.filled]:
            row, names = sheets.likeliest_header(rows, mapping)
            under_it = sum(len(other.cells) >= row.span > 1 for other in rows)
            readings[names, under_it, row.span, -len(readings)] = Header(row, dialect), rows
    if not readings or not (max(readings)[0] or stream.newline in opening[:-1]):
        raise InputError(
            "bad_header", f"{file} is not JSON, Parquet, or CSV with a header. Name its columns."
        )
    header, rows = readings[max(readings)]
    sheets.check_header(file, header.row, rows, mapping)
    return header


def _early_rows(data: bytes, dialect: Dialect, file: str | None = None) -> list[Row]:
    """Those that are not blank. With `file`, a first row that has too many cells is refused."""
    found = csv_rows.rows(data, dialect)
    raw = cut_at(found.starts[: sheets.ROWS_SEARCHED_FOR_HEADER + 1], data)
    most = min(pc.max(pc.count_substring(raw, dialect.delimiter)).as_py() + 1, limits.COLUMNS)
    table, widths, faults = csv_rows.cells(raw, dialect, most)
    if file:
        limits.check_columns(file, int(widths[0]))
    rows = (
        Row(int(found.lines[place]), cells[: widths[place]], faults.get(place))
        for place, cells in enumerate(zip(*table.to_pydict().values(), strict=True))
    )
    return [row for row in rows if row.fault or row.filled]


def _cut(block: Block, header: Header) -> tuple[np.ndarray, pa.Array]:
    found = csv_rows.rows(block.data, header.dialect)
    return found.lines + block.line, cut_at(found.starts, block.data)


def _read(
    file: str, header: Header, first_rows: Callable[[], pa.Table], lines: np.ndarray, raw: pa.Array, _: object
) -> Batch:
    return replace(_batch(file, header, lines, raw), first_rows=first_rows())


def _batch(file: str, header: Header, lines: np.ndarray, raw: pa.Array) -> Batch:
    def written(places: Sequence[int]) -> list[str]:
        return [text.rstrip("\r\n") for text in as_strings(raw.take(places))[0].to_pylist()]

    span, columns = header.row.span, len(header.row.cells)
    table, widths, faults = csv_rows.cells(raw, header.dialect, columns)
    for place in np.flatnonzero((widths < span) | (widths > columns)).tolist():
        if (text := raw[place].as_py().strip()).strip(f' "{header.dialect.delimiter}'.encode()):
            faults.setdefault(place, _ragged(text, widths[place], span))
    batch = sheets.batch_of(file, numbered(pa.array(lines), table.columns), header.row.cells, written, faults)
    return replace(batch, notices=_rows_in_a_cell(file, header, lines, raw))


def _rows_in_a_cell(file: str, header: Header, lines: np.ndarray, raw: pa.Array) -> list[Notice]:
    """Of the first row whose every line would be a row by itself, as between two quotes that are both stray."""
    delimiter, newline = (mark.encode() for mark in header.dialect)
    for place in np.flatnonzero(np.diff(lines, append=0) != 1) if header.row.span > 2 else ():
        own = raw[place].as_py().rstrip().split(newline)
        if own[1:] and all(line.count(delimiter) >= header.row.span - 1 for line in own):
            message = (
                f"{file}, lines {lines[place]} to {lines[place] + len(own) - 1} were read as one row, since a "
                "quoted cell spans them, but each looks like a row. If they are, double the stray quotes and put "
                "their cells in quotes."
            )
            return [Notice("rows_in_a_cell", message)]
    return []


def _ragged(text: bytes, width: int, wanted: int) -> str:
    count = f"the row has {width} cells and the header {wanted}"
    if width < wanted:
        return f"{count}. Add the missing ones, even if empty"
    if b"\r" in text:
        return f"{count}. It has a carriage return with no line feed: end every line as the header ends"
    return f"{count}. Quote any cell that holds a delimiter"
