"""Which records a model used, which its fit held back, and which came later or under other cell rules."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from gvss_cli.core.artifacts import Artifact
from gvss_cli.core.cell_rules import is_of_rules
from gvss_cli.core.errors import UsageError
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Filters, Missing, Scoring, Traffic
from gvss_cli.core.results import Json
from gvss_cli.core.settings import Settings
from gvss_cli.core.times import from_micros
from gvss_cli.core.windows import Boundary, RecordsUsed, Window
from gvss_cli.evidence.conditions import EVERY_RECORD, Condition, of_encoder, of_version
from gvss_cli.evidence.confounding import BEFORE_CHANGE
from gvss_cli.evidence.selection.reward import FAILED
from gvss_cli.evidence.selection.select import Selection, survey_routing, traffic_sql
from gvss_cli.evidence.selection.survey import Survey
from gvss_cli.store.records import Records
from gvss_cli.store.schema import ROUTING
from gvss_cli.store.sql_text import all_of, equals, literal

_VERSION = ["provider", "provider_version"]
_NO_WEIGHT = "1::DOUBLE"
_BUCKETS = 1_000_000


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
    served &= of_encoder(key["encoder_version"])
    if (key["utility"] or {}).get("metric") in ("cost", "latency"):
        return served
    scored_alike = all_of(equals(field, key[field]) for field in ("evaluator", "evaluator_version"))
    is_unscored = f"{FAILED} OR (coalesce(evaluator, evaluator_version) IS NULL AND reward IS NULL)"
    return served & Condition(f"({scored_alike}) OR {is_unscored}")


def have_rules_changed(records: Records, encoder_version: str | None) -> bool:
    """Whether rules were added, edited or removed since a model with this encoder version was fitted."""

    def is_in_use(version: str | None) -> bool:
        return bool(records.rows_once(f"SELECT 1 FROM routing WHERE {of_encoder(version)} LIMIT 1"))

    rules = records.cell_rules
    if rules:
        return encoder_version != rules.version and (is_of_rules(encoder_version) or is_in_use(rules.version))
    # A router that has the rules from its policy logs their cells, with or without gvss.toml.
    return is_of_rules(encoder_version) and bool(records.count("routing")) and not is_in_use(encoder_version)


def has_later(records: Records, kind: str, window: Window) -> bool:
    return any(file.last_commit > window.end.commit for file in records.snapshot.files_of(kind))


def has_routing(records: Records, condition: Condition) -> bool:
    return bool(records.rows(f"SELECT 1 FROM routing WHERE {condition} LIMIT 1"))


def last_policy_version(records: Records) -> str | None:
    query = "SELECT arg_max(policy_version, (coalesce(time, '-infinity'), _seq)) FROM routing"
    return records.rows_once(query)[0][0] if records.has(ROUTING, "policy_version") else None


def fit_of(records: Records, window: Window | None) -> Fit | None:
    """None where no routing record can be later than the window."""
    is_followed = window and (window.end.time or has_later(records, ROUTING, window))
    return Fit(later_than(window)) if window and is_followed else None


def held_back(records: Records, share: float, unit: str | None, *, is_suite: bool) -> Condition:
    """A unit, or a suite's prompt, is kept whole. The lowest bit of `_draw` is left to the estimators' folds."""
    try:
        wholes = [records.field_sql(ROUTING, unit)] if unit else []
    except UsageError:
        # Another store lacks the field, so none of its records is known to have been held back.
        return ~EVERY_RECORD
    if is_suite:
        wholes.append("prompt_id")
    hashes = [f"md5_number_lower({name}::VARCHAR)" for name in wholes]
    draw = f"coalesce({', '.join([*hashes, '_draw >> 1'])})"
    return Condition(f"{draw} % {_BUCKETS} < {round(share * _BUCKETS)}") if share else ~EVERY_RECORD


def drawn_alike_in_any_store(*, is_suite: bool) -> Condition:
    """Without an id, a record's draw comes from its place in the store."""
    return Condition(f"{'prompt_id' if is_suite else 'id'} IS NOT NULL")


def unseen_by_fit(traffic: Traffic, left_out: Condition) -> Condition:
    """`left_out` are the records of its `traffic` that the fit did not read."""
    its_traffic = Condition(traffic_sql(traffic))
    unseen = ~its_traffic | left_out
    if traffic is not Traffic.SUITE:
        return unseen
    # Running a prompt again does not make it new.
    seen_prompts = f"SELECT prompt_id FROM routing WHERE prompt_id IS NOT NULL AND {~unseen}"
    return unseen & ~(its_traffic & Condition(f"coalesce(prompt_id IN ({seen_prompts}), false)"))


def without_earlier(survey: Survey, cuts: Mapping[Condition, Boundary]) -> Survey:
    """Of the records that meet each condition, only those beyond its boundary stay."""
    kept = all_of(str(~whose | since_change(boundary)) for whose, boundary in cuts.items())
    return survey.keeping(kept, BEFORE_CHANGE) if cuts else survey


def surveyed_like(whole: Selection) -> Survey:
    """A survey from which any part is selected with the population and evaluator of the whole."""
    scoring = whole.survey.scoring
    evaluator = whole.evaluator if whole.evaluator and any(whole.evaluator) else scoring.evaluator
    return whole.survey.asking(replace(scoring, traffic=whole.traffic, evaluator=evaluator))


def first_time_beyond(records: Records, boundary: Boundary) -> datetime | None:
    query = f"SELECT epoch_us(min(time)) FROM routing WHERE {since_change(boundary)}"
    micros = records.rows_once(query)[0][0]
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
    return _VERSION + own if together else own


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
