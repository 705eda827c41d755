"""A policy's weights w with the scores r, in the form that every bound reads: of requests, or of units."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from gvss_cli.evidence.like_requests import SCORE_BINS
from gvss_cli.evidence.ope.weighted_groups import UNKNOWN_BIN, Groups
from gvss_cli.stats.histogram import Floats, Histogram, Values, log_edges, ratio

_SCORES = np.linspace(0, 1, SCORE_BINS + 1)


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
