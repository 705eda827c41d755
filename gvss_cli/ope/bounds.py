"""Intervals for a policy's value, and for its gain over the logging policy.

With w the importance weight and r the score, w r and w (1 - r) are non-negative with means of at most
V and 1 - V, for any logger, with or without support. A lower bound on each gives the interval.
Its low end is above its high end only if an assumption is wrong: the propensities, or the floor.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from gvss_cli.core.question import Method
from gvss_cli.core.results import Interval
from gvss_cli.evidence.like_requests import SCORE_BINS
from gvss_cli.evidence.ope.weighted_groups import UNKNOWN_BIN, Groups
from gvss_cli.stats.betting import averaged_lower
from gvss_cli.stats.bounds import FEWEST_UNITS, lower_bound, normal_radius
from gvss_cli.stats.histogram import Floats, Histogram, Values, log_edges, ratio

_SCORES = np.linspace(0, 1, SCORE_BINS + 1)
_BASELINES = (0.0, 0.25, 0.5, 0.75)


class Weighted(Protocol):
    def weights(self) -> Values: ...

    def products(self, centre: float, baseline: float, *, flipped: bool) -> Values:
        """Of (w - centre) (r - baseline), or with 1 - r for r. An unknown score is whichever end gives less."""


@dataclass(frozen=True)
class Joint:
    """The joint histogram of w and r: a row for each edge of r, and a last row for unknown scores.

    Every variable bounded here is linear in each of w and r, so moving mass to the edges of either,
    with its mean kept, leaves the bounds valid.
    """

    table: Histogram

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
        w, mass, row = np.concatenate(values), np.concatenate(masses), np.concatenate(rows)
        edges = log_edges(max(w.max(initial=0), 1))
        return cls(Histogram.of(w, mass, edges, sample=row, samples=SCORE_BINS + 2))

    def with_unweighted(self, mass: float) -> "Joint":
        """With more records whose weight is 0. Their scores are irrelevant to the value, though not to the gain."""
        masses = self.table.mass.copy()
        masses[-1, 0] += mass
        return Joint(Histogram(masses, self.table.points))

    @cached_property
    def _points(self) -> tuple[Floats, Floats, Floats, Floats]:
        row, column = np.nonzero(self.table.mass)
        worst, best = np.append(_SCORES, 0)[row], np.append(_SCORES, 1)[row]
        return self.table.points[column], worst, best, self.table.mass[row, column]

    def weights(self) -> Values:
        w, _, _, mass = self._points
        return Values(w, mass)

    def products(self, centre: float, baseline: float, *, flipped: bool) -> Values:
        w, worst, best, mass = self._points
        ends = ((w - centre) * ((1 - r if flipped else r) - baseline) for r in (worst, best))
        return Values(np.minimum(*ends), mass)


@dataclass(frozen=True)
class Bounding:
    """`largest_weight` is known in advance, or None; the largest weight seen is no substitute."""

    sample: Weighted
    alpha: float
    method: Method
    largest_weight: float | None = None
    fully_supported: bool = False
    # Whether the log covers enough of the policy's traffic for the weights to be scaled to a mean of 1.
    can_normalise: bool = False

    def value(self) -> Interval:
        if self.is_approximate:
            return max(self._normal_lower(0, False), 0), min(1 - self._normal_lower(0, True), 1)

        def lower(flipped: bool) -> float:
            variants = []
            for b in self._baselines():
                shift = b * (self.largest_weight or 0)
                variants.append((self.sample.products(0, b, flipped=flipped).histogram(shift), shift - b))
            return self._lower(variants)

        return lower(False), 1 - lower(True)

    def gain(self) -> Interval:
        if self.is_approximate:
            centre = float(self._weights.mean)
            return max(self._normal_lower(centre, False), -1), min(-self._normal_lower(centre, True), 1)

        def lower(flipped: bool) -> float:
            variants = []
            for b in self._baselines():
                shift = max(1, b * ((self.largest_weight or 0) - 1))
                variants.append((self.sample.products(1, b, flipped=flipped).histogram(shift), shift - 1))
            return self._lower(variants) - 1

        return lower(False), -lower(True)

    @property
    def is_approximate(self) -> bool:
        return self.method.is_normal and self.can_normalise and self.effective_units >= FEWEST_UNITS - 1e-6

    @cached_property
    def effective_units(self) -> float:
        """Among those that the policy routes otherwise than the router did, if any: its gain rests on them."""
        w, mass = self.sample.weights()
        if (differs := ~np.isclose(w, 1)).any():
            mass = mass * differs
        return float(ratio((mass @ w) ** 2, mass @ w**2))

    @cached_property
    def _weights(self) -> Histogram:
        w, mass = self.sample.weights()
        return Histogram(mass, w)

    def _normal_lower(self, centre: float, flipped: bool) -> float:
        """By the delta method, on the self-normalised value. With the mean weight as `centre`, on its gain."""
        weights, plain = self._weights, self.sample.products(0, 0, flipped=flipped)
        scale = float(weights.mean)
        value = float(np.average(plain.values, weights=plain.mass)) / scale
        values, mass = self.sample.products(centre, value, flipped=flipped)
        terms = Histogram(mass, values / scale)
        effective = weights.n * scale**2 / (weights.variance + scale**2)
        radius = normal_radius(
            terms.variance * effective / weights.n, effective, self.alpha / 2, anytime=self.method.is_anytime
        )
        return float((terms.mean if centre else value) - radius)

    def _baselines(self) -> tuple[float, ...]:
        """Subtracting a baseline b from the score cuts the variance, but needs the mean weight to be 1."""
        can_subtract = self.fully_supported and self.largest_weight and self.method.exact is Method.ANYTIME
        return _BASELINES if can_subtract else _BASELINES[:1]

    def _lower(self, variants: list[tuple[Histogram, float]]) -> float:
        error, sample = self.alpha / 2, variants[0][0]
        if len(variants) > 1:
            return averaged_lower(variants, error)
        largest = self.largest_weight
        if self.method is Method.HOEFFDING and largest is None:
            # Values cut off at 2^k give a valid bound for each k; sharing the error among them lets the data pick.
            doublings = np.ceil(np.log2(self._weights.points.max(initial=1)))
            largest, error = 2**doublings, error / ((doublings + 1) * (doublings + 2))
        return float(lower_bound(sample, error, self.method.exact, max(largest or 1, 1)))
