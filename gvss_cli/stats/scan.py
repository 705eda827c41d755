"""The scan for a change at an unknown time, over histograms for consecutive calendar periods.

At each boundary between periods, everything before it is tested against what followed, by the anytime
two-sample bound, so one error level covers every later look. The k-th boundary's share of alpha is a term
of a fixed series that sums to 1, and is split among the series that had records by then. Neither depends on
when the scan runs: if no mean ever changes, the chance of ever raising an alarm is at most alpha.

That share is 180 / ((179 + k)(180 + k)). The scan replays each day's look, so one run gives the first alarm that a
run at every midnight would have given. The day that it names is the likeliest one, and has no interval.

The stretch must also stand out among the days before it (days.py), which can only remove alarms. regimes.py adds a
test of all series together and one for a slow drift, and decides whether a change lasted.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gvss_cli.stats.betting import log_wealth
from gvss_cli.stats.days import Calendar, DailySums, Flags, Indices, running
from gvss_cli.stats.histogram import Floats, Histogram, Sample, ratio

PERIOD_SECONDS = 86_400

# Half of alpha goes to this many first boundaries.
_MEDIAN_BOUNDARY = 180
# A boundary is tested on each of the ten days after it, and then at distances that grow by a fifth.
_DISTANCES = np.unique(np.concatenate([np.arange(1, 11), np.round(10 * 1.2 ** np.arange(60))])).astype(int)
_BOUNDARIES_AT_ONCE = 32
_BISECTIONS = 30
_EDGE = 1e-9

# Takes estimated differences and the mean scores before them, with the series on the last axis, and says which
# are large enough to matter.
Matters = Callable[[Floats, Floats], Flags]


@dataclass(frozen=True)
class Change:
    """Periods are indices into the histograms. The change is likeliest at the start of period `start`."""

    first_alarm: int
    start: int
    # The last period of the stretch that shows it most clearly.
    end: int
    # The series proven to have changed, and every series' mean in start..end minus its mean before.
    series: list[int]
    differences: Floats


def boundary_alpha(alpha: float, boundary: Indices | int) -> Floats:
    """The error level of the boundary at the start of this period; 1 is the first."""
    place = _MEDIAN_BOUNDARY + np.asarray(boundary, dtype=float)
    return np.asarray(alpha * _MEDIAN_BOUNDARY / ((place - 1) * place))


def records_alpha(alpha: float, starts: Indices, fit_end: int | None) -> Floats:
    """The error level of each boundary in the test on records. The end of a fit takes half."""
    if fit_end is None:
        return boundary_alpha(alpha, starts)
    return np.asarray((boundary_alpha(alpha, starts) + alpha * (starts == fit_end)) / 2)


def days_alpha(alpha: float, start: int, ends: Indices, fit_end: int | None) -> Floats:
    """The error level of each stretch in the test on days: its boundary's, shared over the looks after it.

    A model may be refitted every day, so here the end of a fit gets more only while the log is young.
    """
    level = max(float(boundary_alpha(alpha, start)), alpha / (start * (start + 1)) * (start == fit_end))
    look = np.searchsorted(_DISTANCES, ends + 1 - start)
    return np.asarray(level * 3 / ((look + 3) * (look + 4)))


def stretches(
    boundaries: Indices, lengths: Indices, count: int, fit_end: int | None
) -> tuple[Indices, Indices]:
    """The first and last periods of what is tested at these boundaries. The end of a fit is tested every day."""
    ends = boundaries[:, None] + lengths - 1
    starts = np.broadcast_to(boundaries[:, None], ends.shape)
    usual = (ends < count) & (starts != fit_end)
    daily = np.arange(fit_end or 0, count if fit_end in boundaries else 0)
    return np.append(starts[usual], np.full_like(daily, fit_end or 0)), np.append(ends[usual], daily)


def find_change(
    periods: Sample, alpha: float, matters: Matters | None = None, calendar: Calendar | None = None
) -> Change | None:
    """The first change in any series' mean, either way. Masses have the shape (period, series, point).

    Give the periods that have records, oldest first, always from the same beginning. The last may be
    unfinished. `matters` can only withhold alarms, as a margin does. By default the periods are consecutive days.
    """
    count = len(periods.worst.mass)
    calendar = calendar or Calendar.daily(count)
    scan = _Scan(periods, alpha, matters, calendar)
    # The earliest look that proves a change, and the boundaries and series in which it does.
    alarm, shown = count, list[tuple[Indices, Flags]]()
    for first in range(1, count, _BOUNDARIES_AT_ONCE):
        if first > alarm:
            break
        boundaries = np.arange(first, min(first + _BOUNDARIES_AT_ONCE, count))
        starts, ends = stretches(boundaries, _DISTANCES, min(alarm + 1, count), calendar.fit_end)
        suspects = scan.suspects(starts, ends)
        for look in np.unique(ends[suspects.any(axis=1)]).tolist():
            now = ends == look
            if (proven := scan.proven(starts[now], ends[now], suspects[now])).any():
                shown = [*(shown if look == alarm else []), (starts[now], proven)]
                alarm = look
                break
    return scan.locate(alarm, *map(np.concatenate, zip(*shown, strict=True))) if shown else None


class _Scan:
    """Running totals, so that any stretch of periods is one subtraction."""

    def __init__(self, periods: Sample, alpha: float, matters: Matters | None, calendar: Calendar) -> None:
        used = periods.worst.mass.any(axis=(0, 1)) | periods.best.mass.any(axis=(0, 1))
        self.points = periods.worst.points[used]
        self.worst = running(periods.worst.mass[..., used])
        self.best = self.worst if periods.best is periods.worst else running(periods.best.mass[..., used])
        self.n = self.worst.sum(axis=-1)
        self.sums = self.worst @ self.points, self.best @ self.points
        self.squares = (self.worst + self.best) @ self.points**2 / 2
        self.alphas = alpha / (2 * np.maximum((self.n > 0).sum(axis=1), 1))
        self.thresholds = -np.log(records_alpha(1, np.arange(len(self.n)), calendar.fit_end) * self.alphas)
        self.matters, self.calendar, self.daily = matters, calendar, DailySums.of(periods, calendar)

    def contrast(self, starts: Indices, ends: Indices) -> tuple[Floats, Floats]:
        """Each series' change, as far as unknown scores cannot explain it, and its squared normal score."""
        before, total = self.n[starts], self.n[ends + 1]
        after = total - before
        old_worst, old_best = (ratio(sums[starts], before) for sums in self.sums)
        new_worst, new_best = (ratio(sums[ends + 1] - sums[starts], after) for sums in self.sums)
        change = np.maximum(new_worst - old_best, 0) - np.maximum(old_worst - new_best, 0)
        change[(before <= 0) | (after <= _EDGE)] = 0
        mean = ratio(self.sums[0][ends + 1] + self.sums[1][ends + 1], 2 * total)
        variance = np.maximum(ratio(self.squares[ends + 1], total) - mean**2, _EDGE)
        return change, ratio(change**2 * before * after, variance * total)

    def suspects(self, starts: Indices, ends: Indices) -> Flags:
        """The changes that matter, that stand out among days, and that the records may prove."""
        change, score = self.contrast(starts, ends)
        # Log wealth is near half the squared score, so this screen has a factor of 2 to spare.
        passed: Flags = score >= self.thresholds[starts, None]
        if self.matters:
            passed &= self.matters(change, self.calendar.level(ratio(self.sums[0][starts], self.n[starts])))
        for start in np.unique(starts[passed.any(axis=1)]).tolist():
            pair, series = np.nonzero(passed & (starts == start)[:, None])
            chance = self.daily.chance(start, ends[pair], series, change[pair, series] > 0)
            level = days_alpha(self.alphas[start], start, ends[pair], self.calendar.fit_end)
            passed[pair, series] = chance <= level
        return passed

    def proven(self, starts: Indices, ends: Indices, suspects: Flags) -> Flags:
        pair, series = np.nonzero(suspects)
        rose = (self.contrast(starts, ends)[0][pair, series] > 0)[:, None]
        start, stop = starts[pair], ends[pair] + 1
        old = [totals[start, series] for totals in (self.worst, self.best)]
        new = [np.maximum(t[stop, series] - t[start, series], 0) for t in (self.worst, self.best)]
        higher = Histogram(np.where(rose, new[0], old[0]), self.points)
        lower = Histogram(np.where(rose, old[1], new[1]), self.points)
        result = np.zeros_like(suspects)
        result[pair, series] = proven_higher(higher, lower, self.thresholds[start])
        return result

    def locate(self, look: int, starts: Indices, proven: Flags) -> Change:
        """Move the stretch's two ends in turn to where the changed series differ most."""
        changed = proven.any(axis=0)
        start, end = int(starts[proven.sum(axis=1).argmax()]), look
        every_start, every_end = np.arange(1, look + 1), np.arange(look, len(self.n) - 1)
        for _ in range(2):
            by_end = self.contrast(np.full_like(every_end, start), every_end)[1]
            end = int(every_end[by_end[:, changed].sum(axis=1).argmax()])
            by_start = self.contrast(every_start, np.full_like(every_start, end))[1]
            start = int(every_start[by_start[:, changed].sum(axis=1).argmax()])
            stretch = np.array([start]), np.array([end])
            changed = changed | self.proven(*stretch, self.suspects(*stretch))[0]
        return Change(look, start, end, np.flatnonzero(changed).tolist(), self.contrast(*stretch)[0][0])


def proven_higher(higher: Histogram, lower: Histogram, threshold: Floats) -> Flags:
    """Whether the two samples' joint log wealth reaches `threshold` against every mean they might share.

    It is convex in that mean, so bisection finds its least value; a row leaves at its first shortfall.
    """
    alive = np.arange(len(threshold))
    low, high = np.full(len(alive), _EDGE), np.full(len(alive), 1 - _EDGE)
    pooled = Histogram(higher.mass + lower.mass, higher.points).mean
    mean = np.clip(pooled, low, high)
    for _ in range(_BISECTIONS):
        above, above_slope = log_wealth(higher.mass[alive], higher.points, mean)
        below, below_slope = log_wealth(lower.mass[alive], 1 - lower.points, 1 - mean)
        falling = above_slope < below_slope
        kept = above + below >= threshold[alive]
        low, high = np.where(falling, mean, low), np.where(falling, high, mean)
        alive, low, high = alive[kept], low[kept], high[kept]
        if not alive.size:
            break
        mean = (low + high) / 2
    return np.isin(np.arange(len(threshold)), alive)
