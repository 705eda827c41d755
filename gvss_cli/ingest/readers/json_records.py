"""JSON as batches of records: one to a line, in an array, back to back, or inside a harness's run.

Every value is read as text, and each batch's keys are found afresh.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gvss_cli.core.errors import InputError
from gvss_cli.core.results import Json
from gvss_cli.ingest import limits, nesting
from gvss_cli.ingest.batch import (
    NOT_UTF8,
    BadRow,
    Batch,
    Piece,
    Records,
    as_strings,
    cut_at,
    line_starts,
    query,
    text_bytes,
)
from gvss_cli.ingest.binding import path_steps
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.readers.stream import BLOCK_BYTES, Block, Stream, as_bytes, as_text
from gvss_cli.store.database import Database
from gvss_cli.store.schema import FIELDS, RECORD_KINDS, TEXT, field_named, loose
from gvss_cli.store.sql_text import json_pointer, literal

_SAMPLE_STEP = 97
# Fractions stay as they were written: 1.10 may be a version.
DECODER = json.JSONDecoder(parse_float=str, parse_constant=str)
_BETWEEN_DOCUMENTS = re.compile(r"[ \t\r\n,]*")
_BETWEEN_MEMBERS = re.compile(r"[\s,:]*")
# The end of a file cut inside a token, such as `tru` or `"\u00`.
_CUT_SHORT = re.compile(r'("(?:[^"\\\n]|\\.)*+\\?|[-+.\w\\]*)\s*')
_INCOMPLETE = "the JSON ends before it is complete. Copy the file again, once it is fully written"


def line_pieces(stream: Stream, mapping: Mapping, may_grow: bool) -> Iterator[Piece]:
    def cut(block: Block) -> tuple[np.ndarray, pa.Array]:
        raw = cut_at(line_starts(block.data, stream.newline), block.data)
        return np.arange(len(raw)) + block.line, raw

    read = partial(json_batch, stream.file.name, mapping)
    for block in whole_lines(stream, may_grow):
        yield Records("json", len(block.data), partial(cut, block), read)


def as_pieces(file: str, records: Iterator[Block], mapping: Mapping) -> Iterator[Piece]:
    def cut(some: list[Block]) -> tuple[np.ndarray, pa.Array]:
        lines, texts = zip(*some, strict=True)
        return np.array(lines), pa.array(texts)

    read = partial(json_batch, file, mapping)
    for some in in_groups(records):
        yield Records("json", sum(len(document.data) for document in some), partial(cut, some), read)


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
                raise _not_json(stream.file.name, stream.line, line, error) from None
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


def _not_json(file: str, first_line: int, line: int, error: Exception) -> InputError:
    """For the value on `line`, in text that begins on `first_line`."""
    if isinstance(error, RecursionError):
        return limits.too_deep(file, line)
    fault = "a number has thousands of digits. Put it in quotes"
    if isinstance(error, json.JSONDecodeError):
        line = first_line + error.lineno - 1
        fault = _INCOMPLETE if _is_cut_short(error) else syntax_fault(error)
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
            raise _not_json(stream.file.name, first_line, first_line, error) from None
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


def syntax_fault(error: json.JSONDecodeError) -> str:
    cause = error.msg.removesuffix(" at").lower()
    return f"this is not valid JSON ({cause} at column {error.colno}). Repair or remove the line"


def json_batch(file: str, mapping: Mapping, lines: np.ndarray, raw: pa.Array, database: Database) -> Batch:
    """A batch from the bytes of each record."""
    texts, undecoded = as_strings(raw)
    unreadable = [BadRow(int(lines[at]), None, NOT_UTF8, texts[at].as_py().strip()) for at in undecoded]
    if undecoded:
        texts = pc.if_else(np.isin(np.arange(len(texts)), undecoded), "", texts)
    table = pa.table({"line": lines, "text": texts})
    # Listing every line's keys costs nearly as much as reading its values, and a sample's are usually all.
    names = _names(file, _shapes(database, table.take(np.arange(0, len(table), _SAMPLE_STEP))))
    values = None
    with suppress(duckdb.InvalidInputException):  # A line is not JSON.
        values = _extracted(database, table, names, "text")
    if values is None or not _is_complete(values, names, texts):
        shapes = _shapes(database, table)
        if not all(keys and len(set(keys)) == len(keys) for keys in shapes):
            table, broken = _without_unreadable(database, file, table)
            unreadable += broken
        if values is None or len(table) < len(values) or set(_names(file, shapes)) != set(names):
            names = _names(file, shapes)
            values = _extracted(database, table, names, "text")
    # A parser makes 1.10 into 1.1. Where such a number is to be text, put it in quotes and read again.
    if keys := _keys_of_text_fractions(values, names, mapping):
        pattern = _fraction_pattern(keys)
        if len(query(database, table, f"SELECT 1 FROM batch WHERE regexp_matches(text, {pattern}) LIMIT 1")):
            values = _extracted(
                database, table, names, rf"""regexp_replace(text, {pattern}, '\1"\2"', 'g')"""
            )

    def written(places: Sequence[int]) -> list[str]:
        return [text.strip() for text in table["text"].take(places).to_pylist()]

    return Batch(values, names, written, unreadable, has_fixed_columns=False)


def _names(file: str, shapes: list[list[str] | None]) -> list[str]:
    names = list(dict.fromkeys(key for keys in sorted(filter(None, shapes)) for key in keys))
    limits.check_columns(file, len(names))
    return names


def _is_complete(values: pa.Table, names: list[str], texts: pa.Array) -> bool:
    """Whether the values that were read account for every line, so that no key was missed.

    It counts commas: any other key, or a line that is no record, would leave one over.
    """
    columns = [chunk for column in values.columns[1:] for chunk in column.chunks]
    inside = sum(map(_commas, columns))
    between = sum(len(chunk) - chunk.null_count for chunk in columns) - len(values)
    if _commas(texts) != between + inside:
        return False
    # The count is unsure if a key is a number, which also finds a list's item, or if a comma may be escaped.
    has_escapes = inside and pc.any(pc.match_substring(texts, r"\u002")).as_py()
    return not has_escapes and not any(name.isdecimal() for name in names)


def _commas(texts: pa.Array) -> int:
    return int(np.count_nonzero(text_bytes(texts) == ord(",")))


def _shapes(database: Database, table: pa.Table) -> list[list[str] | None]:
    """Each distinct list of keys; None for text that is not JSON. Grouping by hash is twice as fast."""
    keys = "CASE WHEN contains(text, '{') THEN try(json_keys(text)) END"  # Each failed try is slow.
    hashes = query(database, table, f"SELECT hash({keys}) FROM batch")[0].to_numpy()
    examples = table.take(np.unique(hashes, return_index=True)[1])
    return list(query(database, examples, f"SELECT {keys} FROM batch")[0].to_pylist())


def _extracted(database: Database, table: pa.Table, names: list[str], text: str) -> pa.Table:
    columns = "".join(f", found[{index + 1}] AS c{index}" for index in range(len(names)))
    pointers = ", ".join(json_pointer([name]) for name in names) or "'/'"
    found = f"SELECT line, json_extract_string({text}, [{pointers}]) AS found FROM batch"
    return query(database, table, f"SELECT line{columns} FROM ({found})")


def _without_unreadable(database: Database, file: str, table: pa.Table) -> tuple[pa.Table, list[BadRow]]:
    marked = query(
        database,
        table,
        "SELECT coalesce(len(keys) > 0 AND list_unique(keys) = len(keys), false) AS is_record "
        "FROM (SELECT CASE WHEN json_valid(text) THEN json_keys(text) END AS keys FROM batch)",
    )["is_record"].to_numpy()
    others = table.filter(~marked)
    others = others.filter(pc.invert(pc.utf8_is_space(others["text"])))
    return table.filter(marked), [
        BadRow(line, None, _why_unreadable(file, line, text), text.strip())
        for line, text in zip(others["line"].to_pylist(), others["text"].to_pylist(), strict=True)
        if text.strip()
    ]


def _why_unreadable(file: str, line: int, text: str) -> str:
    nesting.check_text(file, line, text.encode())
    try:
        value = json.loads(text.rstrip(), object_pairs_hook=tuple, parse_int=str)
    except json.JSONDecodeError as error:
        return syntax_fault(error)
    if not value or not isinstance(value, tuple):
        return 'this is not a record. Write each as an object with fields, such as {"provider": "flux"}'
    keys = [key for key, _ in value]
    if repeated := next((key for key in keys if keys.count(key) > 1), None):
        return f"the key {repeated!r} comes twice. Remove one"
    return "this is not valid JSON: it has half of a surrogate pair, or a number out of range. Repair it"


def _keys_of_text_fractions(values: pa.Table, names: list[str], mapping: Mapping) -> set[str]:
    """The keys whose values are kept as text, and may be numbers with a fraction."""
    mapped = {loose(column): field for field, column in mapping.columns.items()}
    nested = {
        path_steps(path)[-1]
        for field, path in mapping.columns.items()
        if _is_text(field) and path not in names
    }
    return nested | {
        name
        for name, column in zip(names, values.columns[1:], strict=True)
        if _is_text(mapped.get(loose(name), name)) and _may_have_fractions(column)
    }


def _may_have_fractions(column: pa.ChunkedArray) -> bool:
    """Digits sort before letters, which rules out most values faster than a pattern can."""
    candidates = pc.unique(column.filter(pc.less(column, ":")))
    return bool(pc.any(pc.match_substring_regex(candidates, r"^-?\d+[.eE][-+\deE]*$")).as_py())


def _fraction_pattern(keys: set[str]) -> str:
    spellings = {json.dumps(key, ensure_ascii=escaped) for key in keys for escaped in (True, False)}
    any_key = "|".join(re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", key) for key in sorted(spellings))
    return literal(rf"((?:{any_key})\s*:\s*)(-?\d+[.eE][-+\d.eE]*)")


def _is_text(name: str) -> bool:
    types = [FIELDS[kind][field] for kind in RECORD_KINDS if (field := field_named(kind, name))]
    return not types or TEXT in types
