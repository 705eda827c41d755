"""Versions that never ran together: like times of the week, and how much one day differs from the next."""

import numpy as np

from gvss_cli.stats.days import Calendar, DailySums, days_error, days_trend
from gvss_cli.stats.histogram import Floats, ratio
from gvss_cli.stats.matched_sets import Flags, Ints, Rows, row_means

_PARTS_OF_A_DAY = 4
_SLOTS = 7 * _PARTS_OF_A_DAY
# A calendar will do for a cell if the baseline ran in the slots of this share of the candidate's rows,
# and if it leaves this share of the sets that there would be without one.
_COVERED, _SETS_LEFT = 0.8, 0.2


def like_times(rows: Rows, cells: int) -> tuple[Ints, Flags]:
    """Groups by cell, weekday and part of the day, or by as much of that as each cell's baseline covers.

    Also says which rows are on a weekend that is kept apart from the working week.
    """
    weekday, part = (rows.time.astype(np.intp) + 3) % 7, _part_of_day(rows)
    weekend = weekday >= 5
    calendars = [
        weekday * _PARTS_OF_A_DAY + part,
        weekday,
        weekend * _PARTS_OF_A_DAY + part,
        weekend * 1,
        part,
    ]
    slot, is_apart, is_open = np.zeros_like(part), np.zeros(cells, bool), np.ones(cells, bool)
    for calendar in calendars:
        old, new = _counts(rows, calendar, cells)
        covers = (new * (old > 0)).sum(axis=1) >= _COVERED * new.sum(axis=1)
        leaves = np.minimum(old, new).sum(axis=1) >= _SETS_LEFT * np.minimum(old.sum(axis=1), new.sum(axis=1))
        chosen = is_open & covers & leaves
        slot, is_open = np.where(chosen[rows.cell], calendar, slot), is_open & ~chosen
        is_apart |= chosen & (calendar is not part)
        if not is_open.any():
            break
    # The candidate's rows in a slot that the baseline lacks join its busiest one, so that none is dropped.
    old = _counts(rows, slot, cells)[0]
    slot = np.where(old[rows.cell, slot] > 0, slot, old.argmax(axis=1)[rows.cell])
    return rows.cell * _SLOTS + slot, weekend & is_apart[rows.cell]


def day_effects(
    rows: Rows, weekend: Flags, influence: Floats, part: Ints, parts: int
) -> tuple[Floats, Floats]:
    """For each part: the error that whole days put on its difference, and what the baseline's trend explains."""
    number = np.floor(rows.time).astype(np.intp)
    number -= (first := number.min(initial=2**31))
    is_seen = np.bincount(number, minlength=1) > 0
    days, place = np.flatnonzero(is_seen) + first, (np.cumsum(is_seen)[number] - 1) * parts + part

    def by_day(values: Floats) -> Floats:
        return np.bincount(place, values, len(days) * parts).reshape(len(days), parts).astype(float)

    known = (~rows.is_new & (rows.best - rows.worst < 1e-9)).astype(float)
    slot = (rows.cell * _PARTS_OF_A_DAY + _part_of_day(rows)) * 2 + weekend
    score, time = (
        known * (values - row_means(values, slot, slot.max(initial=0) + 1, known)[slot])
        for values in (rows.worst, number.astype(float))
    )
    n, sums = by_day(known), by_day(score)
    baseline = DailySums(n, sums, by_day(score**2) - ratio(sums**2, n), Calendar(days.astype(float)))
    old, new = by_day(influence * ~rows.is_new), by_day(influence * rows.is_new)
    error = days_error(baseline, row_means(rows.worst, part, parts, known), (old, new))
    slope, slope_error = days_trend(baseline, ratio(by_day(time), n))
    apart = ratio(days @ new, new.sum(axis=0)) - ratio(days @ old, old.sum(axis=0))
    return np.hypot(error, slope_error * apart), slope * apart


def _part_of_day(rows: Rows) -> Ints:
    return (rows.time * _PARTS_OF_A_DAY).astype(np.intp) % _PARTS_OF_A_DAY


def _counts(rows: Rows, slot: Ints, cells: int) -> Ints:
    """By version, cell and slot."""
    place = (rows.is_new * cells + rows.cell) * _SLOTS + slot
    return np.bincount(place, minlength=2 * cells * _SLOTS).reshape(2, cells, _SLOTS)
