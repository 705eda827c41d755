"""From evidence to each cell's status and the verdict. Everything here is on the 0 to 1 scale of scores."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gvss_cli.core.question import Method
from gvss_cli.core.results import Verdict
from gvss_cli.routing.gate.evidence import Evidence, Figures
from gvss_cli.routing.gate.results import CellStatus
from gvss_cli.stats.histogram import Floats

# No real log is perfectly steady, and enough records prove it. Up to this share of the margin is let be.
WOBBLE = 0.2

Bounds = tuple[Floats, Floats]


@dataclass(frozen=True)
class Standard:
    margin: float
    critical: list[int]
    alpha: float
    method: Method


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    overall: Bounds
    overall_status: CellStatus
    together: Bounds
    alone: Bounds
    statuses: list[CellStatus]
    # Early records contradict later ones by enough to matter, so something changed over time.
    unsteady: bool


def judge(evidence: Evidence, standard: Standard) -> Finding:
    alpha, method = standard.alpha, standard.method
    (low, high), unsteady = _overall_bounds(evidence, standard)
    overall_status = _statuses(evidence.overall_figures, (low, high), (low, high), standard)[0]

    alone = evidence.by_cell.interval(alpha, method)
    several = len(evidence.cells) > 1
    together = evidence.by_cell.interval(alpha / len(evidence.cells), method) if several else alone
    statuses = _statuses(evidence.cell_figures, together, alone, standard)
    verdict = _verdict(overall_status, statuses, standard.critical)
    if unsteady and verdict is Verdict.PASS:
        verdict = Verdict.INCONCLUSIVE
    return Finding(verdict, (low, high), overall_status, together, alone, statuses, unsteady)


def _overall_bounds(evidence: Evidence, standard: Standard) -> tuple[Bounds, bool]:
    """Widened to span whatever disagrees, and whether that is too much to pass.

    The bounds come from the pairs nearest the candidate's start, and the estimate from every record.
    """
    low, high = (float(end[0]) for end in evidence.overall.interval(standard.alpha, standard.method))
    figures = evidence.overall_figures
    # Unknown scores leave no estimate, but the other records still cap it.
    whole = float(np.where(np.isnan(figures.estimate), np.fmin(figures.at_best, low), figures.estimate)[0])
    allowed, rise = WOBBLE * standard.margin + 1e-9, max(low, whole) - high
    # A rise matters only if the worst stretch, taken as that much lower again, would be beyond the margin.
    unsteady = low - whole > allowed or (rise > allowed and high - rise <= -standard.margin)
    ends = np.array([low, high, whole])
    return (ends.min(keepdims=True), ends.max(keepdims=True)), unsteady


def status_tests(
    estimate: Floats, together: Bounds, alone: Bounds, margin: float
) -> dict[CellStatus, NDArray[np.bool_]]:
    """The first that holds gives the status."""
    return {
        # The allowance keeps a loss of exactly the margin from depending on the order of a float sum.
        CellStatus.WORSE: (together[1] < 0) & (estimate < -margin - 1e-12),
        CellStatus.SUSPECT: alone[1] < -margin,
        CellStatus.BETTER: together[0] > 0,
        CellStatus.NO_WORSE: alone[0] > -margin,
    }


def _statuses(figures: Figures, together: Bounds, alone: Bounds, standard: Standard) -> list[CellStatus]:
    tests = status_tests(figures.deciding, together, alone, standard.margin)
    return [
        next((status for status, holds in tests.items() if holds[row]), CellStatus.UNDECIDED)
        for row in range(len(figures.estimate))
    ]


def _verdict(overall: CellStatus, cells: list[CellStatus], critical: list[int]) -> Verdict:
    if CellStatus.WORSE in (overall, *cells):
        return Verdict.FAIL
    must_pass = [overall, *(cells[index] for index in critical)]
    passes = all(status in (CellStatus.BETTER, CellStatus.NO_WORSE) for status in must_pass)
    return Verdict.PASS if passes and CellStatus.SUSPECT not in cells else Verdict.INCONCLUSIVE
