"""Pairs and matched sets: some scores of each version, taken under like conditions."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from gvss_cli.stats.histogram import PAIR_EDGES, Floats, Histogram, Sample, ratio

Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]

_GROUP = 32


@dataclass(frozen=True)
class Rows:
    """Both versions' scores, by cell and then by time. An unknown score is 0 in `worst` and 1 in `best`.

    A row is one request or, under a unit, the mean of the requests that one unit made at about one time.
    """

    cell: Ints
    is_new: Flags
    # In days since 1970.
    time: Floats
    worst: Floats
    best: Floats
    # A unit that is in several cells counts toward the overall in one of them.
    is_overall: Flags
    # A column for each rater: how much more of the score is theirs than usual.
    raters: Floats
    # Under a unit: whose the row is, and how many requests it stands for.
    unit: Ints
    weight: Floats

    @property
    def middle(self) -> Floats:
        return (self.worst + self.best) / 2

    def known(self) -> "Rows":
        """The rows whose scores are known."""
        rows = self[self.best - self.worst < 1 - 1e-9]
        scores = rows.worst / (1 - rows.best + rows.worst)
        return replace(rows, worst=scores, best=scores)

    def at_worst(self) -> "Rows":
        return replace(self, best=self.worst)

    def __getitem__(self, keep: Flags | Ints) -> "Rows":
        return Rows(*(getattr(self, item.name)[keep] for item in fields(self)))

    @property
    def switches(self) -> int:
        """How often the next row in a cell is of the other version."""
        return int(((self.is_new[1:] != self.is_new[:-1]) & (self.cell[1:] == self.cell[:-1])).sum())


@dataclass(frozen=True)
class Means:
    """One version's mean in each set. `size` is the set's weight in an estimate, which counts all units alike."""

    worst: Floats
    best: Floats
    size: Floats


@dataclass(frozen=True)
class Sets:
    cell: Ints
    weight: Floats
    old: Means
    new: Means
    # The share of the set that the candidate never ran. Both versions count as unknown there.
    absent: Floats
    # The time of the candidate's rows in the set.
    time: Floats
    # The candidate's raters minus the baseline's.
    raters: Floats

    def first(self, count: int) -> "Sets":
        return _mapped(lambda values: values[:count], self)

    def followed_by(self, others: "Sets") -> "Sets":
        return _mapped(lambda *both: np.concatenate(both), self, others)

    def histograms(self, row: Ints, rows: int, mass: Floats, kept: Floats | float = 1.0) -> Sample:
        """Histograms of (candidate - kept x baseline + 1) / 2, with each set's mass in its row."""
        worst, best = (
            Histogram.of((new - kept * old + 1) / 2, mass, PAIR_EDGES, sample=row, samples=rows)
            for new, old in ((self.new.worst, self.old.best), (self.new.best, self.old.worst))
        )
        return Sample(worst, best)

    def merged(self, group: Ints) -> "Sets":
        """One set for each group, which takes the cell of one of its members."""
        _, first, slot = np.unique(group, return_index=True, return_inverse=True)
        total, ones = np.bincount(slot, self.weight), np.ones(len(first))

        def mean(values: Floats) -> Floats:
            return _sums(slot, values, self.weight / total[slot], len(first))

        old, new = (Means(mean(side.worst), mean(side.best), ones) for side in (self.old, self.new))
        weight = total / np.bincount(slot)
        return Sets(self.cell[first], weight, old, new, mean(self.absent), mean(self.time), mean(self.raters))


_Arrays = TypeVar("_Arrays", Sets, Means)


def neighbours(rows: Rows) -> Ints:
    """Groups of consecutive rows in a cell. Within one, which row got which version is chance."""
    is_first = ranks(rows.cell) % _GROUP == 0
    return np.asarray(np.cumsum(is_first) - 1)


def matched_sets(rows: Rows, group: Ints) -> tuple[Sets, Floats]:
    """A group gives as many sets as its rarer version has rows, and its other rows are shared among them.

    Also gives each row's weight in the sum of its version's means; 0 where its group lacks a version.
    """
    sizes = _group_sizes(rows, group)
    counts = sizes.min(axis=1)
    starts, total, influence = np.cumsum(counts) - counts, int(counts.sum()), np.zeros(len(group))
    sides = []
    for is_new in (0, 1):
        own = np.flatnonzero((rows.is_new == is_new) & (counts[group] > 0))
        own = own[np.argsort(group[own], kind="stable")]
        count, size = counts[group[own]], sizes[group[own], is_new]
        slot = starts[group[own]] + ranks(group[own]) * count // size
        influence[own], share = count / size, 1 / np.bincount(slot)[slot]
        worst, best, time, raters, cell = (
            _sums(slot, values[own], share, total)
            for values in (rows.worst, rows.best, rows.time, rows.raters, rows.cell)
        )
        sides.append((Means(worst, best, np.bincount(slot, influence[own], total).astype(float)), raters))
    (old, old_raters), (new, new_raters) = sides
    cells = np.round(cell).astype(np.intp)
    return Sets(cells, np.ones(total), old, new, np.zeros(total), time, new_raters - old_raters), influence


def matched_units(rows: Rows, group: Ints) -> tuple[Sets, Floats]:
    """As `matched_sets`, but each unit's rows in a cell are averaged first, and count once.

    Only rows whose group has both versions count. Averaging erases time, so use `unlike_times` to put that right.
    """
    is_matched = _group_sizes(rows, group).min(axis=1)[group] > 0
    own, influence = rows[is_matched], np.zeros(len(group))
    unit = np.unique(own.unit, return_inverse=True)[1]
    key = 2 * (own.cell * (unit.max(initial=0) + 1) + unit) + own.is_new
    _, first, slot = np.unique(key, return_index=True, return_inverse=True)
    share = own.weight / np.bincount(slot, own.weight)[slot]
    worst, best, raters = (
        _sums(slot, values, share, len(first)) for values in (own.worst, own.best, own.raters)
    )
    sets, of_units = matched_sets(replace(own[first], worst=worst, best=best, raters=raters), own.cell[first])
    influence[is_matched] = share * of_units[slot]
    return sets, influence


def unlike_times(rows: Rows, group: Ints, influence: Floats, part: Ints, parts: int) -> tuple[Floats, Floats]:
    """For each part, what to add to its difference because the versions' units came at other times, and its error.

    The sum is that of measuring each row against the baseline's mean in its group.
    """
    groups, is_old = group.max(initial=0) + 1, (~rows.is_new).astype(float)
    usual = row_means(rows.middle, group, groups, is_old)[group]
    signed, total = influence * (2 * rows.is_new - 1), np.bincount(part, influence * rows.is_new, parts)
    # Where a group has more of the candidate's weight, the baseline's units there count for that much more.
    surplus = ratio(np.bincount(group, signed, groups), np.bincount(group, is_old, groups))[group] * is_old
    unit = np.unique(rows.unit, return_inverse=True)[1]
    keys, slot = np.unique(unit * parts + part, return_inverse=True)
    squares = np.bincount(keys % parts, np.bincount(slot, surplus * (rows.middle - usual)) ** 2, parts)
    return ratio(-np.bincount(part, signed * usual, parts), total), ratio(np.sqrt(squares), total)


def row_means(values: Floats, row: Ints, rows: int, weight: Floats) -> Floats:
    """The weighted mean of `values`, or of each of its columns, in each row; 0 in an empty one."""
    return _sums(row, values, ratio(weight, np.bincount(row, weight, rows)[row]), rows)


def _mapped(change: Callable[..., np.ndarray], *alike: _Arrays) -> _Arrays:
    """A new object, in which each field is `change` of that field of all of `alike`."""
    parts = ([getattr(one, item.name) for one in alike] for item in fields(alike[0]))
    changed: list[Any] = [
        _mapped(change, *part) if isinstance(part[0], Means) else change(*part) for part in parts
    ]
    return type(alike[0])(*changed)


def _sums(slot: Ints, values: NDArray[np.generic], weight: Floats, slots: int) -> Floats:
    if values.ndim == 1:
        return np.bincount(slot, values * weight, slots).astype(float)  # type: ignore[operator]
    return np.reshape([_sums(slot, column, weight, slots) for column in values.T], (values.shape[1], slots)).T


def _group_sizes(rows: Rows, group: Ints) -> Ints:
    """A column for each version."""
    return np.bincount(2 * group + rows.is_new, minlength=2 * (group.max(initial=0) + 1)).reshape(-1, 2)


def ranks(ordered: Ints) -> Ints:
    """Each entry's place among its equals."""
    counts = np.bincount(ordered)
    return np.asarray(np.arange(len(ordered)) - (np.cumsum(counts) - counts)[ordered])
