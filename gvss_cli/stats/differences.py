"""The one bound behind every comparison: on a mean difference, from pairs or matched sets."""

from dataclasses import dataclass, fields, replace
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from gvss_cli.core.question import Method
from gvss_cli.stats.betting import BOLD_PRIOR, betting_lower, log_wealth
from gvss_cli.stats.bounds import lower_bound
from gvss_cli.stats.histogram import Floats, Histogram, Sample, ratio

Bounds = tuple[Floats, Floats]


@dataclass(frozen=True)
class Differences:
    """Each array has an entry for each row, such as a cell. Scores are in [0, 1], and differences in [-1, 1]."""

    # Of (difference + 1) / 2.
    pairs: Sample
    # The share of the population that no pair stands for, where the difference could be anything.
    gap: Floats
    # A correction to the mean, and the most that it could be off by for a cause that cannot be estimated.
    shift: Floats
    slack: Floats
    # The standard deviation of errors that many pairs share, and that their own spread does not show.
    shared_error: Floats

    def interval(self, alpha: float, method: Method) -> Bounds:
        ends = []
        for side in (self.pairs.worst, self.pairs.best.flipped()):
            bound = pair_lower_bound(side, alpha / 2, method)
            distance = np.hypot(2 * (side.mean - bound), self._shared_radius(alpha, method))
            ends.append((1 - self.gap) * (2 * side.mean - distance) - 1 - self.slack)
        return np.clip(self.shift + ends[0], -1, 1), np.clip(self.shift - ends[1], -1, 1)

    def evidence_of_a_loss(self, alpha: float) -> Floats:
        """Log wealth against a mean of 0 or more. It is proven, at any size, from log(2 / alpha) on."""
        most = self.shift + self.slack + self._shared_radius(alpha, Method.ANYTIME)
        rows = self.pairs.best.flipped().as_rows()
        return log_wealth(rows.mass, rows.points, np.clip((1 + most) / 2, 1e-9, 1), BOLD_PRIOR)[0]

    @property
    def squared_error(self) -> Floats:
        """The variance of the mean difference, as far as more pairs would reduce it."""
        return 4 * ratio(self.pairs.worst.variance, self.pairs.worst.n)

    def scaled(self, factor: float) -> "Differences":
        """The same evidence from `factor` times the pairs: for planning, never for a verdict."""
        return replace(self, pairs=self.pairs.scaled(factor))

    def __getitem__(self, rows: slice | list[int] | NDArray[np.generic]) -> "Differences":
        return Differences(*(getattr(self, item.name)[rows] for item in fields(self)))

    def _shared_radius(self, alpha: float, method: Method) -> Floats:
        errors = np.sqrt(2 * np.log(2 / alpha)) if method.is_anytime else -NormalDist().inv_cdf(alpha / 2)
        return np.asarray(errors * self.shared_error)


def pair_lower_bound(pairs: Histogram, error: float, method: Method) -> Floats:
    return (
        betting_lower(pairs, error, BOLD_PRIOR)
        if method is Method.ANYTIME
        else lower_bound(pairs, error, method)
    )


def stacked(first: Histogram, second: Histogram) -> Histogram:
    return Histogram(np.concatenate([first.mass, second.mass]), first.points)
