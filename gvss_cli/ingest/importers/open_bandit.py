"""The Open Bandit Dataset's CSV files. Propensities are per position, so the position is the cell."""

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


def with_columns(mapping: Mapping) -> Mapping:
    return replace(mapping, columns=_COLUMNS | mapping.columns)


def read(piece: Piece, mapping: Mapping, database: Database) -> Batch:
    """Without the unnamed index, and the dozens of affinity columns."""
    batch = piece(database)
    kept = {
        index: name
        for index, name in enumerate(batch.names)
        if name in mapping.columns.values() or not loose(name).startswith(_UNWANTED)
    }

    def narrowed(table: pa.Table) -> pa.Table:
        return numbered(table["line"], [table[f"c{index}"] for index in kept])

    first_rows = None if batch.first_rows is None else narrowed(batch.first_rows)
    return replace(batch, table=narrowed(batch.table), first_rows=first_rows, names=list(kept.values()))
