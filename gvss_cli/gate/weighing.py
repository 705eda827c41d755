"""From sets to what the bound and the estimates need. Row 0 is the overall, and the cells and slices follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gvss_cli.core.margin import Margin
from gvss_cli.core.results import Cause
from gvss_cli.evidence.gate.doubts import Doubt
from gvss_cli.evidence.tally import UNKNOWN_TOLERANCE
from gvss_cli.gate.design import Matching
from gvss_cli.stats.differences import Differences, stacked
from gvss_cli.stats.histogram import Floats, Sample, ratio
from gvss_cli.stats.matched_sets import Flags, Ints, Sets, row_means

_OTHER_RATERS = (
    "it had other raters than the baseline, and a kinder rater cannot be told from a better version",
    "Have each rater score both versions.",
)
_TREND = (
    "the baseline's scores were already moving, and may have gone on doing so",
    "Run both versions at once, so that a trend cancels.",
)


@dataclass(frozen=True)
class RaterOffsets:
    """For each row: the correction to its difference, that correction's error, and the imbalance that is left."""

    shift: Floats
    error: Floats
    slack: Floats


@dataclass(frozen=True)
class Estimates:
    """Estimates are NaN where they are not identified."""

    matching: Matching
    change: Differences
    estimate: Floats
    # The estimate with unknown scores taken in the candidate's favour; NaN where there are no sets.
    at_best: Floats
    baseline_mean: Floats
    margin: Floats
    # Where the margin is a share of the baseline, this share of the baseline must be kept; elsewhere 1.
    kept: Floats
    # What must be above `-allowance` for a row to pass: `change`, or the candidate less the baseline's kept share.
    tested: Differences
    # The shares of the row's scores that are unknown, for both versions together, and of its prompts that were not run.
    unknown: Floats
    absent: Floats
    rater_shift: Floats
    # Each doubt, with how far it moves each row's interval down and up.
    doubts: list[tuple[Doubt, Floats, Floats]]
    # What `weigh` was given besides the matching.
    weighed_with: tuple[Margin, float, Sequence[Doubt]]

    @property
    def is_relative(self) -> Flags:
        return self.kept < 1

    @property
    def allowance(self) -> Floats:
        return np.where(self.is_relative, 0, self.margin)

    @property
    def deciding(self) -> Floats:
        """The estimate that must be beyond the margin for a fail, with every doubt taken in the candidate's favour."""
        return self.of_records + self.change.above

    @property
    def of_records(self) -> Floats:
        """The estimate or, where unknown scores leave none, the most that it could be."""
        return np.where(np.isnan(self.estimate), self.at_best, self.estimate)


def weigh(matching: Matching, margin: Margin, scale: float, doubts: Sequence[Doubt] = ()) -> Estimates:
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
    timing = matching.time_effects
    every = [
        *doubts,
        Doubt(Cause.RATERS, *_OTHER_RATERS, bias=(raters.slack, raters.slack)),
        Doubt(Cause.TREND, *_TREND, bias=(np.maximum(timing.trend, 0), np.maximum(-timing.trend, 0))),
    ]
    # A doubt replaces some scores by unknown ones. Each replaced score is taken to be the version's mean.
    old, new = (
        np.where(present > 0, (worst + best) / 2, 0.5)
        for worst, best in ((old_worst, old_best), (new_worst, new_best))
    )
    belows = [doubt.bias[0] + doubt.unknown[0] * (1 - old) + doubt.unknown[1] * new for doubt in every]
    aboves = [doubt.bias[1] + doubt.unknown[0] * old + doubt.unknown[1] * (1 - new) for doubt in every]
    below, above, shift = np.sum(belows, axis=0), np.sum(aboves, axis=0), raters.shift + timing.shift
    gap = np.append(balance.gap if balance else 0.0, np.zeros(cells))
    shared_error = np.hypot(timing.error, raters.error)
    change = Differences(histograms(np.ones(1 + cells)), gap, shift, below, above, shared_error)

    old_known, new_known = 1 - old_best + old_worst, 1 - new_best + new_worst
    has_sets, baseline = present > 1e-9, ratio(old_worst, old_known, np.nan)
    unknown = 2 * present - old_known - new_known
    is_identified = has_sets & (unknown + raters.slack <= 2 * UNKNOWN_TOLERANCE * present + 1e-12)
    estimate = ratio(new_worst, new_known) - baseline + ratio(shift, present)
    at_best = ratio(new_best - old_worst - 1 + present + shift, present)
    baseline = np.where(has_sets, baseline, np.nan)
    kept = np.array([1 - (margin.share or 0) * margin.is_relative_at(mean, scale) for mean in baseline])
    return Estimates(
        matching,
        change,
        estimate=np.where(is_identified, estimate, np.nan),
        at_best=np.where(has_sets, at_best, np.nan),
        baseline_mean=np.where(is_identified, baseline, np.nan),
        margin=np.array([margin.at(mean, scale) for mean in baseline]),
        kept=kept,
        unknown=unknown,
        absent=(1 - present) * has_sets,
        rater_shift=raters.shift,
        doubts=list(zip(every, belows, aboves, strict=True)),
        weighed_with=(margin, scale, doubts),
        tested=replace(change, pairs=histograms(kept)) if (kept < 1).any() else change,
    )


def rater_offsets(sets: Sets, imbalance: Floats) -> RaterOffsets:
    """Some raters are kinder than others. `imbalance` has each row's mean of `sets.raters`.

    Least squares within each cell gives the raters' offsets from how the differences vary with who rated each side.
    Where it cannot, as when each version had its own raters, an offset could be the whole range.
    """
    if not imbalance.any():
        return RaterOffsets(*np.zeros((3, len(imbalance))))
    known = sets.old.best - sets.old.worst + sets.new.best - sets.new.worst < 1e-9
    cell, table = sets.cell[known], np.column_stack([sets.new.worst - sets.old.worst, sets.raters])[known]
    centred = table - row_means(table, cell, cell.max(initial=0) + 1, np.ones(len(cell)))[cell]
    differences, raters = centred[:, 0], centred[:, 1:]
    strengths, directions = np.linalg.eigh(raters.T @ raters)
    degrees = len(cell) - len(np.unique(cell)) - np.count_nonzero(strengths > 1e-6)
    is_measured = (strengths > 1e-6) & (degrees > 0)
    measured = directions[:, is_measured]
    inverse = measured / strengths[is_measured] @ measured.T
    offsets = inverse @ raters.T @ differences
    noise = ((differences - raters @ offsets) ** 2).sum() / max(degrees, 1)
    return RaterOffsets(
        -imbalance @ offsets,
        np.sqrt(noise * np.maximum((imbalance @ inverse * imbalance).sum(axis=1), 0)),
        abs(imbalance - imbalance @ measured @ measured.T).sum(axis=1).round(9),
    )


def _members(matching: Matching) -> list[tuple[Sets, Floats]]:
    """The overall's sets and the cells', with masses. Weights are scaled so that no set counts more than once."""
    whole, parts = matching.overall, matching.in_cells
    largest = np.ones(matching.parts)
    np.maximum.at(largest, parts.cell, parts.weight)
    kept = matching.balance.kept[whole.cell] if matching.balance else 1 / whole.weight.max(initial=1)
    return [(whole, whole.weight * kept), (parts, parts.weight / largest[parts.cell])]
