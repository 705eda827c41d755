"""The rules of CSV: where rows end, and what their cells are."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gvss_cli.ingest.readers.json_records import NOT_UTF8
from gvss_cli.ingest.readers.sheets import Row

UNCLOSED = "a quote is never closed. Close it, and double any quote inside a quoted cell"
_STRAY_QUOTE = "text follows a closing quote. Double any quote inside a quoted cell"
_STRAY_RETURN = re.compile(r"\r(?![\r\n]|$)")
# Hides a stray carriage return from the parser. No decoded text has this half of a surrogate pair.
_HIDDEN_RETURN = "\ud800"


class Dialect(NamedTuple):
    delimiter: str
    # Where lines end in a line feed, a carriage return by itself is text.
    newline: bytes

    def lines(self, data: bytes) -> list[bytes]:
        if self.newline == b"\r" or data.count(b"\r") == data.count(b"\r\n"):
            return data.splitlines(keepends=True)
        return re.findall(rb"[^\n]*\n|[^\n]+", data)


class OpenRow(Row):
    """A row whose quote was still open when the lines ran out."""


def rows(lines: Sequence[bytes], delimiter: str) -> Iterator[Row]:
    """A row that is not well quoted costs its first line only: reading starts again on the next."""
    start = 0
    last_quote = next((index for index in reversed(range(len(lines))) if b'"' in lines[index]), -1)

    def texts(first: int) -> Iterator[str]:
        for index in range(first, len(lines)):
            if index > max(start, last_quote):  # Inside a cell that nothing can close.
                return
            text = lines[index].decode(errors="surrogateescape")
            yield _STRAY_RETURN.sub(_HIDDEN_RETURN, text) if text.find("\r", 0, -2) >= 0 else text

    while (first := start) < len(lines):
        reader = csv.reader(texts(first), delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                yield _checked(Row(start, first + reader.line_num, cells))
                start = first + reader.line_num
        except csv.Error as error:
            is_one_line = first + reader.line_num == start + 1
            if "expected after" in str(error):
                yield Row(start, start + 1, [], _STRAY_QUOTE if is_one_line else UNCLOSED)
            elif "new-line" in str(error):
                yield Row(start, start + 1, [], "the line has a stray carriage return. Remove it")
            else:
                yield OpenRow(start, start + 1, [], UNCLOSED)
            start += 1


def _checked(row: Row) -> Row:
    try:
        "".join(row.cells).encode()
    except UnicodeEncodeError:
        cells = [cell.replace(_HIDDEN_RETURN, "\r") for cell in row.cells]
        is_text = not re.search("[\udc80-\udcff]", "".join(cells))
        return row._replace(cells=cells, fault=None if is_text else NOT_UTF8)
    return row


def regular_quotes(data: bytes, delimiter: str) -> np.ndarray | None:
    """The places of the quotes, if each begins a cell, ends one or is doubled. All parsers agree on those."""
    if b'"' not in data:
        return np.zeros(0, np.intp)
    text = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(text == ord('"'))
    opening, closing = quotes[::2], quotes[1::2]
    before, after = text[opening[opening > 0] - 1], text[closing[closing < len(text) - 1] + 1]
    edges = list(f'{delimiter}\n"'.encode())
    return quotes if np.isin(before, edges).all() and np.isin(after, [*edges, ord("\r")]).all() else None


def whole_rows(dialect: Dialect, data: bytes) -> int:
    """The length of `data` up to a row that is still inside a quoted cell at its end."""
    quotes = regular_quotes(data, dialect.delimiter)
    if quotes is not None and len(quotes) % 2 == 0:
        return len(data)
    if quotes is not None and dialect.newline == b"\n":
        feeds = np.flatnonzero(np.frombuffer(data, np.uint8, quotes[-1]) == ord("\n"))
        ends = feeds[np.searchsorted(quotes, feeds) % 2 == 0]
        return int(ends[-1]) + 1 if len(ends) else 0
    lines = dialect.lines(data)
    start = next(
        (row.start for row in rows(lines, dialect.delimiter) if isinstance(row, OpenRow)), len(lines)
    )
    return sum(map(len, lines[:start]))
