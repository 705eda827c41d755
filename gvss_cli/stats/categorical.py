"""Bounds for categorical laws. The last axis runs over the categories; each is bounded as an indicator.

A count may be fractional, where a unit's repeats were averaged. Reading it as so many zeros and ones keeps
the mean and only adds spread, so the bounds stay valid.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gvss_cli.core.question import Method
from gvss_cli.stats.bounds import mean_interval
from gvss_cli.stats.histogram import Floats, Histogram, Sample, ratio
from gvss_cli.stats.two_sample import Paired, Unpaired

Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]
Bounds = tuple[Floats, Floats]

_MOST_CATEGORIES = 8
_PAIR_POINTS = np.array([0, 0.5, 1])


def free_categories(categories: int) -> int:
    """How many intervals share a row's error level. Those of two categories mirror each other."""
    return categories if categories > 2 else 1


def shares(counts: Floats) -> Floats:
    return ratio(counts, counts.sum(axis=-1, keepdims=True))


def share_interval(counts: Floats, alpha: float, method: Method) -> Bounds:
    """Each category's probability, at error level `alpha` for each."""
    return mean_interval(Histogram.binary(counts, counts.sum(axis=-1, keepdims=True)), alpha, method)


def total_variation(difference: Floats) -> Floats:
    return np.asarray(np.abs(difference).sum(axis=-1) / 2)


def tv_upper(low: Floats, high: Floats) -> Floats:
    """A bound on the distance between two laws whose differences lie in these intervals."""
    if low.shape[-1] == 1:
        # With one category seen, any gain or loss of its is matched by a category that has not been seen.
        return np.asarray(np.maximum(high, -low)[..., 0])
    # At least one category does not gain, and at least one does not lose, so the smallest term is dropped.
    gained, lost = (np.sort(np.maximum(ends, 0))[..., 1:].sum(axis=-1) for ends in (high, -low))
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
class TwoSamples:
    """Two sets of counts, a row each. Unless `independent`, they may depend on each other in any way."""

    baseline: Floats
    candidate: Floats
    independent: bool

    @property
    def estimate(self) -> Floats:
        return shares(self.candidate) - shares(self.baseline)

    @property
    def seen(self) -> Flags:
        return self.baseline + self.candidate > 0

    def part(self, rows: list[int], factor: float = 1.0) -> "TwoSamples":
        """These rows, as if from `factor` times the units: for planning, never for a verdict."""
        return TwoSamples(self.baseline[rows] * factor, self.candidate[rows] * factor, self.independent)

    def event_interval(self, rows: Indices, events: Flags, alpha: float, method: Method) -> Bounds:
        """An interval for the change in probability of each set of categories in `events`, in the matching one of
        `rows`.
        """
        old, new = (
            Sample.known(Histogram.binary((counts * events).sum(axis=1), counts.sum(axis=1)))
            for counts in (self.baseline[rows], self.candidate[rows])
        )
        if self.independent:
            return Unpaired(old, new).interval(alpha, method)
        (old_low, old_high), (new_low, new_high) = (mean_interval(s, alpha / 2, method) for s in (old, new))
        return new_low - old_high, new_high - old_low


@dataclass(frozen=True)
class PairedSamples:
    """Each category's gains and losses, summed over a row's shared units. A missing unit is the worst case."""

    gains: Floats
    losses: Floats
    shared: Floats
    missing: Floats

    @property
    def estimate(self) -> Floats:
        return (self.gains - self.losses) / self.shared[:, None]

    @property
    def seen(self) -> Flags:
        return self.gains + self.losses > 0

    def part(self, rows: list[int], factor: float = 1.0) -> "PairedSamples":
        return PairedSamples(*(counts[rows] * factor for counts in vars(self).values()))

    def event_interval(self, rows: Indices, events: Flags, alpha: float, method: Method) -> Bounds:
        gains, losses, shared, missing = (counts[rows] for counts in vars(self).values())
        net, inside = (((gains + sign * losses) * events).sum(axis=1) for sign in (-1, 1))
        # Bound how many units moved into or out of the set: no more than touched it, touched its complement, or moved.
        moved = gains.sum(axis=1)
        crossed = np.minimum(np.minimum(inside, 2 * moved - inside), moved)
        down, ties, up = np.maximum([(crossed - net) / 2, shared - crossed, (crossed + net) / 2], 0)
        worst, best = np.column_stack([down + missing, ties, up]), np.column_stack([down, ties, up + missing])
        pairs = Sample(Histogram(worst, _PAIR_POINTS), Histogram(best, _PAIR_POINTS))
        return Paired(pairs).interval(alpha, method)


Contrast = TwoSamples | PairedSamples


def difference_interval(contrast: Contrast, alpha: float, method: Method) -> Bounds:
    """Each category's change, at error level `alpha` for each."""
    count, size = contrast.estimate.shape
    events = np.tile(np.eye(size, dtype=bool), (count, 1))
    low, high = contrast.event_interval(np.repeat(np.arange(count), size), events, alpha, method)
    return low.reshape(count, size), high.reshape(count, size)


def distance_bound(contrast: Contrast, alpha: float, method: Method) -> Floats:
    """An upper bound on each row's total variation, at error level `alpha`; 1 with too many categories.

    The distance is the gain of one set of categories. So the largest of all sets' upper bounds fails only if
    that one set's does, and no error level is shared among them. A set's loss is its complement's gain.
    """
    bounds, owners, events = np.ones(len(contrast.seen)), [], []
    for row, seen in enumerate(contrast.seen):
        if seen.sum() <= _MOST_CATEGORIES:
            others = np.flatnonzero(seen)[1:]
            sets = np.zeros((2 ** len(others), len(seen)), dtype=bool)
            sets[:, others] = (np.arange(len(sets))[:, None] >> np.arange(len(others))) & 1
            bounds[row] = 0
            owners += [row] * len(sets)
            events.append(sets)
    if owners:
        low, high = contrast.event_interval(np.array(owners), np.vstack(events), min(2 * alpha, 0.5), method)
        np.maximum.at(bounds, owners, np.maximum(high, -low))
    return np.minimum(bounds, 1)
