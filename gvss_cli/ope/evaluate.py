"""The value of each policy on the selected records. On a suite, nothing needs reweighting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gvss_cli.core.errors import UsageError
from gvss_cli.core.question import Confidence, Method
from gvss_cli.core.results import Notes
from gvss_cli.evidence.live_router import Offer, by_availability
from gvss_cli.evidence.ope.policy_costs import column_cost, table_cost
from gvss_cli.evidence.ope.suite_runs import SuiteRuns
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.tally import optional
from gvss_cli.ope import explain
from gvss_cli.ope.live import LiveEvaluation
from gvss_cli.ope.policies import UNIFORM, Policy, spread
from gvss_cli.ope.results import Estimators, Gain, Gap, PolicyValue
from gvss_cli.stats.bounds import FEWEST_UNITS, mean_interval
from gvss_cli.stats.propensities import Draws
from gvss_cli.stats.two_sample import Paired


def evaluate(
    selection: Selection,
    policies: Sequence[Policy],
    confidence: Confidence,
    floor: float | None,
    notes: Notes,
    draws: Draws | None = None,
) -> list[PolicyValue]:
    """Each interval has the whole alpha to itself. `floor` is the logging router's declared least probability."""
    method = confidence.method_for(fixed_size=selection.is_suite)
    if selection.is_suite:
        return _priced(
            SuiteEvaluation(selection, confidence.alpha, method, notes).values(policies), policies, selection
        )
    live = LiveEvaluation(selection, confidence.alpha, method, floor, notes)
    # `always:` and `uniform` ask about providers, and any other table about a router that could be deployed.
    routers = [
        p for p in policies if p.baseline or (p.actions and not p.name.startswith(("always:", UNIFORM)))
    ]
    parted, parts = by_availability(selection) if routers else (selection, {})
    if not parts:
        return _priced(live.values(policies, draws), policies, selection)
    as_served = [_as_served(policy, parts) for policy in routers]
    served = iter(_priced(replace(live, selection=parted).values(as_served), as_served, parted))
    others = [policy for policy in policies if policy not in routers]
    plain = iter(_priced(live.values(others, draws), others, selection) if others else ())
    return [next(served if policy in routers else plain) for policy in policies]


def _priced(values: list[PolicyValue], policies: Sequence[Policy], selection: Selection) -> list[PolicyValue]:
    if not selection.records.has("routing", "cost"):
        return values
    return [
        replace(
            value,
            cost=column_cost(selection, policy.column)
            if policy.column
            else table_cost(selection, policy.choice),
        )
        for value, policy in zip(values, policies, strict=True)
    ]


def _as_served(policy: Policy, parts: Mapping[str, Offer]) -> Policy:
    """Where all of its providers are down, a router draws evenly from the others."""
    policy.require_cells([offer.cell for offer in parts.values()])
    table = dict(policy.table)
    for name, offer in parts.items():
        choice, evenly = policy.choice(offer.cell), dict.fromkeys(offer.chances, 1 / len(offer.chances))
        table[name] = choice and (spread(choice, offer.down) or evenly)
    return replace(
        policy, table=table, baseline=policy.baseline and _as_served(policy.baseline, parts), parts=set(parts)
    )


@dataclass(frozen=True)
class SuiteEvaluation:
    """The logging policy of a suite is the mean of the versions that ran each prompt."""

    selection: Selection
    alpha: float
    method: Method
    notes: Notes

    def values(self, policies: Sequence[Policy]) -> list[PolicyValue]:
        runs = SuiteRuns.of(self.selection)
        found = [self._value(policy, runs) for policy in policies]
        explain.warn_if_exact(found, self.method, self.notes)
        return found

    def _value(self, policy: Policy, runs: SuiteRuns) -> PolicyValue:
        if policy.column:
            raise UsageError("bad_option", f"{policy.name} needs live traffic; a suite has no logged choice.")
        prompts, ran = runs.prompts, runs.ran
        explain.check_cells(policy, list(prompts), self.notes)
        reward, n = self.selection.reward, sum(prompts.values())
        scores, pairs = runs.scores_and_gains({cell: policy.choice(cell) for cell in prompts})
        has_enough = min(scores.sample.worst.n[0], pairs.sample.worst.n[0]) >= FEWEST_UNITS - 1e-9
        method = self.method if has_enough else self.method.exact
        low, high = mean_interval(scores.sample, self.alpha, method)
        gain = [0.0, 0.0]
        if not policy.is_logged:
            gain = [end[0] for end in Paired(pairs.sample).interval(self.alpha, method)]
        gaps = [
            Gap(cell, *action, share * (count - ran[cell, action]) / n)
            for cell, count in prompts.items()
            for action, share in (policy.choice(cell) or {}).items()
            if ran[cell, action] < count
        ]
        value = PolicyValue(
            policy=policy.name,
            supported=not gaps,
            estimate=None,
            interval=(reward.value(low[0]), reward.value(high[0])),
            estimators=Estimators(),
            n=int(scores.n[0]),
            effective_n=float(scores.sample.worst.n[0]),
            unsupported=gaps,
            unsupported_mass=sum(gap.mass for gap in gaps),
            gain=Gain(None, (reward.difference(gain[0]), reward.difference(gain[1]))),
            providers=[str(action) for action in policy.actions],
            approximate=method.is_normal,
        )
        mean = optional(reward.value(scores.estimate()[0]))
        if gaps or mean is None:
            if gaps:
                problem = explain.unsupported(self.selection, policy, gaps)
            else:
                unknown = float((scores.mean("best") - scores.mean("worst"))[0])
                problem = explain.unknown_rewards(self.selection, unknown)
            return replace(value, reason=problem.reason, next_step=problem.next_step)
        gained = optional(reward.difference(round(2 * pairs.estimate()[0] - 1, 13)))
        # With every choice observed, the four estimators are the same mean.
        return replace(
            value,
            estimate=mean,
            estimators=Estimators(mean, mean, mean, mean),
            gain=replace(value.gain, estimate=gained),
        )
