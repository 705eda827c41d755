"""How much more evidence would give an inconclusive comparison an even chance of a verdict.

The estimate will move as records come. Holding it still would ask for an endless sample whenever it happens
to lie near the margin.
"""

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from gvss_cli.gate.results import CellStatus
from gvss_cli.gate.statuses import Judged, Standard, bounds_of, status_tests
from gvss_cli.gate.weighing import Evidence, weigh

_MOST_DOUBLINGS = 14
_BISECTIONS = 8
_MOVES = np.array([[NormalDist().inv_cdf((step + 0.5) / 201)] for step in range(201)])


def growth_needed(evidence: Evidence, standard: Standard, judged: Judged) -> float | None:
    """How many times the present sets; None if no amount would do.

    Only the cells that block a pass are followed: scaling up a small cell's noise would predict a failure.
    """
    suspects = (row for row, status in enumerate(judged.statuses) if status is CellStatus.SUSPECT)
    blocking = np.array(sorted({0, *standard.critical, *suspects}))

    matching, evened, unmet = evidence.matching, evidence, np.zeros(0)
    if matching.mix and matching.balance and matching.balance.will_even_out:
        even = replace(matching.balance, kept=np.ones(len(matching.cells)), gap=0.0)
        evened = weigh(replace(matching, balance=even), *evidence.weighed_with)
        unmet = np.array([matching.mix.shares[cell] for cell in matching.mix.unseen_cells])

    def is_enough(doublings: float) -> bool:
        # Sets count alike only once the cells that have none hold no more than the margin.
        still_unmet = unmet @ np.exp(-unmet * len(matching.overall.cell) * (2**doublings - 1))
        future = evened if still_unmet <= evidence.margin[0] else evidence
        return _chance_of_a_verdict(future, standard, blocking, 2**doublings) >= 0.5

    low, high = 0.0, float(_MOST_DOUBLINGS)
    if not is_enough(high):
        return None
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return float(2**high)


def _chance_of_a_verdict(evidence: Evidence, standard: Standard, rows: np.ndarray, growth: float) -> float:
    """The rows are taken to move independently."""
    together, _, room = bounds_of(evidence, standard, rows, growth)
    moves = _MOVES * np.sqrt(evidence.change[rows].squared_error * (1 - 1 / growth))
    together, room = ((low + moves, high + moves) for low, high in (together, room))
    tests = status_tests((evidence.deciding + evidence.margin)[rows] + moves, together, room)
    clear = ~(tests[CellStatus.WORSE] | tests[CellStatus.SUSPECT])
    proven = clear & (tests[CellStatus.BETTER] | tests[CellStatus.NO_WORSE])
    passes = np.where(np.isin(rows, [0, *standard.critical]), proven, clear).mean(axis=0)
    return float(passes.prod() + 1 - (1 - tests[CellStatus.WORSE].mean(axis=0)).prod())
