"""The overall difference in live traffic, from pairs of records matched by cell at one fixed mix.

Cells are drawn independently from the mix, and each draw takes that cell's next record of each version.
So a shift in traffic cannot look like a change in quality. A draw with no record left is the worst case,
so a canary cannot pass on the cells that it happened to see.
"""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gvss_cli.core.question import Method
from gvss_cli.stats.histogram import PAIR_EDGES, Floats, Histogram, Sample
from gvss_cli.stats.two_sample import Paired

MOST_DRAWS = 1_000_000
_FIRST_LOOK = 20
_LOOK_GROWTH = 1.05

Ints = NDArray[np.intp]


@dataclass(frozen=True)
class Queues:
    """One version's scores, cell after cell, each cell's in the order of use. NaN is unknown."""

    scores: Floats
    lengths: Ints


@dataclass(frozen=True)
class MatchedPairs:
    # Row i holds the first `looks[i]` draws.
    prefixes: Paired
    looks: Ints
    complete: Ints
    # The pairs of the look with the best balance of size and gaps, without those gaps.
    typical: Sample
    # Each draw's cell.
    draws: Ints

    def interval(self, alpha: float, method: Method) -> tuple[Floats, Floats]:
        if method is not Method.ANYTIME:
            return self.prefixes[[_best_look(self.looks, self.complete)]].interval(alpha, method)
        low, high = self.prefixes.interval(alpha, method)
        return low.max(keepdims=True), high.min(keepdims=True)


def draw_cells(mix: Floats, most_pairs: int, seed_text: str) -> Ints:
    """The same names give the same sequence, so a later look extends an earlier one."""
    rng = np.random.default_rng(int.from_bytes(hashlib.sha256(seed_text.encode()).digest()))
    # Past twice the pairs that there can be, most draws are gaps.
    count = min(2 * most_pairs + _FIRST_LOOK, MOST_DRAWS)
    edges = np.cumsum(mix)
    return np.searchsorted(edges / edges[-1], rng.random(count), side="right")


def match(draws: Ints, baseline: Queues, candidate: Queues) -> MatchedPairs:
    is_complete, old, new = _drawn_scores(draws, baseline, candidate)
    steps = np.log(len(draws) / _FIRST_LOOK) / np.log(_LOOK_GROWTH)
    looks = np.unique(
        np.minimum(_FIRST_LOOK * _LOOK_GROWTH ** np.arange(steps + 1), len(draws)).astype(np.intp)
    )
    look_of_pair = np.searchsorted(looks, np.flatnonzero(is_complete), side="right").clip(max=len(looks) - 1)
    complete = np.cumsum(np.bincount(look_of_pair, minlength=len(looks)))
    looks[-1] = len(draws)

    def prefixes(unknown_new: float) -> Histogram:
        values = (np.nan_to_num(new, nan=unknown_new) - np.nan_to_num(old, nan=1 - unknown_new) + 1) / 2
        by_look = Histogram.of(values, 1, PAIR_EDGES, sample=look_of_pair, samples=len(looks))
        return Histogram(by_look.mass.cumsum(axis=0), PAIR_EDGES)

    worst, has_unknown = prefixes(0.0), np.isnan(old).any() or np.isnan(new).any()
    pairs = Sample(worst, prefixes(1.0) if has_unknown else Histogram(worst.mass.copy(), PAIR_EDGES))
    typical = pairs[[_best_look(looks, complete)]]
    pairs.worst.mass[:, 0] += looks - complete
    pairs.best.mass[:, -1] += looks - complete
    return MatchedPairs(Paired(pairs), looks, complete, typical, draws)


def _drawn_scores(
    draws: Ints, baseline: Queues, candidate: Queues
) -> tuple[NDArray[np.bool_], Floats, Floats]:
    """Which draws find a record of both versions, and those records' scores."""
    by_cell = np.argsort(draws.astype(np.min_scalar_type(len(baseline.lengths))), kind="stable")
    wanted = np.bincount(draws, minlength=len(baseline.lengths))
    turn = np.empty_like(draws)
    turn[by_cell] = np.arange(len(draws)) - np.repeat(np.cumsum(wanted) - wanted, wanted)
    is_complete = turn < np.minimum(baseline.lengths, candidate.lengths)[draws]
    cells, turn = draws[is_complete], turn[is_complete]
    old, new = (q.scores[(np.cumsum(q.lengths) - q.lengths)[cells] + turn] for q in (baseline, candidate))
    return is_complete, old, new


def _best_look(looks: Ints, complete: Ints) -> int:
    """The narrowest, judged from counts alone, so that choosing it costs no error."""
    return int(np.argmin(1 - complete / looks + 1 / np.sqrt(looks)))
