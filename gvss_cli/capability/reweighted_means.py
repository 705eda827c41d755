"""A version's mean over a whole cell, where the router sent it only some kinds of the cell's requests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Method
from gvss_cli.core.results import Interval, Notes
from gvss_cli.core.table_files import ANY_CELL
from gvss_cli.evidence.confounding import BEFORE_CHANGE, confounded_pairs, short_providers
from gvss_cli.evidence.coverage import CellCoverage
from gvss_cli.evidence.ope.weighted_groups import UNKNOWN_BIN, Groups, reduce_log, usable_records
from gvss_cli.evidence.periods import live_span
from gvss_cli.evidence.selection.by_field import is_cut_after_choice
from gvss_cli.evidence.selection.select import CERTAIN, Selection
from gvss_cli.evidence.tally import UNKNOWN_TOLERANCE
from gvss_cli.ope.bounds import Bounding, Joint
from gvss_cli.ope.policies import Policy
from gvss_cli.ope.target import Target
from gvss_cli.stats.propensities import MATERIAL_SHORTFALL, shortfalls

UNKNOWN_REWARDS = "too many rewards are unknown"


class Mean(NamedTuple):
    """On the 0 to 1 scale. `reason` is for an estimate that is NaN."""

    estimate: float
    interval: Interval
    reason: str
    is_approximate: bool = False


@dataclass(frozen=True)
class ReweightedSample:
    """A version's `own` records among a cell's `requests`, of which the log shows `denied` gave it no chance."""

    own: Groups
    requests: float
    denied: float = 0.0
    # The share of the requests that could have gone to it, where that is well below 1.
    partial_reach: float | None = None
    # Known where the log has `probabilities`.
    largest_weight: float | None = None

    def mean(self, alpha: float, method: Method) -> Mean:
        own, share = self.own, self.partial_reach
        if not own.weight.size:
            return Mean(np.nan, (0.0, 1.0), "too few of its records have a propensity")
        thinning, elsewhere = own.largest_weight.max(initial=1), max(self.requests - own.weight.sum(), 0)
        joint = Joint.of(own, np.ones_like(own.u), np.zeros_like(own.u), thinning)
        is_supported = share is None and not self.denied
        bounding = Bounding(
            joint.with_unweighted(elsewhere / thinning),
            alpha,
            method,
            self.largest_weight,
            fully_supported=is_supported,
            can_normalise=is_supported,
        )
        low, high = bounding.value()
        if low > high:
            return Mean(np.nan, (0.0, 1.0), "its bounds cross, so its propensities are wrong")
        if share is not None:
            return Mean(
                np.nan, (low, high), f"the router gave it a chance on only about {share:.0%} of the cell"
            )
        known = own.u[own.score_bin != UNKNOWN_BIN].sum()
        is_known = known >= (1 - UNKNOWN_TOLERANCE - 1e-12) * own.u.sum()
        mean = own.ur.sum() / known if is_known else np.nan
        return Mean(mean, (low, high), UNKNOWN_REWARDS, bounding.is_approximate)


def reweighted_samples(
    selection: Selection, coverage: Sequence[CellCoverage], alpha: float
) -> dict[tuple[str, Versioned], ReweightedSample]:
    """For the pairs whose plain mean will not do, each among the requests from while the version was live."""
    if not (confounded := confounded_pairs(selection, alpha)):
        return {}
    cells = {cell for cell, _ in confounded}
    # A rare provider's shortfall may look like chance, and yet show in the others' probabilities.
    drawn = {
        (c.task_cell, c.action)
        for c in coverage
        if c.task_cell in cells and (c.least_propensity or 1) < CERTAIN
    }
    spans = {action: live_span(selection, action) for _, action in drawn | confounded}
    whole = reduce_log(selection, usable_records(selection, Notes()), list(spans.values()), within_cells=True)
    is_cut = is_cut_after_choice(selection.survey) or BEFORE_CHANGE in selection.survey.leaving_out
    short, samples = {} if is_cut else short_providers(selection, alpha), {}
    for action, span in spans.items():
        log = whole.within(span)
        target = Target(Policy("", {ANY_CELL: {action: 1.0}}), log)
        support, chosen = target.support(None), log.groups[target.scale > 0]
        denied = {gap.task_cell: gap.mass * target.cell_weight.sum() for gap in support.gaps}
        for row, cell in enumerate(log.cells):
            own, requests = chosen[chosen.cell == row], target.cell_weight[row]
            if is_cut:
                # Other providers' requests were left out, so only its own weights say how many there were.
                sample = ReweightedSample(own, own.u.sum())
            else:
                lost = denied.get(cell, 0)
                share = _partial_reach(own, requests, lost, alpha / len(drawn | confounded))
                share = short.get((cell, action.name)) if share is None else share
                sample = ReweightedSample(own, requests, lost, share, support.largest_weight)
            if (cell, action) in confounded or ((cell, action) in drawn and sample.partial_reach is not None):
                samples[cell, action] = sample
    return samples


def _partial_reach(own: Groups, requests: float, denied: float, alpha: float) -> float | None:
    """One version may have had only part of a cell, though its provider had all of it."""
    if denied > MATERIAL_SHORTFALL * requests:
        return 1 - denied / requests
    reach, largest = own.u.sum(), (own.largest_u * np.maximum(own.largest_weight, 1)).max(initial=1)
    is_short = shortfalls(np.array([[reach]]), np.array([[requests]]), 1 / largest, alpha).any()
    return float(reach / requests) if is_short else None
