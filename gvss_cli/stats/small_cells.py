"""Tests of a loss in a cell that is too small for the bound to prove one.

The sign-flip test asks whether each difference could as well have had the other sign. The pooled test asks whether
the cell could be a random draw from all the cells, which also holds where gains are rare and large.
"""

import numpy as np

from gvss_cli.stats.histogram import Floats, Histogram

# Sizes are rounded to this many steps of the largest. That ignores the signs, so the test stays exact.
_STEPS = 240
_TILTS = 2.0 ** np.arange(-1, 9)
# The pooled test has this many steps on either side of no change.
_POOLED_STEPS = 32
# A cell may vary more than the others. With this many differences, its own spread counts as much as the pool's.
_OWN_SPREAD_FROM = 30


def sign_flip_p(differences: Floats) -> float:
    """The share of all ways to choose the signs that give so low a sum. On binary scores, McNemar's test."""
    sizes = np.round(abs(differences) * _STEPS / max(abs(differences).max(initial=0), 1e-9)).astype(np.intp)
    # The chance of each total of the gains, up to the total seen.
    chances = np.zeros(sizes[differences > 0].sum() + 1)
    chances[0] = 1
    for size in sizes[sizes > 0]:
        chances[size:] += chances[:-size].copy()
        chances /= 2
    return float(chances.sum())


def anytime_sign_flip_p(differences: Floats) -> float:
    """The same question for a sample that may grow: one over the wealth of a mixture of bets on the signs."""
    staked = -_TILTS[:, None] * differences
    by_tilt = (staked - np.logaddexp(staked, -staked) + np.log(2)).sum(axis=1)
    return float(np.exp(min(np.log(len(_TILTS)) - np.logaddexp.reduce(by_tilt), 0)))


def pooled_p(own: Floats, pool: Floats, mean: float) -> float:
    """The chance that as many draws from `pool` as there are in `own` sum so low, once it is moved to `mean`."""
    n, centre = len(own), pool.mean()
    spread = own - own.mean() + centre
    step = max(abs(pool).max(), abs(spread).max(), 1e-9) / _POOLED_STEPS
    edges = np.linspace(-step * _POOLED_STEPS, step * _POOLED_STEPS, 2 * _POOLED_STEPS + 1, dtype=float)
    of_pool, of_own = (Histogram.of(values, 1 / len(values), edges).mass for values in (pool, spread))
    laws = np.array([of_pool, of_pool + (of_own - of_pool) * (n - 1) / (n - 1 + _OWN_SPREAD_FROM)])
    # The law of a sum is a power of the law of one draw, in the frequency domain.
    size = 2 ** int(np.log2(2 * n * _POOLED_STEPS) + 1)
    sums = np.fft.irfft(np.fft.rfft(laws, size) ** n, size)
    steps = round((own.sum() + n * (centre - mean)) / step) + n * _POOLED_STEPS
    return float(np.clip(sums[:, : max(steps + 1, 0)].sum(axis=1).max(), 0, 1))
