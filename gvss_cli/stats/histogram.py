"""Masses on points: the form in which every sample reaches a bound."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

SCORE_BINS = 64
SCORE_EDGES: Floats = np.linspace(0, 1, SCORE_BINS + 1)
# A difference of two scores spans twice the range, so it gets twice the bins.
PAIR_EDGES: Floats = np.linspace(0, 1, 2 * SCORE_BINS + 1)
# Importance weights have edges that grow by a constant factor.
EDGES_PER_DOUBLING = 16
SMALLEST_EDGE = 2.0**-7


@dataclass(frozen=True)
class Histogram:
    """The last axis of `mass` runs over `points`; any axes before it hold separate samples."""

    mass: Floats
    points: Floats

    @classmethod
    def of(
        cls,
        values: ArrayLike,
        mass: ArrayLike = 1.0,
        edges: Floats = SCORE_EDGES,
        *,
        sample: ArrayLike | None = None,
        samples: int = 1,
    ) -> "Histogram":
        """Split each value's mass between the edges on either side of it, keeping its mean.

        The split only adds spread, so bounds stay valid. A value may be the mean of many that share
        a bin. With `sample`, the index of each value's sample, there are `samples` rows.
        """
        clipped = np.clip(np.asarray(values, dtype=float), edges[0], edges[-1])
        left = np.clip(np.searchsorted(edges, clipped, side="right") - 1, 0, len(edges) - 2)
        share_above = (clipped - edges[left]) / (edges[left + 1] - edges[left])
        slot = left if sample is None else left + len(edges) * np.asarray(sample, dtype=np.intp)
        size = samples * len(edges)
        weight = np.asarray(mass, dtype=float)
        below = np.bincount(slot, weight * (1 - share_above), size)
        total = (below + np.bincount(slot + 1, weight * share_above, size)).astype(float)
        return cls(total if sample is None else total.reshape(samples, len(edges)), edges)

    @classmethod
    def binary(cls, successes: ArrayLike, trials: ArrayLike) -> "Histogram":
        ones, everything = np.broadcast_arrays(np.asarray(successes, float), np.asarray(trials, float))
        return cls(np.stack([np.maximum(everything - ones, 0), ones], axis=-1), np.array([0.0, 1.0]))

    @property
    def n(self) -> Floats:
        return np.asarray(self.mass.sum(axis=-1))

    @property
    def mean(self) -> Floats:
        """0 for an empty sample, which is its lower bound; check `n` before showing it as an estimate."""
        return ratio(self.mass @ self.points, self.n)

    @property
    def variance(self) -> Floats:
        return np.maximum(ratio(self.mass @ self.points**2, self.n) - self.mean**2, 0)

    def flipped(self) -> "Histogram":
        """The sample of 1 - X."""
        return Histogram(self.mass, 1 - self.points)

    def scaled(self, factor: ArrayLike) -> "Histogram":
        return Histogram(self.mass * np.asarray(factor, dtype=float)[..., None], self.points)

    def __getitem__(self, index: int | slice | list[int] | NDArray[np.generic]) -> "Histogram":
        return Histogram(self.mass[index], self.points)  # type: ignore[index]

    def as_rows(self) -> "Histogram":
        """One row a sample, without the points that no sample uses."""
        rows = self.mass.reshape(-1, len(self.points))
        used = rows.any(axis=0)
        return Histogram(rows[:, used], self.points[used])


@dataclass(frozen=True)
class Sample:
    """Scores in [0, 1], some of which may be unknown: those are 0 in `worst` and 1 in `best`."""

    worst: Histogram
    best: Histogram

    @classmethod
    def known(cls, scores: Histogram) -> "Sample":
        return cls(scores, scores)

    def scaled(self, factor: ArrayLike) -> "Sample":
        return Sample(self.worst.scaled(factor), self.best.scaled(factor))

    def __getitem__(self, index: int | slice | list[int] | NDArray[np.generic]) -> "Sample":
        return Sample(self.worst[index], self.best[index])


class Values(NamedTuple):
    """Importance weights, or their products with scores, each with its mass."""

    values: Floats
    mass: Floats

    def histogram(self, shift: float = 0) -> Histogram:
        """A histogram of the values plus `shift`, which must make them non-negative."""
        above = log_edges(max(self.values.max(initial=0), SMALLEST_EDGE))
        edges = np.concatenate([-log_edges(shift)[:0:-1], above]) if shift else above
        return Histogram(Histogram.of(self.values, self.mass, edges).mass, edges + shift)


def log_edges(top: float) -> Floats:
    """0, then steps of about 4% that include 1, then `top` itself."""
    first, last = np.log2(SMALLEST_EDGE) * EDGES_PER_DOUBLING, np.log2(top) * EDGES_PER_DOUBLING
    return np.concatenate([[0], 2 ** (np.arange(first, last - 1e-6) / EDGES_PER_DOUBLING), [top]])


def ratio(top: ArrayLike, bottom: ArrayLike, otherwise: ArrayLike = 0.0) -> Floats:
    """top / bottom, with `otherwise` where bottom is 0."""
    divisor = np.asarray(bottom, dtype=float)
    return np.where(divisor != 0, np.asarray(top) / np.where(divisor != 0, divisor, 1), otherwise)
