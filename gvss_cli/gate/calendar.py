"""Versions that never ran together: like times of the week, and how much one day differs from the next."""

from statistics import NormalDist

import numpy as np

from gvss_cli.stats.histogram import Floats, ratio
from gvss_cli.stats.matched_sets import Flags, Ints, Units, row_means
from gvss_cli.stats.normal import t_quantile

_PARTS_OF_A_DAY = 4
_SLOTS = 7 * _PARTS_OF_A_DAY
# A calendar will do for a cell if the baseline ran in the slots of this share of the candidate's units,
# and if it leaves this share of the sets that there would be without one.
_COVERED, _SETS_LEFT = 0.8, 0.2
_TAIL = 0.025


def like_times(units: Units, cells: int) -> tuple[Ints, Flags]:
    """Groups by cell, weekday and part of the day, or by as much of that as each cell's baseline covers.

    Also says which units are on a weekend that is kept apart from the working week.
    """
    weekday, part = (units.time.astype(np.intp) + 3) % 7, _part_of_day(units)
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
        old, new = _counts(units, calendar, cells)
        covers = (new * (old > 0)).sum(axis=1) >= _COVERED * new.sum(axis=1)
        leaves = np.minimum(old, new).sum(axis=1) >= _SETS_LEFT * np.minimum(old.sum(axis=1), new.sum(axis=1))
        chosen = is_open & covers & leaves
        slot, is_open = np.where(chosen[units.cell], calendar, slot), is_open & ~chosen
        is_apart |= chosen & (calendar is not part)
        if not is_open.any():
            break
    # The candidate's units in a slot that the baseline lacks join its busiest one, so that none is dropped.
    old = _counts(units, slot, cells)[0]
    slot = np.where(old[units.cell, slot] > 0, slot, old.argmax(axis=1)[units.cell])
    return units.cell * _SLOTS + slot, weekend & is_apart[units.cell]


def day_errors(units: Units, weekend: Flags, influence: Floats, row: Ints, rows: int) -> Floats:
    """For each row, the error that whole days' ups and downs put on the difference: a standard deviation.

    A day's own variance is the baseline's between days, beyond what sampling explains, as in a one-way ANOVA.
    """
    day = (units.time.astype(np.intp) - int(units.time.min(initial=2**31))).clip(min=0)
    day = np.cumsum(np.bincount(day) > 0)[day] - 1
    days = int(day.max(initial=0)) + 1
    place = row * days + day

    def by_day(values: Floats | Flags) -> Floats:
        return np.bincount(place, values, rows * days).reshape(rows, days).astype(float)

    known = (~units.is_new & (units.best - units.worst < 1e-9)).astype(float)
    usual = (units.cell * _PARTS_OF_A_DAY + _part_of_day(units)) * 2 + weekend
    residual = known * (units.worst - row_means(units.worst, usual, usual.max(initial=0) + 1, known)[usual])
    n, squares = by_day(known), by_day(residual**2).sum(axis=1)
    total, seen, between = n.sum(axis=1), (n > 0).sum(axis=1), ratio(by_day(residual) ** 2, n).sum(axis=1)
    degrees = seen - by_day(known * weekend).any(axis=1) - by_day(known * ~weekend).any(axis=1)
    excess = ratio(between, degrees) - ratio(squares - between, total - seen)
    variance = np.maximum(ratio(excess * (seen - 1), total - ratio((n**2).sum(axis=1), total)), 0) * (
        degrees > 0
    )
    if not variance.any():
        return np.zeros(rows)
    lean = ratio(
        by_day(influence * (2 * units.is_new - 1)), by_day(influence * units.is_new).sum(axis=1)[:, None]
    )
    # The variance is itself estimated, often from few days.
    doubt = t_quantile(_TAIL, np.maximum(degrees, 2)) / -NormalDist().inv_cdf(_TAIL)
    return np.asarray(doubt * np.sqrt(variance * (lean**2).sum(axis=1)))


def _part_of_day(units: Units) -> Ints:
    return (units.time * _PARTS_OF_A_DAY).astype(np.intp) % _PARTS_OF_A_DAY


def _counts(units: Units, slot: Ints, cells: int) -> Ints:
    """By version, cell and slot."""
    place = (units.is_new * cells + units.cell) * _SLOTS + slot
    return np.bincount(place, minlength=2 * cells * _SLOTS).reshape(2, cells, _SLOTS)
