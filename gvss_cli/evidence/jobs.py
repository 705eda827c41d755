"""The records of jobs that took several attempts or stages, which other questions leave out.

A step of a chain has six sums: trials, successes, unknown outcomes, failures that need no score, priced trials,
and their cost.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gvss_cli.core.errors import NoEvidenceError
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Missing, Traffic
from gvss_cli.core.results import Json, Notes
from gvss_cli.core.text import listed
from gvss_cli.evidence.selection import instruments
from gvss_cli.evidence.selection.reward import FAILED
from gvss_cli.evidence.selection.select import in_traffic, traffic_sql
from gvss_cli.evidence.selection.survey import Survey
from gvss_cli.evidence.selection.unit import Unit, unit_of
from gvss_cli.evidence.tally import Tally, tally
from gvss_cli.stats.histogram import PAIR_EDGES, Floats
from gvss_cli.store.sql_text import literal, one_of

# A suite's chains of three are sought among this many versions, those that succeed most.
_CHAIN_CANDIDATES = 8
_SUMS = ("n", "successes", "unknowns", "failures", "priced", "costs")
Path = tuple[str, ...]
LATER_STEPS = ("later_attempt", "later_stage")
# A provider version as `Versioned.parse` reads it.
ACTION_SQL = r"(replace(provider, '@', '\@') || coalesce('@' || provider_version, ''))"


@dataclass(frozen=True)
class JobRecords:
    """`relation` has every record of one population, with `score` and `selected`.

    Filters pick a job by its first record, so that they never cut a job short. Another evaluator's score is NULL.
    """

    survey: Survey
    relation: str
    traffic: Traffic
    evaluator: Versioned | None
    # None where each job, or in a suite each prompt, counts once. A job belongs to the unit of its first record.
    unit: Unit | None

    @property
    def unit_sql(self) -> str:
        return f"hash({self.unit.sql})" if self.unit else "NULL::UBIGINT"

    @property
    def is_suite(self) -> bool:
        return self.traffic is Traffic.SUITE

    def parameters(self) -> Json:
        scoring = self.survey.scoring
        return self.survey.filters.parameters() | {
            "traffic": self.traffic,
            "metric": self.survey.reward.name,
            "evaluator": self.evaluator if self.evaluator and any(self.evaluator) else None,
            "settled_before": scoring.settled_before,
            "missing": scoring.missing,
            "unit": self.unit and self.unit.name,
        }


def job_records(survey: Survey, later_step: str, notes: Notes) -> JobRecords:
    """Live records if any of them is a `later_step`, or there is no suite; else the suite."""
    asked = [stratum for stratum in survey.strata if stratum.left_out in (None, *LATER_STEPS)]
    is_live = any(s.left_out == later_step and in_traffic(s, Traffic.LIVE) for s in asked)
    has_suite = any(in_traffic(stratum, Traffic.SUITE) for stratum in asked)
    traffic = survey.scoring.traffic or (Traffic.SUITE if has_suite and not is_live else Traffic.LIVE)
    scope = traffic_sql(traffic)
    strata = [stratum for stratum in asked if in_traffic(stratum, traffic)]
    if not strata:
        raise NoEvidenceError(
            "no_records",
            "No routing record is selected. Ingest some, or loosen --where, --since and --traffic.",
        )
    notes.exclude("other_traffic", sum(s.n for s in survey.strata if not in_traffic(s, traffic)))
    if len(asked) < len(survey.strata):
        _count_filtered_jobs(survey, scope, notes)

    seen, evaluators, _ = instruments.settle_evaluators(survey, strata, scope, comparing=False)
    if seen is not survey:
        survey = seen
        strata = [stratum for stratum in survey.strata if in_traffic(stratum, traffic)]
    is_foreign = "false"
    if others := sorted({s.evaluator for s in strata if s.evaluator} - {*evaluators}, key=Versioned.sort_key):
        is_foreign = f"_evaluated AND NOT {instruments.evaluator_sql(evaluators)}"
        notes.warn(
            "other_evaluators",
            f"Scores from {listed(map(instruments.evaluator_label, others))} count as unknown. Choose with "
            "--evaluator, or use --pool-versions if the evaluators score alike.",
        )
    selected = f"coalesce(_left_out IN {LATER_STEPS}, true) AND NOT {survey.unsettled}"
    relation = f"""(
        SELECT * REPLACE (CASE WHEN {is_foreign} THEN NULL ELSE score END AS score), {selected} AS selected
        FROM {survey.relation} WHERE {scope}
    )"""
    firsts = [stratum for stratum in strata if stratum.left_out is None]
    unit = unit_of(
        survey, f"(FROM {relation} WHERE _left_out IS NULL)", firsts, notes, is_suite=traffic is Traffic.SUITE
    )
    return JobRecords(survey, relation, traffic, evaluators[0] if len(evaluators) == 1 else None, unit)


def _count_filtered_jobs(survey: Survey, scope: str, notes: Notes) -> None:
    rows = survey.records.rows(f"""
        SELECT reason, sum(n) FROM (
            SELECT first(_left_out ORDER BY coalesce(stage, 1), coalesce(attempt, 1)) AS reason, count(*) AS n
            FROM {survey.relation} WHERE {scope} AND lineage_id IS NOT NULL GROUP BY lineage_id
            UNION ALL
            SELECT _left_out, count(*) FROM {survey.relation} WHERE {scope} AND lineage_id IS NULL GROUP BY 1
        ) WHERE reason NOT IN {LATER_STEPS} GROUP BY 1
    """)
    for reason, count in rows:
        notes.exclude(reason, count)


@dataclass(frozen=True)
class PathScores:
    """Tallies name a path by its place in `paths`."""

    paths: list[Path]
    # By path and cell. The sum `failed` is of jobs whose last call failed.
    finals: Tally
    # Tallies (change + 1) / 2 by path and stage. The sum `varied` counts jobs whose stages have different scores.
    changes: Tally
    # By path alone, where a unit may be in several cells.
    pooled: Tally | None = None


def path_scores(jobs: JobRecords, notes: Notes) -> PathScores:
    """A stage that was retried counts by its last attempt. A suite's unit is the prompt."""
    records = jobs.survey.records
    turn = (
        "rank() OVER (PARTITION BY lineage_id, alone, coalesce(stage, 1) ORDER BY coalesce(attempt, 1) DESC)"
    )
    steps = f"""(
        SELECT lineage_id, coalesce(stage, 1) AS stage, task_cell, prompt_id, selected, score, {jobs.unit_sql} AS unit,
               {ACTION_SQL} AS action, {FAILED} AS failed, CASE WHEN lineage_id IS NULL THEN _seq END AS alone
        FROM {jobs.relation}
        WHERE (lineage_id IS NULL AND stage = 1)
           OR lineage_id IN (SELECT lineage_id FROM {jobs.relation} WHERE stage IS NOT NULL)
        {f"QUALIFY {turn} = 1" if records.has("routing", "attempt") else ""}
    )"""
    # One sort serves every window, and each job's last row then holds the whole job.
    by_job = records.table(f"""
        SELECT first(task_cell) OVER so_far AS task_cell, first(prompt_id) OVER so_far AS prompt_id, failed,
               {"first(unit) OVER so_far" if jobs.unit else "NULL"} AS unit,
               list(action) OVER so_far AS actions, list(score) OVER so_far AS scores,
               CASE WHEN dense_rank() OVER so_far < row_number() OVER so_far THEN 'repeated_stage'
                    WHEN first(stage) OVER so_far > 1 THEN 'no_first_stage' END AS fault
        FROM {steps} WINDOW so_far AS (PARTITION BY lineage_id, alone ORDER BY stage ROWS UNBOUNDED PRECEDING)
        QUALIFY lead(stage) OVER so_far IS NULL AND first(selected) OVER so_far
    """)
    numbered = records.table(
        f"SELECT actions, row_number() OVER (ORDER BY actions) - 1 AS path FROM {by_job} "
        "WHERE fault IS NULL GROUP BY actions"
    )
    table = f"(FROM {by_job} JOIN {numbered} USING (actions) WHERE fault IS NULL)"
    faults = f"SELECT fault, sum(len(actions)) FROM {by_job} WHERE fault IS NOT NULL GROUP BY 1"
    for fault, count in records.rows(faults):
        notes.exclude(fault, count)
    unlinked = records.rows(f"SELECT count(*) FROM {jobs.relation} WHERE stage > 1 AND lineage_id IS NULL")
    notes.exclude("no_lineage", unlinked[0][0])
    paths = [tuple(actions) for (actions,) in records.rows(f"SELECT actions FROM {numbered} ORDER BY path")]

    finals = f"SELECT *, scores[-1] AS score FROM {table}"
    changes = f"""
        SELECT *, (scores[stage] - CASE WHEN stage > 1 THEN scores[stage - 1] ELSE 0 END + 1) / 2 AS score,
               coalesce(list_min(scores) < list_max(scores), false) AS varied
        FROM (SELECT *, generate_subscripts(scores, 1) AS stage FROM {table} WHERE len(scores) > 1)
    """
    by_cell = _units(jobs, finals, "path, task_cell", "failed")
    by_stage = _units(jobs, changes, "path, stage", "varied")
    by_path = _units(jobs, finals, "path, task_cell", "failed", "path")
    return PathScores(
        paths,
        finals=tally(records, by_cell, ["path", "task_cell"], also=["failed"]),
        changes=tally(records, by_stage, ["path", "stage"], PAIR_EDGES, ["varied"]),
        pooled=tally(records, by_path, ["path"]) if jobs.unit else None,
    )


def _units(jobs: JobRecords, rows: str, keys: str, flag: str, unit_keys: str | None = None) -> str:
    """A unit has one mean for each of `unit_keys`, which are `keys` by default."""
    if jobs.survey.scoring.missing is Missing.RANDOM:
        # Failures are always known, so the scored jobs stand only for the others that worked.
        rows = f"""
            SELECT *, count(*) OVER alike / count(score) OVER alike AS weight FROM ({rows})
            WINDOW alike AS (PARTITION BY {keys}, failed) QUALIFY score IS NOT NULL OR count(score) OVER alike = 0
        """
    else:
        rows = f"SELECT *, 1::DOUBLE AS weight FROM ({rows})"
    each = f"""(
        SELECT {keys}, prompt_id, unit, coalesce(score, 0) AS worst, coalesce(score, 1) AS best, {flag}::INT AS {flag},
               CASE WHEN isfinite(weight) THEN weight ELSE 1 END AS weight, true AS present FROM ({rows})
    )"""
    if jobs.is_suite:
        each = f"""(
            SELECT {keys}, min(unit) AS unit, avg(worst) AS worst, avg(best) AS best, avg({flag}) AS {flag},
                   avg(weight) AS weight, true AS present
            FROM (SELECT *, CASE WHEN prompt_id IS NULL THEN row_number() OVER () END AS alone FROM {each})
            GROUP BY {keys}, prompt_id, alone
        )"""
    if not jobs.unit:
        return each
    means = ", ".join(f"weighted_avg(job.{name}, job.weight) AS {name}" for name in ("worst", "best", flag))
    return f"""(
        SELECT {unit_keys or keys}, {means}, avg(job.weight) AS weight, true AS present
        FROM {each} job GROUP BY {unit_keys or keys}, unit
    )"""


class Step(NamedTuple):
    """The versions that had failed, in order, and then the one that was tried. The cell None is all of them."""

    task_cell: str | None
    chain: tuple[str, ...]


@dataclass(frozen=True)
class Success:
    """What counts as a success: `sql` is 1, 0 or NULL."""

    sql: str
    description: str

    @classmethod
    def of(cls, jobs: JobRecords, threshold: float | None) -> "Success":
        records, reward = jobs.survey.records, jobs.survey.reward
        has_scores = any(stratum.evaluator for stratum in jobs.survey.strata)
        is_default = threshold is None and not jobs.survey.scoring.metric
        if is_default and not has_scores and records.has("routing", "failure_status"):
            return cls(f"(NOT {FAILED})::INT", "the call worked")
        least = 0.5 if threshold is None else threshold
        scored, words = f"score >= {literal(least)} - 1e-9", f"a {reward.name} of {least:g} or more"
        if is_default and records.has("routing", "accepted"):
            scored, words = f"coalesce(accepted, {scored})", "accepted"
        return cls(f"CASE WHEN {FAILED} THEN 0 ELSE ({scored})::INT END", words)


@dataclass(frozen=True)
class Trials:
    """`table` has the six sums by `cell`, `chain` and `unit`."""

    jobs: JobRecords
    table: str
    # Whether a chain of three stands for both orders of its first two.
    is_symmetric: bool = False

    def steps(self, *, within_cells: bool = False, of_chains: bool = False) -> dict[Step, Floats]:
        """The six sums of each step. A unit counts once in a step, over all cells or, with `within_cells`, in each.

        With `of_chains`, the steps' rates will be multiplied. A unit then counts once in a chain's first step, and in
        later steps by the share of its jobs that got there.
        """
        share = "1"
        if self.jobs.unit:
            unit = "unit, cell" if within_cells else "unit"
            trials = "CASE WHEN len(chain) = 1 THEN n END" if of_chains else "n"
            alike = "chain[1]" if of_chains else "chain"
            share = f"1 / greatest(sum({trials}) OVER (PARTITION BY {unit}, {alike}), 1)"
        rows = self.jobs.survey.records.rows_once(f"""
            SELECT cell, chain, {", ".join(f"sum(share * {name})::DOUBLE" for name in _SUMS)}
            FROM (SELECT *, {share} AS share FROM {self.table}) GROUP BY ALL
        """)
        totals: dict[Step, Floats] = defaultdict(lambda: np.zeros(6))
        for cell, chain, *sums in rows:
            for place in (str(cell), None):
                totals[Step(place, tuple(chain))] += np.array(sums)
        steps = dict(sorted(totals.items(), key=lambda item: (item[0].task_cell or "", item[0].chain)))
        triples = {step: sums for step, sums in steps.items() if len(step.chain) == 3 and self.is_symmetric}
        return steps | {Step(cell, (b, a, c)): sums for (cell, (a, b, c)), sums in triples.items()}


def retry_trials(jobs: JobRecords, success: Success, notes: Notes) -> Trials:
    """From the attempts of each lineage. An attempt of unknown outcome that was followed by another failed."""
    records = jobs.survey.records
    attempts = f"""(
        SELECT lineage_id, coalesce(attempt, 1) AS attempt, task_cell, selected, {ACTION_SQL} AS action,
               {success.sql} AS success, {FAILED} AS failed, cost, {jobs.unit_sql} AS unit
        FROM {jobs.relation} WHERE coalesce(stage, 1) = 1
    )"""
    retried = records.table(f"""
            SELECT *, list(action) OVER so_far AS chain, first(task_cell) OVER so_far AS cell,
                   first(selected) OVER so_far AS is_selected,
                   {"first(unit) OVER so_far" if jobs.unit else "unit"} AS job_unit,
                   CASE WHEN success IS NULL AND attempt < max(attempt) OVER job THEN 0 ELSE success END AS outcome,
                   coalesce(outcome = 0 AND attempt < max(attempt) OVER job, false) AS gave_way,
                   attempt = count(*) OVER so_far AND 1 = count(*) OVER peers AS is_whole,
                   coalesce(sum(success) OVER so_far, 0) > coalesce(success, 0) AS after_success
            FROM {attempts} WHERE lineage_id IN (SELECT lineage_id FROM {attempts} WHERE attempt > 1)
            WINDOW so_far AS (PARTITION BY lineage_id ORDER BY attempt),
                   peers AS (so_far RANGE BETWEEN CURRENT ROW AND CURRENT ROW),
                   job AS (so_far ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)""")
    table = records.table(f"""
        SELECT cell, chain, job_unit AS unit, {_sums("outcome", "1")}
        FROM (SELECT * REPLACE (failed OR gave_way AS failed) FROM {retried})
        WHERE is_selected AND is_whole AND NOT after_success AND attempt > 1 GROUP BY ALL
        UNION ALL
        SELECT task_cell, [action], unit, {_sums("success", "1")} FROM {attempts}
        WHERE selected AND attempt = 1 GROUP BY ALL
        UNION ALL
        SELECT cell, [action], unit, 0, 0, -count_if(success IS NULL), count_if(NOT failed), 0, 0 FROM {retried}
        WHERE selected AND attempt = 1 AND gave_way GROUP BY cell, action, unit
    """)
    broken, needless = records.rows(f"""
        SELECT count(*) FILTER (NOT is_whole), count(*) FILTER (is_whole AND after_success)
        FROM {retried} WHERE is_selected AND attempt > 1
    """)[0]
    (unlinked,) = records.rows(f"SELECT count(*) FROM {attempts} WHERE attempt > 1 AND lineage_id IS NULL")[0]
    notes.exclude("broken_chain", broken + unlinked)
    notes.exclude("after_success", needless)
    return Trials(jobs, table)


def suite_trials(jobs: JobRecords, success: Success) -> Trials | None:
    """From prompts that several versions ran. A prompt counts by the share of its runs that failed."""
    records = jobs.survey.records
    prompts = records.table(f"""
            SELECT task_cell, prompt_id, {ACTION_SQL} AS action, avg(coalesce({success.sql}, 0)) AS success,
                   avg(({success.sql} IS NULL)::INT) AS unknown, avg({FAILED}::INT) AS failed, avg(cost) AS cost,
                   min({jobs.unit_sql}) AS unit
            FROM {jobs.relation}
            WHERE selected AND prompt_id IS NOT NULL AND coalesce(attempt, 1) = 1 AND coalesce(stage, 1) = 1
            GROUP BY ALL""")
    failures = f"""(
        SELECT task_cell, prompt_id, action, unit, 1 - success - unknown AS share FROM {prompts}
        WHERE share > 1e-9
    )"""
    best = records.rows(
        f"SELECT action FROM {prompts} GROUP BY 1 ORDER BY avg(success) DESC, 1 LIMIT {_CHAIN_CANDIDATES}"
    )
    if not best:
        return None
    among = " AND ".join(one_of(f"{name}.action", [action for (action,) in best]) for name in "abc")
    table = records.table(f"""
        SELECT task_cell AS cell, [action] AS chain, unit, {_sums("success", "1", "unknown")}
        FROM {prompts} GROUP BY ALL
        UNION ALL
        SELECT task_cell, [a.action, b.action], a.unit, {_sums("success", "a.share", "unknown")}
        FROM {failures} a JOIN {prompts} b USING (task_cell, prompt_id) WHERE a.action <> b.action GROUP BY ALL
        UNION ALL
        SELECT task_cell, [a.action, b.action, c.action], a.unit, {_sums("success", "a.share * b.share", "unknown")}
        FROM {failures} a JOIN {failures} b USING (task_cell, prompt_id) JOIN {prompts} c USING (task_cell, prompt_id)
        WHERE a.action < b.action AND c.action NOT IN (a.action, b.action) AND {among} GROUP BY ALL
    """)
    return Trials(jobs, table, is_symmetric=True)


def _sums(success: str, weight: str, unknown: str | None = None) -> str:
    unknown = unknown or f"({success} IS NULL)::INT"
    terms = ["1", success, unknown, "failed::DOUBLE", "(cost IS NOT NULL)::INT", "cost"]
    return ", ".join(
        f"coalesce(sum({weight} * {term}), 0)::DOUBLE AS {name}"
        for name, term in zip(_SUMS, terms, strict=True)
    )
