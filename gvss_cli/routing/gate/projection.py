"""The evidence as it would be with more records like those so far: for planning, never for a verdict."""

import numpy as np

from gvss_cli.core.question import Method
from gvss_cli.routing.gate.evidence import Evidence
from gvss_cli.routing.gate.matched_pairs import MOST_DRAWS, Ints, MatchedPairs
from gvss_cli.stats.histogram import Floats, Histogram, ratio
from gvss_cli.stats.two_sample import Difference, Paired, Unpaired

# A version that has none of this many expected records in a cell is taken never to serve it.
_NEVER_SERVED = 5
_SHARES_DRAWN = np.geomspace(0.002, 1, 100)
# About how many standard errors an anytime bound lies from its estimate.
_STANDARD_ERRORS = 3.3
# Many cells average out by themselves, so they need fewer simulated futures.
_MOST_FUTURES, _CELLS_IN_ALL_FUTURES = 25, 2000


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
    if not isinstance(pairs, MatchedPairs):
        return pairs.scaled(growth).interval(alpha, method)
    if not (isinstance(cells, Unpaired) and mix and pairs.typical.worst.n[0]):
        return pairs.interval(alpha, method)
    shares, typical = np.array([mix.shares[cell] for cell in evidence.cells]), pairs.typical
    rng = np.random.default_rng(0)
    old, new = (
        _future_counts(sample.worst.n, shares, factor, rng)
        for sample, factor in zip((cells.baseline, cells.candidate), _factors(evidence, growth), strict=True)
    )
    held = np.minimum(old, new)
    looks = np.ceil(_SHARES_DRAWN * np.clip(held.sum(axis=1).mean(), 1, MOST_DRAWS)).astype(np.intp)
    wanted = _future_draws(pairs.draws, shares, looks, len(held), rng)
    draws, gaps = _median_best_look(looks, np.maximum(wanted - held[:, None], 0).sum(axis=2), typical.worst)
    filled = typical.scaled(ratio(draws - gaps, typical.worst.n))
    filled.worst.mass[:, 0] += gaps
    filled.best.mass[:, -1] += gaps
    low, high = Paired(filled).interval(alpha, method)
    # The pairs lend their spread, but the estimate rests on more records than their mean does.
    offset = np.nan_to_num(evidence.overall_figures.estimate - (typical.worst.mean + typical.best.mean - 1))
    # An anytime bound keeps its best prefix. A random walk's peak exceeds its end by about this much.
    luck = np.sqrt(4 * typical.worst.variance / draws) / _STANDARD_ERRORS * (method is Method.ANYTIME)
    return low + offset + luck, high + offset - luck


def overall_movement(evidence: Evidence, growth: float) -> Floats:
    """The variance of the change that the added records will make to the overall estimate."""
    pairs = evidence.overall
    if not isinstance(pairs, MatchedPairs):
        return pairs.squared_error * (1 - 1 / growth)
    # A pair's difference has the variance of two records.
    of_a_record = 2 * pairs.typical.worst.variance
    return np.asarray(of_a_record * ratio(1 - 1 / _factors(evidence, growth), _sizes(evidence)).sum())


def _sizes(evidence: Evidence) -> Floats:
    return np.concatenate([evidence.overall_figures.n_baseline, evidence.overall_figures.n_candidate])


def _factors(evidence: Evidence, growth: float) -> Floats:
    """The version with fewer records grows by `growth`, and the other only to keep up with it."""
    sizes = _sizes(evidence)
    return np.maximum(ratio(growth * sizes.min(), sizes), 1)


def _future_counts(counts: Floats, shares: Floats, factor: float, rng: np.random.Generator) -> Floats:
    """A version's records, by future and cell.

    Counts are shrunk toward the mix as far as chance explains their difference from it. Otherwise every
    small cell that has had no record yet would seem never to get one.
    """
    expected = counts.sum() * shares
    excess = ratio((counts - expected) ** 2 - counts, expected).sum()
    spread = max(float(ratio(excess, counts.sum())), 0)
    rates = expected * (1 + spread * counts) / (1 + spread * expected)
    added = (factor - 1) * np.where((counts == 0) & (expected >= _NEVER_SERVED), 0, rates)
    futures = int(np.clip(_CELLS_IN_ALL_FUTURES // len(counts), 1, _MOST_FUTURES))
    return np.asarray(counts + rng.poisson(added, (futures, len(counts))))


def _future_draws(known: Ints, shares: Floats, looks: Ints, futures: int, rng: np.random.Generator) -> Ints:
    """By future, look and cell, the draws so far: the gate's own sequence, and then chance."""
    known, cells = known[: looks[-1]], len(shares)
    slots = np.searchsorted(looks, np.arange(len(known)), side="right") * cells + known
    beyond = np.diff(np.maximum(looks - len(known), 0), prepend=0)
    added = rng.multinomial(beyond, shares / shares.sum(), (futures, len(looks)))
    return np.cumsum(added + np.bincount(slots, minlength=len(looks) * cells).reshape(-1, cells), axis=1)


def _median_best_look(looks: Ints, gaps: Floats, pairs: Histogram) -> tuple[float, float]:
    """Its draws and gaps. The gate can stop just short of a gap, so the mean gaps would be too gloomy."""
    gap_share = gaps / looks
    variances = 4 * pairs.variance + gap_share + 1 / looks
    distances = gap_share + _STANDARD_ERRORS * np.sqrt(variances / looks)
    future = np.argsort(distances.min(axis=1))[len(gaps) // 2]
    best = np.argmin(distances[future])
    return float(looks[best]), float(gaps[future, best])
