"""A version's mean over a whole cell, where the router sent it only some kinds of the cell's requests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Method
from gvss_cli.core.results import Interval, Notes
from gvss_cli.routing.choice.cuts import is_cut_after_choice
from gvss_cli.routing.confounding import BEFORE_CHANGE, SHORTFALL_SHARE, confounded_pairs, is_short
from gvss_cli.routing.coverage import CERTAIN, CellCoverage
from gvss_cli.routing.ope.bounds import Bounding, Joint
from gvss_cli.routing.ope.live import usable_records
from gvss_cli.routing.ope.periods import live_span
from gvss_cli.routing.ope.policies import Policy
from gvss_cli.routing.ope.scan import UNKNOWN_BIN, Groups, scan
from gvss_cli.routing.ope.target import Target
from gvss_cli.routing.table_files import ANY_CELL
from gvss_cli.routing.tally import UNKNOWN_TOLERANCE
from gvss_cli.store.selection.select import Selection

UNKNOWN_REWARDS = "too many rewards are unknown"


class Mean(NamedTuple):
    """On the 0 to 1 scale. `reason` is for an estimate that is NaN."""

    estimate: float
    interval: Interval
    reason: str


@dataclass(frozen=True)
class ReweightedSample:
    """A version's `own` records among a cell's `requests`, of which the log shows `denied` gave it no chance."""

    own: Groups
    requests: float
    denied: float
    # Known where the log has `probabilities`.
    largest_weight: float | None = None

    @property
    def partial_reach(self) -> float | None:
        """The share of the requests that could have gone to it, where that is well below 1."""
        if self.denied > SHORTFALL_SHARE * self.requests:
            return 1 - self.denied / self.requests
        reach, largest = (
            float(self.own.u.sum()),
            (self.own.largest_u * self.own.largest_weight).max(initial=1),
        )
        return reach / self.requests if is_short(self.requests, reach, 1 / largest) else None

    def mean(self, alpha: float, method: Method) -> Mean:
        own = self.own
        if not own.weight.size:
            return Mean(np.nan, (0.0, 1.0), "too few of its records have a propensity")
        thinning, elsewhere = own.largest_weight.max(), max(self.requests - own.weight.sum(), 0)
        joint = Joint.of(own, np.ones_like(own.u), np.zeros_like(own.u), thinning)
        joint, share = joint.with_unweighted(elsewhere / thinning), self.partial_reach
        is_supported = share is None and not self.denied
        low, high = Bounding(joint, alpha, method, self.largest_weight, is_supported).value()
        if low > high:
            return Mean(np.nan, (0.0, 1.0), "its logged propensities contradict the router's choices")
        if share is not None:
            return Mean(
                np.nan, (low, high), f"the router gave it a chance on only about {share:.0%} of the cell"
            )
        known = own.u[own.score_bin != UNKNOWN_BIN].sum()
        is_known = known >= (1 - UNKNOWN_TOLERANCE - 1e-12) * own.u.sum()
        return Mean(own.ur.sum() / known if is_known else np.nan, (low, high), UNKNOWN_REWARDS)


def reweighted_samples(
    selection: Selection, coverage: Sequence[CellCoverage]
) -> dict[tuple[str, Versioned], ReweightedSample]:
    """For the pairs whose plain mean will not do, each among the requests from while the version was live."""
    if not (confounded := confounded_pairs(selection)):
        return {}
    cells = {cell for cell, _ in confounded}
    # A rare provider's shortfall may look like chance, and yet show in the others' probabilities.
    drawn = {
        (c.task_cell, c.action)
        for c in coverage
        if c.task_cell in cells and (c.least_propensity or 1) < CERTAIN
    }
    spans = {action: live_span(selection, action) for _, action in drawn | confounded}
    whole = scan(selection, usable_records(selection, Notes()), list(spans.values()))
    is_cut = is_cut_after_choice(selection.survey) or BEFORE_CHANGE in selection.survey.leaving_out
    samples = {}
    for action, span in spans.items():
        log = whole.within(span)
        target = Target(Policy("", {ANY_CELL: {action: 1.0}}), log)
        support, chosen = target.support(None), log.groups[target.scale > 0]
        denied = {gap.task_cell: gap.mass * target.cell_weight.sum() for gap in support.gaps}
        for row, cell in enumerate(log.cells):
            own, requests = chosen[chosen.cell == row], target.cell_weight[row]
            sample = ReweightedSample(own, requests, denied.get(cell, 0), support.largest_weight)
            if is_cut:
                # Other providers' requests were left out, so only its own weights say how many there were.
                sample = ReweightedSample(own, own.u.sum(), 0)
            if (cell, action) in confounded or ((cell, action) in drawn and sample.partial_reach is not None):
                samples[cell, action] = sample
    return samples
