"""Runs a user's query, which can read the store's tables and nothing else."""

import json
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb
from duckdb.sqltypes import DuckDBPyType

from gvss_cli.core.errors import InputError, UsageError
from gvss_cli.core.files import replacing
from gvss_cli.core.locations import Location
from gvss_cli.core.question import Filters
from gvss_cli.core.results import Json
from gvss_cli.core.text import FORMULA_STARTS
from gvss_cli.store.browsing import show_as_plain_tables
from gvss_cli.store.records import Records
from gvss_cli.store.scans import exact_path, readable_path
from gvss_cli.store.schema import TABLES
from gvss_cli.store.sql_text import identifier, literal, one_of

NESTED = ("list", "array", "struct", "map", "union", "variant")
_KEPT_IN_PARQUET = ("list", "array", "struct", "map", "float", "decimal", "date", "time", "blob")
_TABLES = f"The tables are {', '.join(TABLES)}; 'DESCRIBE routing' lists one's columns."


@dataclass(frozen=True)
class QueryResult:
    columns: list[str]
    rows: list[Json]
    has_more: bool = field(default=False, repr=False)


@dataclass(frozen=True)
class Exported:
    columns: list[str]
    rows_written: int


def run_query(records: Records, query: str, filters: Filters, most_rows: int | None = None) -> QueryResult:
    with _locked_query(records, query, filters) as relation:
        names, types = _distinct(relation.columns), relation.types
        relation = relation.project(
            ", ".join(plain_sql(f"#{index + 1}", type_) for index, type_ in enumerate(types))
        )
        found = (relation if most_rows is None else relation.limit(most_rows + 1)).fetchall()
    rows = [dict(zip(names, map(_json_value, row, types), strict=True)) for row in found[:most_rows]]
    return QueryResult(names, rows, len(found) > len(rows))


def export_query(records: Records, query: str, filters: Filters, out: Path) -> Exported:
    """Stream the result to `out`, as Parquet or CSV by its suffix. `records` cannot be queried afterwards."""
    file_format = format_for(out, records.snapshot.path)
    with replacing(out) as partial, _locked_query(records, query, filters, partial) as relation:
        names = _distinct([file_format.heading(name) for name in relation.columns], str.lower)
        columns = (
            f"{file_format.value_sql(f'#{index + 1}', type_)} AS {identifier(names[index])}"
            for index, type_ in enumerate(relation.types)
        )
        relation.project(", ".join(columns)).create_view("_export")
        copy = f"COPY _export TO {literal(str(partial))} ({file_format.options}, USE_TMP_FILE false)"
        try:
            ((count,),) = records.connection.execute(copy).fetchall()
        except duckdb.IOException as error:
            if partial.name not in str(error):
                raise
            raise InputError(
                "cannot_write", f"Cannot write {out}: {str(error).rpartition(': ')[2]}."
            ) from None
    return Exported(names, count)


@contextmanager
def _locked_query(
    records: Records, query: str, filters: Filters, *also_allowed: Path
) -> Iterator[duckdb.DuckDBPyRelation]:
    """The query, not yet run. What goes wrong with it in the block becomes a message."""
    show_as_plain_tables(records, filters)
    _lock(records, also_allowed)
    try:
        with records.explained():
            yield records.connection.sql(_one_select(records, query))
    except duckdb.PermissionException:
        raise UsageError(
            "not_allowed", f"'gvss sql' cannot read other files or settings. {_TABLES}"
        ) from None
    except duckdb.Error as error:
        raise UsageError("bad_query", f"{str(error).strip()}\n{_TABLES}") from None


def _lock(records: Records, also_allowed: Sequence[Path]) -> None:
    paths = [
        readable_path(records.snapshot.path, file).absolute() for file in records.snapshot.files.values()
    ]
    paths += also_allowed
    allowed = ", ".join(literal(text) for path in paths for text in {str(path), exact_path(path)})
    records.execute(
        f"SET allowed_paths = [{allowed}]; SET enable_external_access = false; SET lock_configuration = true"
    )


def _one_select(records: Records, query: str) -> str:
    statements = records.connection.extract_statements(query.encode(errors="replace").decode())
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        raise UsageError(
            "not_allowed",
            f"'gvss sql' runs one SELECT, and changes nothing. To remove records, see 'gvss retract'. {_TABLES}",
        )
    return statements[0].query


def _distinct(names: list[str], compared: Callable[[str], str] = str) -> list[str]:
    """A row is an object, so a repeated name gets a suffix."""
    distinct: dict[str, str] = {}
    for name in names:
        options = (f"{name}_{number}" if number > 1 else name for number in range(1, len(names) + 2))
        free = next(option for option in options if compared(option) not in distinct)
        distinct[compared(free)] = free
    return list(distinct.values())


def _json_value(value: Any, type_: Any) -> Any:
    """JSON has no NaN or infinity, so they are given as text."""
    if value is not None and type_.id in NESTED:
        return json.loads(value, parse_constant=str)
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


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
