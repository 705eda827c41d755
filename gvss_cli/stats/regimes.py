"""The test for change over time: every proven change in a log, and whether each lasted."""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from gvss_cli.stats.days import WEEK, Calendar, DailySums
from gvss_cli.stats.histogram import Floats, Sample, ratio
from gvss_cli.stats.pooled_scan import find_pooled_change
from gvss_cli.stats.scan import Change, Matters, boundary_alpha, find_change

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
    """The first week that is proven beyond the margin from where the log, or the fit, began."""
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
