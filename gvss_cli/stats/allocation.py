"""Sharing a budget of samples so that the largest weight / sqrt(n) is as small as it can be."""

import heapq

import numpy as np
from numpy.typing import NDArray

from gvss_cli.stats.histogram import Floats

_BISECTIONS = 100
_ROUNDING = 1e-12


def allocate(weights: Floats, held: Floats, budget: float, costs: Floats | None = None) -> NDArray[np.int64]:
    """Whole samples for each row, counting the `held` ones. A row of weight 0 gets none.

    Each next sample goes to the largest weight / sqrt(n) that the rest of the budget can pay for, empty rows
    first. From nothing this tends to n proportional to weight squared. A sample costs 1 unless `costs`, all
    above 0, say otherwise; what is left over is less than the cheapest one.
    """
    costs = np.ones(len(weights)) if costs is None else costs
    samples = np.zeros(len(weights), dtype=np.int64)
    open_rows = np.flatnonzero(weights > 0)
    while (open_rows := open_rows[costs[open_rows] <= _left(budget, samples, costs)]).size:
        squares = (weights[open_rows] / weights[open_rows].max()) ** 2
        in_hand = (held + samples)[open_rows]
        samples[open_rows] += _filled(squares, in_hand, costs[open_rows], _left(budget, samples, costs))
        _add_singly(samples, open_rows.tolist(), weights, held, costs, budget)
    return samples


def _left(budget: float, samples: NDArray[np.int64], costs: Floats) -> float:
    return budget * (1 + _ROUNDING) - float(samples @ costs)


def _filled(squares: Floats, held: Floats, costs: Floats, budget: float) -> NDArray[np.int64]:
    """Many steps of the rule at once: every row comes up to one level of n / weight squared."""
    low, high = 0.0, float(held.max() + budget / costs.min() + 1)
    for _ in range(_BISECTIONS):
        level = (low + high) / 2
        fits = np.ceil(np.maximum(level * squares - held, 0)) @ costs <= budget
        low, high = (level, high) if fits else (low, level)
    return np.asarray(np.ceil(np.maximum(low * squares - held, 0)), dtype=np.int64)


def _add_singly(
    samples: NDArray[np.int64], rows: list[int], weights: Floats, held: Floats, costs: Floats, budget: float
) -> None:
    """Follow the rule until it reaches a row that costs too much."""

    def need(row: int) -> tuple[float, float, int]:
        return np.sqrt(held[row] + samples[row]) / weights[row], -weights[row], row

    queue = sorted(map(need, rows))
    while costs[row := queue[0][2]] <= _left(budget, samples, costs):
        samples[row] += 1
        heapq.heapreplace(queue, need(row))
