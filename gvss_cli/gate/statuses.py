"""What the bound says of the overall, and of each cell and slice. Everything here is on the 0 to 1 scale of scores."""

from dataclasses import dataclass

import numpy as np

from gvss_cli.core.question import Method
from gvss_cli.gate.results import CellStatus, Design
from gvss_cli.gate.weighing import Evidence
from gvss_cli.stats.differences import Bounds, Differences
from gvss_cli.stats.histogram import Floats
from gvss_cli.stats.matched_sets import Flags
from gvss_cli.stats.sign_flip import anytime_sign_flip_p, sign_flip_p

# With more pairs than this, the bound is about as sharp as the sign-flip test.
_SMALL_CELL = 300
# Keeps a loss of exactly the margin from depending on the order of a float sum.
_ROUNDING = 1e-12
_BISECTIONS = 10

PROVEN_SAFE = (CellStatus.NO_WORSE, CellStatus.BETTER)


@dataclass(frozen=True)
class Standard:
    # Rows of the evidence.
    critical: list[int]
    alpha: float
    method: Method
    metrics: int = 1

    def shared_alpha(self, parts: int = 1) -> float:
        """The level for a failure: any metric may cause one, and any of its `parts`. A pass needs them all."""
        return self.alpha / self.metrics / max(parts, 1)


@dataclass(frozen=True)
class Judged:
    """By row. `together` holds for all rows at once; `room` is how far each row alone is above its margin."""

    together: Bounds
    alone: Bounds
    room: Bounds
    # NaN where the test was not needed.
    sign_flip_p: Floats
    statuses: list[CellStatus]
    # Whichever of the bounds gave each status.
    deciding: Bounds


def judge(evidence: Evidence, standard: Standard) -> Judged:
    rows = np.arange(len(evidence.estimate))
    together, alone, room = bounds_of(evidence, standard, rows)
    tests = status_tests(evidence.deciding + evidence.margin, together, room)
    chances, level = np.full(len(rows), np.nan), standard.shared_alpha(len(rows) - 1) / 2
    if evidence.matching.design is Design.PAIRED:
        is_open = (evidence.deciding < -evidence.margin - _ROUNDING) & ~tests[CellStatus.WORSE]
        for row in np.flatnonzero(is_open & (rows > 0) & (evidence.matching.n_candidate <= _SMALL_CELL)):
            chances[row] = _sign_flip(_kindest_differences(evidence, int(row)), standard)
        tests[CellStatus.WORSE] |= chances <= level
    statuses = [
        next((status for status, holds in tests.items() if holds[row]), CellStatus.UNDECIDED) for row in rows
    ]
    # A loss of the margin is ruled out, or suspected, for each row alone, so the wider bounds may not show it.
    is_safe, is_suspect, is_open = (
        np.array([status is kind for status in statuses])
        for kind in (CellStatus.NO_WORSE, CellStatus.SUSPECT, CellStatus.UNDECIDED)
    )
    by_margin = is_suspect | (is_safe & (together[0] <= -evidence.margin))
    low, high = (
        np.where(by_margin, own - evidence.margin, both) for own, both in zip(room, together, strict=True)
    )
    low = np.where(is_open, np.minimum(low, room[0] - evidence.margin), low)
    for row in np.flatnonzero(chances <= level):
        high[row] = _least_loss(_kindest_differences(evidence, int(row)), standard, level)
    return Judged(together, alone, room, chances, statuses, (low, high))


def bounds_of(
    evidence: Evidence, standard: Standard, rows: np.ndarray, growth: float = 1.0
) -> tuple[Bounds, Bounds, Bounds]:
    """Those of a `Judged`, for some rows."""

    def redone(bounds: Bounds, which: Flags, source: Differences, alpha: float) -> Bounds:
        low, high = bounds[0].copy(), bounds[1].copy()
        if which.any():
            low[which], high[which] = source[rows[which]].scaled(growth).interval(alpha, standard.method)
        return low, high

    cells = len(evidence.estimate) - 1
    alone = evidence.change[rows].scaled(growth).interval(standard.alpha, standard.method)
    together = alone
    for which, alpha in ((rows == 0, standard.shared_alpha()), (rows > 0, standard.shared_alpha(cells))):
        together = redone(together, which & (alpha < standard.alpha), evidence.change, alpha)
    low, high = redone(alone, evidence.is_relative[rows], evidence.tested, standard.alpha)
    return together, alone, (low + evidence.allowance[rows], high + evidence.allowance[rows])


def status_tests(estimated_room: Floats, together: Bounds, room: Bounds) -> dict[CellStatus, Flags]:
    """The first that holds gives the status."""
    return {
        CellStatus.WORSE: (together[1] < 0) & (estimated_room < -_ROUNDING),
        CellStatus.SUSPECT: room[1] < 0,
        CellStatus.BETTER: together[0] > 0,
        CellStatus.NO_WORSE: room[0] > 0,
    }


def _kindest_differences(evidence: Evidence, row: int) -> Floats:
    """Unknown scores, and whatever the raters may have done, are taken in the candidate's favour."""
    sets, change = evidence.matching.in_cells, evidence.change
    own = (sets.cell == row - 1) & (sets.absent < 1)
    favour = max(change.shift[row] + change.slack[row] + 2 * change.shared_error[row], 0)
    return np.asarray(sets.new.best[own] - sets.old.worst[own] + favour)


def _sign_flip(differences: Floats, standard: Standard) -> float:
    return (anytime_sign_flip_p if standard.method.is_anytime else sign_flip_p)(differences)


def _least_loss(differences: Floats, standard: Standard, level: float) -> float:
    """The upper end that the sign-flip test gives: the lowest change that it rejects, as it has rejected 0."""
    kept, rejected = float(differences.mean()), 0.0
    for _ in range(_BISECTIONS):
        middle = (kept + rejected) / 2
        kept, rejected = (
            (kept, middle) if _sign_flip(differences - middle, standard) <= level else (middle, rejected)
        )
    return rejected
