"""Absolute limits on the candidate's cost, latency and failure rate."""

from dataclasses import dataclass, replace

from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Confidence
from gvss_cli.core.results import Notes, Verdict, worst_verdict
from gvss_cli.core.settings import Limits
from gvss_cli.core.text import listed
from gvss_cli.routing.gate.results import Comparison, LimitCheck
from gvss_cli.routing.tally import optional, tally
from gvss_cli.routing.units import evidence_units
from gvss_cli.stats.bounds import mean_interval
from gvss_cli.store.selection.reward import FAILED, Reward
from gvss_cli.store.selection.select import Selection, select
from gvss_cli.store.selection.survey import action_sql
from gvss_cli.store.sql_text import literal


@dataclass(frozen=True)
class _Measure:
    """A mean that must be at most `limit`. `sql` is in [0, 1], in units of `scale`."""

    name: str
    meaning: str
    limit: float
    sql: str
    scale: float = 1.0


def within_limits(comparison: Comparison, checks: list[LimitCheck]) -> Comparison:
    """The comparison with its limits, the worst of which can overrule its verdict."""
    verdict = worst_verdict([comparison.verdict, *(check.verdict for check in checks)])
    if verdict is comparison.verdict:
        return replace(comparison, limits=checks)
    deciding = [check for check in checks if check.verdict is verdict]
    named = listed(f"{check.meaning} ({check.limit:g})" for check in deciding)
    reason = f"{'is' if verdict is Verdict.FAIL else 'may be'} over the limit on its {named}"
    unlogged = listed(check.name for check in deciding if check.estimate is None)
    step = (
        f"Log {unlogged} on every record."
        if unlogged
        else f"Add more {comparison.unit}s of {comparison.candidate}."
    )
    next_step = None if verdict is Verdict.FAIL else step
    return replace(
        comparison, verdict=verdict, reason=reason, records_needed=None, next_step=next_step, limits=checks
    )


def check_limits(
    selection: Selection, candidate: Versioned, limits: Limits, confidence: Confidence, notes: Notes
) -> list[LimitCheck]:
    measures = []
    if limits.max_cost is not None:
        dearest = _dearest(selection, candidate, limits.max_cost, limits.largest_cost, notes)
        cost = f"CASE WHEN cost IS NOT NULL THEN least(cost / {literal(dearest)}, 1) WHEN {FAILED} THEN 0 END"
        measures.append(_Measure("cost", "mean cost", limits.max_cost, cost, dearest))
    if latency := limits.max_latency:
        slow = f"coalesce((latency > {literal(latency.seconds)})::INT, CASE WHEN {FAILED} THEN 1 END)"
        measures.append(
            _Measure("latency", f"share slower than {latency.seconds:g} s", 1 - latency.share, slow)
        )
    if limits.max_failure_rate is not None:
        measures.append(_Measure("failure_rate", "failure rate", limits.max_failure_rate, f"{FAILED}::INT"))
    shared = replace(confidence, alpha=confidence.alpha / max(len(measures), 1))
    return [_check(selection, candidate, measure, shared) for measure in measures]


def _dearest(
    selection: Selection, candidate: Versioned, limit: float, declared: float | None, notes: Notes
) -> float:
    """No sample bounds a mean from above without a largest possible value."""
    ((seen,),) = selection.records.rows(
        f"SELECT max(cost) FROM {selection.relation} WHERE {action_sql(candidate)}"
    )
    if declared and limit < declared and (seen or 0) <= declared:
        return declared
    dearest = float(2 * max(seen or 0, limit)) or 1.0
    notes.warn(
        "assumed_cost_range",
        f"The cost limit assumes that no call costs more than {dearest:g}. Declare that as [gate] largest_cost, "
        "above the limit and every logged cost.",
    )
    return dearest


def _check(
    selection: Selection, candidate: Versioned, measure: _Measure, confidence: Confidence
) -> LimitCheck:
    reward = Reward(measure.name, f"({measure.sql})", from_evaluator=False)
    measured = select(replace(selection.survey, reward=reward).taken(), Notes(), [candidate])
    units = tally(selection.records, evidence_units(measured), ["provider"]).total()
    method = confidence.method_for(fixed_size=selection.is_suite)
    low, high = (
        measure.scale * float(end[0]) for end in mean_interval(units.sample, confidence.alpha, method)
    )
    verdict = (
        Verdict.PASS
        if high <= measure.limit
        else Verdict.FAIL
        if low > measure.limit
        else Verdict.INCONCLUSIVE
    )
    estimate = optional(measure.scale * units.estimate()[0])
    reason = f"too many records have no {measure.name}" if estimate is None else None
    return LimitCheck(measure.name, measure.meaning, measure.limit, estimate, (low, high), verdict, reason)
