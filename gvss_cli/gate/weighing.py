"""From sets to what the bound and the estimates need. Row 0 is the overall, and the cells and slices follow."""

from dataclasses import dataclass, replace

import numpy as np

from gvss_cli.core.margin import Margin
from gvss_cli.evidence.tally import UNKNOWN_TOLERANCE
from gvss_cli.gate.design import Matching
from gvss_cli.gate.raters import rater_offsets
from gvss_cli.stats.differences import Differences, stacked
from gvss_cli.stats.histogram import Floats, Sample, ratio
from gvss_cli.stats.matched_sets import Flags, Ints, Sets, row_means

_FIRST_STRETCH, _STRETCH_GROWTH = 8, 1.15


@dataclass(frozen=True)
class Evidence:
    """Estimates are NaN where they are not identified."""

    matching: Matching
    change: Differences
    estimate: Floats
    # The estimate with everything unknown taken in the candidate's favour; NaN where there are no sets.
    at_best: Floats
    baseline_mean: Floats
    margin: Floats
    # Where the margin is a share of the baseline, this share of the baseline must be kept; elsewhere 1.
    kept: Floats
    # What must be above `-allowance` for a row to pass: `change`, or the candidate less the baseline's kept share.
    tested: Differences
    # The margin as it was asked for, and the reward's range.
    weighed_with: tuple[Margin, float]

    @property
    def is_relative(self) -> Flags:
        return self.kept < 1

    @property
    def allowance(self) -> Floats:
        return np.where(self.is_relative, 0, self.margin)

    @property
    def deciding(self) -> Floats:
        """What must be beyond the margin for a failure."""
        return np.where(np.isnan(self.estimate), self.at_best, self.estimate)

    def latest_stretches(self, row: int) -> tuple[Differences, Floats]:
        """The row's newest sets in stretches of growing length, against its margin; and when each began."""
        sets, mass = _members(self.matching)[row > 0]
        mass = mass * (sets.cell == row - 1) if row else mass
        newest = np.flatnonzero(mass)
        newest = newest[np.argsort(-sets.time[newest], kind="stable")]
        steps = np.log(max(len(newest), _FIRST_STRETCH) / _FIRST_STRETCH) / np.log(_STRETCH_GROWTH)
        ends = np.unique((_FIRST_STRETCH * _STRETCH_GROWTH ** np.arange(steps)).astype(np.intp))
        stretch = np.full(len(mass), len(ends))
        stretch[newest] = np.searchsorted(ends, np.arange(len(newest)), side="right")
        added = sets.histograms(stretch, len(ends) + 1, mass, self.kept[row]).best[:-1]
        pairs = Sample.known(replace(added, mass=added.mass.cumsum(axis=0)))
        alike = self.tested[np.full(len(ends), row)]
        return replace(alike, pairs=pairs, shift=alike.shift + self.allowance[row]), sets.time[
            newest[ends - 1]
        ]


def weigh(matching: Matching, margin: Margin, scale: float) -> Evidence:
    cells, balance = matching.parts, matching.balance
    (whole, whole_mass), (parts, part_mass) = _members(matching)
    first: Ints = np.zeros_like(whole.cell)
    whole_weight = whole.weight
    if balance:
        whole_weight = ratio(balance.shares, np.bincount(whole.cell, minlength=len(matching.cells)))[
            whole.cell
        ]

    def means(sets: Sets, row: Ints, rows: int, weight: Floats) -> Floats:
        sides = [
            row_means(end, row, rows, weight * side.size)
            for side in (sets.old, sets.new)
            for end in (side.worst, side.best)
        ]
        return np.vstack([*sides, row_means(1 - sets.absent, row, rows, weight)])

    def histograms(kept: Floats) -> Sample:
        top = whole.histograms(first, 1, whole_mass, kept[0])
        rest = parts.histograms(parts.cell, cells, part_mass, kept[1:][parts.cell])
        return Sample(stacked(top.worst, rest.worst), stacked(top.best, rest.best))

    old_worst, old_best, new_worst, new_best, present = np.hstack(
        [means(whole, first, 1, whole_weight), means(parts, parts.cell, cells, parts.weight)]
    )
    imbalance = np.vstack(
        [
            row_means(whole.raters, first, 1, whole_weight),
            row_means(parts.raters, parts.cell, cells, parts.weight),
        ]
    )
    # The slices' sets repeat the cells' records, and say nothing more of the raters.
    raters = rater_offsets(parts.first(int((parts.cell < len(matching.cells)).sum())), imbalance)
    gap = np.append(balance.gap if balance else 0.0, np.zeros(cells))
    shared_error = np.hypot(matching.day_errors, raters.error)
    change = Differences(histograms(np.ones(1 + cells)), gap, raters.shift, raters.slack, shared_error)

    old_known, new_known = 1 - old_best + old_worst, 1 - new_best + new_worst
    has_sets, baseline = present > 1e-9, ratio(old_worst, old_known, np.nan)
    unknown = 2 * present - old_known - new_known + raters.slack
    is_identified = has_sets & (unknown <= 2 * UNKNOWN_TOLERANCE * present + 1e-12)
    estimate = ratio(new_worst, new_known) - baseline + ratio(raters.shift, present)
    at_best = ratio(new_best - old_worst - 1 + present + raters.shift + raters.slack, present)
    baseline = np.where(has_sets, baseline, np.nan)
    kept = np.array([1 - (margin.share or 0) * margin.is_relative_at(mean, scale) for mean in baseline])
    return Evidence(
        matching,
        change,
        estimate=np.where(is_identified, estimate, np.nan),
        at_best=np.where(has_sets, at_best, np.nan),
        baseline_mean=np.where(is_identified, baseline, np.nan),
        margin=np.array([margin.at(mean, scale) for mean in baseline]),
        kept=kept,
        weighed_with=(margin, scale),
        tested=replace(change, pairs=histograms(kept)) if (kept < 1).any() else change,
    )


def _members(matching: Matching) -> list[tuple[Sets, Floats]]:
    """The overall's sets and the cells', with masses. Weights are scaled so that no set counts more than once."""
    whole, parts = matching.overall, matching.in_cells
    largest = np.ones(matching.parts)
    np.maximum.at(largest, parts.cell, parts.weight)
    kept = matching.balance.kept[whole.cell] if matching.balance else 1 / whole.weight.max(initial=1)
    return [(whole, whole.weight * kept), (parts, parts.weight / largest[parts.cell])]
