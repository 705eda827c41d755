"""JSON that is not one record per line: an array of records, or indented objects back to back."""

import json
import re
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from gvss_cli.core.errors import InputError
from gvss_cli.ingest import limits
from gvss_cli.ingest.batch import Piece
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.readers.json_records import as_piece, syntax_fault
from gvss_cli.ingest.readers.stream import BLOCK_BYTES, Block, Stream, as_bytes, as_text

# Fractions stay as they were written: 1.10 may be a version.
DECODER = json.JSONDecoder(parse_float=str, parse_constant=str)
_BETWEEN_DOCUMENTS, _BETWEEN_MEMBERS = re.compile(r"[ \t\r\n,]*"), re.compile(r"[\s,:]*")
# The end of a file cut inside a token, such as `tru` or `"\u00`.
_CUT_SHORT = re.compile(r'("(?:[^"\\\n]|\\.)*+\\?|[-+.\w\\]*)\s*')
_INCOMPLETE = "the JSON ends before it is complete. Copy the file again, once it is fully written"


def as_pieces(file: str, records: Iterator[Block], mapping: Mapping) -> Iterator[Piece]:
    def cut(some: list[Block]) -> tuple[np.ndarray, pa.Array]:
        lines, texts = zip(*some, strict=True)
        return np.array(lines), pa.array(texts)

    for some in in_groups(records):
        yield as_piece(file, sum(len(document.data) for document in some), partial(cut, some), mapping)


def skip(text: str, start: int, marks: re.Pattern[str] = _BETWEEN_MEMBERS) -> int:
    """Where the next key or value begins."""
    match = marks.match(text, start)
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


def in_groups(remaining: Iterator[Block]) -> Iterator[list[Block]]:
    group, size = [], 0
    for document in remaining:
        group.append(document)
        size += len(document.data)
        if size >= BLOCK_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def documents(stream: Stream, may_grow: bool) -> Iterator[Block]:
    """Each value at the top of the file, or in an array there. An unfinished last one stays pending."""
    is_open, in_array = True, False
    while is_open:
        is_open = stream.fill()
        text, start, line, counted_to = as_text(stream.pending), 0, stream.line, 0
        while (start := skip(text, start, _BETWEEN_DOCUMENTS)) < len(text):
            if text[start] == ("]" if in_array else "["):
                in_array, start = not in_array, start + 1
                continue
            line, counted_to = line + text.count("\n", counted_to, start), start
            try:
                end = DECODER.raw_decode(text, start)[1]
            except (ValueError, RecursionError) as error:
                if _is_cut_short(error):
                    break
                raise not_json(stream.file.name, stream.line, line, error) from None
            yield Block(line, as_bytes(text[start:end]))
            start = end
        stream.take(len(as_bytes(text[:start])))
        if len(stream.pending) > limits.LINE_BYTES:
            raise limits.line_too_long(stream.file.name, stream.line)
    if in_array or (stream.pending and not (may_grow and stream.is_resumed)):
        raise InputError("bad_json", f"{stream.file.name}, line {stream.line}: {_INCOMPLETE}.")


def only_document(stream: Stream) -> Block | None:
    """The object that is all of a file, if it is one. Nothing is taken from the stream."""
    while stream.pending.lstrip().startswith(b"{") and len(stream.pending) <= limits.LINE_BYTES:
        text = as_text(stream.pending)
        try:
            DECODER.decode(text)
        except (ValueError, RecursionError) as error:
            if not (_is_cut_short(error) and stream.fill()):
                break
        else:
            if not stream.fill():
                return Block(1 + text.count("\n", 0, text.index("{")), stream.pending.strip())
    return None


def not_json(file: str, first_line: int, line: int, error: Exception) -> InputError:
    """For the value on `line`, in text that begins on `first_line`."""
    if isinstance(error, RecursionError):
        return limits.too_deep(file, line)
    fault = "a number has thousands of digits. Put it in quotes"
    if isinstance(error, json.JSONDecodeError):
        line, fault = (
            first_line + error.lineno - 1,
            _INCOMPLETE if _is_cut_short(error) else syntax_fault(error),
        )
    return InputError("bad_json", f"{file}, line {line}: {fault}. Nothing was added.")


def _is_cut_short(error: Exception) -> bool:
    return isinstance(error, json.JSONDecodeError) and bool(_CUT_SHORT.fullmatch(error.doc, error.pos))
