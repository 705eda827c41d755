"""The records of jobs that took several attempts or stages, which other questions leave out."""

from dataclasses import dataclass

from gvss_cli.core.errors import NoEvidenceError
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Traffic
from gvss_cli.core.results import Json, Notes
from gvss_cli.core.text import listed
from gvss_cli.evidence.selection import instruments
from gvss_cli.evidence.selection.select import in_traffic, traffic_sql
from gvss_cli.evidence.selection.survey import Survey
from gvss_cli.evidence.selection.unit import Unit, unit_of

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
