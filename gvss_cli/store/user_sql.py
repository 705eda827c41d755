"""Runs a user's query, which can read the store's tables and nothing else."""

import json
import math
from dataclasses import dataclass, field
from typing import Any

import duckdb

from gvss_cli.core.errors import UsageError
from gvss_cli.core.question import Filters
from gvss_cli.core.results import Json
from gvss_cli.store.browsing import show_as_plain_tables
from gvss_cli.store.data_files import path_of
from gvss_cli.store.records import Records
from gvss_cli.store.scans import exact_path
from gvss_cli.store.schema import TABLES
from gvss_cli.store.sql_text import literal

_TABLES = f"The tables are {', '.join(TABLES)}; 'DESCRIBE routing' lists one's columns."
_NESTED = ("list", "array", "struct", "map", "union", "variant")


@dataclass(frozen=True)
class QueryResult:
    columns: list[str]
    rows: list[Json]
    has_more: bool = field(default=False, repr=False)


def run_query(records: Records, query: str, filters: Filters, most_rows: int | None = None) -> QueryResult:
    show_as_plain_tables(records, filters)
    _lock(records)
    try:
        with records.explained():
            relation = records.connection.sql(_one_select(records, query))
            names, types = _distinct(relation.columns), relation.types
            relation = relation.project(
                ", ".join(_as_plain(index + 1, type_) for index, type_ in enumerate(types))
            )
            found = (relation if most_rows is None else relation.limit(most_rows + 1)).fetchall()
    except duckdb.PermissionException:
        raise UsageError(
            "not_allowed", f"'gvss sql' cannot read other files or settings. {_TABLES}"
        ) from None
    except duckdb.Error as error:
        raise UsageError("bad_query", f"{str(error).strip()}\n{_TABLES}") from None
    rows = [dict(zip(names, map(_json_value, row, types), strict=True)) for row in found[:most_rows]]
    return QueryResult(names, rows, len(found) > len(rows))


def _lock(records: Records) -> None:
    paths = [path_of(records.snapshot.path, name).absolute() for name in records.snapshot.files]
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


def _distinct(names: list[str]) -> list[str]:
    """A row is an object, so a repeated name gets a suffix."""
    distinct: list[str] = []
    for name in names:
        options = (f"{name}_{number}" if number > 1 else name for number in range(1, len(names) + 2))
        distinct.append(next(option for option in options if option not in distinct))
    return distinct


def _as_plain(position: int, type_: Any) -> str:
    column = f"#{position}"
    if type_.id in _NESTED:
        return f"to_json({column})::VARCHAR"
    if type_.id.startswith("timestamp"):
        return f"{column}::TIMESTAMP"
    if type_.id in ("float", "double", "decimal"):
        return f"{column}::DOUBLE"
    return column if type_.id == "boolean" or type_.id.endswith(("int", "integer")) else f"{column}::VARCHAR"


def _json_value(value: Any, type_: Any) -> Any:
    """JSON has no NaN or infinity, so they are given as text."""
    if value is not None and type_.id in _NESTED:
        return json.loads(value, parse_constant=str)
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
