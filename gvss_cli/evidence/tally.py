"""Units of evidence, reduced to one histogram for each key."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gvss_cli.core.names import Versioned
from gvss_cli.stats.histogram import SCORE_EDGES, Floats, Histogram, Sample, ratio
from gvss_cli.store.records import Records

# There is an estimate only while unknown scores could move it by no more than this.
UNKNOWN_TOLERANCE = 0.01

Key = tuple[Hashable, ...]


@dataclass(frozen=True)
class Tally:
    """Each array has a row for each key. `sums` are over the units present, times their weights."""

    keys: list[Key]
    weighted: Sample
    largest_weight: Floats
    sums: dict[str, Floats]

    @cached_property
    def _row_of(self) -> dict[Key, int]:
        return {key: row for row, key in enumerate(self.keys)}

    def keys_of(self, action: Versioned) -> list[Key]:
        """The keys of this version. Each key must begin with the cell and the version."""
        return self._by_version.get(action, [])

    @cached_property
    def _by_version(self) -> dict[Key, list[Key]]:
        found: dict[Key, list[Key]] = {}
        for key in self.keys:
            found.setdefault(key[1:3], []).append(key)
        return found

    @property
    def n(self) -> Floats:
        return self.sums["units"]

    @property
    def sample(self) -> Sample:
        """The sample for a bound. Its weights are divided by the largest, so that no unit counts more than once."""
        return self.weighted.scaled(ratio(1, self.largest_weight))

    def mean(self, column: str) -> Floats:
        return ratio(self.sums[column], self.sums["weight"])

    def estimate(self) -> Floats:
        """The mean score; NaN where there are no units, or too many scores are unknown."""
        unknown = self.mean("best") - self.mean("worst")
        identified = (self.n > 0) & (unknown <= UNKNOWN_TOLERANCE + 1e-12)
        return np.where(identified, ratio(self.mean("worst"), 1 - unknown), np.nan)

    def at(self, keys: Sequence[Key]) -> "Tally":
        """The rows for these keys, empty where a key has no units."""
        rows = np.array([self._row_of.get(key, -1) for key in keys], dtype=np.intp)

        def pick(values: Floats) -> Floats:
            picked = np.zeros((len(rows), *values.shape[1:]))
            picked[rows >= 0] = values[rows[rows >= 0]]
            return picked

        worst, best = (Histogram(pick(h.mass), h.points) for h in (self.weighted.worst, self.weighted.best))
        sums = {name: pick(values) for name, values in self.sums.items()}
        return Tally(list(keys), Sample(worst, best), pick(self.largest_weight), sums)

    def total(self) -> "Tally":
        worst, best = (
            Histogram(h.mass.sum(axis=0, keepdims=True), h.points)
            for h in (self.weighted.worst, self.weighted.best)
        )
        sums = {name: values.sum(keepdims=True) for name, values in self.sums.items()}
        return Tally([()], Sample(worst, best), self.largest_weight.max(initial=0, keepdims=True), sums)

    def mixed(self, shares: Floats) -> "Tally":
        """One row whose means are those of the rows at the given shares: for estimates, not bounds."""
        sums = {name: np.atleast_1d(shares @ self.mean(name)) for name in self.sums}
        return replace(self.total(), sums=sums)


def tally(
    records: Records,
    units: str,
    keys: Sequence[str],
    edges: Floats = SCORE_EDGES,
    also: Sequence[str] = (),
    copies: str = "1",
) -> Tally:
    """`units` has the keys, `worst` and `best` (equal if known), `weight`, `present`, and the columns in `also`.

    A unit that is not present, such as a prompt that was not run, widens bounds and leaves estimates alone.
    A row stands for `copies` units.
    """
    bins, summed = len(edges) - 1, ["worst", "best", *also]
    key_list = ", ".join(keys)
    sums = ", ".join(f"sum({copies} * weight * {column}) AS {column}" for column in summed)
    table = records.table(f"""
        SELECT {key_list}, present, sum({copies})::BIGINT AS units, sum({copies} * weight) AS weight,
               max(weight) AS largest, {sums}
        FROM {units} unit
        GROUP BY {key_list}, present, (floor(unit.worst * {bins}) * {bins + 1} + floor(unit.best * {bins}))::INT
    """)
    return records.once(("tally", table), lambda: _read(records, table, key_list, edges, summed))


def _read(records: Records, table: str, key_list: str, edges: Floats, summed: list[str]) -> Tally:
    found = records.rows(f"SELECT DISTINCT {key_list} FROM {table} ORDER BY ALL")
    groups = records.arrays(
        f"SELECT dense_rank() OVER (ORDER BY {key_list}) - 1 AS _row, * EXCLUDE ({key_list}) FROM {table}"
    )
    row, weight, size = np.asarray(groups["_row"], dtype=np.intp), np.asarray(groups["weight"]), len(found)
    worst, best = (
        Histogram.of(groups[column] / weight, weight, edges, sample=row, samples=size)
        for column in ("worst", "best")
    )
    largest = np.ones(size)
    np.maximum.at(largest, row, groups["largest"])
    sums = {
        name: np.bincount(row, groups[name] * groups["present"], size).astype(float)
        for name in ("units", "weight", *summed)
    }
    return Tally(found, Sample(worst, best), largest, sums)


def optional(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
