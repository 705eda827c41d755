"""Values and names as SQL text. Views cannot take parameters, so users' text is quoted here and only here."""

from collections.abc import Iterable
from datetime import datetime

from gvss_cli.core.times import iso


def literal(value: str | float | datetime | None) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, datetime):
        return f"TIMESTAMP '{iso(value)[:-1]}'"
    if isinstance(value, float):
        return f"'{float(value)!r}'::DOUBLE"
    if isinstance(value, int):
        return f"({value})"
    quoted = value.encode(errors="replace").decode().replace("'", "''")
    return "('" + quoted.replace("\0", "' || chr(0) || '") + "')" if "\0" in quoted else f"'{quoted}'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def equals(column: str, value: str | None) -> str:
    return f"{column} IS NOT DISTINCT FROM {literal(value)}"


def all_of(conditions: Iterable[str]) -> str:
    return " AND ".join(f"({condition})" for condition in conditions) or "true"


def any_of(conditions: Iterable[str]) -> str:
    return "(" + (" OR ".join(f"({condition})" for condition in conditions) or "false") + ")"


def one_of(column: str, values: Iterable[str]) -> str:
    return f"{column} IN ({', '.join(map(literal, values))})"


def json_pointer(path: Iterable[str]) -> str:
    """A path into a JSON document, in which any key is taken as it is."""
    return literal("".join("/" + step.replace("~", "~0").replace("/", "~1") for step in path))
