"""One cell's probabilities, from what is believed of each candidate. Scores are on the 0 to 1 scale."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc

from gvss_cli.models.policy_table import Strategy
from gvss_cli.stats.histogram import Floats, ratio

# A prior weighs as much as this many records, each at an end of the range.
PRIOR_RECORDS = 2
# The share of a cell's traffic that is spread evenly, as seen by a candidate that must be explored.
EXPLORED_SHARE = 0.5
DECIMALS = 6
_NEVER_CERTAIN = 0.01
_STANDARD_STEPS = np.linspace(-6, 6, 49)
_COARSE_GRID = np.linspace(0, 1, 65)
# However alike the cells have been so far, a candidate may do this much better or worse in the next.
_LEAST_OWN_PART = 0.1
_SPREAD_OF_LEVELS = 0.2
_ROUNDS = 20
_DEARER, _HANDICAP_ERRORS, _LARGEST_HANDICAP = 1.1, 2.5, 0.05


@dataclass(frozen=True)
class Beliefs:
    """By candidate: effective records, the mean of their scores and of the squares, and a prior mean or NaN."""

    n: Floats
    mean: Floats
    mean_square: Floats
    prior: Floats
    # What the other cells suggest: a mean, and how firmly, as 1 over a variance.
    expected: Floats | float = 0.0
    firmness: Floats | float = 0.0
    # The mean cost, or NaN.
    cost: Floats | float = np.nan

    def __getitem__(self, columns: list[int]) -> "Beliefs":
        return Beliefs(*(np.broadcast_to(values, self.n.shape)[columns] for values in vars(self).values()))

    def posterior(self) -> tuple[Floats, Floats]:
        """The mean and variance of the true mean. With binary scores, those of the usual Beta posterior."""
        prior = PRIOR_RECORDS * np.clip(
            np.nan_to_num(self.prior, nan=0.5), _NEVER_CERTAIN, 1 - _NEVER_CERTAIN
        )
        total = self.n + PRIOR_RECORDS
        mean, square = ((self.n * moment + prior) / total for moment in (self.mean, self.mean_square))
        precision = (total + 1) / np.maximum(square - mean**2, 1e-12)
        firmness = self.firmness * np.isnan(self.prior)
        return (precision * mean + firmness * self.expected) / (precision + firmness), 1 / (
            precision + firmness
        )


def across_cells(n: Floats, mean: Floats, square: Floats) -> tuple[Floats, Floats]:
    """`expected` and `firmness` by cell and candidate, with a last row for a new cell.

    A mean is its cell's level, plus its candidate's usual lead, plus a part of its own. Only other cells give the lead.
    """
    spread = max(float(ratio((n * (square - mean**2)).sum(), np.maximum(n - 1, 0).sum(), 0.25)), 1e-4)
    noise, is_compared = ratio(spread, n, np.inf), ((n > 0).sum(axis=1) > 1)[:, None]
    own, lead = _LEAST_OWN_PART**2, np.zeros(n.shape[1])
    for _ in range(_ROUNDS):
        weight = 1 / (noise + own)
        level = ratio((weight * (mean - lead)).sum(axis=1), weight.sum(axis=1), 0.5)[:, None]
        weight = weight * is_compared
        lead = ratio((weight * (mean - level)).sum(axis=0), weight.sum(axis=0))
        cells, candidates = int(is_compared.sum()), int(weight.any(axis=0).sum())
        free = max(int(np.count_nonzero(weight)) - cells - candidates + 1, 1)
        # The weighted squares add up to `free` when `own` is right.
        own = max(own * float((weight * (mean - level - lead) ** 2).sum()) / free, _LEAST_OWN_PART**2)
    parts, weight = (np.vstack([values, 0 * lead]) for values in (weight * (mean - level), weight))
    others = np.maximum(weight.sum(axis=0) - weight, 0).round(9)
    # A thin cell's level is mostly noise, which must not push every candidate to an end of the range.
    firm, usual = (1 / (noise + own)).sum(axis=1), float(level.mean())
    level = usual + np.append((level[:, 0] - usual) * firm / (firm + _SPREAD_OF_LEVELS**-2), 0)
    expected = level[:, None] + ratio(parts.sum(axis=0) - parts, others)
    return expected.clip(_NEVER_CERTAIN, 1 - _NEVER_CERTAIN), others / (1 + own * others)


def _with_handicaps(mean: Floats, variance: Floats, cost: Floats) -> Floats:
    """A dearer candidate must lead the best cheaper one by more than chance would, though never by more than 0.05."""
    handicap = np.zeros(len(mean))
    for dear in np.argsort(cost):
        if (cheaper := np.flatnonzero(_DEARER * cost < cost[dear])).size:
            rival = cheaper[np.argmax((mean - handicap)[cheaper])]
            by_chance = _HANDICAP_ERRORS * np.sqrt(variance[dear] + variance[rival])
            handicap[dear] = handicap[rival] + min(by_chance, _LARGEST_HANDICAP)
    return mean - handicap


def preferences(strategy: Strategy, beliefs: Beliefs) -> Floats:
    mean, variance = beliefs.posterior()
    if strategy is Strategy.THOMPSON:
        return chance_of_being_best(_with_handicaps(mean, variance, beliefs.cost + 0 * mean), variance)
    if strategy is Strategy.UCB:
        bonus = np.sqrt(2 * np.log(beliefs.n.sum() + 2) * variance)
        return _shared_by_best(np.where(beliefs.n > 0, mean + bonus, np.inf))
    return _shared_by_best(np.where(beliefs.n > 0, beliefs.mean, np.nan_to_num(beliefs.prior, nan=-1)))


def chance_of_being_best(mean: Floats, variance: Floats) -> Floats:
    """For independent Beta laws with these moments, by quadrature on a grid that is fine near each."""
    mean = mean.clip(1e-9, 1 - 1e-9)
    size = np.maximum(mean * (1 - mean) / variance - 1, 0.01)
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
    return as_written(floors + (1 - floors.sum()) * preferred)


def as_written(chances: Floats) -> Floats:
    written = np.round(chances, DECIMALS)
    largest = np.argmax(written)
    written[largest] = round(1 - written.sum() + written[largest], DECIMALS)
    return np.asarray(written)


def _shared_by_best(values: Floats) -> Floats:
    best = values.round(10) == values.round(10).max()
    return np.asarray(best / best.sum())
