"""The one model of days: whether a stretch of them differs from another by more than days differ anyway.

Records of one day share its prompts, users and load, so many records do not make a day typical. This is a
t test on daily means, with the variance, the weekdays' levels and the correlation between neighbouring days
all taken from before the boundary. A young log has shown none of those, so each starts from an assumed value
that counts for a few days. Unlike the test on records, it is approximate: daily means are taken to be normal.

It learns from the 16 weeks before the boundary. Days that are alike count as fewer days. Weekdays get their own levels
after three weeks; until then a weekend's dip counts as variation. A young log whose days vary several times as much as
is assumed can raise a false alarm.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gvss_cli.stats.histogram import Floats, Sample, ratio

Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]

WEEK = 7
_REMEMBERED_DAYS = 16 * WEEK
_WEEKS_FOR_WEEKDAYS = 3
# A day's effect is assumed to have this standard deviation in log odds: 0.02 at a mean of 0.7.
_ASSUMED_SPREAD = 0.1
_ASSUMED_CORRELATION = 0.3
_ASSUMED_DAYS = 10
_MOST_CORRELATION = 0.9
_TREND_ERRORS = 2
_EDGE = 1e-9


@dataclass(frozen=True)
class Calendar:
    """What is known of the periods besides their scores."""

    # Each period's number of days since any fixed day; NaN for undated records.
    days: Floats
    # The first period that a model was not fitted on.
    fit_end: int | None = None
    # A series' mean stands for the score `mean * scale + offset`.
    scale: float = 1.0
    offsets: Floats | float = 0.0

    @classmethod
    def daily(cls, count: int) -> "Calendar":
        return cls(np.arange(count, dtype=float))

    def since(self, first: int) -> "Calendar":
        fit_end = self.fit_end - first if self.fit_end is not None and self.fit_end > first else None
        return replace(self, days=self.days[first:], fit_end=fit_end)

    def level(self, means: Floats) -> Floats:
        return np.asarray(np.clip(means * self.scale + self.offsets, 0, 1))


@dataclass(frozen=True)
class DailySums:
    """The count of known scores, their sum, and their squared distances from their mean, by period and series."""

    n: Floats
    sums: Floats
    scatter: Floats
    calendar: Calendar

    @classmethod
    def of(cls, periods: Sample, calendar: Calendar) -> "DailySums":
        worst, best = (side.mass @ side.points for side in (periods.worst, periods.best))
        known = periods.worst.n - (best - worst)
        n = np.where(known > _EDGE, known, 0)
        return cls(n, worst, periods.worst.mass @ periods.worst.points**2 - ratio(worst**2, n), calendar)

    def means(self, start: int, stop: int) -> Floats:
        """NaN for a series with no known score in those periods."""
        return ratio(self.sums[start:stop].sum(axis=0), self.n[start:stop].sum(axis=0), np.nan)

    def pooled(self, start: int) -> "DailySums":
        """One series, which a shift in the mix cannot move: each score counts against its own series' mean
        before `start`, and series with no such mean are left out."""
        before, means = self.n[:start].sum(axis=0), np.nan_to_num(self.means(0, start))
        n, sums = self.n * (before > 0), self.sums * (before > 0)
        usual = ratio((before * means).sum(), before.sum())
        offset = ratio((before * self.calendar.offsets).sum(), before.sum())
        return DailySums(
            n.sum(axis=1, keepdims=True),
            (sums + n * (usual - means)).sum(axis=1, keepdims=True),
            (self.scatter * (before > 0)).sum(axis=1, keepdims=True),
            replace(self.calendar, offsets=float(offset)),
        )

    def chance(self, start: int, ends: Indices, series: Indices, rose: Flags) -> Floats:
        """For each stretch `start`..end of a series, the chance that ordinary days would move so far that way.

        It is 0 where there are no days to judge by: a side is undated, or both lie within one day.
        """
        from scipy.special import stdtr

        days = self.calendar.days
        past = np.flatnonzero(~np.isnan(days[:start]))[-_REMEMBERED_DAYS:]
        if not past.size:
            return np.zeros(len(ends))
        columns, column = np.unique(series, return_inverse=True)
        level = self.calendar.level(np.nan_to_num(self.means(0, start)))[columns]
        assumed = _assumed_variance(level) / self.calendar.scale**2
        before = np.ix_(past, columns)
        history = _History(self.n[before], self.sums[before], self.scatter[before], days[past], assumed)

        since = slice(start, ends.max() + 1)
        n, weekdays = self.n[since, columns], _weekdays(days[since])

        def total(by_day: Floats) -> Floats:
            return np.asarray(by_day.cumsum(axis=0)[ends - start, ..., column])

        count = total(n)
        change = ratio(total(self.sums[since, columns] - n * (weekdays @ history.expected)), count)
        length = ratio(count**2, total(n**2), 1)
        mix = ratio(total(weekdays[..., None] * n[:, None]), count[:, None])
        variance = history.variance_of_change(column, length, mix)
        # A day with less than the usual traffic, such as today, may hold only its better or worse hours.
        missing = np.maximum(1 - ratio(self.n[since].sum(axis=1), self.n[past].sum(axis=1).mean()), 0)
        variance += assumed[column] * ratio(total((n * missing[:, None]) ** 2), count**2)
        score = np.where(rose, change, -change) / np.sqrt(np.maximum(variance, _EDGE**2))
        has_days = ~np.isnan(days[ends]) & ((days[ends] != days[past[0]]) | (np.ptp(days[past]) > 0))
        return np.where(has_days, stdtr(history.freedom[column], -score), 0)

    def weeks_apart(self) -> tuple[Indices, Floats, Floats]:
        """For each week that can be compared: where the days that it is set against end, its change, and the error.

        Those are the first seven days, or the days of a fit. Weeks are in the order of their last days, from day 14.
        A slow trend would pass for days that vary and are alike, so the noise comes from successive differences.
        """
        stops = np.arange(2 * WEEK, len(self.n) + 1)
        ends = np.minimum(max(WEEK, self.calendar.fit_end or 0), stops - WEEK)

        def over(values: Floats, first: Indices | int, stop: Indices) -> Floats:
            totals = running(values)
            return np.asarray(totals[stop] - totals[first])

        sides = (np.zeros_like(ends), ends), (stops - WEEK, stops)
        n = [over(self.n, *side) for side in sides]
        before, after = (ratio(over(self.sums, *side), own) for side, own in zip(sides, n, strict=True))
        lengths = [ratio(own**2, over(self.n**2, *side), 1) for side, own in zip(sides, n, strict=True)]
        weights = ratio(2 * self.n[1:] * self.n[:-1], self.n[1:] + self.n[:-1])
        squares = over(weights * np.diff(ratio(self.sums, self.n), axis=0) ** 2, 0, stops - 1)
        shown = ratio(squares, 2 * (1 - _ASSUMED_CORRELATION) * over(weights, 0, stops - 1))
        assumed = _assumed_variance(self.calendar.level(before)) / self.calendar.scale**2
        days = over(np.sign(weights), 0, stops - 1)
        variance = np.maximum(shown, (days * shown + _ASSUMED_DAYS * assumed) / (days + _ASSUMED_DAYS))
        variance *= sum(variance_of_mean(length, np.array(_ASSUMED_CORRELATION)) for length in lengths)
        return ends, (after - before) * (n[0] * n[1] > 0), np.sqrt(variance)


def days_error(baseline: DailySums, level: Floats, weights: tuple[Floats, Floats]) -> Floats:
    """The error that good and bad days put on a difference between two versions that ran on other days.

    `level` is each series' mean score, and `weights` say how much each day counts for either version.
    """
    history = _History(
        baseline.n, baseline.sums, baseline.scatter, baseline.calendar.days, _assumed_variance(level)
    )
    lengths = (ratio(side.sum(axis=0) ** 2, (side**2).sum(axis=0), 1) for side in weights)
    # The bound on records allows for sampling noise already.
    variance = np.maximum(history.variance - history.sampling, 0)
    of_means = sum(variance_of_mean(length, history.correlation) for length in lengths)
    return np.asarray(np.sqrt(variance * of_means))


def days_trend(baseline: DailySums, times: Floats) -> tuple[Floats, Floats]:
    """Each series' slope and its standard error; both 0 unless the slope stands out among the days' noise.

    `times` are the days' places, less their mean.
    """
    n, means = baseline.n, ratio(baseline.sums, baseline.n)
    spread = (n * times**2).sum(axis=0)
    slope = ratio((baseline.sums * times).sum(axis=0), spread)
    left, days = (n * (means - slope * times) ** 2).sum(axis=0), (n > 0).sum(axis=0)
    noise = np.maximum(
        ratio(left, np.maximum(days - 2, 0)), ratio(baseline.scatter.sum(axis=0), n.sum(axis=0))
    )
    error = np.sqrt(ratio(noise, spread))
    stands_out = (days > 2) & (abs(slope) > _TREND_ERRORS * error)
    return slope * stands_out, error * stands_out


class _History:
    """What the days before a boundary say of each series. A day counts by its share of the records."""

    def __init__(self, n: Floats, sums: Floats, scatter: Floats, days: Floats, assumed: Floats) -> None:
        weekdays, count = _weekdays(days), (n > 0).sum(axis=0)
        by_weekday = weekdays.T @ n
        seen = (by_weekday > 0).sum(axis=0)
        self.has_own_mean = (by_weekday > 0) & (count >= _WEEKS_FOR_WEEKDAYS * seen)
        overall = ratio(sums.sum(axis=0), n.sum(axis=0))
        self.expected = np.where(self.has_own_mean, ratio(weekdays.T @ sums, by_weekday), overall)
        self.length = ratio(n.sum(axis=0) ** 2, (n**2).sum(axis=0), 1)
        self.weekday_length = ratio(by_weekday**2, weekdays.T @ n**2, 1)

        residuals = (ratio(sums, n) - weekdays @ self.expected) * np.sqrt(ratio(n * count, n.sum(axis=0)))
        squares = (residuals**2).sum(axis=0)
        own_freedom = np.maximum(count - np.maximum(self.has_own_mean.sum(axis=0), 1), 0)
        # Once there are days to compare, they are expected to show sampling noise as well.
        self.sampling = ratio(scatter.sum(axis=0) * count, n.sum(axis=0) ** 2) * (own_freedom > 0)
        blended = (squares + _ASSUMED_DAYS * (assumed + self.sampling)) / (own_freedom + _ASSUMED_DAYS)
        self.variance = np.maximum(blended, ratio(squares, own_freedom))
        measured = ratio((residuals[1:] * residuals[:-1]).sum(axis=0), squares)
        # Measured against their own mean, days look less alike than they are, by about (1 + 3r) / days.
        shown = own_freedom * measured + (1 + 3 * measured) * (own_freedom > 0)
        correlation = (shown + _ASSUMED_DAYS * _ASSUMED_CORRELATION) / (own_freedom + _ASSUMED_DAYS)
        self.correlation = np.clip(correlation, 0, _MOST_CORRELATION)
        # Days that are alike also say less about the variance.
        self.freedom = _ASSUMED_DAYS + own_freedom * (1 - self.correlation**2) / (1 + self.correlation**2)

    def variance_of_change(self, column: Indices, length: Floats, mix: Floats) -> Floats:
        """Of a mean over `length` later days, with this mix of weekdays, minus what was expected of them."""
        correlation, before = self.correlation[column], self.length[column]
        own = mix * self.has_own_mean.T[column]
        by_weekday = (own**2 / self.weekday_length.T[column]).sum(axis=1)
        of_expected = np.maximum(by_weekday - 1 / before, 0) + variance_of_mean(before, correlation)
        return np.asarray(self.variance[column] * (variance_of_mean(length, correlation) + of_expected))


def running(by_period: Floats) -> Floats:
    """The total before each period, and then that of them all."""
    return np.concatenate([np.zeros_like(by_period[:1]), by_period.cumsum(axis=0)])


def variance_of_mean(days: Floats, correlation: Floats) -> Floats:
    """Of consecutive days that each have variance 1, and whose correlation fades by this factor a day."""
    lost = 2 * correlation * (1 - correlation**days) / (days * (1 - correlation) ** 2)
    return np.asarray(((1 + correlation) / (1 - correlation) - lost) / days)


def _assumed_variance(level: Floats) -> Floats:
    return np.asarray((_ASSUMED_SPREAD * level * (1 - level)) ** 2)


def _weekdays(days: Floats) -> Floats:
    """A row for each day, with a 1 at its weekday."""
    return np.asarray(np.eye(WEEK)[np.nan_to_num(days).astype(int) % WEEK])
