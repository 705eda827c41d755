"""Checks each routing record's `probabilities` against itself and against its `propensity`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gvss_cli.ingest.batch import query
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.store.database import Database
from gvss_cli.store.sql_text import literal

# Room for probabilities that were rounded to two decimals.
_SUM_TOLERANCE = 0.0201
_MOST_ROUNDING, _MOST_RELATIVE_ROUNDING = 0.0051, 0.05

_GIVEN = ("probabilities", "provider", "provider_version", "propensity")

_FAULT = f"""CASE
    WHEN probabilities IS NULL OR len(entries) = 0 THEN NULL
    WHEN by_key IS NULL OR list_count(shares) < len(shares) OR NOT isfinite(total)
        THEN 'is not an object of numbers, each key once. Write it like {{"flux": 0.9, "sdxl": 0.1}}'
    WHEN list_min(shares) < 0 THEN 'has a negative value. Log probabilities, not scores or their logarithms'
    WHEN abs(total - 100) < 2 THEN printf('sums to %g. These look like percentages: divide them by 100', total)
    WHEN total > 1 + {_SUM_TOLERANCE}
        THEN printf('sums to %g, not 1. Log the probabilities of selection, not scores or weights', total)
    WHEN total < 1 - {_SUM_TOLERANCE}
        THEN printf('sums to %g, not 1. Is a candidate left out? Log every one', total)
    WHEN provider IS NOT NULL AND coalesce(chosen, 0) < 1e-12
        THEN printf('gives no chance to %s, which served the request. Key it by provider or provider@version',
            coalesce(action, provider))
    WHEN abs(chosen - propensity) > least({_MOST_ROUNDING}, {_MOST_RELATIVE_ROUNDING} * chosen)
        THEN printf('gives %s %g, but propensity is %g. Log both from the same draw, after any exploration',
            provider, chosen, propensity)
    END"""


def settle_probabilities(database: Database, rows: pa.Table, mapping: Mapping) -> pa.Table:
    """The rows, with canonical `probabilities`, `propensity` filled in from it, and a `fault` or NULL.

    A router repeats few distributions, so each distinct one is parsed once.
    """
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    given = pa.table({name: columns.get(name, pa.nulls(len(rows), pa.string())) for name in _GIVEN})
    group = np.zeros(len(rows), np.int64)
    for column in given.columns:
        codes = pc.dictionary_encode(column.combine_chunks(), null_encoding="encode").indices.to_numpy()
        group = pc.dictionary_encode(pa.array(group * len(rows) + codes)).indices.to_numpy().astype(np.int64)
    example = np.zeros(group.max() + 1, np.int64)
    example[group] = np.arange(len(rows))
    settled = query(database, given.take(example), _sql(mapping)).take(group)
    return pa.table(columns | {name: settled[name] for name in settled.column_names})


def _sql(mapping: Mapping) -> str:
    aliases = "".join(f" WHEN {literal(key)} THEN {literal(str(to))}" for key, to in mapping.aliases.items())
    key = f"CASE entry.key{aliases} ELSE entry.key END" if aliases else "entry.key"
    entries = f"""list_sort(list_transform(
        map_entries(try(json_transform(probabilities, '"MAP(VARCHAR, DOUBLE)"'))),
        lambda entry: {{'key': {key}, 'value': entry.value}}
    ))"""
    return f"""
        SELECT CASE WHEN len(entries) > 0 THEN to_json(by_key)::VARCHAR END AS probabilities,
            coalesce(propensity, CASE WHEN chosen > 1 THEN 1 ELSE chosen END) AS propensity,
            {_FAULT} AS fault
        FROM (
            SELECT *, list_sum(shares) AS total, coalesce(by_key[action], by_key[name], by_key[provider]) AS chosen
            FROM (
                SELECT *, try(map_from_entries(entries)) AS by_key,
                    list_transform(entries, lambda entry: entry.value) AS shares,
                    name || '@' || provider_version AS action
                FROM (
                    SELECT * REPLACE (propensity::DOUBLE AS propensity), {entries} AS entries,
                        replace(provider, '@', '\\@') AS name
                    FROM batch
                )
            )
        )"""
