"""What a way of routing changes against the reference: its quality, with bounds, and its bill."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gvss_cli.core.question import Method
from gvss_cli.evidence.savings.trials import Trials
from gvss_cli.stats.bounds import lower_bound
from gvss_cli.stats.histogram import SMALLEST_EDGE, Floats, Values, ratio
from gvss_cli.stats.matched_sets import Flags

# Standard errors for a one-sided 5%. Two rows each help to route the other, which can double the variance.
_CLEARLY = 1.645 * 2**0.5


@dataclass(frozen=True)
class Contrast:
    """Any `shares` are by row and model. A score counts by its distance from the mean, over its propensity."""

    trials: Trials
    reference: Floats
    method: Method
    # The most by which the reference's shares fall short of the router that they stand for.
    lead: float = 0.0

    @cached_property
    def _is_known(self) -> Flags:
        return np.asarray(self.trials.served & (self.trials.worst == self.trials.best))

    @cached_property
    def _mean(self) -> float:
        weights = self._is_known * self.trials.weight[:, None]
        return float(ratio((weights * self.trials.worst).sum(), weights.sum(), 0.5))

    @cached_property
    def reach(self) -> Floats:
        """A model that had no chance could have scored anything, so it counts once with an unknown score."""
        return ratio(self.trials.served, self.trials.chance, 1.0)

    @cached_property
    def _ends(self) -> tuple[Floats, Floats]:
        return self.reach * (self.trials.worst - self._mean), self.reach * (self.trials.best - self._mean)

    @cached_property
    def _model_means(self) -> Floats:
        weights = self._is_known * self.reach * self.trials.weight[:, None]
        return ratio((weights * self.trials.worst).sum(axis=0), weights.sum(axis=0), self._mean)

    @cached_property
    def _observed(self) -> Floats:
        """For estimates, in which a model's own mean stands in for an unknown score."""
        low, high = self._ends
        return np.asarray(low + (high - low) * self._model_means)

    @cached_property
    def scores(self) -> Floats:
        """Doubly robust scores, less the mean of them all."""
        return np.asarray(self._observed + (1 - self.reach) * (self._model_means - self._mean))

    def level(self, rows: Flags | slice = slice(None)) -> float:
        """The reference's mean score."""
        return self._mean + self._average((self.reference * self._observed).sum(axis=1), rows) + self.lead

    def change(self, shares: Floats, *, by_request: bool = False) -> float:
        values = np.einsum("ij,ij->i", shares - self.reference, self._observed)
        weights = self.trials.weight if by_request else self.trials.mass
        return float(ratio(values @ weights, weights.sum())) - self.lead

    def standard_error(self, values: Floats) -> float:
        """Of a mean over requests."""
        trials = self.trials
        by_unit = np.bincount(
            trials.unit, trials.weight * (values - np.average(values, weights=trials.weight))
        )
        return float(np.sqrt(by_unit @ by_unit) / trials.weight.sum())

    def unknown_share(self, shares: Floats) -> float:
        """How much of the range unknown scores add to an interval, however many rows there are."""
        low, high = self._ends
        return self._average((np.abs(shares - self.reference) * (high - low)).sum(axis=1))

    def least(
        self, shares: Floats, error: float, rows: Flags | slice = slice(None), *, full_range: bool = False
    ) -> float:
        """A lower bound on the change. With `full_range`, it allows for a total loss on rows not yet seen."""
        return self._lower(shares[rows] - self.reference[rows], error, rows, full_range) - self.lead

    def most(self, shares: Floats, error: float, rows: Flags | slice = slice(None)) -> float:
        return -self._lower(self.reference[rows] - shares[rows], error, rows, True) - self.lead

    def beats_chance(self, shares: Floats, blind: Floats) -> bool:
        """Whether `shares` do clearly better than `blind`, which gives the models as much traffic at random."""
        gains = np.einsum("ij,ij->i", shares - blind, self.scores)
        return bool(
            np.average(gains, weights=self.trials.weight) > _CLEARLY * self.standard_error(gains) + 1e-9
        )

    def _average(self, values: Floats, rows: Flags | slice = slice(None)) -> float:
        return float(ratio(values[rows] @ self.trials.mass[rows], self.trials.mass[rows].sum()))

    def _lower(self, moved: Floats, error: float, rows: Flags | slice, full_range: bool) -> float:
        trials, (low, high) = self.trials, self._ends
        if not len(moved):
            return -1.0
        gained, lost = np.maximum(moved, 0), np.maximum(-moved, 0)
        values = np.einsum("ij,ij->i", gained, low[rows]) - np.einsum("ij,ij->i", lost, high[rows])
        # The bounds need the worst that a row could have been, whichever model had been drawn for it.
        if trials.is_suite:
            depth = (gained @ np.ones(moved.shape[1])).max()
        else:
            chance, falls = trials.chance[rows], gained * self._mean + lost * (1 - self._mean)
            depth = ratio(falls, chance).max() + (falls * (chance == 0)).sum(axis=1).max()
        depth = max(depth, 1.0 if full_range else 2 * SMALLEST_EDGE)
        mass = np.bincount(trials.unit[rows], trials.mass[rows])
        means = ratio(np.bincount(trials.unit[rows], trials.mass[rows] * values), mass)
        sample = Values(means, mass / max(mass.max(), 1)).histogram(depth)
        top = 2 * depth if trials.is_suite else depth + 1 / trials.chance[trials.chance > 0].min(initial=1)
        return max(float(lower_bound(sample, error, self.method, top)) - depth, -1.0)
