"""The Open Bandit Dataset's CSV files. Propensities are per position, so the position is the cell."""

from dataclasses import replace

from gvss_cli.ingest.batch import Batch, Piece, numbered
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.store.database import Database

_COLUMNS = {
    "time": "timestamp",
    "task_cell": "position",
    "provider": "item_id",
    "propensity": "propensity_score",
    "reward": "click",
}


def with_columns(mapping: Mapping) -> Mapping:
    return replace(mapping, columns=_COLUMNS | mapping.columns)


def read(piece: Piece, mapping: Mapping, database: Database) -> Batch:
    """Without the unnamed index, and the dozens of affinity columns."""
    batch = piece(database)
    kept = {
        index: name
        for index, name in enumerate(batch.names)
        if name in mapping.columns.values()
        or not (name == "column_1" or name.startswith("user-item_affinity"))
    }
    table = numbered(batch.table["line"], [batch.table[f"c{index}"] for index in kept])
    return replace(batch, table=table, names=list(kept.values()))
