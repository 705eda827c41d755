"""Cuts JSON into its records: one to a line, in an array, back to back, or inside a harness's run."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gvss_cli.core.errors import InputError
from gvss_cli.core.results import Json
from gvss_cli.ingest import limits, nesting
from gvss_cli.ingest.batch import Piece, cut_at, line_starts
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.readers.json_records import as_piece, syntax_fault
from gvss_cli.ingest.readers.stream import BLOCK_BYTES, Block, Stream, as_bytes, as_text

# Fractions stay as they were written: 1.10 may be a version.
DECODER = json.JSONDecoder(parse_float=str, parse_constant=str)
_BETWEEN_DOCUMENTS, _BETWEEN_MEMBERS = re.compile(r"[ \t\r\n,]*"), re.compile(r"[\s,:]*")
# The end of a file cut inside a token, such as `tru` or `"\u00`.
_CUT_SHORT = re.compile(r'("(?:[^"\\\n]|\\.)*+\\?|[-+.\w\\]*)\s*')
_INCOMPLETE = "the JSON ends before it is complete. Copy the file again, once it is fully written"


def line_pieces(stream: Stream, mapping: Mapping, may_grow: bool) -> Iterator[Piece]:
    def cut(block: Block) -> tuple[np.ndarray, pa.Array]:
        raw = cut_at(line_starts(block.data, stream.newline), block.data)
        return np.arange(len(raw)) + block.line, raw

    for block in whole_lines(stream, may_grow):
        yield as_piece(stream.file.name, len(block.data), partial(cut, block), mapping)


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


def whole_lines(stream: Stream, may_grow: bool) -> Iterator[Block]:
    """The file's lines, but for a last one that is still being written."""
    yield from stream.blocks()
    tail = stream.pending.lstrip()
    is_unfinished = tail.startswith(b"{") and nesting.depths(tail)[-1] > 0
    if stream.pending and not (may_grow and is_unfinished):
        yield stream.take(len(stream.pending))


class Run(NamedTuple):
    """A harness's document, taken apart so that each row has its own line and size. `around` is the rest."""

    around: Json
    rows: Iterator[Block]


def runs(stream: Stream, rows_at: tuple[str, ...]) -> Iterator[Run]:
    """Each document in the file. A list holds only rows, and an object with nothing at `rows_at` is one."""
    first_line = line = stream.line
    text, end, counted_to = as_text(stream.rest()), 0, 0

    def rows(spans: list[tuple[int, int]]) -> Iterator[Block]:
        nonlocal line, counted_to
        for start, stop in spans:
            line, counted_to = line + text.count("\n", counted_to, start), start
            yield Block(line, as_bytes(text[start:stop]))

    while (start := skip(text, end)) < len(text):
        try:
            around, spans, end = _split(text, start, rows_at)
        except (ValueError, RecursionError) as error:
            raise not_json(stream.file.name, first_line, first_line, error) from None
        yield Run({}, rows([(start, end)])) if spans is None else Run(around, rows(spans))


def _split(text: str, at: int, path: tuple[str, ...]) -> tuple[Any, list[tuple[int, int]] | None, int]:
    """The value at `at` without its rows, where each row starts and ends, and where the value ends."""
    spans: list[tuple[int, int]] | None = None
    around: Json = {}
    if text.startswith("[", at):
        spans, at = [], skip(text, at + 1)
        while not text.startswith("]", at):
            spans.append((at, DECODER.raw_decode(text, at)[1]))
            at = skip(text, spans[-1][1])
    elif text.startswith("{", at) and path:
        at = skip(text, at + 1)
        while not text.startswith("}", at):
            key, at = DECODER.raw_decode(text, at)
            if key == path[0]:
                around[key], spans, at = _split(text, skip(text, at), path[1:])
            else:
                around[str(key)], at = DECODER.raw_decode(text, skip(text, at))
            at = skip(text, at)
    else:
        value, at = DECODER.raw_decode(text, at)
        return value, None, at
    return around, spans, at + 1
