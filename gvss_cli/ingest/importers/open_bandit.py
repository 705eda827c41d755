"""The Open Bandit Dataset's CSV files. Propensities are per position, so the position is the cell."""

import re
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from gvss_cli.ingest.batch import Batch, Piece, numbered
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.store.database import Database
from gvss_cli.store.schema import loose, spelled_like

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
_HEADER_BYTES = 10_000


def is_header(line: bytes) -> bool:
    names = set(map(loose, re.split(r"[^\w -]", line[:_HEADER_BYTES].decode(errors="replace"))))
    names |= {loose(_COLUMNS["propensity"])} if loose(_DOCUMENTED_PROPENSITY) in names else set()
    return names >= set(map(loose, _COLUMNS.values())) and "provider" not in names


def with_columns(mapping: Mapping) -> Mapping:
    return replace(mapping, columns=_COLUMNS | mapping.columns)


def read(piece: Piece, mapping: Mapping, database: Database) -> Batch:
    """Without the unnamed index, and the dozens of affinity columns."""
    batch = piece(database)
    is_named = spelled_like(_COLUMNS["propensity"], batch.names) or spelled_like(
        _DOCUMENTED_PROPENSITY, mapping.columns.values()
    )
    renamed = [] if is_named else spelled_like(_DOCUMENTED_PROPENSITY, batch.names)
    kept = {
        index: _COLUMNS["propensity"] if name in renamed else name
        for index, name in enumerate(batch.names)
        if name in mapping.columns.values() or not loose(name).startswith(_UNWANTED)
    }

    def narrowed(table: pa.Table) -> pa.Table:
        return numbered(table["line"], [_as_named(table[f"c{index}"], name) for index, name in kept.items()])

    first_rows = None if batch.first_rows is None else narrowed(batch.first_rows)
    return replace(batch, table=narrowed(batch.table), first_rows=first_rows, names=list(kept.values()))


def _as_named(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """A data frame writes item 7 as 7.0."""
    is_name = spelled_like(name, (_COLUMNS["provider"], _COLUMNS["task_cell"])) and column.type == pa.string()
    return pc.replace_substring_regex(column, r"\.0$", "") if is_name else column
