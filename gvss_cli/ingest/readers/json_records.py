"""JSON records as a batch. Every value is read as text, and each batch's keys are found afresh."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gvss_cli.ingest import limits, nesting
from gvss_cli.ingest.batch import NOT_UTF8, BadRow, Batch, Piece, Records, as_strings, query, text_bytes
from gvss_cli.ingest.binding import path_steps
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.store.database import Database
from gvss_cli.store.schema import FIELDS, RECORD_KINDS, TEXT, field_named, loose
from gvss_cli.store.sql_text import json_pointer, literal

_SAMPLE_STEP = 97


def syntax_fault(error: json.JSONDecodeError) -> str:
    cause = error.msg.removesuffix(" at").lower()
    return f"this is not valid JSON ({cause} at column {error.colno}). Repair or remove the line"


def as_piece(file: str, size: int, cut: Callable[[], tuple[np.ndarray, pa.Array]], mapping: Mapping) -> Piece:
    return Records(
        "json", size, cut, lambda lines, raw, db: json_batch(db, file, pa.array(lines), raw, mapping)
    )


def json_batch(database: Database, file: str, lines: pa.Array, raw: pa.Array, mapping: Mapping) -> Batch:
    """A batch from the bytes of each record."""
    texts, undecoded = as_strings(raw)
    unreadable = [BadRow(lines[at].as_py(), None, NOT_UTF8, texts[at].as_py().strip()) for at in undecoded]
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
    """Whether each line is a record of just these values. Any other key or line leaves a comma over."""
    columns = [chunk for column in values.columns[1:] for chunk in column.chunks]
    inside = sum(map(_commas, columns))
    between = sum(len(chunk) - chunk.null_count for chunk in columns) - len(values)
    if _commas(texts) != between + inside:
        return False
    # A number also finds a value in a list, and an escaped comma is one only once it is read.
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
