"""Pairs and matched sets: some scores of each version, taken under like conditions."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from gvss_cli.stats.histogram import PAIR_EDGES, Floats, Histogram, Sample, ratio

Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]

_GROUP = 32


@dataclass(frozen=True)
class Units:
    """Both versions' units, by cell and then by time. An unknown score is 0 in `worst` and 1 in `best`."""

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

    def __getitem__(self, keep: Flags) -> "Units":
        return Units(*(getattr(self, item.name)[keep] for item in fields(self)))

    @property
    def switches(self) -> int:
        """How often the next unit in a cell is of the other version."""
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
    # The candidate's.
    time: Floats
    # The candidate's raters minus the baseline's.
    raters: Floats

    def first(self, count: int) -> "Sets":
        return _mapped(lambda values: values[:count], self)

    def followed_by(self, others: "Sets") -> "Sets":
        return _mapped(lambda *both: np.concatenate(both), self, others)

    def histograms(self, row: Ints, rows: int, mass: Floats, kept: Floats | float = 1.0) -> Sample:
        """Of (candidate - kept x baseline + 1) / 2, with each set's mass in its row."""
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


def neighbours(units: Units) -> Ints:
    """Groups of consecutive units in a cell. Within one, which unit got which version is chance."""
    is_first = _ranks(units.cell) % _GROUP == 0
    return np.asarray(np.cumsum(is_first) - 1)


def matched_sets(units: Units, group: Ints) -> tuple[Sets, Floats]:
    """A group gives as many sets as its rarer version has units, and its other units are shared among them.

    Also gives each unit's weight in the sum of its version's means; 0 where its group lacks a version.
    """
    sizes = np.bincount(2 * group + units.is_new, minlength=2 * (group.max(initial=0) + 1)).reshape(-1, 2)
    counts = sizes.min(axis=1)
    starts, total, influence = np.cumsum(counts) - counts, int(counts.sum()), np.zeros(len(group))
    sides = []
    for is_new in (0, 1):
        own = np.flatnonzero((units.is_new == is_new) & (counts[group] > 0))
        own = own[np.argsort(group[own], kind="stable")]
        count, size = counts[group[own]], sizes[group[own], is_new]
        slot = starts[group[own]] + _ranks(group[own]) * count // size
        influence[own], share = count / size, 1 / np.bincount(slot)[slot]
        worst, best, time, raters, cell = (
            _sums(slot, values[own], share, total)
            for values in (units.worst, units.best, units.time, units.raters, units.cell)
        )
        sides.append((Means(worst, best, np.bincount(slot, influence[own], total).astype(float)), raters))
    (old, old_raters), (new, new_raters) = sides
    cells = np.round(cell).astype(np.intp)
    return Sets(cells, np.ones(total), old, new, np.zeros(total), time, new_raters - old_raters), influence


def row_means(values: Floats, row: Ints, rows: int, weight: Floats) -> Floats:
    """The weighted mean of `values`, or of each of its columns, in each row; 0 in an empty one."""
    return _sums(row, values, ratio(weight, np.bincount(row, weight, rows)[row]), rows)


def _mapped(change: Callable[..., np.ndarray], *alike: _Arrays) -> _Arrays:
    """`change` of each array, taken from all of `alike` at once."""
    parts = ([getattr(one, item.name) for one in alike] for item in fields(alike[0]))
    changed: list[Any] = [
        _mapped(change, *part) if isinstance(part[0], Means) else change(*part) for part in parts
    ]
    return type(alike[0])(*changed)


def _sums(slot: Ints, values: NDArray[np.generic], weight: Floats, slots: int) -> Floats:
    if values.ndim == 1:
        return np.bincount(slot, values * weight, slots).astype(float)  # type: ignore[operator]
    return np.reshape([_sums(slot, column, weight, slots) for column in values.T], (values.shape[1], slots)).T


def _ranks(ordered: Ints) -> Ints:
    counts = np.bincount(ordered)
    return np.asarray(np.arange(len(ordered)) - (np.cumsum(counts) - counts)[ordered])
