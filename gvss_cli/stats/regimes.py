"""The test for change over time: every proven change in a log, and whether each lasted."""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from gvss_cli.stats.days import WEEK, Calendar, DailySums, Indices, running
from gvss_cli.stats.histogram import Floats, Histogram, Sample, ratio
from gvss_cli.stats.scan import (
    Change,
    Matters,
    boundary_alpha,
    days_alpha,
    find_change,
    proven_higher,
    records_alpha,
    stretches,
)

_LENGTHS = np.unique(np.round(1.5 ** np.arange(24))).astype(int)
_STRETCHES_AT_ONCE = 32
# A slow drift must be this many standard errors beyond the margin.
_DRIFT_ERRORS = 2


@dataclass(frozen=True)
class Found(Change):
    # The change in all series together, where the `series` that are proven to have changed do not explain it.
    overall: float | None = None
    # False for one that was undone within a week, and for its undoing.
    lasted: bool = True


def find_changes(
    periods: Sample, calendar: Calendar, alpha: float, matters: Matters, *, pooled: bool = False
) -> list[Found]:
    """Oldest first. After each change, the scan starts afresh.

    `pooled` is for rewards: it also tests the series together, and looks for a slow drift.
    """
    changes, first, daily = [], 0, DailySums.of(periods, calendar)
    while len(calendar.days) - first > 1:
        asked = periods[first:], alpha / (1 + pooled), matters, calendar.since(first)
        apart, together = find_change(*asked), find_pooled_change(*asked) if pooled else None
        change = _earliest(apart, together, daily.n[first:]) or (_slow_drift(*asked) if pooled else None)
        if not change:
            break
        alarm, start, end = first + change.first_alarm, first + change.start, first + change.end
        changes.append(replace(change, first_alarm=alarm, start=start, end=end))
        first = start
    return _with_lasting(changes, daily)


def _slow_drift(periods: Sample, alpha: float, matters: Matters, calendar: Calendar) -> Found | None:
    """The first week that is proven beyond the margin from where the log, or the fit, began.

    A steady fall has no one day of change. So from the fourteenth day on, the latest seven days are set against the
    first seven, or against a model's own days.
    """
    if len(calendar.days) < 2 * WEEK or np.isnan(calendar.days).all():
        return None
    daily = DailySums.of(periods, calendar)
    looks = np.arange(2 * WEEK - 1, len(calendar.days))
    levels = boundary_alpha(alpha / (2 * daily.n.shape[1] + 2), looks)
    by_chance = np.array([[-NormalDist().inv_cdf(level)] for level in levels])
    has_moved = np.zeros(len(looks), bool)
    for sums in (daily, daily.pooled(len(daily.n))):
        ends, change, error = sums.weeks_apart()
        least = np.maximum(abs(change) - _DRIFT_ERRORS * error, 0)
        before = sums.calendar.level(np.nan_to_num(sums.means(0, WEEK)))
        has_moved |= (matters(least, before) & (abs(change) > by_chance * error)).any(axis=1)
    for look, end in zip(looks[has_moved].tolist(), ends[has_moved], strict=True):
        # The records must prove it too. As two periods with no dates, they are tested alone.
        start = look + 1 - WEEK
        worst, best = (
            replace(
                side, mass=np.array([side.mass[:end].sum(axis=0), side.mass[start : look + 1].sum(axis=0)])
            )
            for side in (periods.worst, periods.best)
        )
        undated = replace(calendar, days=np.full(2, np.nan), fit_end=None)
        for found in find_changes(Sample(worst, best), undated, alpha, matters, pooled=True):
            return replace(found, first_alarm=look, start=start, end=look)
    return None


def _earliest(apart: Change | None, together: Change | None, n: Floats) -> Found | None:
    """The change that daily runs would have found first, with all that both tests came to show of it."""
    if not together or (apart and apart.first_alarm < together.start):
        return Found(**vars(apart)) if apart else None
    overall = float(together.differences[0])
    if not apart or together.first_alarm < apart.start:
        return Found(**vars(together), overall=overall)
    traffic = n[apart.start : apart.end + 1].sum(axis=0)
    explained = ratio(traffic[apart.series] @ apart.differences[apart.series], traffic.sum())
    whole = ratio(traffic @ apart.differences, traffic.sum())
    is_explained = len(apart.series) == len(traffic) or abs(whole - explained) < abs(whole) / 4
    first_alarm = min(apart.first_alarm, together.first_alarm)
    unexplained = None if is_explained else float(whole)
    return replace(Found(**vars(apart)), first_alarm=first_alarm, overall=unexplained)


def _with_lasting(changes: list[Found], daily: DailySums) -> list[Found]:
    """Changes within a week of each other did not last if all that moved then came over half way back."""
    days, edges = daily.calendar.days, [0, *(change.start for change in changes), len(daily.n)]
    judged: list[Found] = []
    while (first := len(judged)) < len(changes):
        last = first
        while last + 1 < len(changes) and days[changes[last + 1].start] - days[changes[first].start] <= WEEK:
            last += 1
        before, after = edges[first : first + 2], edges[last + 1 : last + 3]
        episode = changes[first : last + 1]
        if all(_is_undone(change, daily, before, after) for change in episode):
            judged += [replace(change, lasted=False) for change in episode]
        else:
            judged.append(changes[first])
    return judged


def _is_undone(change: Found, daily: DailySums, before: list[int], after: list[int]) -> bool:
    def left(sums: DailySums) -> Floats:
        return np.abs(sums.means(*after) - sums.means(*before))

    if change.overall is not None:
        return bool(left(daily.pooled(before[1]))[0] < abs(change.overall) / 2)
    return bool((left(daily)[change.series] < np.abs(change.differences[change.series]) / 2).all())


def find_pooled_change(
    periods: Sample, alpha: float, matters: Matters | None = None, calendar: Calendar | None = None
) -> Change | None:
    """The scan for a change that is spread over many series, each too small to show it alone.

    At a boundary, each series is thinned on both sides to the same mass, so a shift between series cannot look like
    a change. The mix differs from look to look, so each stretch has its own share of its boundary's error level.
    """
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
