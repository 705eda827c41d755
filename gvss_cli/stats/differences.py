"""The one bound behind every comparison: on a mean difference, from pairs or matched sets."""

from dataclasses import dataclass, fields, replace
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from gvss_cli.core.question import Method
from gvss_cli.stats.betting import BOLD_PRIOR, betting_lower
from gvss_cli.stats.bounds import lower_bound
from gvss_cli.stats.histogram import Floats, Histogram, Sample, ratio

Bounds = tuple[Floats, Floats]


@dataclass(frozen=True)
class Differences:
    """Each array has an entry for each row, such as a cell. Scores are in [0, 1], and differences in [-1, 1]."""

    # A sample of (difference + 1) / 2.
    pairs: Sample
    # The share of the population that no pair stands for, where the difference could be anything.
    gap: Floats
    # A correction to the mean.
    shift: Floats
    # How much lower, and how much higher, the mean may be for causes that no estimate can reach.
    below: Floats
    above: Floats
    # The standard deviation of errors that many pairs share, and that their own spread does not show.
    shared_error: Floats

    def interval(self, alpha: float, method: Method) -> Bounds:
        return self.lower(alpha / 2, method), self.upper(alpha / 2, method)

    def lower(self, error: float, method: Method) -> Floats:
        return np.clip(self.shift - self.below + self._least(self.pairs.worst, error, method), -1, 1)

    def upper(self, error: float, method: Method) -> Floats:
        return np.clip(self.shift + self.above - self._least(self.pairs.best.flipped(), error, method), -1, 1)

    def seen(self) -> "Differences":
        """The pairs alone, with no allowance for what they do not stand for."""
        nothing = np.zeros_like(self.gap)
        return replace(self, gap=nothing, below=nothing, above=nothing)

    @property
    def squared_error(self) -> Floats:
        """The variance of the mean difference, as far as more pairs would reduce it."""
        return 4 * ratio(self.pairs.worst.variance, self.pairs.worst.n)

    def scaled(self, factor: float) -> "Differences":
        """The same evidence from `factor` times the pairs: for planning, never for a verdict."""
        return replace(self, pairs=self.pairs.scaled(factor))

    def __getitem__(self, rows: slice | list[int] | NDArray[np.generic]) -> "Differences":
        return Differences(*(getattr(self, item.name)[rows] for item in fields(self)))

    def _least(self, pairs: Histogram, error: float, method: Method) -> Floats:
        errors = np.sqrt(-2 * np.log(error)) if method.is_anytime else -NormalDist().inv_cdf(error)
        own = 2 * (pairs.mean - pair_lower_bound(pairs, error, method))
        return np.asarray((1 - self.gap) * (2 * pairs.mean - np.hypot(own, errors * self.shared_error)) - 1)


def pair_lower_bound(pairs: Histogram, error: float, method: Method) -> Floats:
    if method is Method.ANYTIME:
        return betting_lower(pairs, error, BOLD_PRIOR)
    return lower_bound(pairs, error, method)


def stacked(first: Histogram, second: Histogram) -> Histogram:
    return Histogram(np.concatenate([first.mass, second.mass]), first.points)
