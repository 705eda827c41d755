"""The scan for a change that is spread over many series, each too small to show it alone.

At a boundary, each series is thinned on both sides to the same mass, so the two pooled samples have one mix
and a shift between series cannot look like a change. The mix differs from look to look, so each stretch
has its own share of its boundary's error level. As in `scan`, it must also stand out among the days before it.
"""

import numpy as np

from gvss_cli.stats.days import Calendar, DailySums, Indices, running
from gvss_cli.stats.histogram import Floats, Histogram, Sample, ratio
from gvss_cli.stats.scan import Change, Matters, days_alpha, proven_higher, records_alpha, stretches

_LENGTHS = np.unique(np.round(1.5 ** np.arange(24))).astype(int)
_STRETCHES_AT_ONCE = 32


def find_pooled_change(
    periods: Sample, alpha: float, matters: Matters | None = None, calendar: Calendar | None = None
) -> Change | None:
    """Masses have the shape (period, series, point), and the last period may be unfinished."""
    count = len(periods.worst.mass)
    calendar = calendar or Calendar.daily(count)
    totals, daily = _Totals(periods), DailySums.of(periods, calendar)
    starts, ends = stretches(np.arange(1, count), _LENGTHS, count, calendar.fit_end)
    thresholds = -np.log(records_alpha(alpha, starts, calendar.fit_end) / (2 * len(_LENGTHS)))
    change, score = totals.contrast(starts, ends)
    # Log wealth is near half the squared score, so this screen has a factor of 2 to spare.
    passed = (score >= thresholds) & ((totals.n[starts] > 0).sum(axis=1) > 1)
    if matters:
        levels = (calendar.level(ratio(totals.sums[0], totals.n)) * totals.n).sum(axis=1)
        passed &= matters(change, ratio(levels, totals.n.sum(axis=1))[starts])
    for start in np.unique(starts[passed]).tolist():
        own = np.flatnonzero(passed & (starts == start))
        chance = daily.pooled(start).chance(start, ends[own], np.zeros_like(own), change[own] > 0)
        passed[own] = chance <= days_alpha(alpha / 2, start, ends[own], calendar.fit_end)
    suspects = np.flatnonzero(passed)[np.argsort(ends[passed], kind="stable")]
    for first in range(0, len(suspects), _STRETCHES_AT_ONCE):
        batch = suspects[first : first + _STRETCHES_AT_ONCE]
        higher, lower = totals.pooled(starts[batch], ends[batch], rose=change[batch] > 0)
        if (proven := batch[proven_higher(higher, lower, thresholds[batch])]).size:
            return totals.locate(int(ends[proven[0]]))
    return None


class _Totals:
    def __init__(self, periods: Sample) -> None:
        self.points = periods.worst.points
        self.worst, self.best = running(periods.worst.mass), running(periods.best.mass)
        self.n, self.squares = self.worst.sum(axis=-1), (self.worst + self.best) @ self.points**2 / 2
        self.sums = self.worst @ self.points, self.best @ self.points

    def _thinning(self, starts: Indices, ends: Indices) -> tuple[Floats, Floats, Floats]:
        before, after = self.n[starts], np.maximum(self.n[ends + 1] - self.n[starts], 0)
        shared = np.minimum(before, after)
        return ratio(shared, before), ratio(shared, after), shared.sum(axis=1)

    def contrast(self, starts: Indices, ends: Indices) -> tuple[Floats, Floats]:
        """The change that unknown scores cannot explain, and its squared normal score."""
        old_share, new_share, n = self._thinning(starts, ends)

        def means(totals: Floats) -> tuple[Floats, Floats]:
            old, new = totals[starts] * old_share, (totals[ends + 1] - totals[starts]) * new_share
            return ratio(old.sum(axis=1), n), ratio(new.sum(axis=1), n)

        (old_worst, new_worst), (old_best, new_best) = map(means, self.sums)
        change = np.maximum(new_worst - old_best, 0) - np.maximum(old_worst - new_best, 0)
        variance = sum(means(self.squares)) - ((old_worst + old_best) ** 2 + (new_worst + new_best) ** 2) / 4
        return change, change**2 * n / np.maximum(variance, 1e-9)

    def pooled(self, starts: Indices, ends: Indices, rose: np.ndarray) -> tuple[Histogram, Histogram]:
        """The side that looks higher at its worst, and the other at its best."""
        old_share, new_share, _ = self._thinning(starts, ends)
        old = [np.einsum("ks,ksp->kp", old_share, side[starts]) for side in (self.worst, self.best)]
        new = [
            np.einsum("ks,ksp->kp", new_share, np.maximum(side[ends + 1] - side[starts], 0))
            for side in (self.worst, self.best)
        ]
        higher, lower = np.where(rose[:, None], new[0], old[0]), np.where(rose[:, None], old[1], new[1])
        return Histogram(higher, self.points), Histogram(lower, self.points)

    def locate(self, alarm: int) -> Change:
        """The likeliest start is where the pooled means on either side differ most, for their sizes."""
        starts = np.arange(1, alarm + 1)
        ends = np.full_like(starts, alarm)
        change, _ = self.contrast(starts, ends)
        before, total = self.n[starts].sum(axis=1), self.n[alarm + 1].sum()
        best = int(np.argmax(change**2 * before * (total - before)))
        return Change(alarm, int(starts[best]), alarm, [], change[best : best + 1])
