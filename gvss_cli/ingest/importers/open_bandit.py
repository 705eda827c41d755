"""The Open Bandit Dataset's CSV files. Propensities are per position, so the position is the cell."""

import re
from dataclasses import replace

import pyarrow as pa

from gvss_cli.ingest.batch import Batch, Piece, numbered
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.store.database import Database
from gvss_cli.store.schema import loose

_COLUMNS = {
    "time": "timestamp",
    "task_cell": "position",
    "provider": "item_id",
    "propensity": "propensity_score",
    "reward": "click",
}
_UNWANTED = ("column", "unnamed", "useritemaffinity")
# The data set's README gives this name to the column that its files call propensity_score.
_DOCUMENTED_PROPENSITY = "action_prob"


def is_header(line: bytes) -> bool:
    names = set(re.findall(r"\w+", line.decode(errors="replace")))
    has_propensity = not names.isdisjoint({_COLUMNS["propensity"], _DOCUMENTED_PROPENSITY})
    return (
        has_propensity and names >= {"timestamp", "position", "item_id", "click"} and "provider" not in names
    )


def with_columns(mapping: Mapping) -> Mapping:
    return replace(mapping, columns=_COLUMNS | mapping.columns)


def read(piece: Piece, mapping: Mapping, database: Database) -> Batch:
    """Without the unnamed index, and the dozens of affinity columns."""
    batch = piece(database)
    is_named = _COLUMNS["propensity"] in batch.names or _DOCUMENTED_PROPENSITY in mapping.columns.values()
    kept = {
        index: _COLUMNS["propensity"] if name == _DOCUMENTED_PROPENSITY and not is_named else name
        for index, name in enumerate(batch.names)
        if name in mapping.columns.values() or not loose(name).startswith(_UNWANTED)
    }

    def narrowed(table: pa.Table) -> pa.Table:
        return numbered(table["line"], [table[f"c{index}"] for index in kept])

    first_rows = None if batch.first_rows is None else narrowed(batch.first_rows)
    return replace(batch, table=narrowed(batch.table), first_rows=first_rows, names=list(kept.values()))
