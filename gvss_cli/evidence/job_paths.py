"""The queries: each job's path and final score, and the change in score at each of its stages."""

from dataclasses import dataclass

from gvss_cli.core.question import Missing
from gvss_cli.core.results import Notes
from gvss_cli.evidence.jobs import ACTION_SQL, JobRecords
from gvss_cli.evidence.selection.reward import FAILED
from gvss_cli.evidence.tally import Tally, tally
from gvss_cli.stats.histogram import PAIR_EDGES

Path = tuple[str, ...]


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
