"""From evidence to each cell's status and the verdict. Everything here is on the 0 to 1 scale of scores."""

from dataclasses import dataclass

import numpy as np

from gvss_cli.core.question import Method
from gvss_cli.core.results import Verdict
from gvss_cli.routing.gate.evidence import Evidence, Figures
from gvss_cli.routing.gate.results import CellStatus
from gvss_cli.stats.histogram import Floats

_MOST_DOUBLINGS = 14
_PLANNING_STEPS = 8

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
    # The early pairs contradict the later ones, so something changed over time.
    unsteady: bool


def judge(evidence: Evidence, standard: Standard) -> Finding:
    alpha, method = standard.alpha, standard.method
    low, high = evidence.overall.interval(alpha, method)
    estimate = evidence.overall_figures.estimate[0]
    unsteady = bool(low[0] > high[0] or estimate < low[0] - 1e-9 or estimate > high[0] + 1e-9)
    if unsteady:
        ends = [low[0], high[0], estimate]
        low, high = np.array([np.nanmin(ends)]), np.array([np.nanmax(ends)])
    overall_status = _statuses(_deciding(evidence.overall_figures), (low, high), (low, high), standard)[0]

    alone = evidence.by_cell.interval(alpha, method)
    several = len(evidence.cells) > 1
    together = evidence.by_cell.interval(alpha / len(evidence.cells), method) if several else alone
    statuses = _statuses(_deciding(evidence.cell_figures), together, alone, standard)
    verdict = _verdict(overall_status, statuses, standard.critical)
    if unsteady and verdict is Verdict.PASS:
        verdict = Verdict.INCONCLUSIVE
    return Finding(verdict, (low, high), overall_status, together, alone, statuses, unsteady)


def growth_needed(evidence: Evidence, standard: Standard, finding: Finding) -> float | None:
    """How many times the evidence would decide it, if it went on as it has; None if no amount would.

    Only the cells that block a pass are followed: scaling up a small cell's noise would predict a failure.
    """
    blocking = sorted(
        {*standard.critical, *(i for i, s in enumerate(finding.statuses) if s is CellStatus.SUSPECT)}
    )
    critical = [blocking.index(index) for index in standard.critical]
    alpha, method = standard.alpha, standard.method

    def is_decided(growth: float) -> bool:
        bounds = evidence.projected.scaled(growth).interval(alpha, method)
        overall = _statuses(_deciding(evidence.overall_figures), bounds, bounds, standard)[0]
        statuses = []
        if blocking:
            cells = evidence.by_cell[blocking].scaled(growth)
            together, alone = (
                cells.interval(alpha / len(evidence.cells), method),
                cells.interval(alpha, method),
            )
            statuses = _statuses(_deciding(evidence.cell_figures)[blocking], together, alone, standard)
        return _verdict(overall, statuses, critical) is not Verdict.INCONCLUSIVE

    low, high = 0.0, float(_MOST_DOUBLINGS)
    if not is_decided(2**high):
        return None
    for _ in range(_PLANNING_STEPS):
        middle = (low + high) / 2
        low, high = (low, middle) if is_decided(2**middle) else (middle, high)
    return float(2**high)


def _deciding(figures: Figures) -> Floats:
    return np.where(np.isnan(figures.estimate), figures.at_best, figures.estimate)


def _statuses(estimate: Floats, together: Bounds, alone: Bounds, standard: Standard) -> list[CellStatus]:
    margin = standard.margin
    tests = {
        # The allowance keeps a loss of exactly the margin from depending on the order of a float sum.
        CellStatus.WORSE: (together[1] < 0) & (estimate < -margin - 1e-12),
        CellStatus.SUSPECT: alone[1] < -margin,
        CellStatus.BETTER: together[0] > 0,
        CellStatus.NO_WORSE: alone[0] > -margin,
    }
    return [
        next((status for status, holds in tests.items() if holds[row]), CellStatus.UNDECIDED)
        for row in range(len(estimate))
    ]


def _verdict(overall: CellStatus, cells: list[CellStatus], critical: list[int]) -> Verdict:
    if CellStatus.WORSE in (overall, *cells):
        return Verdict.FAIL
    must_pass = [overall, *(cells[index] for index in critical)]
    passes = all(status in (CellStatus.BETTER, CellStatus.NO_WORSE) for status in must_pass)
    return Verdict.PASS if passes and CellStatus.SUSPECT not in cells else Verdict.INCONCLUSIVE
