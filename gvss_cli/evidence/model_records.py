"""Which records a model used, and which came later."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from gvss_cli.core.artifacts import Artifact
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Filters, Missing, Scoring
from gvss_cli.core.results import Json
from gvss_cli.core.settings import Settings
from gvss_cli.core.times import from_micros
from gvss_cli.core.windows import Boundary, RecordsUsed, Window
from gvss_cli.evidence.conditions import EVERY_RECORD, Condition, of_version
from gvss_cli.evidence.confounding import BEFORE_CHANGE
from gvss_cli.evidence.selection.reward import FAILED
from gvss_cli.evidence.selection.select import Selection, survey_routing
from gvss_cli.evidence.selection.survey import Survey
from gvss_cli.store.records import Records
from gvss_cli.store.schema import ROUTING
from gvss_cli.store.sql_text import all_of, equals, literal

_VERSION = ["provider", "provider_version"]
_NO_WEIGHT = "1::DOUBLE"


class Fit(NamedTuple):
    """The records that came after a model and, of the rest, those that it used."""

    later: Condition
    used: Condition = EVERY_RECORD


def fit_window(records: Records, filters: Filters, settled_before: datetime | None = None) -> Window:
    until = min((time for time in (filters.until, settled_before) if time), default=None)
    return Window(Boundary(records.commit or 0, until), filters.since)


def filter_parameters(filters: Filters) -> Json:
    """The filters that define a model's population. Its times belong to its window."""
    return {"where": sorted(filters.where), "pool_versions": filters.pool_versions}


def saved_filters(artifact: Artifact) -> Filters:
    saved = artifact["parameters"]
    where = tuple((name, value) for name, value in saved["where"])
    return Filters(since=Window.of(artifact).since, where=where, pool_versions=saved["pool_versions"])


def beyond(boundary: Boundary | None) -> Condition:
    if boundary is None:
        return EVERY_RECORD
    dated = f" OR coalesce(time >= {literal(boundary.time)}, false)" if boundary.time else ""
    return Condition(f"_commit > {boundary.commit}{dated}")


def since_change(cut: Boundary | None) -> Condition:
    """A record from before a change is from before it, however late it was ingested."""
    if cut is None or cut.time is None:
        return beyond(cut)
    return Condition(f"coalesce(time >= {literal(cut.time)}, _commit > {cut.commit})")


def used_in(window: Window) -> Condition:
    """Among the records that pass the model's filters and have its version key, those that it used."""
    return since_change(window.after) & ~later_than(window)


def later_than(window: Window) -> Condition:
    return beyond(window.end)


def after_validity(artifact: Artifact, *, undated: bool = True) -> Condition:
    """The later records in another store, where only times carry over. `undated` is whether those count."""
    last = artifact["validity_interval"][1]
    dated = f"time > {literal(datetime.fromisoformat(last))}" if last else "true"
    return Condition(f"CASE WHEN time IS NULL THEN {literal(undated)} ELSE {dated} END")


def with_version_key(key: Json) -> Condition:
    """The routing records of a capability model's version, encoder and evaluator."""
    served = of_version(Versioned(key["provider"], key["provider_version"]))
    served &= Condition(equals("encoder_version", key["encoder_version"]))
    if (key["utility"] or {}).get("metric") in ("cost", "latency"):
        return served
    scored_alike = all_of(equals(field, key[field]) for field in ("evaluator", "evaluator_version"))
    is_unscored = f"{FAILED} OR (coalesce(evaluator, evaluator_version) IS NULL AND reward IS NULL)"
    return served & Condition(f"({scored_alike}) OR {is_unscored}")


def has_later(records: Records, kind: str, window: Window) -> bool:
    return any(file.last_commit > window.end.commit for file in records.snapshot.files_of(kind))


def has_routing(records: Records, condition: Condition) -> bool:
    return bool(records.rows(f"SELECT 1 FROM routing WHERE {condition} LIMIT 1"))


def fit_of(records: Records, window: Window | None) -> Fit | None:
    """None where no routing record can be later than the window."""
    is_followed = window and (window.end.time or has_later(records, ROUTING, window))
    return Fit(later_than(window)) if window and is_followed else None


def without_earlier(survey: Survey, cuts: Mapping[Condition, Boundary]) -> Survey:
    """Of the records that meet each condition, only those beyond its boundary stay."""
    kept = all_of(str(~whose | since_change(boundary)) for whose, boundary in cuts.items())
    return survey.keeping(kept, BEFORE_CHANGE) if cuts else survey


def first_time_beyond(records: Records, boundary: Boundary) -> datetime | None:
    ((micros,),) = records.rows_once(
        f"SELECT epoch_us(min(time)) FROM routing WHERE {since_change(boundary)}"
    )
    return None if micros is None else from_micros(micros)


def survey_for_fit(
    records: Records, settings: Settings, filters: Filters, scoring: Scoring, *, together: bool = False
) -> Survey:
    """Unless records may be weighted, its scan also serves `used_by_version`, or `used_together`."""
    may_weigh = scoring.missing is Missing.RANDOM or records.has(ROUTING, "rating_probability")
    also = "" if may_weigh else _digest_sql(_columns_read(together, _NO_WEIGHT))
    return survey_routing(records, settings, filters, scoring, also=also)


def used_together(selection: Selection) -> RecordsUsed:
    return _used(selection.records, _digests(selection, together=True))[()]


def used_by_version(selection: Selection) -> dict[Versioned, RecordsUsed]:
    found = _used(selection.records, _digests(selection, together=False), _VERSION)
    return {Versioned(*key): used for key, used in found.items()}


def records_used(records: Records, relation: str, columns: Sequence[str]) -> RecordsUsed:
    """`columns` are those that the fit reads."""
    return _used(records, _scanned(relation, columns)).get((), RecordsUsed({}, "0", None, None))


def _columns_read(together: bool, weight: str = "weight") -> list[str]:
    own = ["task_cell", "prompt_id", "score", weight, "propensity", "cost", "latency", "failure_status"]
    return _VERSION * together + own


def _digest_sql(columns: Sequence[str]) -> str:
    return f"_commit, sum(gvss_hash(row(time, {', '.join(columns)}))) AS digest"


def _digests(selection: Selection, *, together: bool) -> str:
    is_surveyed = selection.survey.also == _digest_sql(_columns_read(together, _NO_WEIGHT))
    if is_surveyed and not selection.is_weighted and selection.relation in selection.totals:
        return selection.totals[selection.relation]
    return _scanned(selection.relation, _columns_read(together), _VERSION)


def _scanned(relation: str, columns: Sequence[str], keys: Sequence[str] = ()) -> str:
    sums = [_digest_sql(columns), "count(*) AS records, min(time) AS earliest, max(time) AS latest"]
    return f"(SELECT {', '.join([*keys, *sums])} FROM {relation} GROUP BY ALL)"


def _used(records: Records, digests: str, keys: Sequence[str] = ()) -> dict[tuple[Any, ...], RecordsUsed]:
    key_list = "".join(f"{key}, " for key in keys)
    rows = records.rows(f"""
        SELECT {key_list} list(_commit), list(n), sum(digest)::VARCHAR, min(earliest), max(latest)
        FROM (
            SELECT {key_list} _commit, sum(records) AS n, sum(digest) AS digest,
                   min(earliest) AS earliest, max(latest) AS latest
            FROM {digests} GROUP BY ALL
        ) GROUP BY ALL HAVING count(*) > 0
    """)
    return {
        tuple(key): RecordsUsed(dict(zip(commits, counts, strict=True)), f"{int(total):x}", earliest, latest)
        for *key, commits, counts, total, earliest, latest in rows
    }
