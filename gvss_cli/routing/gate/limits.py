"""Absolute limits on the candidate's cost, latency and failure rate."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Confidence
from gvss_cli.core.results import Notes, Verdict
from gvss_cli.core.settings import Limits
from gvss_cli.core.text import listed
from gvss_cli.routing.gate.results import Finding, LimitCheck, Measured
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


def limit_findings(measured: Measured) -> Iterator[Finding]:
    def named(verdict: Verdict) -> str:
        return listed(f"{c.meaning} ({c.limit:g})" for c in measured.limits if c.verdict is verdict)

    if broken := named(Verdict.FAIL):
        yield Finding(Verdict.FAIL, f"is over the limit on its {broken}")
    if doubtful := named(Verdict.INCONCLUSIVE):
        unlogged = listed(c.name for c in measured.limits if c.verdict is Verdict.INCONCLUSIVE and c.reason)
        more = f"Add more {measured.unit_noun}s of {measured.candidate}."
        step = f"Log {unlogged} on every record." if unlogged else more
        yield Finding(Verdict.INCONCLUSIVE, f"may be over the limit on its {doubtful}", step)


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
    # One cell, so that a unit counts once; and the comparison's unit, which one version alone cannot show.
    unit = selection.unit.name if selection.unit else "request"
    cell = "'all'" if selection.unit else selection.survey.cell
    measured = select(
        replace(selection.survey, reward=reward, cell=cell, unit=unit).taken(), Notes(), [candidate]
    )
    units = tally(selection.records, evidence_units(measured), ["provider"]).total()
    # A limit is about rare events, which a normal interval does not allow for.
    method = confidence.method_for(fixed_size=selection.is_suite).exact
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
