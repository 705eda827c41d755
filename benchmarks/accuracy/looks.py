"""The gate at every look, without the cost of every look.

A verdict needs some bet to reach its threshold, which is quick to check for all looks at once. Only the
looks that get through go to the gate itself, so the result is that of running it every time.
"""

from bisect import bisect_left
from collections.abc import Iterator

import numpy as np

from benchmarks.accuracy.canary import Canary, difference_at_mix
from gvss_cli.core.results import Verdict
from gvss_cli.routing.gate.matched_pairs import Ints
from gvss_cli.routing.gate.verdict import Standard, judge
from gvss_cli.stats.betting import log_wealth
from gvss_cli.stats.histogram import Histogram, Sample
from gvss_cli.stats.scan import Flags, proven_higher
from gvss_cli.stats.two_sample import Unpaired

FELL, ROSE = -1, 1


def first_fail(canary: Canary, looks: Ints, standard: Standard, *, both: bool = False) -> int | None:
    """The candidate's records at the first look that fails it. With `both`, the baseline grows alike."""
    for n in looks_that_may_differ(canary, looks, standard, FELL, both=both):
        if judge(canary.at(n, both=both).evidence(), standard).verdict is Verdict.FAIL:
            return n
    return None


def first_pass(canary: Canary, looks: Ints, standard: Standard) -> int | None:
    def may_pass(n: int) -> bool:
        return _overall_beyond(canary.at(n), -standard.margin, ROSE, standard.alpha)

    # More records only fill gaps in the same pairs, so no earlier look has a better overall bound.
    if not may_pass(looks[-1]):
        return None
    if standard.critical:
        old, new = (
            Sample.known(Histogram(side.mass[:, standard.critical], side.points))
            for side in _histograms(canary, looks, both=False)
        )
        low = Unpaired(old, new).interval(standard.alpha, standard.method)[0]
        looks = looks[(low > -standard.margin - 1e-4).all(axis=1)]
    for n in looks[bisect_left(looks, True, key=may_pass) :].tolist():
        if judge(canary.at(n).evidence(), standard).verdict is Verdict.PASS:
            return int(n)
    return None


def looks_that_may_differ(
    canary: Canary, looks: Ints, standard: Standard, sign: int, *, both: bool = False
) -> Iterator[int]:
    """Those at which a cell or the overall may be proven to have moved that way, by more than the margin."""
    old, new = _histograms(canary, looks, both=both)
    large = sign * (new.mean - old.mean) > standard.margin
    higher, lower = (new[large], old[large])[::sign]
    in_cell: Flags = np.zeros_like(large)
    threshold = np.log(2 * canary.old.cells / standard.alpha)
    in_cell[large] = proven_higher(higher, lower, np.full(large.sum(), threshold))
    overall = sign * difference_at_mix(old, new) > standard.margin
    if overall.any() and not both:
        overall &= _overall_beyond(canary.at(looks[-1]), 0, sign, standard.alpha)
    for n, by_cell, by_mix in zip(looks.tolist(), in_cell.any(axis=1), overall, strict=True):
        if by_cell or (by_mix and _overall_beyond(canary.at(n, both=both), 0, sign, standard.alpha)):
            yield n


def _histograms(canary: Canary, looks: Ints, *, both: bool) -> tuple[Histogram, Histogram]:
    new = canary.new.at_looks(looks)
    old = canary.old.at_looks(looks if both else np.array([len(canary.old.cell)]))
    return Histogram(np.broadcast_to(old.mass, new.mass.shape), old.points), new


def _overall_beyond(canary: Canary, difference: float, sign: int, alpha: float) -> bool:
    pairs = canary.pairs.prefixes.pairs
    rows = (pairs.worst if sign == ROSE else pairs.best.flipped()).as_rows()
    mean = (sign * difference + 1) / 2
    rows = rows[rows.mean > mean]
    return bool(
        (log_wealth(rows.mass, rows.points, np.full(len(rows.mass), mean))[0] >= np.log(2 / alpha)).any()
    )
