"""Which providers, versions and cells there are at all, whatever the question."""

from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Filters
from gvss_cli.evidence.conditions import Condition
from gvss_cli.store.records import Records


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


def versions_that_worked(records: Records, condition: Condition, filters: Filters) -> list[Versioned]:
    rows = records.rows(f"""
        SELECT DISTINCT provider, provider_version FROM routing
        WHERE {condition} AND {records.filter_sql("routing", filters)} AND failure_status IS NULL ORDER BY ALL
    """)
    return [Versioned(provider or "", version) for provider, version in rows]
