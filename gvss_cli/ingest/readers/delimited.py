"""CSV as spreadsheets save it. Every cell is read as text.

Arrow parses the cells, but cannot say on which line a row begins, or forgive a quote.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gvss_cli.core.errors import InputError
from gvss_cli.core.results import Notice
from gvss_cli.ingest import limits
from gvss_cli.ingest.batch import (
    NOT_UTF8,
    Batch,
    Piece,
    Records,
    as_strings,
    cut_at,
    line_starts,
    numbered,
    text_bytes,
)
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.readers import sheets
from gvss_cli.ingest.readers.sheets import Row
from gvss_cli.ingest.readers.stream import Block, Stream

_UNCLOSED = "a quote is never closed. Close it, and double any quote inside a quoted cell"
_STRAY_QUOTE = "text follows a closing quote. Double any quote inside a quoted cell"
_OPENED = '"[^"]*(?:""[^"]*)*'
_DELIMITERS = ",;\t|"
_RECENT_SECONDS = 60
# A quoted cell may have a few lines that happen to look like rows, but not this many.
_ROWS_PAST_A_QUOTE = 20


class Dialect(NamedTuple):
    delimiter: str
    # Where lines end in a line feed, a carriage return by itself is text, and the other way round.
    newline: str

    def row(self, indent: str = " *", *, is_open: bool = False) -> str:
        """A pattern for a well-quoted row, or for one whose last quote is still open where the text ends."""
        ends = self.delimiter + self.newline
        cell = f'(?:{indent}{_OPENED}"| *(?:[^ "{ends}][^{ends}]*)?)'
        last = f" *{_OPENED}$" if is_open else f"{cell}\r*?(?:{self.newline}|$)"
        return f"(?:{cell}[{self.delimiter}])*{last}"


class Rows(NamedTuple):
    # Each row's line, from 0; and where its bytes begin, with the end of the last.
    lines: np.ndarray
    starts: np.ndarray
    # Where the first row begins that more data could still close.
    open_at: int


class Header(NamedTuple):
    row: Row
    dialect: Dialect


def pieces(stream: Stream, mapping: Mapping, may_grow: bool) -> Iterator[Piece | None]:
    """The file's pieces. A None among them means that the next piece is a last row with no newline."""
    if not (header := _find_header(stream, mapping)):
        return
    file, opening, has_grown = stream.file.name, stream.opening, stream.is_resumed
    found = find_rows(opening, header.dialect)
    end = int(found.starts[found.lines.searchsorted(header.row.start) + 1])
    stream.skip_to(stream.start + end)
    first = Block(1 + opening.count(stream.newline, 0, end), opening[end : opening.rfind(stream.newline) + 1])
    first_rows = cache(lambda: _batch(file, header, *_cut(first, header)).table)

    def read(lines: np.ndarray, raw: pa.Array, _: object) -> Batch:
        return replace(_batch(file, header, lines, raw), first_rows=first_rows())

    def piece(block: Block) -> Piece:
        # Only a file's first block may be joined with other files' blocks. Later ones need its first rows for the
        # locale.
        form = header if block.line == first.line else None
        return Records(form, len(block.data), partial(_cut, block, header), read)

    def whole_rows(data: bytes) -> int:
        return find_rows(data, header.dialect).open_at if b'"' in data else len(data)

    yield from map(piece, stream.blocks(whole_rows, partial(_never_closes, stream, header)))
    if stream.pending and not (may_grow and _is_unfinished(stream, header, has_grown)):
        yield None
        yield piece(stream.take(len(stream.pending)))


def _never_closes(stream: Stream, header: Header, data: bytes) -> bool:
    """Whether an open quote near the end of the file is a mistake, because the lines after it are whole rows."""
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
    return bool(is_short or is_busy) or not find_rows(stream.pending, header.dialect).open_at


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
    found = find_rows(data, dialect)
    raw = cut_at(found.starts[: sheets.ROWS_SEARCHED_FOR_HEADER + 1], data)
    most = min(pc.max(pc.count_substring(raw, dialect.delimiter)).as_py() + 1, limits.COLUMNS)
    table, widths, faults = parse_cells(raw, dialect, most)
    if file:
        limits.check_columns(file, int(widths[0]))
    rows = (
        Row(int(found.lines[place]), cells[: widths[place]], faults.get(place))
        for place, cells in enumerate(zip(*table.to_pydict().values(), strict=True))
    )
    return [row for row in rows if row.fault or row.filled]


def _cut(block: Block, header: Header) -> tuple[np.ndarray, pa.Array]:
    found = find_rows(block.data, header.dialect)
    return found.lines + block.line, cut_at(found.starts, block.data)


def _batch(file: str, header: Header, lines: np.ndarray, raw: pa.Array) -> Batch:
    def written(places: Sequence[int]) -> list[str]:
        return [text.rstrip("\r\n") for text in as_strings(raw.take(places))[0].to_pylist()]

    span, columns = header.row.span, len(header.row.cells)
    table, widths, faults = parse_cells(raw, header.dialect, columns)
    for place in np.flatnonzero((widths < span) | (widths > columns)).tolist():
        if (text := raw[place].as_py().strip()).strip(f' "{header.dialect.delimiter}'.encode()):
            faults.setdefault(place, _ragged(text, widths[place], span))
    batch = sheets.batch_of(file, numbered(pa.array(lines), table.columns), header.row.cells, written, faults)
    return replace(batch, notices=_rows_in_a_cell(file, header, lines, raw))


def _rows_in_a_cell(file: str, header: Header, lines: np.ndarray, raw: pa.Array) -> list[Notice]:
    """Warns of the first row that spans lines which each look like a row, as happens between two stray quotes."""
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


def find_rows(data: bytes, dialect: Dialect) -> Rows:
    """A row that is not well quoted costs its first line only."""
    starts, open_at = line_starts(data, dialect.newline.encode()), len(data)
    begins_a_row = np.ones(len(starts), bool)
    for line in _unlike(dialect.row(), cut_at(starts, data)) if b'"' in data else ():
        if not begins_a_row[line]:
            continue
        if row := re.compile(dialect.row().encode()).match(data, starts[line]):
            begins_a_row[line + 1 : starts.searchsorted(np.int32(row.end()))] = False
        elif re.compile(dialect.row(is_open=True).encode()).match(data, starts[line]):
            open_at = min(open_at, int(starts[line]))
    return Rows(np.flatnonzero(begins_a_row[:-1]), starts[begins_a_row], open_at)


def parse_cells(raw: pa.Array, dialect: Dialect, columns: int) -> tuple[pa.Table, np.ndarray, dict[int, str]]:
    """Every row in this many columns, the number of cells that each has, and by place any fault in its text.

    A short row is padded. One that does not fit, or is not well quoted, is blank.
    """
    texts, undecoded = as_strings(raw)
    texts, mark = pc.utf8_trim(texts, "\r\n\ufeff"), dialect.delimiter
    faults: dict[int, str] = {}
    if b'"' in text_bytes(texts).tobytes() and len(_unlike(dialect.row(indent=""), texts)):
        # Arrow takes a quote after spaces for text.
        cell = f' *({_OPENED}"(?:[{mark}]|$))|([^{mark}]*(?:[{mark}]|$))'
        texts, is_sound = pc.replace_substring_regex(texts, cell, r"\1\2"), np.ones(len(texts), bool)
        for place in _unlike(dialect.row(indent=""), texts).tolist():
            is_open = re.match(dialect.row(is_open=True), texts[place].as_py())
            faults[place], is_sound[place] = _UNCLOSED if is_open else _STRAY_QUOTE, False
        texts = pc.if_else(is_sound, texts, "")
    widths = np.full(len(texts), columns)
    table = _parsed(texts, dialect, columns, widths)
    if len(table) < len(texts):
        bare = pc.replace_substring_regex(texts, f'(?:[{mark}] *(?:"")?)+$', "")
        filled = widths - pc.subtract(*(pc.count_substring(t, mark) for t in (texts, bare))).to_numpy()
        fits = filled <= columns
        padding = pc.binary_repeat(mark, np.where(fits, columns - filled, 0))
        fitted = pc.binary_join_element_wise(pc.if_else(fits, bare, ""), padding, "")
        table, widths = (
            _parsed(fitted, dialect, columns, widths),
            np.where(fits, widths.clip(0, columns), widths),
        )
    return table, widths, faults | dict.fromkeys(undecoded, NOT_UTF8)


def _parsed(texts: pa.Array, dialect: Dialect, columns: int, widths: np.ndarray) -> pa.Table:
    """The rows that have this many cells. The counts of the others are written to `widths`."""

    def note(row: pyarrow.csv.InvalidRow) -> str:
        widths[row.number - 1] = row.actual_columns
        return "skip"

    data = text_bytes(pc.binary_join_element_wise(texts, "", dialect.newline)).tobytes()
    stray = b"\r" if dialect.newline == "\n" else b"\n"
    data = data.replace(b"\\", b"\\\\").replace(stray, b"\\" + stray)
    names = [f"c{index}" for index in range(columns)]
    return pyarrow.csv.read_csv(
        pa.py_buffer(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.delimiter, escape_char="\\", ignore_empty_lines=False, invalid_row_handler=note
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )


def _unlike(pattern: str, texts: pa.Array) -> np.ndarray:
    return np.flatnonzero(~np.asarray(pc.match_substring_regex(texts, f"^{pattern}$")))
