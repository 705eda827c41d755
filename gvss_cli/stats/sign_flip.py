"""Tests of a loss on a few pairs. If the two versions are alike, each difference could as well have the other sign."""

import numpy as np

from gvss_cli.stats.histogram import Floats

# Sizes are rounded to this many steps of the largest. That ignores the signs, so the test stays exact.
_STEPS = 240
_TILTS = 2.0 ** np.arange(-1, 9)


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
