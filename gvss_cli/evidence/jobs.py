"""The records of jobs that took several attempts or stages, which other questions leave out."""

from dataclasses import dataclass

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
from gvss_cli.stats.histogram import PAIR_EDGES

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
    # By path and stage, of (change + 1) / 2. The sum `varied` is of jobs whose stages' scores are not all one.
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
