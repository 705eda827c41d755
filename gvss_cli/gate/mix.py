"""How much each cell counts in the overall, so that a shift in traffic cannot look like a change in quality."""

from dataclasses import dataclass

import numpy as np

from gvss_cli.stats.histogram import Floats, ratio

_RECORDS_FOR_EARLIER_MIX = 1000
# In standard errors. Weighting sets that did not need it only costs a little width, so this is lenient.
_UNEVEN = 1.65
# Below this, a forecast takes the unevenness for chance, which more records will even out.
_LASTINGLY_UNEVEN = 3


@dataclass(frozen=True)
class TrafficMix:
    source: str
    shares: Floats
    # The units that the shares were counted from.
    counted: float


@dataclass(frozen=True)
class Balance:
    """Each of a cell's sets counts `kept` times, at most once. `gap` is the share of the mix that they leave open."""

    kept: Floats
    gap: float
    # For the estimate, which leaves out only the cells with no sets at all.
    shares: Floats
    will_even_out: bool = False


def traffic_mix(declared: Floats, earlier: Floats, old: Floats, new: Floats | None) -> TrafficMix:
    """From each cell's units. `new` is given where the versions shared one stream of traffic."""
    present = old if new is None else old + new
    if declared.any():
        return TrafficMix("declared", declared / declared.sum(), np.inf)
    # The earlier traffic will not do if it lacks cells that matter now.
    if (
        round(earlier.sum()) >= _RECORDS_FOR_EARLIER_MIX
        and present[earlier == 0].sum() <= 0.01 * present.sum()
    ):
        source, counts = "baseline_before_candidate", earlier
    else:
        source, counts = "baseline" if new is None else "both_versions", present
    return TrafficMix(source, ratio(counts, counts.sum(), 1 / len(counts)), counts.sum())


def balance(sets: Floats, mix: TrafficMix, margin: float) -> Balance:
    """From the number of sets in each cell, and never from a score.

    Sets that fell among the cells as chance would have it are a fair sample, and count alike. Otherwise the cells
    that have too many are scaled down, and what the others lack is left open, at the scale that gives the
    narrowest interval.
    """
    shares, seen = mix.shares, sets > 0
    unevenness = np.inf if mix.source == "declared" else _unevenness(sets, mix)
    if unevenness < _UNEVEN and shares[~seen].sum() <= margin:
        return Balance(np.ones(len(sets)), 0.0, ratio(sets, sets.sum()))
    if not (shares * seen).any():
        return Balance(np.zeros(len(sets)), 1.0, shares * seen)
    order = np.argsort(ratio(sets, shares, np.inf))[: np.count_nonzero(shares)]
    totals = np.maximum(sets[order] / shares[order], 1e-9)
    gaps = np.maximum(np.cumsum(shares[order]) - np.cumsum(sets[order]) / totals, 0)
    best = np.argmin(gaps + 1 / np.sqrt(totals))
    kept = np.minimum(ratio(totals[best] * shares, sets), 1)
    return Balance(kept, float(gaps[best]), shares * seen, unevenness < _LASTINGLY_UNEVEN)


def _unevenness(sets: Floats, mix: TrafficMix) -> float:
    """The larger normal score of two: Pearson's test of the counts, and one of the cells with no sets together."""
    total, shares = sets.sum(), mix.shares
    if not total:
        return np.inf
    expected, degrees = total * shares, max(int(np.count_nonzero(shares)) - 1, 1)
    pearson = ratio((sets - expected) ** 2, expected).sum() / (1 + total / mix.counted)
    # Wilson and Hilferty's normal score of a chi-square.
    spread = 2 / (9 * degrees)
    uneven = (np.cbrt(pearson / degrees) - 1 + spread) / np.sqrt(spread)
    missed = np.exp(-expected)
    unseen = ratio(shares @ ((sets == 0) - missed), np.sqrt(shares**2 @ (missed * (1 - missed))), np.inf)
    return float(uneven if sets[shares > 0].all() else max(uneven, float(unseen)))
