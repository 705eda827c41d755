"""Parquet files in the stored form, written in a scratch folder before any commit."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gvss_cli.ingest.batch import BadRow
from gvss_cli.store import log, schema
from gvss_cli.store.data_files import parquet_options, write_rows
from gvss_cli.store.scans import parquet_sql

_ROW_GROUP_ROWS = 100_000
_ROW_GROUP_BYTES = 64 << 20
_ARROW_TYPES = {
    schema.TEXT: pa.string(),
    schema.NUMBER: pa.float64(),
    schema.INTEGER: pa.int32(),
    schema.BOOLEAN: pa.bool_(),
    schema.TIME: pa.timestamp("us"),
    schema.SCORES: pa.map_(pa.string(), pa.float64()),
    schema.EXTRAS: pa.map_(pa.string(), pa.string()),
    "BIGINT": pa.int64(),
    "UBIGINT": pa.uint64(),
}


class Draft:
    """Rows of one kind, added source by source."""

    def __init__(self, kind: str, folder: Path) -> None:
        self.kind = kind
        self.path = folder / f"{log.random_name()}.parquet"
        self.rows_by_source = Counter[int]()
        # The columns in which some row has a value.
        self.columns: set[str] = set()
        self._schema = pa.schema({name: _ARROW_TYPES[t] for name, t in schema.stored_columns(kind).items()})
        self._waiting: list[pa.Table] = []
        self._writer: pq.ParquetWriter | None = None

    @property
    def rows(self) -> int:
        return self.rows_by_source.total()

    @property
    def sql(self) -> str:
        return parquet_sql([self.path])

    def add(self, rows: pa.Table) -> None:
        """Rows with `_source`, and any of the other stored columns."""
        if not len(rows):
            return
        sources, counts = np.unique(rows["_source"].to_numpy(), return_counts=True)
        self.rows_by_source.update(dict(zip(sources.tolist(), counts.tolist(), strict=True)))
        given = {name for name in rows.column_names if rows[name].null_count < len(rows)}
        self.columns |= given
        columns = [rows[f.name] if f.name in given else pa.nulls(len(rows), f.type) for f in self._schema]
        self._waiting.append(pa.table(columns, schema=self._schema))
        size = sum(table.get_total_buffer_size() for table in self._waiting)
        if sum(map(len, self._waiting)) >= _ROW_GROUP_ROWS or size >= _ROW_GROUP_BYTES:
            self._flush()

    def close(self) -> "Draft":
        self._flush()
        if self._writer:
            with log.writing(self.path):
                self._writer.close()
        return self

    def rewritten(self, change: Callable[[pa.Table, slice], pa.Table]) -> "Draft":
        """Another draft. `change` is given the rows a group at a time, with their places."""
        other, start = Draft(self.kind, self.path.parent), 0
        with pq.ParquetFile(self.path) as file:
            for rows in map(file.read_row_group, range(file.num_row_groups)):
                other.add(change(rows, slice(start, start + len(rows))))
                start += len(rows)
        return other.close()

    def without(self, places: np.ndarray) -> "Draft":
        is_kept = np.ones(self.rows, bool)
        is_kept[places] = False
        if not is_kept.any():
            return Draft(self.kind, self.path.parent)
        return self.rewritten(lambda rows, own: rows.filter(is_kept[own]))

    def _flush(self) -> None:
        if not self._waiting:
            return
        with log.writing(self.path):
            options = parquet_options(self._schema.names, counters=("time", "_line"))
            self._writer = self._writer or pq.ParquetWriter(self.path, self._schema, **options)
            write_rows(self._writer, pa.concat_tables(self._waiting))
        self._waiting = []


def quarantined(file: str, bad: Sequence[BadRow], source: int) -> pa.Table:
    """Bad rows as rows of the `quarantine` table."""
    columns = {name: [getattr(row, name) for row in bad] for name in ("line", "field", "reason", "text")}
    return pa.table(columns | {"file": [file] * len(bad), "_source": [source] * len(bad)})
