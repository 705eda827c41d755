"""Bradley and Terry's strengths from votes on pairs: a lead of d wins with the chance 1 / (1 + exp(-d))."""

from dataclasses import dataclass

import numpy as np

from gvss_cli.stats.bounds import t_quantile
from gvss_cli.stats.histogram import Floats, ratio
from gvss_cli.stats.matched_sets import Ints

# Each model gets imaginary votes against an average one, half won and half lost, so that a clean sweep has a finite
# strength. The estimate has next to none. The bounds have two, as Agresti and Coull's do for one rate.
_VOTES_FOR_ESTIMATE, _VOTES_FOR_BOUNDS = 0.1, 2.0
# The most that being on one side is taken to add to a strength. It is 0.1 on the win rate, as in the gate.
_SIDES_ADVANTAGE = 0.4
_MOST_STEPS = 100


@dataclass(frozen=True)
class Battles:
    """An entry for each vote. A vote that names no prompt, or no voter, has one of its own."""

    left: Ints
    right: Ints
    # The left model's: 1 for a win, and a half for a tie.
    share: Floats
    prompt: Ints
    voter: Ints


class Strengths:
    """Of models that chains of votes connect, with a mean of 0. The bounds are approximate.

    Their variance is the sandwich's, with each prompt's votes as one unit, plus what voters' own tastes add to it.
    """

    def __init__(self, votes: Battles, models: int) -> None:
        from scipy.sparse import csr_array

        count = len(votes.share)
        rows, columns = np.tile(np.arange(count), 2), np.concatenate([votes.left, votes.right])
        self._sides = sides = csr_array((np.repeat([1.0, -1.0], count), (rows, columns)), (count, models))
        self._share, self._weight = votes.share, np.minimum(_capped(votes.prompt), _capped(votes.voter))
        self.estimate = (fitted := self._fit(_VOTES_FOR_ESTIMATE)[0]) - fitted.mean()
        self._centre, chance, curvature = self._fit(_VOTES_FOR_BOUNDS)
        inverse, residual = np.linalg.inv(curvature), self._weight * (votes.share - chance)
        self._side_bias = _SIDES_ADVANTAGE * inverse @ (sides.T @ (self._weight * chance * (1 - chance)))

        def by_unit(unit: Ints) -> tuple[Floats, Floats]:
            """The covariance, and each model's effective number of units."""
            members = csr_array((np.ones(count), (unit, np.arange(count))))
            scores, sizes = (
                members @ (sides * residual[:, None]),
                members @ (abs(sides) * self._weight[:, None]),
            )
            spread = (scores.T @ scores).toarray() + np.eye(models) * _VOTES_FOR_BOUNDS / 4
            return inverse @ spread @ inverse, sizes.sum(axis=0) ** 2 / (sizes * sizes).sum(axis=0)

        self._alone, self._prompts, self._voters = map(by_unit, (np.arange(count), votes.prompt, votes.voter))

    def intervals(self, error: float) -> tuple[Floats, Floats]:
        """Each end is wrong with probability about `error`, and is infinite where one prompt had all the votes."""
        models = np.arange(len(self.estimate))
        contrasts = np.eye(len(models)) - 1 / len(models)
        low, high = (sign * self._lower(sign * contrasts, models, models, error) for sign in (1, -1))
        return np.minimum(low, self.estimate), np.maximum(high, self.estimate)

    def least_leads(self, error: float) -> Floats:
        """A lower bound on each model's strength (down) less each other's (across)."""
        each = np.eye(len(self.estimate))
        first, second = np.indices(each.shape).reshape(2, -1)
        return self._lower(each[first] - each[second], first, second, error).reshape(each.shape)

    def _lower(self, contrasts: Floats, first: Ints, second: Ints, error: float) -> Floats:
        def variance_by(covariance: Floats, units: Floats) -> tuple[Floats, Floats]:
            degrees = np.maximum(np.minimum(units[first], units[second]) - 1, 0).round(6)
            return ((contrasts @ covariance) * contrasts).sum(axis=1) * ratio(degrees + 1, degrees), degrees

        alone, _ = variance_by(*self._alone)
        of_prompts, prompts = variance_by(*self._prompts)
        of_voters, voters = variance_by(*self._voters)
        of_prompts = np.maximum(of_prompts, alone)

        def squared_reach(variance: Floats, degrees: Floats) -> Floats:
            return np.asarray(t_quantile(error, np.maximum(degrees, 1)) ** 2 * variance)

        # With Satterthwaite's degrees of freedom, a pair's own tastes cost little unless its voters disagree.
        of_tastes = np.maximum(of_voters - alone, 0)
        variance = of_prompts + of_tastes
        doubt = ratio(of_prompts**2, prompts) + ratio(of_tastes * of_voters, voters)
        own = squared_reach(variance, ratio(variance**2, doubt))
        # A few voters may agree by chance, so the bound is at least Student's on the voters of the average pair.
        usual = squared_reach(alone * ratio(of_voters.sum(), alone.sum()), voters * (len(self.estimate) - 1))
        reach = np.sqrt(np.maximum(own, usual + squared_reach(of_prompts - alone, prompts)))
        return np.where(
            prompts > 0, contrasts @ self._centre - reach - abs(contrasts @ self._side_bias), -np.inf
        )

    def _fit(self, imaginary: float) -> tuple[Floats, Floats, Floats]:
        """By Newton's method: the strengths, each vote's chance for the left, and the log likelihood's curvature."""
        from scipy.special import expit

        sides, strength = self._sides, np.zeros(self._sides.shape[1])
        for _ in range(_MOST_STEPS):
            chance, against_average = expit(sides @ strength), expit(strength)
            slope = sides.T @ (self._weight * (self._share - chance)) + imaginary * (0.5 - against_average)
            curvature = (sides.T @ (sides * (self._weight * chance * (1 - chance))[:, None])).toarray()
            curvature += np.diag(imaginary * against_average * (1 - against_average))
            step = np.linalg.solve(curvature, slope)
            if (size := abs(step).max()) < 1e-9:
                break
            strength += step / max(size, 1)
        return strength, chance, curvature


def _capped(unit: Ints) -> Floats:
    """Weights under which no prompt, or no voter, counts for more than the median one."""
    sizes = np.bincount(unit)
    return np.asarray(np.minimum(np.median(sizes[sizes > 0]) / sizes[unit], 1))
