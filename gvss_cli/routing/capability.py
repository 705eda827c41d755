"""What each provider version earns in each cell."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Confidence, Method
from gvss_cli.core.results import Interval
from gvss_cli.routing.coverage import Support, cell_coverage
from gvss_cli.routing.ope.bounds import Bounding, Joint
from gvss_cli.routing.ope.periods import live_span
from gvss_cli.routing.ope.scan import scan
from gvss_cli.routing.tally import optional, tally
from gvss_cli.routing.units import PAIR_KEYS, confounded_pairs, evidence_units
from gvss_cli.stats.bounds import mean_interval
from gvss_cli.store.selection.reward import Reward
from gvss_cli.store.selection.select import Selection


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

    @property
    def action(self) -> Versioned:
        return Versioned(self.provider, self.provider_version)


def without_evidence(task_cell: str, action: Versioned, reward: Reward) -> CellCapability:
    anything = (reward.value(0), reward.value(1))
    return CellCapability(task_cell, *action, 0, Support.UNSUPPORTED, None, anything, "no records", False)


def cell_capability(
    selection: Selection, confidence: Confidence, *, per_action: bool = False
) -> list[CellCapability]:
    """Intervals hold all at once: over the whole map or, with `per_action`, over each version's cells."""
    coverage = cell_coverage(selection)
    method = confidence.method_for(fixed_size=selection.is_suite)
    alpha = confidence.alpha * (len(selection.actions) if per_action else 1) / max(len(coverage), 1)
    confounded = confounded_pairs(selection)
    units = evidence_units(selection, {cell for cell, _ in confounded})
    scores = tally(selection.records, units, PAIR_KEYS).at([(c.task_cell, *c.action) for c in coverage])
    estimates, (low, high) = scores.estimate(), mean_interval(scores.sample, alpha, method)
    reweighted = _reweighted_intervals(selection, confounded, alpha, method)

    cells, reward = [], selection.reward
    for row, covered in enumerate(coverage):
        bounds = reweighted.get((covered.task_cell, covered.action), (low[row], high[row]))
        estimate = optional(reward.value(np.clip(estimates[row], *bounds)))
        reason = "too many rewards are unknown" if covered.n else "no records"
        cells.append(
            CellCapability(
                covered.task_cell,
                *covered.action,
                n=covered.n,
                support=covered.support,
                estimate=estimate,
                interval=(reward.value(bounds[0]), reward.value(bounds[1])),
                reason=reason if estimate is None else None,
                reweighted=(covered.task_cell, covered.action) in confounded,
                cost=covered.cost,
                latency=covered.latency,
                failure_rate=covered.failure_rate,
                least_propensity=covered.least_propensity,
                last_calibrated=covered.last_calibrated,
            )
        )
    return cells


def _reweighted_intervals(
    selection: Selection, pairs: set[tuple[str, Versioned]], alpha: float, method: Method
) -> dict[tuple[str, Versioned], Interval]:
    """The value of always choosing that version, over all of the cell's requests while it was live."""
    if not pairs:
        return {}
    spans = {action: live_span(selection, action) for _, action in pairs}
    whole = scan(selection, "propensity IS NOT NULL", list(spans.values()))
    intervals = {}
    for action, span in spans.items():
        log = whole.within(span)
        cell_weight = log.by_cell(log.groups.weight)
        chosen = log.groups[log.groups.action == (log.actions.index(action) if action in log.actions else -1)]
        for row, cell in enumerate(log.cells):
            if (cell, action) in pairs:
                own = chosen[chosen.cell == row]
                thinning = own.largest_weight.max(initial=1)
                joint = Joint.of(own, np.ones_like(own.u), np.zeros_like(own.u), thinning)
                elsewhere = max(cell_weight[row] - own.weight.sum(), 0) / thinning
                low, high = Bounding(joint.with_unweighted(elsewhere), alpha, method).value()
                intervals[cell, action] = (low, high) if low <= high else (0.0, 1.0)
    return intervals
