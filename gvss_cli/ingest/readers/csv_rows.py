"""CSV's rows and cells. Arrow parses them, but cannot say on which line a row begins, or forgive a quote."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gvss_cli.ingest.batch import NOT_UTF8, as_strings, cut_at, line_starts, text_bytes

_UNCLOSED = "a quote is never closed. Close it, and double any quote inside a quoted cell"
_STRAY_QUOTE = "text follows a closing quote. Double any quote inside a quoted cell"
_OPENED = '"[^"]*(?:""[^"]*)*'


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


def rows(data: bytes, dialect: Dialect) -> Rows:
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


def cells(raw: pa.Array, dialect: Dialect, columns: int) -> tuple[pa.Table, np.ndarray, dict[int, str]]:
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
