"""Policy values from live traffic, by reweighting each request with its logged propensity."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Method
from gvss_cli.core.results import Interval, Notes
from gvss_cli.core.text import listed
from gvss_cli.core.times import from_micros, iso
from gvss_cli.evidence.conditions import EVERY_RECORD
from gvss_cli.evidence.ope.unit_means import UnitMeans
from gvss_cli.evidence.ope.weighted_groups import UNKNOWN_BIN, Log, lost_failures, reduce_log, usable_records
from gvss_cli.evidence.periods import Span, live_span, shared_span
from gvss_cli.evidence.propensities.draws import draws_of
from gvss_cli.evidence.propensities.outages import Outage, outages
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.tally import UNKNOWN_TOLERANCE
from gvss_cli.ope import explain
from gvss_cli.ope.bounds import Bounding, Joint, Weighted
from gvss_cli.ope.policies import Policy
from gvss_cli.ope.results import Estimators, Gain, Gap, Period, PolicyValue
from gvss_cli.ope.target import Support, Target
from gvss_cli.stats.histogram import Floats, ratio
from gvss_cli.stats.propensities import MATERIAL_SHORTFALL, Draws, Refutation, is_overweight, refute

# Stray requests on which the router was certain move an estimate by at most this.
_NEGLIGIBLE_MASS = 0.001
# A known largest weight is worth asking for where it would leave no more than this share of the width.
_MUCH_NARROWER = 0.75


@dataclass(frozen=True)
class PointEstimates:
    ips: float
    snips: float | None
    dm: float | None
    dr: float | None
    logged: float
    effective_n: float
    mean_weight: float
    # The shares of the target's and of the logger's traffic whose score is unknown.
    unknown_share: float
    logged_unknown_share: float


@dataclass(frozen=True)
class LiveEvaluation:
    selection: Selection
    alpha: float
    method: Method
    floor: float | None
    notes: Notes

    def values(self, policies: Sequence[Policy], draws: Draws | None = None) -> list[PolicyValue]:
        """`draws` spares a scan, where the caller has them."""
        reweights = not all(policy.is_logged for policy in policies)
        condition = usable_records(self.selection, self.notes) if reweights else EVERY_RECORD
        spans = [shared_span(live_span(self.selection, action) for action in p.actions) for p in policies]
        logs = {
            column: reduce_log(self.selection, condition, [span for span in spans if span], column)
            for column in {policy.column for policy in policies}
        }
        refuted = self._refutation(draws, logs.get(None)) if reweights else None
        found = [
            self._in_period(policy, logs[policy.column], span, None if policy.is_logged else refuted)
            for policy, span in zip(policies, spans, strict=True)
        ]
        explain.warn_of_width(self.selection, found, self.notes)
        explain.warn_if_exact(found, self.method, self.notes)
        return found

    def _refutation(self, draws: Draws | None, log: Log | None) -> Refutation | None:
        if not self.selection.has_propensities:
            return None
        draws = draws or (log.draws() if log else None) or draws_of(self.selection)
        # The keys of `probabilities` may name versions, which pooled records no longer have.
        is_pooled = self.selection.survey.filters.pool_versions
        return refute(replace(draws, offered=None) if is_pooled else draws, self.alpha)

    def _in_period(
        self, policy: Policy, log: Log, span: Span | None, refuted: Refutation | None
    ) -> PolicyValue:
        explain.check_cells(policy, log.cells, self.notes)
        part = log.within(span or Span())
        # Never let the period hide a cell: the answer would be about other traffic.
        shares = log.by_cell(log.groups.count) / log.groups.count.sum()
        if shares[part.by_cell(part.groups.count) == 0].sum() > UNKNOWN_TOLERANCE:
            part, span = log, None
        value = self._value(policy, part, span, refuted)
        if not span or span == Span():
            return value
        since, until = (
            from_micros(end) if end is not None and self.selection.order.by_time else None for end in span
        )
        dates = "".join(f", {word} {iso(time)}" for word, time in (("after", since), ("to", until)) if time)
        kept, total = int(part.groups.count.sum()), int(log.groups.count.sum())
        self.notes.warn(
            "partial_period",
            f"{policy.name} is judged on the {kept:,} of {total:,} records from when it could have run "
            f"({listed(policy.actions)}{dates}).",
        )
        return replace(value, period=Period(since, until, total - kept))

    def _value(self, policy: Policy, log: Log, span: Span | None, refuted: Refutation | None) -> PolicyValue:
        """`span` is None where the policy's versions were never live together."""
        target, reward = Target(policy, log), self.selection.reward
        support, points = target.support(self.floor), estimate(target)
        units = UnitMeans.of(self.selection.records, log, target.choices) if log.parts else None
        sample = units or Joint.of(log.groups, target.scale, target.fixed, target.thinning(whole_log=False))
        problem, mass, down = self._support_problem(target, support, points, span)
        # Failures that no weight stands for would flatter any bound that takes the mean weight to be 1.
        lost = self._lost_failures(target)
        is_whole, can_normalise = not (problem or mass or lost), sum(lost.values()) <= UNKNOWN_TOLERANCE
        has_low_mean = points.mean_weight < 1 - MATERIAL_SHORTFALL
        if not (problem or can_normalise) and has_low_mean:
            problem, mass = explain.failures_lost(sorted(lost)), 1 - points.mean_weight
        # Short, unless its providers sometimes had far less of a chance than any record of theirs shows.
        is_light = has_low_mean and bool(target.shortfalls(support, None, self.alpha))
        can_normalise &= not (problem or is_light)
        bounding = Bounding(sample, self.alpha, self.method, support.largest_weight, is_whole, can_normalise)
        if refuted:
            problem = explain.refuted(self.selection, refuted, self.notes)
        elif is_overweight(sample.weights().histogram(), self.alpha):
            problem = explain.overweight(policy, points.mean_weight, self.notes)
        (low, high), gain = (0.0, 1.0), (-1.0, 1.0)
        if not (problem and problem.is_inconsistent):
            ends = bounding.value(), (0.0, 0.0) if policy.is_logged else self._gain(bounding, target)
            if any(lower > upper for lower, upper in ends):
                problem = explain.crossed(policy, self.notes)
            else:
                (low, high), gain = ends
        is_refuted = bool(problem and problem.is_inconsistent)

        value = PolicyValue(
            policy=policy.name,
            supported=problem is None,
            estimate=None,
            interval=(reward.value(low), reward.value(high)),
            estimators=Estimators(),
            n=units.n if units else int(log.groups.count.sum()),
            effective_n=(units or points).effective_n,
            unsupported=support.gaps if problem else [],
            unsupported_mass=mass,
            gain=Gain(None, (reward.difference(gain[0]), reward.difference(gain[1]))),
            raw_mean=self._raw_mean(policy, log),
            mean_weight=points.mean_weight,
            largest_weight=support.largest_weight,
            providers=[str(action) for action in policy.actions],
            outages=[] if is_refuted else down,
            approximate=bounding.is_approximate and not is_refuted,
        )
        for outage in value.outages:
            self.notes.warn("outage", f"{outage}.")
        if not problem and points.unknown_share > UNKNOWN_TOLERANCE + 1e-12:
            problem = explain.unknown_rewards(self.selection, points.unknown_share)
        if not problem and points.snips is None:
            problem = explain.NEVER_CHOSEN
        if problem:
            return replace(value, reason=problem.reason, next_step=problem.next_step)
        self._warn_of_weights(value, is_light)
        if policy.baseline:
            old = estimate(Target(policy.baseline, log))
            points = replace(points, logged=(old.snips if value.approximate else old.dr) or 0.0)
        narrower = self._with_a_floor(bounding, target, high - low)
        return self._with_estimates(replace(value, width_with_floor=narrower), points, (low, high))

    def _support_problem(
        self, target: Target, support: Support, points: PointEstimates, span: Span | None
    ) -> tuple[explain.Problem | None, float, list[Outage]]:
        """Why the log does not cover the policy's traffic, the share that it lacks, and the outages behind it."""
        # A known largest weight is used on the strength of a mean weight of 1, so any shortfall then matters.
        material = _NEGLIGIBLE_MASS if support.largest_weight else MATERIAL_SHORTFALL
        least = min((s.least_propensity or 1 for s in self.selection.strata), default=1)
        short = target.shortfalls(support, min(least, self.floor or 1), self.alpha, material)
        down = self._outages([*support.gaps, *short], span) if span and not support.has_hole else []
        mass = min(support.mass + sum(gap.mass for gap in short), 1.0)
        if support.has_hole or support.mass > _NEGLIGIBLE_MASS:
            problem = explain.unsupported(self.selection, target.policy, support.gaps, support.has_hole)
        elif not span:
            problem, mass = explain.partly_available(points.mean_weight), max(1 - points.mean_weight, 0.0)
        elif short and mass > _NEGLIGIBLE_MASS:
            problem = explain.falls_short(short)
        else:
            return None, mass, down
        return explain.interrupted(down, mass) if down else problem, mass, down

    def _lost_failures(self, target: Target) -> dict[str, float]:
        """By provider, the share of the policy's traffic that would fail and that no weight stands for."""
        if target.policy.is_logged:
            return {}
        lost = lost_failures(self.selection, by_version=not target.policy.column)
        shares, used = target.cell_shares() @ target.probability, dict[str, float]()
        for action, share in zip(target.log.actions, shares.tolist(), strict=True):
            if share and lost.get(action.name):
                used[action.name] = min(used.get(action.name, 0.0) + share, 1.0)
        return {name: share * lost[name] for name, share in used.items()}

    def _outages(self, gaps: Sequence[Gap], span: Span) -> list[Outage]:
        cells: dict[Versioned, set[str]] = {}
        for gap in gaps:
            if gap.provider is not None:
                cells.setdefault(Versioned(gap.provider, gap.provider_version), set()).add(gap.task_cell)
        return [
            outage
            for action in sorted(cells, key=Versioned.sort_key)
            for outage in outages(self.selection, action, cells[action], span)
        ]

    def _gain(self, bounding: Bounding, target: Target) -> Interval:
        if target.policy.baseline:
            return self._gain_over(Target(target.policy.baseline, target.log), target, bounding)
        thinning = target.thinning(whole_log=True)
        if target.log.parts or thinning == target.thinning(whole_log=False):
            return bounding.gain()
        sample: Weighted = Joint.of(target.log.groups, target.scale, target.fixed, thinning)
        return replace(bounding, sample=sample).gain()

    def _gain_over(self, old: Target, new: Target, bounding: Bounding) -> Interval:
        """The logging router, moved by `reach` times the difference of two policies, gains that many times as much."""
        log, (reach, largest, distance) = new.log, new.difference_from(old)
        if not distance:
            return 0.0, 0.0
        moves = reach * (new.probability - old.probability)
        sample: Weighted
        if log.parts:
            choices = {
                cell: dict(zip(log.actions, row, strict=True))
                for cell, row in zip(log.cells, moves, strict=True)
            }
            sample = UnitMeans.of(self.selection.records, log, choices, offset=1)
        else:
            scale = moves[log.groups.cell, log.groups.action]
            sample = Joint.of(log.groups, scale, np.ones_like(scale), new.thinning(whole_log=True))
        unseen = old.support(self.floor).mass
        is_whole = bounding.fully_supported and not unseen
        low, high = replace(bounding, sample=sample, largest_weight=largest, fully_supported=is_whole).gain()
        return max(low / reach - unseen, -distance), min(high / reach + unseen, distance)

    def _with_a_floor(self, bounding: Bounding, target: Target, width: float) -> float | None:
        """The interval's width if no weight could exceed the largest seen, where that is much less."""
        if bounding.largest_weight or bounding.is_approximate or self.floor:
            return None
        low, high = replace(bounding, largest_weight=target.largest_seen).value()
        is_much_less = 0 < high - low < _MUCH_NARROWER * width
        return self.selection.reward.difference(high - low) if is_much_less else None

    def _with_estimates(self, value: PolicyValue, points: PointEstimates, bounds: Interval) -> PolicyValue:
        reward = self.selection.reward
        preferred = points.snips if value.approximate or points.dr is None else points.dr
        best = float(np.clip(preferred or 0.0, *bounds))
        gain = float(np.clip(reward.difference(round(best - points.logged, 13)), *value.gain.interval))
        is_known = points.logged_unknown_share <= UNKNOWN_TOLERANCE
        scores = (points.ips, points.snips, points.dm, points.dr)
        return replace(
            value,
            estimate=reward.value(best),
            estimators=Estimators(*(None if score is None else reward.value(score) for score in scores)),
            gain=replace(value.gain, estimate=gain if is_known else None),
        )

    def _raw_mean(self, policy: Policy, log: Log) -> float | None:
        if not policy.name.startswith("always:") or policy.actions[0] not in log.actions:
            return None
        is_own = log.groups.action == log.actions.index(policy.actions[0])
        own = log.groups[is_own & (log.groups.score_bin != UNKNOWN_BIN)]
        return self.selection.reward.value(own.r.sum() / own.weight.sum()) if own.weight.size else None

    def _warn_of_weights(self, value: PolicyValue, is_light: bool) -> None:
        if is_light:
            self.notes.warn(
                "low_mean_weight",
                f"{value.policy}: the weights average {value.mean_weight:.2f} where 1 is expected, so the log "
                "may not cover all that it would choose. The interval allows for that; the estimate does not.",
            )
        if self.floor and value.largest_weight is None:
            self.notes.warn("floor_broken", "Some propensities are below [routing] floor, so it is not used.")


def estimate(target: Target) -> PointEstimates:
    """A few unknown scores are filled in with their cell and version's mean; the caller refuses many."""
    log, groups = target.log, target.log.groups
    total, is_unknown = groups.weight.sum(), groups.score_bin == UNKNOWN_BIN
    means = _pair_means(log, ~is_unknown)
    filled = is_unknown * means[groups.cell, groups.action]
    r = groups.r + filled * groups.weight
    w = target.scale * groups.u + target.fixed * groups.weight
    wr = target.scale * (groups.ur + filled * groups.u) + target.fixed * r
    w_squared = (target.scale**2 * groups.u_squared + target.fixed * groups.weight_squared).sum()

    dm = dr = None
    if not target.policy.column:
        as_logged = (target.fixed * r).sum()
        dm = float(target.cell_shares() @ (target.probability * means).sum(axis=1) + as_logged / total)
        corrected = as_logged
        # Each fold is judged by means fitted on the other, so that the model cannot fit its own noise.
        for fold in (0, 1):
            own = (groups.fold == fold) * (1 - target.fixed)
            fitted = _pair_means(log, ~is_unknown & (groups.fold != fold))
            corrected += log.by_cell(own * groups.weight) @ (target.probability * fitted).sum(axis=1)
            corrected += (own * (wr - w * fitted[groups.cell, groups.action])).sum()
        dr = float(corrected / total)
    return PointEstimates(
        ips=float(wr.sum() / total),
        snips=float(wr.sum() / w.sum()) if w.any() else None,
        dm=dm,
        dr=dr,
        logged=float(r.sum() / total),
        effective_n=float(ratio(w.sum() ** 2, w_squared)),
        mean_weight=float(w.sum() / total),
        unknown_share=float(ratio((w * is_unknown).sum(), w.sum())),
        logged_unknown_share=float((groups.weight * is_unknown).sum() / total),
    )


def _pair_means(log: Log, used: Floats) -> Floats:
    """Mean scores by cell and action; where a pair has none, its action's, else the log's."""
    scores, weights = log.by_pair(used * log.groups.r), log.by_pair(used * log.groups.weight)
    overall = ratio(scores.sum(), weights.sum(), 0.5)
    return ratio(scores, weights, ratio(scores.sum(axis=0), weights.sum(axis=0), overall))
