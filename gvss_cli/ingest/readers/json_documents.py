"""JSON that is not one record per line: an array of records, or indented objects back to back."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gvss_cli.core.errors import InputError
from gvss_cli.ingest import limits
from gvss_cli.ingest.batch import Piece
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.readers.json_records import as_piece, syntax_fault
from gvss_cli.ingest.readers.stream import BLOCK_BYTES, Stream, as_bytes, as_text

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
    for some in in_groups(records):
        yield as_piece(file, sum(len(document.text) for document in some), partial(_cut, some), mapping)


def past(pattern: re.Pattern[str], text: str, start: int) -> int:
    """The place after whatever the pattern matches at `start`."""
    match = pattern.match(text, start)
    return match.end() if match else start


def is_spread_out(data: bytes) -> bool:
    """Whether the first record is in an array, runs over several lines, or shares its line with the next."""
    text = as_text(data)
    first_line = text.partition("\n")[0].rstrip()
    if text.startswith("[") or first_line == "{" != text:
        return True
    try:
        end = DECODER.raw_decode(text)[1]
    except (ValueError, RecursionError):
        return False
    return end > len(first_line) or first_line[end:].lstrip().startswith(("{", ","))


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
    splitter = _Splitter(stream)
    is_open = True
    while is_open:
        is_open = stream.fill()
        yield from splitter.whole_documents()
        if len(stream.pending) > limits.LINE_BYTES:
            raise limits.line_too_long(stream.file.name, stream.line)
    if splitter.in_array or (stream.pending and not (may_grow and stream.is_resumed)):
        raise InputError(
            "bad_json",
            f"{stream.file.name}, line {stream.line}: the JSON ends before it is complete. "
            "Copy the file again, once it is fully written.",
        )


def only_document(stream: Stream) -> Document | None:
    """The object that is all of a file, if it is one. Nothing is taken from the stream."""
    while True:
        text = as_text(stream.pending)
        start = past(_BETWEEN, text, 0)
        if not text.startswith("{", start):
            return None
        try:
            end = DECODER.raw_decode(text, start)[1]
        except (ValueError, RecursionError) as error:
            if not _is_cut_short(text, error):
                return None
            end = None
        if end and text[end:].strip():
            return None
        if len(stream.pending) > limits.LINE_BYTES or not stream.fill():
            is_whole = end and stream.is_drained
            return Document(1 + text.count("\n", 0, start), as_bytes(text[start:end])) if is_whole else None


def _is_cut_short(text: str, error: Exception) -> bool:
    return isinstance(error, json.JSONDecodeError) and bool(_CUT_SHORT.fullmatch(text, error.pos))


class _Splitter:
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.in_array = False

    def whole_documents(self) -> Iterator[Document]:
        text = as_text(self.stream.pending)
        start, line, counted_to = 0, self.stream.line, 0
        while (start := past(_BETWEEN, text, start)) < len(text):
            if text[start] == ("]" if self.in_array else "["):
                self.in_array = not self.in_array
                start += 1
                continue
            line, counted_to = line + text.count("\n", counted_to, start), start
            if (end := self._end_of_value(text, start, line)) is None:
                break
            yield Document(line, as_bytes(text[start:end]))
            start = end
        self.stream.take(len(as_bytes(text[:start])))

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


def _cut(some: list[Document]) -> tuple[np.ndarray, pa.Array]:
    lines, texts = zip(*some, strict=True)
    return np.array(lines), pa.array(texts)
