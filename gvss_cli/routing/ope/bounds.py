"""Intervals for a policy's value, and for its gain over the logging policy.

With w the importance weight and r the score, w r and w (1 - r) are non-negative with means of at most
V and 1 - V, for any logger, with or without support. A lower bound on each gives the interval.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gvss_cli.core.question import Method
from gvss_cli.core.results import Interval
from gvss_cli.routing.ope.scan import SCORE_BINS, UNKNOWN_BIN, Groups
from gvss_cli.stats.betting import averaged_lower, betting_lower
from gvss_cli.stats.bounds import lower_bound
from gvss_cli.stats.histogram import Floats, Histogram, ratio

_BASELINES = (0.0, 0.25, 0.5, 0.75)
_EDGES_PER_DOUBLING = 16
_SMALLEST_EDGE = 2.0**-7
_SCORES = np.linspace(0, 1, SCORE_BINS + 1)

Variable = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True)
class Joint:
    """The joint histogram of w and r: a row for each edge of r, and a last row for unknown scores.

    Every variable bounded here is linear in each of w and r, so moving mass to the edges of either,
    with its mean kept, leaves the bounds valid.
    """

    weights: Histogram

    @classmethod
    def of(cls, groups: Groups, scale: Floats, fixed: Floats, thinning: float) -> "Joint":
        """w = scale * u + fixed, by group. Every mass is divided by `thinning`."""
        known = groups.score_bin != UNKNOWN_BIN
        row = np.where(known, np.minimum(groups.score_bin, SCORE_BINS - 1), SCORE_BINS + 1)
        above = np.where(known, np.clip(groups.r * SCORE_BINS - row * groups.weight, 0, groups.weight), 0)
        u_above = np.where(known, groups.ur * SCORE_BINS - row * groups.u, 0)
        rows, values, masses = [], [], []
        for edge, mass, u in (
            (row, groups.weight - above, groups.u - u_above),
            (row + known, above, u_above),
        ):
            far = np.clip(ratio(u - mass * groups.least_u, groups.largest_u - groups.least_u), 0, mass)
            for end, part in ((groups.least_u, mass - far), (groups.largest_u, far)):
                used = part > 1e-9 * groups.weight
                rows.append(edge[used])
                values.append((scale * end + fixed)[used])
                masses.append(part[used] / thinning)
        w = np.concatenate(values)
        edges = _log_edges(max(w.max(initial=0), 1))
        return cls(
            Histogram.of(
                w, np.concatenate(masses), edges, sample=np.concatenate(rows), samples=SCORE_BINS + 2
            )
        )

    def with_unweighted(self, mass: float) -> "Joint":
        """With more records whose weight is 0. Their scores are irrelevant to the value, though not to the gain."""
        masses = self.weights.mass.copy()
        masses[-1, 0] += mass
        return Joint(Histogram(masses, self.weights.points))

    @cached_property
    def _points(self) -> tuple[Floats, Floats, Floats, Floats]:
        row, column = np.nonzero(self.weights.mass)
        worst, best = np.append(_SCORES, 0)[row], np.append(_SCORES, 1)[row]
        return self.weights.points[column], worst, best, self.weights.mass[row, column]

    def histogram(self, variable: Variable, shift: float, *, flipped: bool) -> Histogram:
        """Of variable(w, r) + shift, or with 1 - r for r. An unknown score is whichever end gives less."""
        w, worst, best, mass = self._points
        values = np.minimum(*(variable(w, 1 - r if flipped else r) for r in (worst, best)))
        above = _log_edges(max(values.max(initial=0), _SMALLEST_EDGE))
        edges = np.concatenate([-_log_edges(shift)[:0:-1], above]) if shift else above
        return Histogram(Histogram.of(values, mass, edges).mass, edges + shift)

    def mean_weight_bounds(self, error: float, largest: float | None) -> Interval:
        """Right propensities and full support make the mean weight 1. An upper bound needs the largest weight."""
        weights = Histogram(self.weights.mass.sum(axis=0), self.weights.points)
        low = float(betting_lower(weights, error))
        if largest is None:
            return low, np.inf
        room = Histogram(weights.mass, np.maximum(largest - weights.points, 0))
        return low, largest - float(betting_lower(room, error))


@dataclass(frozen=True)
class Bounding:
    """`largest_weight` is known in advance, or None; the largest weight seen is no substitute."""

    joint: Joint
    alpha: float
    method: Method
    largest_weight: float | None = None
    fully_supported: bool = False

    def value(self) -> Interval:
        """The low end exceeds the high end only if the propensities are inconsistent."""

        def lower(flipped: bool) -> float:
            variants = []
            for b in self._baselines():
                shift = b * (self.largest_weight or 0)
                sample = self.joint.histogram(lambda w, r, b=b: w * (r - b), shift, flipped=flipped)  # type: ignore[misc]
                variants.append((sample, shift - b))
            return self._lower(variants)

        return lower(False), 1 - lower(True)

    def gain(self) -> Interval:
        def lower(flipped: bool) -> float:
            variants = []
            for b in self._baselines():
                shift = max(1, b * ((self.largest_weight or 0) - 1))
                sample = self.joint.histogram(lambda w, r, b=b: (w - 1) * (r - b), shift, flipped=flipped)  # type: ignore[misc]
                variants.append((sample, shift - 1))
            return self._lower(variants) - 1

        return lower(False), -lower(True)

    def _baselines(self) -> tuple[float, ...]:
        """Subtracting a baseline b from the score cuts the variance, but needs the mean weight to be 1."""
        can_subtract = self.fully_supported and self.largest_weight and self.method is Method.ANYTIME
        return _BASELINES if can_subtract else _BASELINES[:1]

    def _lower(self, variants: list[tuple[Histogram, float]]) -> float:
        error, sample = self.alpha / 2, variants[0][0]
        if len(variants) > 1:
            return averaged_lower(variants, error)
        largest = self.largest_weight
        if self.method is Method.HOEFFDING and largest is None:
            # Values cut off at 2^k give a valid bound for each k; sharing the error among them lets the data pick.
            doublings = np.ceil(np.log2(max(self.joint.weights.points[-1], 1)))
            largest, error = 2**doublings, error / ((doublings + 1) * (doublings + 2))
        return float(lower_bound(sample, error, self.method, max(largest or 1, 1)))


def _log_edges(top: float) -> Floats:
    """0, then steps of about 4% that include 1, then `top` itself."""
    first, last = np.log2(_SMALLEST_EDGE) * _EDGES_PER_DOUBLING, np.log2(top) * _EDGES_PER_DOUBLING
    return np.concatenate([[0], 2 ** (np.arange(first, last - 1e-6) / _EDGES_PER_DOUBLING), [top]])
