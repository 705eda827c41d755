"""SQL that reads the store's files."""

import glob
from collections.abc import Iterable, Sequence
from pathlib import Path

from gvss_cli.core.locations import Location
from gvss_cli.store.data_files import DataFile
from gvss_cli.store.log import DATA
from gvss_cli.store.schema import stored_columns
from gvss_cli.store.snapshot import Snapshot
from gvss_cli.store.sql_text import literal


def exact_path(path: Path) -> str:
    """DuckDB reads a path as a pattern."""
    return glob.escape(str(path.absolute()))


def parquet_sql(paths: Iterable[Path]) -> str:
    """Exactly these files, in this order, with no folder taken for a partition."""
    names = ", ".join(literal(exact_path(path)) for path in paths)
    return f"read_parquet([{names}], hive_partitioning = false)"


def readable_path(store: Location, file: DataFile) -> Path:
    """For a bucket this is in the cache. A `StoreDatabase` fetches the file when a query first names it."""
    if isinstance(store, Path):
        return store / DATA / file.name
    from gvss_cli.store.cache import copy_path

    return copy_path(file)


def files_sql(store: Location, kind: str, files: Sequence[DataFile]) -> str:
    """The stored columns of these files, with `_commit` and `_seq` filled in."""
    if not files:
        nothing = ", ".join(f"NULL::{type_} AS {name}" for name, type_ in stored_columns(kind).items())
        return f"(SELECT {nothing} WHERE false)"
    commit = _by_file([file.first_commit for file in files])
    seq = f"{_by_file([file.first_seq for file in files])} + file_row_number"
    if any(file.rewritten for file in files):
        commit, seq = f"coalesce(_commit, {commit})", f"coalesce(_seq, {seq})"
    scan = parquet_sql(readable_path(store, file) for file in files)
    return f"(SELECT * REPLACE ({commit} AS _commit, {seq} AS _seq) FROM {scan})"


def stored_sql(snapshot: Snapshot, kind: str) -> str:
    """A table's rows at the snapshot, as they are stored."""
    files = snapshot.files_of(kind)
    relation = files_sql(snapshot.path, kind, files)
    if any(file.last_commit > snapshot.commit for file in files):
        return f"(FROM {relation} WHERE _commit <= {snapshot.commit})"
    return relation


def _by_file(values: list[int]) -> str:
    if len(values) == 1:
        return f"{values[0]}::BIGINT"
    return f"('{values}'::BIGINT[])[file_index::BIGINT + 1]"
