"""The queries: how often each version succeeded, after each sequence of failures.

A step has six sums: trials, successes, unknown outcomes, failures that need no score, priced trials, and their cost.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gvss_cli.core.results import Notes
from gvss_cli.evidence.jobs import ACTION_SQL, JobRecords
from gvss_cli.evidence.selection.reward import FAILED
from gvss_cli.stats.histogram import Floats
from gvss_cli.store.sql_text import literal, one_of

# A suite's chains of three are sought among this many versions, those that succeed most.
_CHAIN_CANDIDATES = 8
_SUMS = ("n", "successes", "unknowns", "failures", "priced", "costs")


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
        """A unit counts once in each step, over all of its cells or `within_cells`.

        The links `of_chains` must multiply up, so there it counts once in the first step, and by its share later.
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
        steps = _with_totals(rows)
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


def _with_totals(rows: list[tuple[object, ...]]) -> dict[Step, Floats]:
    steps: dict[Step, Floats] = defaultdict(lambda: np.zeros(6))
    for cell, chain, *sums in rows:
        for place in (str(cell), None):
            steps[Step(place, tuple(chain))] += np.array(sums)  # type: ignore[arg-type]
    return dict(sorted(steps.items(), key=lambda item: (item[0].task_cell or "", item[0].chain)))
