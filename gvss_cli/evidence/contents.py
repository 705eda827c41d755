"""Which providers, versions and cells there are at all, whatever the question."""

from collections.abc import Sequence

from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Filters
from gvss_cli.evidence.conditions import Condition
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.store.fields import keys_of
from gvss_cli.store.records import Records
from gvss_cli.store.schema import EXTRA, ROUTING
from gvss_cli.store.sql_text import equals


def has_any(records: Records, kind: str, condition: Condition) -> bool:
    return bool(records.count(kind) and records.rows(f"SELECT 1 FROM {kind} WHERE {condition} LIMIT 1"))


def providers_of(records: Records, kind: str) -> set[str]:
    """An injection record need not name one, which gives an empty name."""
    query = f"SELECT DISTINCT provider FROM {kind}"
    return {name or "" for (name,) in records.rows(query)} if records.count(kind) else set()


def label_sources(records: Records, filters: Filters) -> dict[str, int]:
    """How many injection records have a label, by its source."""
    rows = records.rows(f"""
        SELECT label_source, count(*) FROM injection
        WHERE coalesce(failure_label, next_label) IS NOT NULL AND {records.filter_sql("injection", filters)}
        GROUP BY ALL ORDER BY ALL
    """)
    return dict(rows)


def every_cell(records: Records) -> set[str]:
    return {cell for (cell,) in records.rows("SELECT DISTINCT task_cell FROM routing")}


def cells_of(selection: Selection) -> list[str]:
    return [
        cell for (cell,) in selection.records.rows(f"SELECT DISTINCT task_cell FROM {selection.relation}")
    ]


def versions_that_worked(records: Records, condition: Condition, filters: Filters) -> list[Versioned]:
    rows = records.rows(f"""
        SELECT DISTINCT provider, provider_version FROM routing
        WHERE {condition} AND {records.filter_sql("routing", filters)} AND failure_status IS NULL ORDER BY ALL
    """)
    return [Versioned(provider or "", version) for provider, version in rows]


def versions_named(records: Records) -> list[Versioned]:
    query = "SELECT DISTINCT provider, provider_version FROM routing WHERE provider IS NOT NULL ORDER BY ALL"
    return [Versioned(*row) for row in records.rows(query)]


def fields_naming(records: Records, names: Sequence[str]) -> dict[str, list[Condition]]:
    """The fields that have each of `names` among their values, with a condition for each, and one for no value."""
    found = {}
    for field in ("provider", "provider_version", *keys_of(records.snapshot, ROUTING, EXTRA)):
        conditions = [Condition(equals(records.field_sql(ROUTING, field), name)) for name in (*names, None)]
        if all(records.rows(f"SELECT {', '.join(f'bool_or({c})' for c in conditions[:-1])} FROM routing")[0]):
            found[field] = conditions
    return found
