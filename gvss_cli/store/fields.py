"""Fields by the names that users type, and conditions on them."""

import math
import re
from collections import defaultdict
from typing import NamedTuple

from gvss_cli.core.errors import UsageError, suggest
from gvss_cli.core.question import Filters
from gvss_cli.core.times import parse_time
from gvss_cli.store import schema
from gvss_cli.store.schema import EXTRA, FIELDS, OUTCOME, ROUTING, field_named, spelled_like
from gvss_cli.store.snapshot import Snapshot
from gvss_cli.store.sql_text import all_of, any_of, json_pointer, literal


class Field(NamedTuple):
    sql: str
    type: str


def keys_of(snapshot: Snapshot, kind: str, column: str) -> list[str]:
    keys = set(snapshot.contents[kind].keys_of(column))
    if (kind, column) == (ROUTING, "quality_metrics"):
        keys.update(snapshot.contents[OUTCOME].keys_of(column))
    return sorted(keys)


def extra_sql(spellings: list[str]) -> str:
    """An extra field, which files may have spelled in several ways."""
    return f"coalesce({', '.join(f'{EXTRA}[{literal(name)}]' for name in spellings)})"


def find_field(snapshot: Snapshot, kind: str, name: str) -> Field:
    if column := field_named(kind, name):
        return Field(column, FIELDS[kind][column])
    extras = keys_of(snapshot, kind, EXTRA)
    if spellings := spelled_like(name, extras):
        return Field(extra_sql(spellings), schema.TEXT)
    head, _, path = name.partition(".")
    column = field_named(kind, head)
    keys = keys_of(snapshot, kind, column) if column else []
    if column == "quality_metrics" and path in keys:
        return Field(f"quality_metrics[{literal(path)}]", schema.NUMBER)
    if column == "task_context" and (path in keys or path.split(".")[0] in keys):
        return _inside(column, [path] if path in keys else path.split("."))
    if path and (spellings := spelled_like(head, extras)):
        return _inside(extra_sql(spellings), path.split("."))
    members = [
        f"{column}.{key}"
        for column in ("task_context", "quality_metrics")
        for key in keys_of(snapshot, kind, column)
    ]
    raise UsageError(
        "unknown_field",
        f"No {kind} record has a field '{name}'. {suggest(name, [*FIELDS[kind], *extras, *members])}",
    )


def known_field_sql(snapshot: Snapshot, kind: str, name: str) -> str | None:
    """None if no record has the field."""
    try:
        return find_field(snapshot, kind, name).sql
    except UsageError:
        return None


def filter_sql(snapshot: Snapshot, kind: str, filters: Filters) -> str:
    conditions = []
    if filters.since:
        conditions.append(f"time IS NOT NULL AND time >= {literal(filters.since)}")
    if filters.until:
        conditions.append(f"time IS NOT NULL AND time < {literal(filters.until)}")
    choices = defaultdict(list)
    for name, text in filters.where:
        field = find_field(snapshot, kind, name)
        choices[field.sql].append(f"{field.sql} IS NOT DISTINCT FROM {_value_sql(field, name, text.strip())}")
    return all_of([*conditions, *map(any_of, choices.values())])


def _inside(document: str, path: list[str]) -> Field:
    return Field(f"try(json_extract_string({document}, {json_pointer(path)}))", schema.TEXT)


def _value_sql(field: Field, name: str, text: str) -> str:
    if not text or (field.sql == "failure_status" and re.fullmatch(schema.WORKED, text.lower())):
        return "NULL"
    if field.type == schema.TEXT:
        return literal(text)
    if field.type == schema.TIME:
        return literal(parse_time(text, f"--where {name}"))
    if field.type == schema.SCORES:
        raise UsageError("bad_option", f"--where: {name} is an object. Name one score: {name}.NAME=VALUE.")
    if field.type == schema.BOOLEAN:
        if text.lower() not in schema.TRUE_WORDS + schema.FALSE_WORDS:
            raise UsageError("bad_option", f"--where: {name} is true or false, and '{text}' is neither.")
        return str(text.lower() in schema.TRUE_WORDS)
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise UsageError("bad_option", f"--where: {name} is a number, and '{text}' is not.")
    return literal(number)
