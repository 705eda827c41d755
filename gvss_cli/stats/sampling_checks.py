"""Whether what was meant to be left to chance was: which prompts were rated, and which side wins."""

from statistics import NormalDist

import numpy as np

from gvss_cli.stats.histogram import Floats, ratio
from gvss_cli.stats.matched_sets import Flags, Ints


def rank_sum_p(values: Floats, is_drawn: Flags) -> float:
    """The two-sided chance that a simple random sample's values rank as unevenly as these."""
    size, drawn = len(values), int(is_drawn.sum())
    _, place, counts = np.unique(values.round(9), return_inverse=True, return_counts=True)
    if not 0 < drawn < size or len(counts) < 2:
        return 1.0
    if len(counts) == 2:
        return uneven_groups_p(place, is_drawn)
    ranks = (np.cumsum(counts) - (counts - 1) / 2)[place]
    error = np.sqrt(ranks.var() / drawn * (size - drawn) / (size - 1))
    return _two_sided(float((ranks[is_drawn].mean() - ranks.mean()) / error))


def uneven_groups_p(group: Ints, is_drawn: Flags) -> float:
    """The chance that a simple random sample has as many, or as few, of some group. Exact, so groups may be small."""
    from scipy.stats import hypergeom

    sizes, drawn = np.bincount(group), np.bincount(group, is_drawn)
    if np.count_nonzero(sizes) < 2:
        return 1.0
    law = len(group), sizes[sizes > 0], int(is_drawn.sum())
    tail = np.minimum(hypergeom.cdf(drawn[sizes > 0], *law), hypergeom.sf(drawn[sizes > 0] - 1, *law)).min()
    return float(min(1, 2 * tail * (len(law[1]) if len(law[1]) > 2 else 1)))


def side_effect(counts: Floats, shares: Floats) -> tuple[float, float]:
    """How much more one version wins on the left than on the right, and the two-sided chance of so much.

    Each array has a row for either side, and a column for each prompt, whose votes need not be independent.
    """
    weights = ratio(counts, counts.sum(axis=0))
    surplus = ratio(shares, counts) - ratio(shares.sum(axis=0), counts.sum(axis=0)).mean()
    left, right = ratio(weights * surplus, weights.sum(axis=1, keepdims=True))
    effect, error = float((left - right).sum()), float(np.sqrt(((left - right) ** 2).sum()))
    return effect, _two_sided(effect / error) if error > 1e-12 else 1.0


def _two_sided(z: float) -> float:
    return 2 * NormalDist().cdf(-abs(z))
