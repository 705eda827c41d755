"""The evidence as it would be with more records like those so far: for planning, never for a verdict."""

from math import erfc

import numpy as np

from gvss_cli.core.question import Method
from gvss_cli.routing.gate.evidence import Evidence
from gvss_cli.routing.gate.matched_pairs import MOST_DRAWS, MatchedPairs
from gvss_cli.stats.histogram import Floats, Histogram, ratio
from gvss_cli.stats.two_sample import Difference, Paired, Unpaired

# A version that has none of this many expected records in a cell is taken never to serve it.
_NEVER_SERVED = 5
_SHARES_DRAWN = np.geomspace(0.002, 1, 100)
# About how many standard errors an anytime bound lies from its estimate.
_STANDARD_ERRORS = 3.3


def projected_cells(evidence: Evidence, growth: float) -> Difference:
    cells = evidence.by_cell
    if isinstance(cells, Paired):
        return cells.scaled(growth)
    old, new = _factors(evidence, growth)
    return Unpaired(cells.baseline.scaled(old), cells.candidate.scaled(new))


def projected_overall(
    evidence: Evidence, growth: float, alpha: float, method: Method
) -> tuple[Floats, Floats]:
    pairs, cells, mix = evidence.overall, evidence.by_cell, evidence.mix
    if not (isinstance(pairs, MatchedPairs) and isinstance(cells, Unpaired) and mix and pairs.complete[-1]):
        return evidence.projected.scaled(growth).interval(alpha, method)
    shares, typical = np.array([mix.shares[cell] for cell in evidence.cells]), pairs.typical
    old, new = (
        _future_counts(sample.worst.n, shares, factor)
        for sample, factor in zip((cells.baseline, cells.candidate), _factors(evidence, growth), strict=True)
    )
    held, variance = np.where(old[0] < new[0], old, new)
    draws, gaps = _best_draws(shares, held, variance, typical.worst)
    filled = typical.scaled(ratio(draws - gaps, typical.worst.n))
    filled.worst.mass[:, 0] += gaps
    filled.best.mass[:, -1] += gaps
    low, high = Paired(filled).interval(alpha, method)
    # The pairs lend their spread, but the estimate rests on more records than their mean does.
    offset = np.nan_to_num(evidence.overall_figures.estimate - (typical.worst.mean + typical.best.mean - 1))
    return low + offset, high + offset


def _factors(evidence: Evidence, growth: float) -> Floats:
    """The version with fewer records grows by `growth`, and the other only to keep up with it."""
    sizes = np.concatenate([evidence.overall_figures.n_baseline, evidence.overall_figures.n_candidate])
    return np.maximum(ratio(growth * sizes.min(), sizes), 1)


def _future_counts(counts: Floats, shares: Floats, factor: float) -> Floats:
    """The mean and variance of each cell's count.

    Counts are shrunk toward the mix as far as chance explains their difference from it. Otherwise every
    small cell that has had no record yet would seem never to get one.
    """
    expected = counts.sum() * shares
    excess = ratio((counts - expected) ** 2 - counts, expected).sum()
    spread = max(float(ratio(excess, counts.sum())), 0)
    rates = expected * (1 + spread * counts) / (1 + spread * expected)
    added = (factor - 1) * np.where((counts == 0) & (expected >= _NEVER_SERVED), 0, rates)
    return np.array([counts + added, added])


def _best_draws(shares: Floats, held: Floats, variance: Floats, pairs: Histogram) -> tuple[float, float]:
    """The number of draws that would give the best bound, and how many of them would find no record."""
    draws = np.maximum(_SHARES_DRAWN * min(held.sum(), MOST_DRAWS), 1)
    wanted = draws[:, None] * shares
    gaps = np.minimum(_mean_excess(wanted - held, np.sqrt(wanted + variance)), wanted).sum(axis=1)
    spread = 4 * ratio(pairs.mass @ pairs.points**2, pairs.n) - 4 * pairs.mean**2
    gap_share = gaps / draws
    variances = np.maximum(spread, 0) + gap_share + 1 / draws
    best = np.argmin(gap_share + _STANDARD_ERRORS * np.sqrt(variances / draws))
    return float(draws[best]), float(min(gaps[best], draws[best]))


def _mean_excess(mean: Floats, deviation: Floats) -> Floats:
    """The mean of max(X, 0) for a normal X."""
    score = ratio(mean, deviation)
    above = np.vectorize(erfc)(-score / np.sqrt(2)) / 2
    return np.asarray(mean * above + deviation * np.exp(-(score**2) / 2) / np.sqrt(2 * np.pi)).clip(min=0)
