"""Which records a model used, and which came later."""

from collections.abc import Sequence
from datetime import datetime

from gvss_cli.core.question import Filters
from gvss_cli.core.results import Json
from gvss_cli.core.windows import Boundary, RecordsUsed, Window
from gvss_cli.evidence.conditions import EVERY_RECORD, Condition
from gvss_cli.store.records import Records
from gvss_cli.store.sql_text import literal

# What a fit to routing records reads of each.
COLUMNS_READ = (
    "task_cell",
    "prompt_id",
    "score",
    "weight",
    "propensity",
    "cost",
    "latency",
    "failure_status",
)


def fit_window(records: Records, filters: Filters, settled_before: datetime | None = None) -> Window:
    until = min((time for time in (filters.until, settled_before) if time), default=None)
    return Window(Boundary(records.commit or 0, until), filters.since)


def filter_parameters(filters: Filters) -> Json:
    """The filters that define a model's population. Its times belong to its window."""
    return {"where": sorted(filters.where), "pool_versions": filters.pool_versions}


def saved_filters(artifact: Json) -> Filters:
    saved = artifact["parameters"]
    where = tuple((name, value) for name, value in saved["where"])
    return Filters(since=Window.of(artifact).since, where=where, pool_versions=saved["pool_versions"])


def beyond(boundary: Boundary | None) -> Condition:
    if boundary is None:
        return EVERY_RECORD
    dated = f" OR coalesce(time >= {literal(boundary.time)}, false)" if boundary.time else ""
    return Condition(f"_commit > {boundary.commit}{dated}")


def used_in(window: Window) -> Condition:
    """Among the records that pass the model's filters and have its version key, those that it used."""
    return beyond(window.after) & ~later_than(window)


def later_than(window: Window) -> Condition:
    return beyond(window.end)


def after_validity(artifact: Json, *, undated: bool = True) -> Condition:
    """The later records in another store, where only times carry over. `undated` is whether those count."""
    last = artifact["validity_interval"][1]
    dated = f"time > {literal(datetime.fromisoformat(last))}" if last else "true"
    return Condition(f"CASE WHEN time IS NULL THEN {literal(undated)} ELSE {dated} END")


def beyond_sql(boundary: Boundary | None) -> str:
    return str(beyond(boundary))


def used_sql(window: Window) -> str:
    return str(used_in(window))


def later_sql(window: Window) -> str:
    return str(later_than(window))


def after_validity_sql(artifact: Json, *, undated: bool = True) -> str:
    return str(after_validity(artifact, undated=undated))


def has_later(records: Records, kind: str, window: Window) -> bool:
    return any(file.last_commit > window.end.commit for file in records.snapshot.files_of(kind))


def records_used(
    records: Records, relation: str, columns: Sequence[str], group: str = "0"
) -> dict[int, RecordsUsed]:
    """What each group of the relation's rows amounts to. `columns` are those that the fit reads."""
    rows = records.rows(f"""
        SELECT part, list(_commit), list(n), sum(total)::VARCHAR, min(earliest), max(latest)
        FROM (
            SELECT {group} AS part, _commit, count(*) AS n, sum(gvss_hash(row(time, {", ".join(columns)}))) AS total,
                   min(time) AS earliest, max(time) AS latest
            FROM {relation} GROUP BY ALL
        ) GROUP BY part
    """)
    return {
        part: RecordsUsed(dict(zip(commits, counts, strict=True)), f"{int(total):x}", earliest, latest)
        for part, commits, counts, total, earliest, latest in rows
    }
