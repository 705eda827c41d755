"""Absolute limits on the candidate's scores, cost, latency and failure rate."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from gvss_cli.changes.present import limit_since
from gvss_cli.core.errors import UsageError
from gvss_cli.core.gate_settings import Limits
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Cause, Finding, FindingKind, Notes, Verdict, blocked
from gvss_cli.core.text import listed
from gvss_cli.core.times import iso
from gvss_cli.evidence.conditions import dated_from, of_version
from gvss_cli.evidence.costs import FAILURE_RATE, cost_share, dearest_call, measured_by, scores_of, slow_share
from gvss_cli.evidence.selection.reward import Reward
from gvss_cli.evidence.selection.select import Selection, select
from gvss_cli.evidence.tally import UNKNOWN_TOLERANCE, optional
from gvss_cli.gate.mix import balance
from gvss_cli.gate.results import Comparison, LimitCheck
from gvss_cli.gate.statuses import ErrorLevels
from gvss_cli.gate.weighing import Estimates
from gvss_cli.stats.bounds import lower_bound, upper_bound
from gvss_cli.stats.histogram import Histogram, Sample, ratio

_UNPLACED = "failed calls that are not in its records may be its own"
_HEAVY_UNITS = "it holds for the average unit, and not for the average call"


@dataclass(frozen=True)
class _Limit:
    """A score of 0 in `selection` is the value `ends[0]`, and a score of 1 is `ends[1]`."""

    meaning: str
    value: float
    selection: Selection
    ends: tuple[float, float]
    is_floor: bool = False


def check_limits(
    scored: Selection,
    runs: Selection | None,
    candidate: Versioned,
    estimates: Estimates,
    asked: tuple[float | None, Limits],
    levels: ErrorLevels,
    notes: Notes,
) -> list[LimitCheck]:
    """`asked` are the floor on the scores and the limits on the calls, which `runs` hold."""
    limits = list(_floor(scored, asked[0]))
    if runs and asked[1]:
        limits += _on_calls(runs, candidate, asked[1], notes)
    checks = []
    for limit in limits:
        check = _checked(limit, candidate, estimates, levels, len(limits))
        direction = np.sign(limit.ends[1] - limit.ends[0]) * (-1 if limit.is_floor else 1)
        since = check.verdict is not Verdict.FAIL and limit_since(limit.selection, candidate, levels.alpha)
        if since:
            recent = replace(limit, selection=limit.selection.where(dated_from(since)))
            now = _checked(recent, candidate, estimates, levels, len(limits), since)
            # If the recent estimate is better, keep the verdict of the whole: a few records need not prove it again.
            is_better = None not in (now.estimate, check.estimate) and (
                direction * (now.estimate or 0) <= direction * (check.estimate or 0)
            )
            check = check if is_better or now.verdict is Verdict.PASS else now
        if check.verdict is Verdict.PASS and limit.selection.unit:
            by_call = replace(limit, selection=replace(limit.selection, unit=None))
            per_call = _checked(by_call, candidate, estimates, levels, len(limits))
            if per_call.estimate is not None and direction * (per_call.estimate - limit.value) > 0:
                check = replace(per_call, verdict=Verdict.INCONCLUSIVE, reason=_HEAVY_UNITS)
        checks.append(check)
    return checks


def limit_findings(found: Comparison) -> Iterator[Finding]:
    def named(checks: list[LimitCheck]) -> str:
        return " and ".join(
            f"{words} its {listed(map(_described, own))}"
            for is_floor, words in ((True, "short of the floor on"), (False, "over the limit on"))
            if (own := [check for check in checks if check.is_floor == is_floor])
        )

    if broken := [check for check in found.limits if check.verdict is Verdict.FAIL]:
        yield Finding(FindingKind.FAIL, f"is {named(broken)}")
    doubtful = [check for check in found.limits if check.verdict is Verdict.INCONCLUSIVE]
    if unplaced := [check for check in doubtful if check.reason == _UNPLACED]:
        remedy = "Log every failed call, with its provider_version."
        yield blocked(Cause.UNPLACED_CALLS, f"may be {named(unplaced)}", remedy)
    elif heavy := [check for check in doubtful if check.reason == _HEAVY_UNITS]:
        remedy = f"Look at the {found.unit_noun}s with the most records, or judge calls with --unit request."
        yield blocked(Cause.AVERAGE_REQUEST, f"is {named(heavy)} on the average call", remedy)
    elif unlogged := [check for check in doubtful if check.reason]:
        remedy = f"Log {listed(check.name for check in unlogged)} on every record."
        yield blocked(Cause.LIMIT_UNCHECKED, f"may be {named(unlogged)}", remedy)
    elif doubtful:
        step = f"Add more {found.unit_noun}s of {found.candidate}.{found.top_up_caution}"
        cause = Cause.CHANGED if any(check.since for check in doubtful) else None
        yield Finding(FindingKind.OPEN, f"may be {named(doubtful)}", step, cause)


def _described(check: LimitCheck) -> str:
    since = f" since {iso(check.since).removesuffix('T00:00:00Z')}" if check.since else ""
    return f"{check.meaning} ({check.limit:g}){since}"


def _floor(selection: Selection, floor: float | None) -> Iterator[_Limit]:
    if floor is None:
        return
    name, (worst, best) = selection.reward.name, (selection.reward.definition or {}).get("range", (0, 1))
    if not 0 < (floor - worst) / (best - worst) < 1:
        raise UsageError(
            "bad_config",
            f"'gate.metrics.{name}.floor' is {floor:g}, and must lie inside the metric's range, {worst:g} to {best:g}.",
        )
    yield _Limit(f"mean {name}", floor, selection, (worst, best), is_floor=True)


def _on_calls(runs: Selection, candidate: Versioned, limits: Limits, notes: Notes) -> Iterator[_Limit]:
    # Every call counts, however young, whoever scored it and, in live traffic, whatever put it in a cell.
    survey = runs.survey.with_unsettled()
    survey = replace(survey, scoring=replace(survey.scoring, is_sample=False), reward=FAILURE_RATE).taken()
    calls = replace(select(survey, Notes(), [candidate], any_encoder=not runs.is_suite), unit=runs.unit)

    def limit(meaning: str, value: float, measure: Reward) -> _Limit:
        return _Limit(meaning, value, measured_by(measure, calls), (0.0, measure.scale))

    if limits.max_cost is not None:
        seen = dearest_call(calls.where(of_version(candidate)))
        dearest = _dearest(seen, limits.max_cost, limits.largest_cost, notes)
        yield limit("mean cost", limits.max_cost, cost_share(dearest))
    if latency := limits.max_latency:
        yield limit(
            f"share slower than {latency.seconds:g} s", 1 - latency.share, slow_share(latency.seconds)
        )
    if limits.max_failure_rate is not None:
        yield limit("failure rate", limits.max_failure_rate, FAILURE_RATE)


def _checked(
    limit: _Limit,
    candidate: Versioned,
    estimates: Estimates,
    levels: ErrorLevels,
    count: int,
    since: datetime | None = None,
) -> LimitCheck:
    name, (zero, one) = limit.selection.reward.name, limit.ends
    if limit.is_floor and not since and estimates.matching.pairs:
        sample, gap, mean = _on_the_same_prompts(estimates)
    else:
        sample, gap, mean = _at_the_same_mix(limit.selection, candidate, estimates)
    # A limit is about rare events, which a normal interval does not allow for.
    method, errors = levels.method.exact, [levels.for_a_fail(count) / 2, levels.alpha / 2]
    below, above = errors[::-1] if limit.is_floor else errors
    low = (1 - gap) * lower_bound(sample.worst, below, method)[0]
    high = (1 - gap) * upper_bound(sample.best, above, method)[0] + gap
    # Allow for failures that the log may hide. Each would score 0 and count as slow, but would not be billed.
    hidden = min(sum(doubt.hidden_failures for doubt, *_ in estimates.doubts), 1)
    if name == "cost" and not limit.is_floor:
        hidden = 0
    least, most = ((1 - hidden) * low, high) if limit.is_floor else (low, high + (1 - high) * hidden)
    bar = (limit.value - zero) / (one - zero)
    is_kept, is_broken = (least >= bar, most < bar) if limit.is_floor else (most <= bar, least > bar)
    verdict = Verdict.PASS if is_kept else Verdict.FAIL if is_broken else Verdict.INCONCLUSIVE
    reason = f"too many records have no {name}" if np.isnan(mean) else None
    if not is_kept and (low >= bar if limit.is_floor else high <= bar):
        reason = _UNPLACED
    first, last = sorted(float(zero + (one - zero) * end) for end in (least, most))
    estimate = optional(zero + (one - zero) * mean)
    return LimitCheck(
        name, limit.meaning, limit.value, estimate, (first, last), verdict, reason, limit.is_floor, since
    )


def _on_the_same_prompts(estimates: Estimates) -> tuple[Sample, float, float]:
    """The candidate's scores on the baseline's prompts, so that easier ones lift no floor."""
    sets = estimates.matching.overall
    mass, ends = sets.weight / sets.weight.max(initial=1), (sets.new.worst, sets.new.best)
    worst, best = (float(ratio(mass @ end, mass.sum(), np.nan)) for end in ends)
    mean = worst / (1 - best + worst) if best - worst <= UNKNOWN_TOLERANCE else np.nan
    return Sample(*(Histogram.of(end, mass, sample=np.zeros_like(sets.cell)) for end in ends)), 0.0, mean


def _at_the_same_mix(
    selection: Selection, candidate: Versioned, estimates: Estimates
) -> tuple[Sample, float, float]:
    """The candidate's scores at the compared mix of cells, the share of that mix which they leave open, and their mean.

    Those in cells that were not compared, such as failed calls that got none, count in full.
    """
    matching = estimates.matching
    units = scores_of(selection, candidate, matching.reweighted_cells)
    if matching.traffic is None or selection.unit:
        return units.total().sample, 0.0, units.total().estimate()[0]
    cells, compared = [(cell,) for cell in matching.cells], len(matching.cells)
    units = units.at([*cells, *(key for key in units.keys if key not in cells)])
    n = units.sample.worst.n
    balanced = balance(n[:compared], matching.traffic, float(estimates.margin[0]))
    kept = np.append(balanced.kept, np.ones(len(n) - compared))
    shares = np.append(ratio(balanced.shares, balanced.shares.sum()) * n[:compared].sum(), n[compared:])
    sample = replace(units, weighted=units.sample.scaled(kept)).total().weighted
    return sample, balanced.gap, units.mixed(ratio(shares, shares.sum())).estimate()[0]


def _dearest(seen: float, limit: float, declared: float | None, notes: Notes) -> float:
    """The most that one call is taken to cost. An upper bound on a mean needs a largest possible value."""
    if declared and limit < declared and seen <= declared:
        return declared
    dearest = float(2 * max(seen, limit)) or 1.0
    notes.warn(
        "assumed_cost_range",
        f"The cost limit assumes that no call costs more than {dearest:g}. Declare that as [gate] largest_cost, "
        "above the limit and every logged cost.",
    )
    return dearest
