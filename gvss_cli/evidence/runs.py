"""The records that `gvss run` made: which of them still count, which can be used again, and how far a plan has got."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from gvss_cli.core.names import Pair, Versioned
from gvss_cli.core.question import Filters
from gvss_cli.evidence.conditions import Condition, of_version
from gvss_cli.store.fields import keys_of, known_field_sql
from gvss_cli.store.records import Records
from gvss_cli.store.runs import CALL_SQL, ROW_SQL, RUN_FIELD, RUN_SQL, SETTINGS_SQL, Plan, latest_plan
from gvss_cli.store.schema import EXTRA, INJECTION, OUTCOME, ROUTING
from gvss_cli.store.sql_text import any_of, literal, one_of
from gvss_cli.store.views import stored_view

# Why a record is left out, in a result's `excluded`.
OTHER_RUN = "other_run"
MODELS_CALL = f"provider, provider_version, {CALL_SQL}"
_STORED = stored_view(ROUTING)


class Made(NamedTuple):
    """A picture that the store has, or a call that failed."""

    id: str
    time: datetime
    image: str | None
    failure_status: str | None
    cost: float | None
    latency: float | None


class Answer(NamedTuple):
    """What a judge said of one picture. `scores` is empty where it gave none."""

    scores: dict[str, float]
    version: str
    has_erred: bool = False


@dataclass(frozen=True)
class Progress:
    """A plan, as far as both of two versions have carried it out with no gap."""

    plan: Plan
    prompts: int
    records: Condition
    evaluator: Versioned | None
    # The judge's scores besides the reward.
    metrics: list[str]

    @property
    def is_finished(self) -> bool:
        return self.prompts == self.plan.prompts


def has_runs(records: Records) -> bool:
    return RUN_FIELD in keys_of(records.snapshot, ROUTING, EXTRA)


def superseded_sql(records: Records, filters: Filters | None = None) -> str | None:
    """Records made under a model's earlier settings or from a prompt's earlier row, and copies of one picture."""
    if not has_runs(records):
        return None
    if filters and filters.of_run:
        return f"traffic = 'suite' AND NOT coalesce(id IN {ids_sql(filters.of_run)}, false)"
    # Copies of a picture share its time. A picture from after --until does not supersede one from before.
    same = f"time < {literal(filters.until)}" if filters and filters.newest_pictures else "time"
    superseded = records.table(f"""
        SELECT _seq AS _superseded FROM {_STORED} WHERE {RUN_SQL} IS NOT NULL
        QUALIFY {SETTINGS_SQL} <> arg_max({SETTINGS_SQL}, _seq) OVER (PARTITION BY provider, provider_version)
            OR {ROW_SQL} <> arg_max({ROW_SQL}, _seq)
                OVER (PARTITION BY provider, provider_version, task_cell, prompt_id)
            OR _seq < max(_seq) OVER (PARTITION BY {MODELS_CALL}, {same})
    """)
    has_any = records.rows_once(f"FROM {superseded} LIMIT 1")
    return f"_seq IN (FROM {superseded})" if has_any else None


def made_before(
    records: Records, settings: Iterable[str]
) -> dict[str, dict[Versioned, tuple[Made, str | None]]]:
    """By the digest of the call and by model: its latest record, and the digest of its row unless it is superseded."""
    found: dict[str, dict[Versioned, tuple[Made, str | None]]] = {}
    if not has_runs(records):
        return found
    for call, row, provider, version, *made in records.rows(f"""
        SELECT {CALL_SQL}, CASE WHEN NOT {superseded_sql(records) or "false"} THEN {ROW_SQL} END, provider,
               provider_version, id, time, {EXTRA}['image'], failure_status, cost, latency
        FROM {_STORED} WHERE {one_of(SETTINGS_SQL, settings)}
        QUALIFY _seq = max(_seq) OVER (PARTITION BY {MODELS_CALL}) ORDER BY time
    """):
        found.setdefault(call, {})[Versioned(provider, version)] = Made(*made), row
    return found


def answered_before(records: Records, ids: Collection[str], judge: str) -> dict[tuple[str, str], Answer]:
    """By record and the digest of the question, this judge's latest answer."""
    if not (ids and records.count(OUTCOME)):
        return {}
    rows = records.rows(f"""
        SELECT routing_id, {RUN_SQL}, reward, quality_metrics, evaluator_version, {EXTRA}['judge_error'] IS NOT NULL
        FROM outcome WHERE evaluator = {literal(judge)} AND routing_id IN {ids_sql(ids)} ORDER BY _seq
    """)
    return {
        (record, asked): Answer(
            (metrics or {}) | ({} if reward is None else {"reward": reward}), version, erred
        )
        for record, asked, reward, metrics, version, erred in rows
    }


def stored_ids(records: Records, ids: Collection[str]) -> set[str]:
    """Those that some record or outcome has."""
    kinds = [kind for kind in (ROUTING, OUTCOME, INJECTION) if records.has(kind, "id")]
    queries = (f"SELECT id FROM {stored_view(kind)} WHERE id IN {ids_sql(ids)}" for kind in kinds)
    return {found for query in queries for (found,) in records.rows(query)}


def plan_of(records: Records, pair: Pair, until: datetime | None) -> Plan | None:
    """That of the last run with both versions, unless newer records of their suite have taken its place."""
    if not (has_runs(records) and (found := latest_plan(records.snapshot, *pair))):
        return None
    commit, began, plan = found
    own = f"id IN {ids_sql(plan.records[str(pair[1])])}"
    newer = f"""
        FROM {_STORED} WHERE {own} AND {superseded_sql(records, Filters(until=until, newest_pictures=True)) or "false"}
        OR _commit > {commit} AND traffic = 'suite' AND {RUN_SQL} IS NULL
            AND {of_version(pair[0]) | of_version(pair[1])} LIMIT 1
    """
    return None if (until and until <= began) or records.rows_once(newer) else plan


def outside_of(records: Records, runs: Mapping[Pair, Progress]) -> Condition:
    """The records that a gate on these runs leaves out: their versions' other suites, and what is superseded."""
    is_compared = any_of(str(of_version(model)) for pair in runs for model in pair)
    within = any_of(str(run.records) for run in runs.values())
    return Condition(f"""CASE WHEN traffic = 'suite' AND {is_compared} THEN NOT coalesce({within}, false)
                              ELSE {superseded_sql(records) or "false"} END""")


def progress_of(records: Records, pair: Pair, plan: Plan) -> Progress:
    wanted = " UNION ALL ".join(
        f"SELECT id, (place - 1) // {plan.repeats} AS place FROM {ids_sql(plan.records[str(model)], numbered=True)}"
        for model in pair
    )
    planned, judge = records.table(wanted), Versioned.parse(plan.judge) if plan.judge else Versioned("", "")
    answers = f"""(
        FROM outcome WHERE evaluator = {literal(judge.name)} AND routing_id IN (SELECT id FROM {planned})
        AND starts_with(evaluator_version, {literal(judge.version)})
    )"""
    ((prompts,),) = records.rows_once(f"""
        SELECT coalesce(min(place), {plan.prompts}) FROM {planned}
        LEFT JOIN (SELECT id, failure_status IS NOT NULL AS has_failed FROM {_STORED}) USING (id)
        LEFT JOIN (SELECT routing_id AS id, count(DISTINCT {RUN_SQL}) AS answers FROM {answers} GROUP BY 1) USING (id)
        WHERE has_failed IS NULL OR (NOT has_failed AND coalesce(answers, 0) < {plan.questions})
    """)
    # A judge that gives probabilities for some pictures and only words for others is two evaluator versions.
    versions = records.rows_once(f"""
        SELECT evaluator_version, list_sort(list_distinct(flatten(list(map_keys(quality_metrics))))) FROM {answers}
        WHERE reward IS NOT NULL OR quality_metrics IS NOT NULL GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 1
    """)
    evaluator, metrics = (Versioned(judge.name, versions[0][0]), versions[0][1]) if versions else (None, [])
    # A column of the prompts may have a score's name, and the bare name would then mean the column.
    metrics = [
        f"quality_metrics.{name}" if known_field_sql(records.snapshot, ROUTING, name) else name
        for name in metrics
    ]
    within = Condition(f"id IN (SELECT id FROM {planned} WHERE place < {prompts})")
    return Progress(plan, prompts, within, evaluator, metrics)


def ids_sql(ids: Iterable[str], *, numbered: bool = False) -> str:
    """One long text is far quicker to parse than a long list."""
    listed = f"string_split({literal(' '.join(ids))}, ' ')"
    return f"unnest({listed}) WITH ORDINALITY _(id, place)" if numbered else f"(SELECT unnest({listed}))"
