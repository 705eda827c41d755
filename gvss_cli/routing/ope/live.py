"""Policy values from live traffic, by reweighting each request with its logged propensity."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gvss_cli.core.question import Method
from gvss_cli.core.results import Notes
from gvss_cli.core.text import counted, listed
from gvss_cli.core.times import from_micros, iso
from gvss_cli.routing.confounding import is_short
from gvss_cli.routing.ope import explain
from gvss_cli.routing.ope.bounds import Bounding, Joint
from gvss_cli.routing.ope.estimators import PointEstimates, estimate
from gvss_cli.routing.ope.periods import Span, live_span, shared_span
from gvss_cli.routing.ope.policies import Policy
from gvss_cli.routing.ope.results import Estimators, Gain, Period, PolicyValue
from gvss_cli.routing.ope.scan import UNKNOWN_BIN, Log, scan
from gvss_cli.routing.ope.target import Target
from gvss_cli.routing.tally import UNKNOWN_TOLERANCE
from gvss_cli.store.selection.select import Selection

# Stray requests on which the router was certain move an estimate by at most this.
_NEGLIGIBLE_MASS = 0.001
# Withholding an answer needs stronger proof than giving one.
_CHECK_SHARE_OF_ALPHA = 0.02


@dataclass(frozen=True)
class LiveEvaluation:
    selection: Selection
    alpha: float
    method: Method
    floor: float | None
    notes: Notes

    def values(self, policies: Sequence[Policy]) -> list[PolicyValue]:
        condition = (
            "true"
            if all(policy.is_logged for policy in policies)
            else usable_records(self.selection, self.notes)
        )
        spans = [shared_span(live_span(self.selection, action) for action in p.actions) for p in policies]
        logs = {
            column: scan(self.selection, condition, [span for span in spans if span], column)
            for column in {policy.column for policy in policies}
        }
        return [
            self._in_period(policy, logs[policy.column], span)
            for policy, span in zip(policies, spans, strict=True)
        ]

    def _in_period(self, policy: Policy, log: Log, span: Span | None) -> PolicyValue:
        explain.check_cells(policy, log.cells, self.notes)
        part = log.within(span or Span())
        # Never let the period hide a cell: the answer would be about other traffic.
        shares = log.by_cell(log.groups.count) / log.groups.count.sum()
        if shares[part.by_cell(part.groups.count) == 0].sum() > UNKNOWN_TOLERANCE:
            part, span = log, None
        value = self._value(policy, part, live_together=span is not None)
        if not span or span == Span():
            return value
        since, until = (
            from_micros(end) if end is not None and self.selection.order.by_time else None for end in span
        )
        dates = "".join(f", {word} {iso(time)}" for word, time in (("after", since), ("to", until)) if time)
        self.notes.warn(
            "partial_period",
            f"{policy.name} is judged on the {value.n:,} of {log.groups.count.sum():,.0f} records from when it "
            f"could have run ({listed(policy.actions)}{dates}).",
        )
        return replace(value, period=Period(since, until, int(log.groups.count.sum()) - value.n))

    def _value(self, policy: Policy, log: Log, *, live_together: bool) -> PolicyValue:
        target, reward = Target(policy, log), self.selection.reward
        support, points = target.support(self.floor), estimate(target)
        joint = Joint.of(log.groups, target.scale, target.fixed, target.thinning(whole_log=False))
        least_mean, largest_mean = joint.mean_weight_bounds(
            _CHECK_SHARE_OF_ALPHA * self.alpha, support.largest_weight
        )

        # With no largest weight a shortfall cannot be proven, but the largest in the whole log can rule chance out.
        total, largest = log.groups.weight.sum(), (log.groups.largest_u * log.groups.largest_weight).max()
        is_open = support.largest_weight is None and not policy.column
        falls_short = is_open and is_short(total, total * points.mean_weight, 1 / largest)

        problem, mass = None, support.mass
        if least_mean > 1.001:
            problem = explain.inconsistent(points.mean_weight)
        elif support.has_hole or mass > _NEGLIGIBLE_MASS:
            problem = explain.unsupported(self.selection, policy, support.gaps)
        elif not live_together or largest_mean < 1 - _NEGLIGIBLE_MASS - mass or falls_short:
            problem, mass = explain.partly_available(points.mean_weight), max(1 - points.mean_weight, 0.0)

        bounding = Bounding(joint, self.alpha, self.method, support.largest_weight, not problem and not mass)
        low, high = bounding.value()
        if low > high:
            problem = explain.inconsistent(points.mean_weight)
        gain = (0.0, 0.0) if policy.is_logged else self._gain_bounding(bounding, target).gain()
        if problem and problem.is_inconsistent:
            self.notes.warn("inconsistent_propensities", f"{policy.name}: {problem.reason}.")
            (low, high), gain = (0.0, 1.0), (-1.0, 1.0)

        value = PolicyValue(
            policy=policy.name,
            supported=problem is None,
            estimate=None,
            interval=(reward.value(low), reward.value(high)),
            estimators=Estimators(),
            n=int(log.groups.count.sum()),
            effective_n=points.effective_n,
            unsupported=support.gaps if problem else [],
            unsupported_mass=mass,
            gain=Gain(None, (reward.difference(min(gain)), reward.difference(max(gain)))),
            raw_mean=self._raw_mean(policy, log),
            mean_weight=points.mean_weight,
            largest_weight=support.largest_weight,
            providers=[str(action) for action in policy.actions],
        )
        if not problem and points.unknown_share > UNKNOWN_TOLERANCE + 1e-12:
            problem = explain.unknown_rewards(self.selection, points.unknown_share)
        if not problem and points.snips is None:
            problem = explain.NEVER_CHOSEN
        if problem:
            return replace(value, reason=problem.reason, next_step=problem.next_step)
        self._warn_of_weights(value, points)
        return self._with_estimates(value, points, (low, high))

    def _gain_bounding(self, bounding: Bounding, target: Target) -> Bounding:
        thinning = target.thinning(whole_log=True)
        if thinning == target.thinning(whole_log=False):
            return bounding
        return replace(bounding, joint=Joint.of(target.log.groups, target.scale, target.fixed, thinning))

    def _with_estimates(
        self, value: PolicyValue, points: PointEstimates, bounds: tuple[float, float]
    ) -> PolicyValue:
        reward = self.selection.reward
        best = float(np.clip(points.dr if points.dr is not None else points.snips or 0.0, *bounds))
        gain = float(np.clip(reward.difference(round(best - points.logged, 13)), *value.gain.interval))
        scores = (points.ips, points.snips, points.dm, points.dr)
        return replace(
            value,
            estimate=reward.value(best),
            estimators=Estimators(*(None if score is None else reward.value(score) for score in scores)),
            gain=replace(
                value.gain, estimate=gain if points.logged_unknown_share <= UNKNOWN_TOLERANCE else None
            ),
        )

    def _raw_mean(self, policy: Policy, log: Log) -> float | None:
        if not policy.name.startswith("always:") or policy.actions[0] not in log.actions:
            return None
        own = log.groups[
            (log.groups.action == log.actions.index(policy.actions[0]))
            & (log.groups.score_bin != UNKNOWN_BIN)
        ]
        return self.selection.reward.value(own.r.sum() / own.weight.sum()) if own.weight.size else None

    def _warn_of_weights(self, value: PolicyValue, points: PointEstimates) -> None:
        if 1 - points.mean_weight > max(5 * points.mean_weight_error, 0.05):
            self.notes.warn(
                "low_mean_weight",
                f"{value.policy}: the weights average {points.mean_weight:.2f} where 1 is expected, so the log "
                "may not cover all that it would choose. The interval allows for that; the estimate does not.",
            )
        if self.floor and value.largest_weight is None:
            self.notes.warn("floor_broken", "Some propensities are below [routing] floor, so it is not used.")


def usable_records(selection: Selection, notes: Notes) -> str:
    """SQL for the records that can be reweighted."""
    strata = selection.strata
    lacking = sum(stratum.n - stratum.with_propensity for stratum in strata)
    if not lacking or not selection.has_propensities:
        return "true"
    lacking, failed = selection.records.rows(
        f"SELECT count(*), count(failure_status) FROM {selection.relation} WHERE propensity IS NULL"
    )[0]
    # Leaving out failures would flatter their providers, so those stay, as requests with no choice.
    if 2 * failed > lacking or not lacking:
        return "true"
    notes.exclude("no_propensity", lacking)
    notes.warn(
        "missing_propensity",
        f"Left out for having no propensity: {counted(lacking, 'record')}. The values describe the rest.",
    )
    return "propensity IS NOT NULL"
