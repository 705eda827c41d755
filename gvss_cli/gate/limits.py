"""Absolute limits on the candidate's scores, cost, latency and failure rate."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gvss_cli.core.errors import UsageError
from gvss_cli.core.gate_settings import Limits
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Confidence
from gvss_cli.core.results import Notes, Verdict
from gvss_cli.core.text import listed
from gvss_cli.evidence.gate.limits import (
    FAILURE_RATE,
    cost_share,
    dearest_call,
    measured_by,
    scores_of,
    slow_share,
)
from gvss_cli.evidence.gate.log_faults import unversioned_failures
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.tally import UNKNOWN_TOLERANCE, Tally, optional
from gvss_cli.gate.mix import balance
from gvss_cli.gate.results import Finding, LimitCheck, Measured
from gvss_cli.gate.statuses import Standard
from gvss_cli.gate.weighing import Evidence
from gvss_cli.stats.bounds import mean_interval
from gvss_cli.stats.histogram import Histogram, Sample, ratio

_UNPLACED = "failed calls with no provider_version may be its own"


def limit_findings(measured: Measured) -> Iterator[Finding]:
    def named(verdict: Verdict) -> str:
        return " and ".join(
            f"{words} its {listed(f'{c.meaning} ({c.limit:g})' for c in checks)}"
            for is_floor, words in ((True, "short of the floor on"), (False, "over the limit on"))
            if (checks := [c for c in measured.limits if (c.verdict, c.is_floor) == (verdict, is_floor)])
        )

    if broken := named(Verdict.FAIL):
        yield Finding(Verdict.FAIL, f"is {broken}")
    if doubtful := named(Verdict.INCONCLUSIVE):
        unlogged = listed(c.name for c in measured.limits if c.verdict is Verdict.INCONCLUSIVE and c.reason)
        more = f"Add more {measured.unit_noun}s of {measured.candidate}.{measured.top_up_caution}"
        step = f"Log {unlogged} on every record." if unlogged else more
        if any(check.reason == _UNPLACED for check in measured.limits):
            step = "Log provider_version on failed calls too."
        yield Finding(Verdict.INCONCLUSIVE, f"may be {doubtful}", step)


def check_floor(
    selection: Selection, candidate: Versioned, evidence: Evidence, floor: float | None, standard: Standard
) -> list[LimitCheck]:
    """The floor, the estimate and the interval are in the metric's own units."""
    if floor is None:
        return []
    name, (worst, best) = selection.reward.name, (selection.reward.definition or {}).get("range", (0, 1))
    least = (floor - worst) / (best - worst)
    if not 0 < least < 1:
        raise UsageError(
            "bad_config",
            f"'gate.metrics.{name}.floor' is {floor:g}, and must lie inside the metric's range, {worst:g} to {best:g}.",
        )
    (sample, gap, mean), method = _at_the_same_mix(selection, candidate, evidence), standard.method.exact
    low = (1 - gap) * mean_interval(sample, standard.alpha, method)[0][0]
    high = (1 - gap) * mean_interval(sample, standard.shared_alpha(), method)[1][0] + gap
    verdict = Verdict.PASS if low >= least else Verdict.FAIL if high < least else Verdict.INCONCLUSIVE
    estimate = optional(worst + (best - worst) * mean)
    first, last = sorted(float(worst + (best - worst) * end) for end in (low, high))
    reason = f"too many records have no {name}" if estimate is None else None
    return [LimitCheck(name, f"mean {name}", floor, estimate, (first, last), verdict, reason, is_floor=True)]


def _at_the_same_mix(
    selection: Selection, candidate: Versioned, evidence: Evidence
) -> tuple[Sample, float, float]:
    """The candidate's scores on the prompts or the mix that were compared, so that easier requests lift no floor.

    Also gives the share of that mix which they leave open, and their mean.
    """
    matching = evidence.matching
    if matching.traffic is None:
        sets = matching.overall
        mass, first = sets.weight / sets.weight.max(initial=1), np.zeros_like(sets.cell)
        ends = sets.new.worst, sets.new.best
        worst, best = (float(ratio(mass @ end, mass.sum(), np.nan)) for end in ends)
        mean = worst / (1 - best + worst) if best - worst <= UNKNOWN_TOLERANCE else np.nan
        return Sample(*(Histogram.of(end, mass, sample=first) for end in ends)), 0.0, mean
    units = scores_of(selection, candidate, matching.reweighted_cells)
    if not selection.unit:
        units = units.at([(cell,) for cell in matching.cells])
    return _at_the_traffic_mix(selection, units, evidence)


def _at_the_traffic_mix(
    selection: Selection, units: Tally, evidence: Evidence
) -> tuple[Sample, float, float]:
    """`units` are by cell. Those in cells that were not compared, such as failed calls that got none, count in full."""
    matching = evidence.matching
    if matching.traffic is None or selection.unit:
        return units.total().sample, 0.0, units.total().estimate()[0]
    cells, compared = [(cell,) for cell in matching.cells], len(matching.cells)
    units = units.at([*cells, *(key for key in units.keys if key not in cells)])
    n = units.sample.worst.n
    balanced = balance(n[:compared], matching.traffic, float(evidence.margin[0]))
    kept = np.append(balanced.kept, np.ones(len(n) - compared))
    shares = np.append(ratio(balanced.shares, balanced.shares.sum()) * n[:compared].sum(), n[compared:])
    sample = replace(units, weighted=units.sample.scaled(kept)).total().weighted
    return sample, balanced.gap, units.mixed(ratio(shares, shares.sum())).estimate()[0]


def check_limits(
    selection: Selection,
    candidate: Versioned,
    evidence: Evidence,
    limits: Limits,
    confidence: Confidence,
    notes: Notes,
) -> list[LimitCheck]:
    measures = []
    if limits.max_cost is not None:
        dearest = _dearest(dearest_call(selection, candidate), limits.max_cost, limits.largest_cost, notes)
        measures.append((cost_share(dearest), "mean cost", limits.max_cost))
    if latency := limits.max_latency:
        measures.append(
            (slow_share(latency.seconds), f"share slower than {latency.seconds:g} s", 1 - latency.share)
        )
    if limits.max_failure_rate is not None:
        measures.append((FAILURE_RATE, "failure rate", limits.max_failure_rate))
    # A limit is about rare events, which a normal interval does not allow for.
    method, checks = confidence.method_for(fixed_size=selection.is_suite).exact, []
    # Any failed call with no version may be the candidate's.
    failed = unversioned_failures(selection, candidate)[1].failed if measures else 0
    unplaced = failed / (failed + selection.count_of(candidate))
    for measure, meaning, limit in measures:
        # A canary that got the cheap or quick requests would not stay within a limit on all of them.
        units = measured_by(measure, selection, candidate, evidence.matching.reweighted_cells)
        sample, gap, mean = _at_the_traffic_mix(selection, units, evidence)
        least, most = mean_interval(sample, confidence.alpha / len(measures), method)
        low, placed = measure.value((1 - gap) * least[0]), (1 - gap) * most[0] + gap
        # A failed call counts as slow and as failed, and is not billed.
        high = measure.value(placed if measure.name == "cost" else placed + (1 - placed) * unplaced)
        verdict = Verdict.PASS if high <= limit else Verdict.FAIL if low > limit else Verdict.INCONCLUSIVE
        estimate = optional(measure.value(mean))
        reason = f"too many records have no {measure.name}" if estimate is None else None
        if measure.value(placed) <= limit < high:
            reason = _UNPLACED
        checks.append(LimitCheck(measure.name, meaning, limit, estimate, (low, high), verdict, reason))
    return checks


def _dearest(seen: float, limit: float, declared: float | None, notes: Notes) -> float:
    """No sample bounds a mean from above without a largest possible value."""
    if declared and limit < declared and seen <= declared:
        return declared
    dearest = float(2 * max(seen, limit)) or 1.0
    notes.warn(
        "assumed_cost_range",
        f"The cost limit assumes that no call costs more than {dearest:g}. Declare that as [gate] largest_cost, "
        "above the limit and every logged cost.",
    )
    return dearest
