"""A sheet with a column of scores for each provider, as one record for each row and column."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gvss_cli.core.errors import InputError, suggest
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Notice
from gvss_cli.ingest.batch import Batch, numbered, query, text_bytes
from gvss_cli.ingest.binding import Column, locate
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.store.database import Database
from gvss_cli.store.schema import ROUTING, field_named
from gvss_cli.store.sql_text import literal


def lengthened(database: Database, file: str, batch: Batch, mapping: Mapping) -> Batch:
    """Where the options give the provider, the columns are its versions."""
    scores = [score_column(batch, name) for name in mapping.wide]
    if batch.has_fixed_columns and None in scores:
        name = mapping.wide[scores.index(None)]
        raise InputError("unknown_column", f"{file} has no column '{name}'. {suggest(name, batch.names)}")
    given = _fields(batch, mapping, scores)
    taken = {column.sql for column in scores if column} | {f"c{i}" for i in _id_columns(batch)}
    kept = {
        f"c{index}": f"original_{name}" if field_named(ROUTING, name) in given else name
        for index, name in enumerate(batch.names)
        if f"c{index}" not in taken or name in mapping.columns.values()
    }
    count = len(scores)

    def longer(table: pa.Table) -> pa.Table:
        lists = ", ".join(f"[{', '.join(each)}]::VARCHAR[]" for each in given.values())
        added = [pc.list_flatten(c) for c in query(database, table, f"SELECT {lists} FROM batch").columns]
        rows = table.select(["line", *kept]).take(np.arange(len(table)).repeat(count))
        return numbered(rows["line"], [*rows.columns[1:], *added])

    def written(places: Sequence[int]) -> list[str]:
        return batch.texts([place // count for place in places]) if batch.texts else []

    return replace(
        batch,
        table=longer(batch.table),
        names=[*kept.values(), *given],
        texts=batch.texts and written,
        first_rows=None if batch.first_rows is None else longer(batch.first_rows),
        notices=batch.notices + _repeated_prompts(database, file, batch, mapping),
    )


def score_column(batch: Batch, name: str) -> Column | None:
    """In a sheet, `flux 1.5` is not a path into the column `flux 1`."""
    column = locate(batch, name)
    return column if column and (column.is_whole or not batch.is_sheet) else None


def _fields(batch: Batch, mapping: Mapping, scores: list[Column | None]) -> dict[str, list[str]]:
    """For each field that the layout gives, SQL for its value under each column of scores."""
    fields = {"reward": [column.text if column else "NULL" for column in scores]}
    if mapping.gives("provider"):
        fields["provider_version"] = list(map(literal, mapping.wide))
    else:
        names = list(map(Versioned.parse, mapping.wide))
        fields["provider"] = [literal(name.name) for name in names]
        if any(name.version for name in names):
            fields["provider_version"] = [literal(name.version) for name in names]
    row_id = next((f"nullif(c{index}::VARCHAR, '')" for index in _id_columns(batch)), None)
    if not _has_prompts(batch, mapping):
        # Another sheet's third row is another prompt.
        row = f"'row ' || row_number() OVER () || {literal(f' of {_checksum(batch.table):08x}')}"
        fields["prompt_id"] = [f"coalesce({row_id or 'NULL'}, {row})"] * len(scores)
    elif row_id:
        fields["id"] = [f"{row_id} || {literal(f':{name}')}" for name in mapping.wide]
    return fields


def _checksum(table: pa.Table) -> int:
    total = 0
    for chunk in (chunk for column in table.columns for chunk in column.chunks):
        total = zlib.crc32(text_bytes(chunk.cast(pa.string())).data, total)
    return total


def _id_columns(batch: Batch) -> list[int]:
    return [index for index, name in enumerate(batch.names) if field_named(ROUTING, name) == "id"][:1]


def _has_prompts(batch: Batch, mapping: Mapping) -> bool:
    return mapping.gives("prompt_id") or locate(batch, "prompt_id") is not None


def _repeated_prompts(database: Database, file: str, batch: Batch, mapping: Mapping) -> list[Notice]:
    """Several images of one prompt are less evidence than as many prompts."""
    prompt = locate(batch, "prompt")
    if not prompt or _has_prompts(batch, mapping):
        return []
    repeats = f"SELECT count(text) > count(DISTINCT text) FROM (SELECT nullif({prompt.text}, '') AS text FROM batch)"
    if not query(database, batch.table, repeats)[0][0].as_py():
        return []
    message = (
        f"{file}: each row counts as a prompt of its own, but some have the same text in the column of prompts. "
        "To count each prompt once, add --map prompt_id=prompt."
    )
    return [Notice("repeated_prompts", message)]
