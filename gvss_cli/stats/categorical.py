"""Bounds for categorical laws. The last axis runs over the categories; each is bounded as an indicator.

A count may be fractional, where a unit's repeats were averaged. Reading it as so many zeros and ones keeps
the mean and only adds spread, so the bounds stay valid.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gvss_cli.core.question import Method
from gvss_cli.stats.bounds import mean_interval
from gvss_cli.stats.histogram import Floats, Histogram, Sample, ratio
from gvss_cli.stats.two_sample import Paired, Unpaired


def free_categories(categories: int) -> int:
    """How many intervals share a row's error level. Those of two categories mirror each other."""
    return categories if categories > 2 else 1


def indicators(counts: Floats) -> Histogram:
    return Histogram.binary(counts, counts.sum(axis=-1, keepdims=True))


def shares(counts: Floats) -> Floats:
    return ratio(counts, counts.sum(axis=-1, keepdims=True))


def share_interval(counts: Floats, alpha: float, method: Method) -> tuple[Floats, Floats]:
    """Each category's probability, at error level `alpha` for each."""
    return mean_interval(indicators(counts), alpha, method)


def total_variation(difference: Floats) -> Floats:
    return np.asarray(np.abs(difference).sum(axis=-1) / 2)


def tv_upper(low: Floats, high: Floats) -> Floats:
    """The largest distance between two laws whose differences lie in these intervals."""
    gained, lost = np.maximum(high, 0).sum(axis=-1), np.maximum(-low, 0).sum(axis=-1)
    return np.asarray(np.minimum(np.minimum(gained, lost), 1))


def tv_lower(low: Floats, high: Floats) -> Floats:
    return np.asarray(np.maximum(np.maximum(low, 0).sum(axis=-1), np.maximum(-high, 0).sum(axis=-1)))


def extreme_mean(low: Floats, high: Floats, values: Floats) -> Floats:
    """The largest mean of `values` under any law in the box: spare mass goes to the largest values first."""
    low, high, values = np.broadcast_arrays(low, high, values)
    order = np.argsort(-values, axis=-1)
    room = np.take_along_axis(high - low, order, axis=-1)
    spare = 1 - low.sum(axis=-1, keepdims=True)
    poured = np.clip(spare - (room.cumsum(axis=-1) - room), 0, room)
    ranked = np.take_along_axis(values, order, axis=-1)
    return np.asarray((low * values).sum(axis=-1) + (poured * ranked).sum(axis=-1))


@dataclass(frozen=True)
class Overlapping:
    """Two samples that may depend on each other in any way: each gets half the error level."""

    baseline: Histogram
    candidate: Histogram

    def interval(self, alpha: float, method: Method) -> tuple[Floats, Floats]:
        old_low, old_high = mean_interval(self.baseline, alpha / 2, method)
        new_low, new_high = mean_interval(self.candidate, alpha / 2, method)
        return new_low - old_high, new_high - old_low

    def scaled(self, factor: ArrayLike) -> "Overlapping":
        return Overlapping(self.baseline.scaled(factor), self.candidate.scaled(factor))


def independent(baseline: Histogram, candidate: Histogram) -> Unpaired:
    return Unpaired(Sample.known(baseline), Sample.known(candidate))


def paired(gains: Floats, losses: Floats, shared: Floats, missing: Floats) -> Paired:
    """Each category's gains and losses, summed over the shared units. A missing unit is the worst case."""
    ties = np.maximum(shared - gains - losses, 0)
    points = np.array([0, 0.5, 1])
    return Paired(
        Sample(
            Histogram(np.stack([losses + missing, ties, gains], axis=-1), points),
            Histogram(np.stack([losses, ties, gains + missing], axis=-1), points),
        )
    )
