"""What each provider version earns in each cell."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from gvss_cli.capability.reweighted_means import UNKNOWN_REWARDS, Mean, reweighted_samples
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Confidence
from gvss_cli.core.results import Interval, Notes
from gvss_cli.core.text import listed
from gvss_cli.evidence.costs import pair_costs
from gvss_cli.evidence.coverage import Support, cell_coverage
from gvss_cli.evidence.propensities.draws import refutation
from gvss_cli.evidence.selection.reward import Reward
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.tally import optional, tally
from gvss_cli.evidence.unit_shares import split_among_versions
from gvss_cli.evidence.units import PAIR_KEYS, merged_units
from gvss_cli.stats.bounds import FEWEST_UNITS, mean_interval
from gvss_cli.stats.propensities import FIX, REFUTED


@dataclass(frozen=True)
class CellCapability:
    task_cell: str
    provider: str
    provider_version: str | None
    n: int
    support: Support
    estimate: float | None
    interval: Interval
    reason: str | None
    # Whether the estimate is weighted by 1/propensity, because that varies within the cell.
    reweighted: bool
    cost: float | None = None
    latency: float | None = None
    failure_rate: float | None = None
    least_propensity: float | None = None
    last_calibrated: datetime | None = None
    scored: int = 0

    @property
    def action(self) -> Versioned:
        return Versioned(self.provider, self.provider_version)


def without_evidence(task_cell: str, action: Versioned, reward: Reward) -> CellCapability:
    anything = (reward.value(0), reward.value(1))
    return CellCapability(task_cell, *action, 0, Support.UNSUPPORTED, None, anything, "no records", False)


def cell_capability(
    selection: Selection,
    confidence: Confidence,
    notes: Notes | None = None,
    *,
    per_action: bool = False,
    share: float = 1,
) -> list[CellCapability]:
    """Intervals hold all at once, at `share` of alpha: over the map or, with `per_action`, each version's cells."""
    coverage, notes = cell_coverage(selection), notes or Notes()
    method = confidence.method_for(fixed_size=selection.is_suite)
    alpha = share * confidence.alpha * (len(selection.actions) if per_action else 1) / max(len(coverage), 1)
    units = merged_units(split_among_versions(selection))
    scores = tally(selection.records, units, PAIR_KEYS, copies="copies").at(
        [(covered.task_cell, *covered.action) for covered in coverage]
    )
    estimates, (low, high) = scores.estimate(), mean_interval(scores.sample, alpha, method)
    has_enough = scores.sample.worst.n >= FEWEST_UNITS - 1e-9
    if refuted := refutation(selection, confidence.alpha):
        notes.warn(
            "inconsistent_propensities", f"{refuted}. No provider can be judged from such a log. {FIX}"
        )
    samples = {} if refuted else reweighted_samples(selection, coverage, confidence.alpha)
    reweighted = {pair: sample.mean(alpha, method) for pair, sample in samples.items()}
    costs = pair_costs(selection) if reweighted else {}

    cells, reward, exact = [], selection.reward, []
    for row, covered in enumerate(coverage):
        pair = (covered.task_cell, covered.action)
        reason = UNKNOWN_REWARDS if covered.n else "no records"
        plain = Mean(estimates[row], (low[row], high[row]), reason, bool(has_enough[row]))
        support = covered.support
        if refuted and covered.n:
            plain, support = Mean(np.nan, (0.0, 1.0), REFUTED), Support.OBSERVED_NONRANDOM
        mean, bounds, reason, is_approximate = reweighted.get(pair, plain)
        if covered.n and not (is_approximate or refuted):
            exact.append(f"{covered.action} in {covered.task_cell}")
        estimate = optional(reward.value(np.clip(mean, *bounds)))
        cells.append(
            CellCapability(
                covered.task_cell,
                *covered.action,
                n=covered.n,
                support=support,
                estimate=estimate,
                interval=(reward.value(bounds[0]), reward.value(bounds[1])),
                reason=reason if estimate is None else None,
                reweighted=pair in reweighted,
                cost=costs.get(pair, covered).cost,
                latency=costs.get(pair, covered).latency,
                failure_rate=covered.failure_rate,
                least_propensity=covered.least_propensity,
                last_calibrated=covered.last_calibrated,
                scored=min(covered.scored, covered.n),
            )
        )
    if method.is_normal and exact:
        notes.warn(
            "normal_refused",
            f"The exact bounds are shown for {listed(exact, most=4)}. --method normal needs {FEWEST_UNITS} "
            "effective units, and a chance on all of a cell's requests.",
        )
    return cells
