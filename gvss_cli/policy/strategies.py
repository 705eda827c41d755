"""One cell's probabilities, from what is known of each candidate. PairScores are on the 0 to 1 scale."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc

from gvss_cli.models.policy_table import Strategy
from gvss_cli.stats.histogram import Floats

# A prior weighs as much as this many records, each at an end of the range.
PRIOR_RECORDS = 2
# The share of a cell's traffic that is spread evenly, as seen by a candidate that must be explored.
EXPLORED_SHARE = 0.5
DECIMALS = 6
_NEVER_CERTAIN = 0.01
_STANDARD_STEPS = np.linspace(-6, 6, 49)
_COARSE_GRID = np.linspace(0, 1, 65)


@dataclass(frozen=True)
class Beliefs:
    """By candidate: effective records, the mean of their scores and of the squares, and a prior mean or NaN."""

    n: Floats
    mean: Floats
    mean_square: Floats
    prior: Floats

    def posterior(self) -> tuple[Floats, Floats]:
        """The mean and variance of the true mean. With binary scores, those of the usual Beta posterior."""
        prior = PRIOR_RECORDS * np.clip(
            np.nan_to_num(self.prior, nan=0.5), _NEVER_CERTAIN, 1 - _NEVER_CERTAIN
        )
        total = self.n + PRIOR_RECORDS
        mean, square = ((self.n * moment + prior) / total for moment in (self.mean, self.mean_square))
        return mean, np.maximum(square - mean**2, 1e-12) / (total + 1)


def preferences(strategy: Strategy, beliefs: Beliefs) -> Floats:
    mean, variance = beliefs.posterior()
    if strategy is Strategy.THOMPSON:
        return chance_of_being_best(mean, variance)
    if strategy is Strategy.UCB:
        bonus = np.sqrt(2 * np.log(beliefs.n.sum() + 2) * variance)
        return _shared_by_best(np.where(beliefs.n > 0, mean + bonus, np.inf))
    return _shared_by_best(np.where(beliefs.n > 0, beliefs.mean, np.nan_to_num(beliefs.prior, nan=-1)))


def chance_of_being_best(mean: Floats, variance: Floats) -> Floats:
    """For independent Beta laws with these moments, by quadrature on a grid that is fine near each."""
    size = mean * (1 - mean) / variance - 1
    near = mean[:, None] + np.sqrt(variance)[:, None] * _STANDARD_STEPS
    grid = np.unique(np.clip(np.append(near, _COARSE_GRID), 0, 1))
    below = betainc((mean * size)[:, None], ((1 - mean) * size)[:, None], grid)
    middle = np.maximum((below[:, 1:] + below[:, :-1]) / 2, 1e-300)
    others_below = np.exp(np.log(middle).sum(axis=0) - np.log(middle))
    chances = np.maximum((np.diff(below) * others_below).sum(axis=1), 0)
    return np.asarray(chances / chances.sum())


def with_floors(preferred: Floats, floor: float, explored: NDArray[np.bool_]) -> Floats:
    """Each candidate has its floor, and the rest follows the preferences. The result sums to 1 as written."""
    floors = np.maximum(floor, explored * EXPLORED_SHARE / len(preferred))
    mixed = floors + (1 - floors.sum()) * preferred
    written = np.round(mixed, DECIMALS)
    largest = np.argmax(written)
    written[largest] = round(1 - written.sum() + written[largest], DECIMALS)
    return np.asarray(written)


def _shared_by_best(values: Floats) -> Floats:
    best = values.round(10) == values.round(10).max()
    return np.asarray(best / best.sum())
