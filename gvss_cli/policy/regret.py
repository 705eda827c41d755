"""What a table of probabilities loses against each cell's best version."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gvss_cli.core.question import Method
from gvss_cli.evidence.pair_scores import Pair, PairScores
from gvss_cli.stats.bounds import mean_interval
from gvss_cli.stats.histogram import Floats


class Regret(NamedTuple):
    estimate: float | None
    bound: float


def regrets(
    found: PairScores, chances: Mapping[Pair, float], scale: float, alpha: float
) -> dict[str, Regret]:
    """By cell. `chances` has every rival, also those with no chance. The bounds hold all at once."""
    scores, share = found.at(list(chances)), np.array(list(chances.values()))
    low, high = mean_interval(scores.tallied.sample, alpha / len(chances), Method.ANYTIME)
    mean, rows_of = scores.tallied.estimate(), dict[str, list[int]]()
    for row, (cell, _) in enumerate(chances):
        rows_of.setdefault(cell, []).append(row)
    by_cell = {}
    for cell, rows in rows_of.items():
        used = [row for row in rows if share[row]]
        earned = share[used] @ mean[used]
        # If b is the best, the loss is what the other versions' traffic would have earned from b.
        bound = max(sum(share[a] * (high[b] - low[a]) for a in used if a != b) for b in rows)
        estimate = None if np.isnan(earned) else scale * max(float(np.nanmax(mean[rows]) - earned), 0.0)
        by_cell[cell] = Regret(estimate, scale * max(float(bound), 0.0))
    return by_cell


def proven_regrets(scores: PairScores, spare: Floats, alpha: float) -> dict[str, float]:
    """By cell, what the `spare` chances of `scores.pairs` are proven to lose. The bounds hold all at once."""
    low, high = mean_interval(scores.tallied.sample, alpha / len(scores.pairs), Method.ANYTIME)
    cells = np.array([cell for cell, _ in scores.pairs], dtype=object)
    return {
        cell: float(spare[own] @ np.maximum(low[own].max() - high[own], 0))
        for cell in dict.fromkeys(cells)
        for own in [cells == cell]
    }
