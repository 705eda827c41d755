"""How the columns of a user's query leave DuckDB: as plain values, as Parquet or as CSV."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from duckdb.sqltypes import DuckDBPyType

from gvss_cli.core.errors import UsageError
from gvss_cli.core.locations import Location
from gvss_cli.core.text import FORMULA_STARTS
from gvss_cli.store.sql_text import one_of

NESTED = ("list", "array", "struct", "map", "union", "variant")
_KEPT_IN_PARQUET = ("list", "array", "struct", "map", "float", "decimal", "date", "time", "blob")


@dataclass(frozen=True)
class FileFormat:
    options: str
    value_sql: Callable[[str, DuckDBPyType], str]
    heading: Callable[[str], str] = str


def format_for(out: Path, store: Location) -> FileFormat:
    """Refuses a path that a result must not be written to."""
    if out.suffix.lower() not in _FORMATS:
        raise UsageError("bad_option", f"--out: '{out}' must end in .parquet or .csv.")
    if isinstance(store, Path) and Path(os.path.realpath(out)).is_relative_to(os.path.realpath(store)):
        raise UsageError("bad_option", f"--out: '{out}' is inside the store. Name a file outside it.")
    if os.path.exists(out) and not os.path.isfile(out):  # noqa: PTH110, PTH113  (these never raise)
        raise UsageError("bad_option", f"--out: '{out}' is a folder, a pipe or a device. Name a file.")
    return _FORMATS[out.suffix.lower()]


def plain_sql(column: str, type_: DuckDBPyType) -> str:
    """A number, a boolean, a time in UTC or text. A nested value is JSON text."""
    if type_.id in NESTED:
        return f"to_json({column})::VARCHAR"
    if type_.id.startswith("timestamp"):
        return f"{column}::TIMESTAMP"
    if type_.id in ("float", "double", "decimal"):
        return f"{column}::DOUBLE"
    return column if type_.id == "boolean" or type_.id.endswith(("int", "integer")) else f"{column}::VARCHAR"


def _parquet_sql(column: str, type_: DuckDBPyType) -> str:
    if type_.id.startswith("timestamp"):
        return f"{column}::TIMESTAMPTZ"
    if type_.id.endswith("hugeint"):
        # Any sum of integers has this type, which Parquet lacks and DuckDB would round to a double.
        return f"{column}::BIGINT"
    return column if type_.id in _KEPT_IN_PARQUET else plain_sql(column, type_)


def _csv_sql(column: str, type_: DuckDBPyType) -> str:
    value = plain_sql(column, type_)
    if type_.id.startswith("timestamp"):
        return f"replace(strftime({value}, '%Y-%m-%dT%H:%M:%S.%fZ'), '.000000', '')"
    if not value.endswith("::VARCHAR"):
        return value
    return f"CASE WHEN {one_of(f'left({value}, 1)', FORMULA_STARTS)} THEN '''' || {value} ELSE {value} END"


def _csv_heading(name: str) -> str:
    return f"'{name}" if name.startswith(FORMULA_STARTS) else name


_FORMATS = {
    ".parquet": FileFormat("FORMAT parquet", _parquet_sql),
    ".csv": FileFormat("FORMAT csv, HEADER, COMPRESSION none", _csv_sql, _csv_heading),
}
