"""What the bound says of the overall, and of each cell and slice. Everything here is on the 0 to 1 scale of scores."""

from dataclasses import dataclass

import numpy as np

from gvss_cli.core.question import Method
from gvss_cli.gate.results import CellStatus
from gvss_cli.gate.weighing import Estimates
from gvss_cli.stats.differences import Bounds
from gvss_cli.stats.histogram import Floats
from gvss_cli.stats.matched_sets import Flags
from gvss_cli.stats.small_cells import anytime_sign_flip_p, pooled_p, sign_flip_p

# With more sets than these, the bound is about as sharp as the sign-flip test, and as the pooled test.
_SIGN_FLIP_SETS, _POOLED_SETS = 300, 5000
# Keeps a loss of exactly the margin from depending on the order of a float sum.
_ROUNDING = 1e-12
_BISECTIONS = 10

PROVEN_SAFE = (CellStatus.NO_WORSE, CellStatus.BETTER)


@dataclass(frozen=True)
class ErrorLevels:
    # The rows of the critical cells.
    critical: list[int]
    alpha: float
    method: Method
    comparisons: int = 1
    # Where a run is looked at before its end, those looks and the last one share the error level for a fail.
    fail_share: float = 1.0

    def for_a_fail(self, parts: int = 1) -> float:
        """Any comparison may cause a failure, and any of its `parts`, so they share alpha. A pass needs them all."""
        return self.fail_share * self.alpha / self.comparisons / max(parts, 1)


@dataclass(frozen=True)
class RowStatuses:
    """By row. `together` holds for all rows at once, and `alone` for each."""

    together: Bounds
    alone: Bounds
    # NaN where the test was not needed.
    sign_flip_p: Floats
    pooled_p: Floats
    statuses: list[CellStatus]
    # Whichever of the bounds gave each status.
    deciding: Bounds


def row_statuses(estimates: Estimates, levels: ErrorLevels) -> RowStatuses:
    rows, matching = np.arange(len(estimates.estimate)), estimates.matching
    together, alone, room = bounds_of(estimates, levels, rows)
    tests = status_tests(estimates.deciding + estimates.margin, together, room)
    (flipped, pooled), level = np.full((2, len(rows)), np.nan), levels.for_a_fail(len(rows) - 1) / 2
    sets = np.append(np.inf, np.bincount(matching.in_cells.cell, minlength=matching.parts))
    is_open = (estimates.of_records < -estimates.margin - _ROUNDING) & ~tests[CellStatus.WORSE]
    for row in np.flatnonzero(is_open & (sets <= _POOLED_SETS)).tolist():
        differences = _kindest_differences(estimates, row)
        pooled[row] = _pooled(estimates, differences)
        is_beyond = estimates.deciding[row] < -estimates.margin[row] - _ROUNDING
        if matching.pairs and is_beyond and sets[row] <= _SIGN_FLIP_SETS:
            flipped[row] = _sign_flip(differences + estimates.change.above[row], levels)
    has_collapsed = (flipped <= level) & (pooled <= level)
    tests[CellStatus.WORSE] |= has_collapsed
    tests[CellStatus.SUSPECT] |= pooled <= level
    statuses = [
        next((status for status, holds in tests.items() if holds[row]), CellStatus.UNDECIDED) for row in rows
    ]
    # A loss of the margin is ruled out, or suspected, for each row alone, so the wider bounds may not show it.
    is_safe, is_suspect, is_open = (
        np.array([status is kind for status in statuses])
        for kind in (CellStatus.NO_WORSE, CellStatus.SUSPECT, CellStatus.UNDECIDED)
    )
    by_margin = is_suspect | (is_safe & (together[0] <= -estimates.margin))
    low, high = (
        np.where(by_margin, own - estimates.margin, both) for own, both in zip(room, together, strict=True)
    )
    low = np.where(is_open, np.minimum(low, room[0] - estimates.margin), low)
    for row in np.flatnonzero(has_collapsed).tolist():
        high[row] = _least_loss(
            _kindest_differences(estimates, row) + estimates.change.above[row], levels, level
        )
    return RowStatuses(together, alone, flipped, pooled, statuses, (low, high))


def bounds_of(
    estimates: Estimates, levels: ErrorLevels, rows: np.ndarray, growth: float = 1.0
) -> tuple[Bounds, Bounds, Bounds]:
    """For these rows: intervals that hold together; each one's own; and how far each alone is above its margin."""
    alpha, method = levels.alpha, levels.method
    change, tested = (source[rows].scaled(growth) for source in (estimates.change, estimates.tested))
    alone = change.interval(alpha, method)
    together = alone[0].copy(), alone[1].copy()
    for which, shared in (
        (rows == 0, levels.for_a_fail()),
        (rows > 0, levels.for_a_fail(len(estimates.estimate) - 1)),
    ):
        if shared < alpha and which.any():
            together[0][which], together[1][which] = change[which].interval(shared, method)
    low, high = tested.interval(alpha, method) if estimates.is_relative[rows].any() else alone
    # Only the lower end can pass a bad version. Where the bound is exact, that end may spend all of alpha.
    if not method.is_normal and (is_exact := tested.shared_error < _ROUNDING).any():
        low = np.where(is_exact, tested.lower(alpha, method), low)
    return together, alone, (low + estimates.allowance[rows], high + estimates.allowance[rows])


def status_tests(estimated_room: Floats, together: Bounds, room: Bounds) -> dict[CellStatus, Flags]:
    """The first that holds gives the status."""
    return {
        CellStatus.WORSE: (together[1] < 0) & (estimated_room < -_ROUNDING),
        CellStatus.SUSPECT: room[1] < 0,
        CellStatus.BETTER: together[0] > 0,
        CellStatus.NO_WORSE: room[0] > 0,
    }


def _kindest_differences(estimates: Estimates, row: int) -> Floats:
    """Unknown scores, and whatever the raters or the days may have done, are taken in the candidate's favour."""
    sets, change = estimates.matching.in_cells, estimates.change
    own = (sets.cell == row - 1) & (sets.absent < 1)
    return np.asarray(
        sets.new.best[own] - sets.old.worst[own] + change.shift[row] + 2 * change.shared_error[row]
    )


def _pooled(estimates: Estimates, differences: Floats) -> float:
    sets = estimates.matching.in_cells
    is_known = sets.old.best - sets.old.worst + sets.new.best - sets.new.worst < 1e-9
    pool = (sets.new.worst - sets.old.worst)[is_known & (sets.cell < len(estimates.matching.cells))]
    if not pool.size:
        return np.nan
    # Where all the cells lose a little, within the margin, a cell must stand out from that.
    usual = float(pool.mean() + estimates.change.shift[0])
    return pooled_p(differences, pool, usual if -estimates.margin[0] <= usual < 0 else 0.0)


def _sign_flip(differences: Floats, levels: ErrorLevels) -> float:
    return (anytime_sign_flip_p if levels.method.is_anytime else sign_flip_p)(differences)


def _least_loss(differences: Floats, levels: ErrorLevels, level: float) -> float:
    """The upper end that the sign-flip test gives: the lowest change that it rejects, as it has rejected 0."""
    kept, rejected = float(differences.mean()), 0.0
    for _ in range(_BISECTIONS):
        middle = (kept + rejected) / 2
        kept, rejected = (
            (kept, middle) if _sign_flip(differences - middle, levels) <= level else (middle, rejected)
        )
    return rejected
