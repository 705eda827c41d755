"""Which injection records: conditions on them, and version keys, which say what runtime and evidence they are of."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Filters, Scoring
from gvss_cli.core.results import Json, Notes
from gvss_cli.core.settings import Settings
from gvss_cli.core.windows import RecordsUsed
from gvss_cli.evidence.conditions import EVERY_RECORD, Condition, passing
from gvss_cli.evidence.model_records import records_used
from gvss_cli.evidence.selection.select import survey_routing
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.store.fields import known_field_sql
from gvss_cli.store.records import Records
from gvss_cli.store.schema import INJECTION, ROUTING
from gvss_cli.store.sql_text import all_of, equals, one_of

DATED = Condition("time IS NOT NULL")

_COLUMNS_READ = (
    "failure_label",
    "next_label",
    "action",
    "report",
    "label_source",
    "fixture_id",
    "episode_id",
    "step",
    "injection_mechanism",
    "synthetic_or_real",
    "cost",
)
REAL, SYNTHETIC = "real", "synthetic"
# These say what was run; the other fields say which version of it.
NAME_FIELDS = ("provider", "evaluator", "evidence")
VERSION_FIELDS = (
    "provider",
    "provider_version",
    "generator_version",
    "model_hash",
    "adapters",
    "compiler_version",
    "evaluator",
    "evaluator_version",
    "search_policy",
    "runtime_version",
)


def key_fields(settings: Settings, filters: Filters) -> list[str]:
    if filters.pool_versions:
        return list(NAME_FIELDS)
    return list(dict.fromkeys([*VERSION_FIELDS, *settings.diagnostic.version_fields, "evidence"]))


def field_sql(records: Records, name: str) -> str:
    if name == "evidence":
        return _evidence_sql(records)
    # A declared version field may be one that no record has yet.
    field = known_field_sql(records.snapshot, INJECTION, name)
    return f"({field})::VARCHAR" if field else "NULL::VARCHAR"


def with_key(records: Records, key: Json) -> Condition:
    return Condition(all_of(equals(field_sql(records, name), value) for name, value in key.items()))


def keys_among(records: Records, fields: Sequence[str], condition: Condition) -> list[Json]:
    """The keys of these records, the last seen last: by time if every key has one, else by ingest."""
    columns = ", ".join(field_sql(records, name) for name in fields)
    rows = records.rows_once(
        f"SELECT {columns}, max(time), max(_seq) FROM injection WHERE {condition} GROUP BY ALL"
    )
    dated = all(row[-2] is not None for row in rows)
    rows = sorted(rows, key=lambda row: row[-2:] if dated else row[-1:])
    return [dict(zip(fields, row, strict=False)) for row in rows]


def selected_keys(
    records: Records, settings: Settings, filters: Filters, notes: Notes, condition: Condition = EVERY_RECORD
) -> list[Json]:
    """The keys of the records that pass the filters, with a note of those that do not."""
    if not records.count(INJECTION):
        return []
    chosen = condition & passing(records, INJECTION, filters)
    keys = keys_among(records, key_fields(settings, filters), chosen)
    if filters.since or filters.until or filters.where:
        _note_filtered(records, filters, condition, notes)
    for name in settings.diagnostic.version_fields:
        if keys and not filters.pool_versions and all(key[name] is None for key in keys):
            notes.warn("version_field_unused", f"No selected record has the version field '{name}'.")
    unpooled = keys_among(records, key_fields(settings, Filters()), chosen) if filters.pool_versions else keys
    if len(unpooled) > len(keys):
        notes.warn(
            "versions_pooled",
            "Versions are pooled: each diagnostic row is their mixture, which may be true of none of them.",
        )
    return keys


def serving_version(records: Records, provider: str) -> str | None:
    """The provider's current version, by its routing records alone."""
    if not records.has(ROUTING, "provider_version"):
        return None
    versions = records.once(
        "routed versions",
        lambda: Versions(survey_routing(records, Settings(settle="0s"), Filters(), Scoring()), {}),
    )
    return versions.current(provider).version


def key_label(key: Json) -> str:
    """Such as `flux@1.1, evaluator_version 2, synthetic`."""
    parts = {name: value for name, value in key.items() if value is not None}
    words = []
    for name in ("provider", "evaluator"):
        if name in parts:
            words.append(str(Versioned(parts.pop(name), parts.pop(f"{name}_version", None))))
    evidence = [parts.pop("evidence")] if "evidence" in parts else []
    return ", ".join([*words, *(f"{name} {value}" for name, value in parts.items()), *evidence])


def key_changes(old: Json, new: Json) -> list[str]:
    return [
        f"{name} {old.get(name) or '(none)'} -> {new.get(name) or '(none)'}"
        for name in old | new
        if old.get(name) != new.get(name)
    ]


def _evidence_sql(records: Records) -> str:
    if not records.has(INJECTION, "episode_id"):
        return "synthetic_or_real"
    # An unlabelled step counts as real by default, but not in an episode that began with an injection.
    injected = "SELECT episode_id FROM injection WHERE synthetic_or_real = 'synthetic'"
    return f"""(CASE WHEN label_source IS NULL AND episode_id IN ({injected})
                     THEN 'synthetic' ELSE synthetic_or_real END)"""


def _note_filtered(records: Records, filters: Filters, condition: Condition, notes: Notes) -> None:
    in_time = records.filter_sql(INJECTION, replace(filters, where=()))
    for reason, count in records.rows(f"""
        SELECT CASE WHEN {in_time} THEN 'where' WHEN time IS NULL THEN 'no_time'
                    ELSE 'outside_time_range' END, count(*)
        FROM injection WHERE {condition} AND NOT ({records.filter_sql(INJECTION, filters)}) GROUP BY ALL
    """):
        notes.exclude(reason, count)


class Extent(NamedTuple):
    n: int
    first: datetime | None
    last: datetime | None


def of_actions(names: Iterable[str]) -> Condition:
    return Condition(one_of("action", names))


def from_commit(commit: int) -> Condition:
    return Condition(f"_commit >= {commit}")


def in_population(records: Records, where: Sequence[tuple[str, str]]) -> Condition:
    """A saved filter. Another store may lack one of its fields, and then has no such record."""
    if any(field_sql(records, name).startswith("NULL") for name, _ in where):
        return Condition("false")
    return passing(records, INJECTION, Filters(where=tuple(where)))


def extent(records: Records, condition: Condition) -> Extent:
    query = f"SELECT count(*), min(time), max(time) FROM injection WHERE {condition}"
    count, *ends = records.rows_once(query)[0]
    return Extent(count, *(end.replace(tzinfo=UTC) if end else None for end in ends))


def injections_used(records: Records, condition: Condition) -> RecordsUsed:
    return records_used(records, f"(SELECT * FROM injection WHERE {condition})", _COLUMNS_READ)
