"""Intervals for the candidate's mean minus the baseline's."""

from dataclasses import dataclass

import numpy as np

from gvss_cli.core.question import Method
from gvss_cli.stats.betting import first_guess, largest_rejected, wealth_curve
from gvss_cli.stats.bounds import lower_bound, mean_interval
from gvss_cli.stats.histogram import Floats, Histogram, Sample

_SPLIT_BISECTIONS = 10


@dataclass(frozen=True)
class Paired:
    """Samples of (candidate - baseline + 1) / 2, one value for each shared unit."""

    pairs: Sample

    def interval(self, alpha: float, method: Method) -> tuple[Floats, Floats]:
        low, high = mean_interval(self.pairs, alpha, method)
        return 2 * low - 1, 2 * high - 1


@dataclass(frozen=True)
class Unpaired:
    """Independent samples of scores in [0, 1], of the same shape."""

    baseline: Sample
    candidate: Sample

    def interval(self, alpha: float, method: Method) -> tuple[Floats, Floats]:
        low = _sum_lower(self.candidate.worst, self.baseline.best.flipped(), alpha / 2, method) - 1
        high = 1 - _sum_lower(self.baseline.worst, self.candidate.best.flipped(), alpha / 2, method)
        return low, high


def _sum_lower(first: Histogram, second: Histogram, error: float, method: Method) -> Floats:
    """A lower bound on the sum of two means."""
    if method is Method.ANYTIME:
        return _betting_sum_lower(first.as_rows(), second.as_rows(), error).reshape(first.n.shape)
    if method is Method.HOEFFDING:
        return lower_bound(first, error / 2, method) + lower_bound(second, error / 2, method)
    # Approximate: independent errors add in squares.
    distances = [sample.mean - lower_bound(sample, error, method) for sample in (first, second)]
    return np.asarray(first.mean + second.mean - np.hypot(*distances))


def _betting_sum_lower(first: Histogram, second: Histogram, error: float) -> Floats:
    """The least sum of two means that the product of the two wealths does not reject.

    Each split of the threshold between the samples gives a pair of means. Their sum is convex in the
    split, and least where the two curves are equally steep. The ends of the last bracket bound it.
    """
    threshold, ones = -np.log(error), np.ones(len(first.mass))
    every_row = np.arange(len(ones))
    first_curve, second_curve = wealth_curve(first), wealth_curve(second)
    low, high = first_curve(every_row, ones)[0], threshold - second_curve(every_row, ones)[0]
    first_mean, second_mean = first_guess(first, threshold / 2), first_guess(second, threshold / 2)
    for _ in range(_SPLIT_BISECTIONS):
        split = (low + high) / 2
        first_mean, first_slope = largest_rejected(first_curve, split, first_mean, _ceiling(first))
        second_mean, second_slope = largest_rejected(
            second_curve, threshold - split, second_mean, _ceiling(second)
        )
        is_less_steep = np.abs(first_slope) < np.abs(second_slope)
        first_is_flatter = (is_less_steep & (first_mean > 0)) | (second_mean == 0)
        low, high = np.where(first_is_flatter, split, low), np.where(first_is_flatter, high, split)
    first_mean, _ = largest_rejected(first_curve, high, first_mean, _ceiling(first))
    second_mean, _ = largest_rejected(second_curve, threshold - low, second_mean, _ceiling(second))
    return first_mean + second_mean


def _ceiling(rows: Histogram) -> Floats:
    # With a share of the threshold below 0, a mean above the sample's own can be rejected.
    return (rows.mean > 0).astype(float)
