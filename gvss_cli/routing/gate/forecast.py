"""How much more evidence would give an inconclusive comparison an even chance of a verdict.

The estimate will move as records come. Holding it still would ask for an endless sample whenever it happens
to lie near the margin.
"""

from statistics import NormalDist

import numpy as np

from gvss_cli.routing.gate.evidence import Evidence
from gvss_cli.routing.gate.projection import overall_movement, projected_cells, projected_overall
from gvss_cli.routing.gate.results import CellStatus
from gvss_cli.routing.gate.verdict import Bounds, Finding, Standard, status_tests
from gvss_cli.stats.histogram import Floats

_MOST_DOUBLINGS = 14
_BISECTIONS = 8
_MOVES = np.array([[NormalDist().inv_cdf((step + 0.5) / 201)] for step in range(201)])


def growth_needed(evidence: Evidence, standard: Standard, finding: Finding) -> float | None:
    """How many times the present evidence; None if no amount would do.

    Where the versions are not paired, that is of the one with fewer records.
    Only the cells that block a pass are followed: scaling up a small cell's noise would predict a failure.
    """
    suspects = (index for index, status in enumerate(finding.statuses) if status is CellStatus.SUSPECT)
    blocking = sorted({*standard.critical, *suspects})

    def is_enough(doublings: float) -> bool:
        return _chance_of_a_verdict(evidence, standard, blocking, 2**doublings) >= 0.5

    low, high = 0.0, float(_MOST_DOUBLINGS)
    if not is_enough(high):
        return None
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return float(2**high)


def _chance_of_a_verdict(evidence: Evidence, standard: Standard, blocking: list[int], growth: float) -> float:
    """The overall and the cells are taken to move independently."""
    alpha, method = standard.alpha, standard.method
    bounds, movement = projected_overall(evidence, growth, alpha, method), overall_movement(evidence, growth)
    fails, _, passes = _chances(evidence.overall_figures.deciding, movement, bounds, bounds, standard.margin)
    if blocking:
        cells = projected_cells(evidence, growth)[blocking]
        worse, clear, proven = _chances(
            evidence.cell_figures.deciding[blocking],
            evidence.by_cell[blocking].squared_error - cells.squared_error,
            cells.interval(alpha / len(evidence.cells), method),
            cells.interval(alpha, method),
            standard.margin,
        )
        fails = np.append(fails, worse)
        passes = np.append(passes, np.where(np.isin(blocking, standard.critical), proven, clear))
    return float(passes.prod() + 1 - (1 - fails).prod())


def _chances(
    estimate: Floats, movement: Floats, together: Bounds, alone: Bounds, margin: float
) -> tuple[Floats, Floats, Floats]:
    """Each row's, of being worse; of being neither worse nor suspect; and of being proven no worse."""
    moves = _MOVES * np.sqrt(np.maximum(movement, 0))
    together, alone = ((low + moves, high + moves) for low, high in (together, alone))
    tests = status_tests(estimate + moves, together, alone, margin)
    clear = ~(tests[CellStatus.WORSE] | tests[CellStatus.SUSPECT])
    proven = clear & (tests[CellStatus.BETTER] | tests[CellStatus.NO_WORSE])
    return tests[CellStatus.WORSE].mean(axis=0), clear.mean(axis=0), proven.mean(axis=0)
