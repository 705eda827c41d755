"""What a model's own episodes show of its central assumption: that the steps before do not matter.

The tests are on labelled steps: first attempts against later ones, and each outcome against the step before.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from gvss_cli.core.artifacts import SavedHistory
from gvss_cli.core.text import counted
from gvss_cli.diagnostics.tables import ModelRow
from gvss_cli.evidence.injections.episodes import ATTEMPT, FIRST, MOVED, PREVIOUS_REPORT, RETRY, StepCounts
from gvss_cli.evidence.injections.rows import OBSERVATION, TRANSITION, AboutRow, Row, vector
from gvss_cli.stats.association import Excess, cell_score, excess

_ByValue = Mapping[str | None, Mapping[str, float]]
_ATTEMPTS = {FIRST: "before any repair", RETRY: "after a failed repair", MOVED: "after a change of state"}
# Each test of that assumption gets this part of alpha. There are five, and a sound model should pass them all.
ALPHA_SHARE = 0.1


@dataclass(frozen=True)
class Dependence(AboutRow):
    """A row that does not hold at every step of an episode, since it depends on `field`."""

    field: str
    evidence: str
    # Whether the row still describes the steps that nothing of that kind came before.
    holds_at_first: bool = True

    def applies(self, *, after_step: bool, after_repair: bool) -> bool:
        return not self.holds_at_first or (after_repair if self.field == ATTEMPT else after_step)


@dataclass(frozen=True)
class History:
    """`retries` counts each action's labelled retries: with few, the tests could not have found much."""

    dependences: list[Dependence]
    retries: dict[str, int]

    @classmethod
    def of(cls, saved: SavedHistory | None) -> "History":
        """Release 0.1 made no such test, and a plan's model has its tables only."""
        if not saved:
            return cls([], {})
        return cls([Dependence(**found) for found in saved["dependences"]], saved["retries"])


class _Cell(NamedTuple):
    """One category among a row's steps with one value of a field, and among its other steps."""

    score: float
    value: str | None
    category: str
    share: float
    n: float
    other_share: float


def find_history(counts: StepCounts, rows: Mapping[Row, ModelRow], alpha: float) -> History:
    """The rows that are proven to depend on earlier steps, and are then outside their own intervals.

    A bound lets a row take any value in its intervals at each step, so a dependence within them is harmless.
    """
    cells = {
        (row, field): list(_cells(by_value))
        for row, by_field in counts.items()
        for field, by_value in by_field.items()
        if row in rows
    }
    level = alpha * ALPHA_SHARE
    needed = -NormalDist().inv_cdf(level / max(2 * sum(map(len, cells.values())), 2))
    # The two usual faults show in many rows at once, and each is far easier to prove of them together.
    persistent = {
        (row, field)
        for table, field in ((TRANSITION, ATTEMPT), (OBSERVATION, PREVIOUS_REPORT))
        for row in _persistent_rows(counts, table, field, level)
    }
    found = []
    for (row, field), tested in cells.items():
        outside = [cell for cell in tested if _is_outside(cell, rows[row])]
        if outside and ((row, field) in persistent or max(cell.score for cell in tested) > needed):
            later = [cell for cell in outside if cell.value != (FIRST if field == ATTEMPT else None)]
            clearest = max(
                later or outside, key=lambda cell: (round(cell.score, 6), cell.share > cell.other_share)
            )
            dependence = Dependence(*row, field, _evidence(row, field, clearest), len(later) == len(outside))
            found.append((clearest.score, dependence))
    retries: dict[str, int] = {}
    for row, by_field in counts.items():
        if row.table == TRANSITION:
            retried = round(sum(by_field[ATTEMPT].get(RETRY, {}).values()))
            retries[row.action] = retries.get(row.action, 0) + retried
    return History([dependence for _, dependence in sorted(found, key=lambda pair: -pair[0])], retries)


def retries_get_harder(counts: StepCounts, alpha: float) -> bool:
    """Whether a retry leaves the state as it is more often than other attempts do.

    A false alarm only gives each try its own rows, which widens intervals. So this test may spend all of alpha.
    """
    return bool(_persistent_rows(counts, TRANSITION, ATTEMPT, alpha))


def _cells(by_value: _ByValue) -> Iterator[_Cell]:
    if len(by_value) < 2:
        return
    categories, table = _table(by_value)
    total, sizes, seen = table.sum(), table.sum(axis=1), table.sum(axis=0)
    for value, line, n in zip(by_value, table, sizes, strict=True):
        for category, count, in_all in zip(categories, line, seen, strict=True):
            score = cell_score(count, n, in_all, total)
            yield _Cell(score, value, category, count / n, n, (in_all - count) / (total - n))


def _persistent_rows(counts: StepCounts, table: str, field: str, level: float) -> list[Row]:
    """If too many retries leave the state as it is, or reports repeat the last: the rows that add to that."""
    parts: dict[Row, Excess] = {}
    for row, by_field in counts.items():
        if row.table == table:
            by_value = by_field[field]
            categories, found = _table(by_value)
            repeated = [
                (row.state if value == RETRY else None) if field == ATTEMPT else value for value in by_value
            ]
            cells = [[same == name for name in categories] for same in repeated]
            parts[row] = excess(found, np.array(cells, dtype=float))
    together = Excess(sum(p.size for p in parts.values()), sum(p.variance for p in parts.values()))
    is_proven = together.score > -NormalDist().inv_cdf(level)
    return [row for row, part in parts.items() if is_proven and part.score > 0]


def _table(by_value: _ByValue) -> tuple[list[str], np.ndarray]:
    categories = sorted({name for counts in by_value.values() for name in counts})
    return categories, np.array([vector(counts, categories) for counts in by_value.values()])


def _is_outside(cell: _Cell, row: ModelRow) -> bool:
    low, high = row.interval[cell.category]
    return not low - 1e-9 <= cell.share <= high + 1e-9


def _evidence(row: Row, field: str, cell: _Cell) -> str:
    if field == ATTEMPT:
        when = _ATTEMPTS[str(cell.value)]
    elif field == PREVIOUS_REPORT:
        when = "after no report" if cell.value is None else f"after the report '{cell.value}'"
    else:
        when = "at the start of an episode" if cell.value is None else f"after {cell.value}"
    what = (
        f"{row.action} in {row.state} reported '{cell.category}'"
        if row.table == OBSERVATION
        else f"{row.action} on {row.state} ended in {cell.category}"
    )
    steps = counted(round(cell.n), "step")
    return f"{what} in {cell.share:.0%} of {steps} {when}, and in {cell.other_share:.0%} of the others"
