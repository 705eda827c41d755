"""JSON that is not one record per line: an array of records, or indented objects back to back."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from gvss_cli.core.errors import InputError
from gvss_cli.ingest import limits
from gvss_cli.ingest.batch import Batch, Piece
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.readers.json_records import json_batch, syntax_fault
from gvss_cli.ingest.readers.stream import BLOCK_BYTES, BYTE_ORDER_MARK, Stream
from gvss_cli.store.database import Database

# Fractions stay as they were written: 1.10 may be a version.
DECODER = json.JSONDecoder(parse_float=str, parse_constant=str)
_BETWEEN = re.compile(r"[ \t\r\n,]*")
# The end of a file cut inside a token, such as `tru` or `"\u00`.
_CUT_SHORT = re.compile(r'("(?:[^"\\\n]|\\.)*+\\?|[-+.\w\\]*)\s*')


class Document(NamedTuple):
    line: int
    text: bytes


def pieces(stream: Stream, mapping: Mapping, may_grow: bool) -> Iterator[Piece]:
    return as_pieces(stream.file.name, documents(stream, may_grow), mapping)


def as_pieces(file: str, records: Iterator[Document], mapping: Mapping) -> Iterator[Piece]:
    return (partial(_read, file, some, mapping) for some in in_groups(records))


def past(pattern: re.Pattern[str], text: str, start: int) -> int:
    """The place after whatever the pattern matches at `start`."""
    match = pattern.match(text, start)
    return match.end() if match else start


def is_spread_out(text: bytes) -> bool:
    """Whether the first record is in an array, runs over several lines, or shares its line with the next."""
    first_line = text.partition(b"\n")[0].rstrip()
    if text.startswith(b"[") or first_line == b"{":
        return True
    try:
        end = DECODER.raw_decode(text.decode("latin-1"))[1]
    except (ValueError, RecursionError):
        return False
    return end > len(first_line) or first_line[end:].lstrip().startswith((b"{", b","))


def in_groups(remaining: Iterator[Document]) -> Iterator[list[Document]]:
    group, size = [], 0
    for document in remaining:
        group.append(document)
        size += len(document.text)
        if size >= BLOCK_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def documents(stream: Stream, may_grow: bool) -> Iterator[Document]:
    """Each value at the top of the file, or in an array there. An unfinished last one stays pending."""
    if not stream.size and stream.pending.startswith(BYTE_ORDER_MARK):
        stream.take(len(BYTE_ORDER_MARK))
    splitter = _Splitter(stream)
    is_open = True
    while is_open:
        is_open = stream.fill()
        yield from splitter.whole_documents()
        if len(stream.pending) > limits.LINE_BYTES:
            raise limits.line_too_long(stream.file.name, stream.line)
    if splitter.in_array or (stream.pending and not (may_grow and stream.size)):
        raise InputError(
            "bad_json",
            f"{stream.file.name}, line {stream.line}: the JSON ends before it is complete. "
            "Copy the file again, once it is fully written.",
        )


def only_document(stream: Stream) -> Document | None:
    """The object that is all of a file, if it is one. Nothing is taken from the stream."""
    while True:
        data = stream.pending.removeprefix(BYTE_ORDER_MARK)
        text = data.decode("latin-1")
        start = past(_BETWEEN, text, 0)
        if not text.startswith("{", start):
            return None
        try:
            end = DECODER.raw_decode(text, start)[1]
        except (ValueError, RecursionError) as error:
            if not _is_cut_short(text, error):
                return None
            end = None
        if end and data[end:].strip():
            return None
        if len(data) > limits.LINE_BYTES or not stream.fill():
            is_whole = end and stream.is_drained
            return Document(1 + text.count("\n", 0, start), data[start:end]) if is_whole else None


def _is_cut_short(text: str, error: Exception) -> bool:
    return isinstance(error, json.JSONDecodeError) and bool(_CUT_SHORT.fullmatch(text, error.pos))


class _Splitter:
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.in_array = False

    def whole_documents(self) -> Iterator[Document]:
        # Latin-1 keeps one character per byte. Each record is decoded as UTF-8 later.
        text = self.stream.pending.decode("latin-1")
        start, line, counted_to = 0, self.stream.line, 0
        while (start := past(_BETWEEN, text, start)) < len(text):
            if text[start] == ("]" if self.in_array else "["):
                self.in_array = not self.in_array
                start += 1
                continue
            line, counted_to = line + text.count("\n", counted_to, start), start
            if (end := self._end_of_value(text, start, line)) is None:
                break
            yield Document(line, self.stream.pending[start:end])
            start = end
        self.stream.take(start)

    def _end_of_value(self, text: str, start: int, line: int) -> int | None:
        try:
            return DECODER.raw_decode(text, start)[1]
        except RecursionError:
            raise limits.too_deep(self.stream.file.name, line) from None
        except json.JSONDecodeError as error:
            if _is_cut_short(text, error):
                return None
            line, fault = self.stream.line + error.lineno - 1, syntax_fault(error)
        except ValueError:
            fault = "a number has thousands of digits. Put it in quotes"
        raise InputError("bad_json", f"{self.stream.file.name}, line {line}: {fault}. Nothing was added.")


def _read(file: str, some: list[Document], mapping: Mapping, database: Database) -> Batch:
    lines = pa.array([document.line for document in some], pa.int64())
    return json_batch(database, file, lines, pa.array([document.text for document in some]), mapping)
