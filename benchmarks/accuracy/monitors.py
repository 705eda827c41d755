"""How many healthy years have a false alarm, when a monitor runs every day."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from benchmarks.accuracy.canary import Canary, Served
from benchmarks.accuracy.looks import FELL, ROSE, looks_that_may_differ
from gvss_cli.routing.gate.verdict import Standard, judge

from benchmarks.accuracy.audited import audit_alarms
from benchmarks.accuracy.figures import Figure, outcome, rate, table
from benchmarks.accuracy.world import ALPHA, BINARY, MARGIN, cell_means, generators, zipf
from gvss_cli.core.question import Method
from gvss_cli.routing.changes import _first_change
from gvss_cli.stats.histogram import Histogram, Sample

CELLS, DAYS, DAILY, FITTED = 12, 365, 200, 6000


def healthy_year(rng: np.random.Generator) -> Served:
    """No cell's mean changes, but the traffic moves from Zipf's law to an even spread in mid-year."""
    halves = (
        Served.draw(rng, days * DAILY, shares, cell_means(CELLS), BINARY)
        for days, shares in ((DAYS // 2, zipf(CELLS)), (DAYS - DAYS // 2, np.ones(CELLS)))
    )
    cell, reward = map(np.concatenate, zip(*((half.cell, half.reward) for half in halves), strict=True))
    return Served(cell, reward, CELLS)


def scan_alarm(served: Served, alpha: float, margin: float) -> int | None:
    """The day of the first alarm, from 0. The scan replays every day's look by itself."""
    totals = served.at_looks(_day_ends(served))
    daily = Histogram(np.diff(totals.mass, axis=0, prepend=0), totals.points)
    change = _first_change(Sample.known(daily), alpha, margin)
    return change.first_alarm if change else None


def stale_alarm(canary: Canary, margin: float) -> int | None:
    """The first day on which a capability model of the old records is invalidated by the new ones."""
    standard, looks = Standard(margin, [], ALPHA / 3, Method.ANYTIME), _day_ends(canary.new)
    days = [scan_alarm(canary.new, standard.alpha, margin)]
    for sign in (FELL, ROSE):
        suspects = looks_that_may_differ(canary, looks, standard, sign)
        days.append(next((n // DAILY - 1 for n in suspects if _has_moved(canary.at(n), standard)), None))
    return min((day for day in days if day is not None), default=None)


def _has_moved(canary: Canary, standard: Standard) -> bool:
    evidence = canary.evidence()
    finding = judge(evidence, standard)
    tests = ((finding.together, evidence.cell_figures), (finding.overall, evidence.overall_figures))
    return any(
        (((low > 0) | (high < 0)) & (abs(figures.estimate) > standard.margin)).any()
        for (low, high), figures in tests
    )


def _day_ends(served: Served) -> np.ndarray:
    return np.arange(DAILY, len(served.cell) + 1, DAILY)


def _scan_year(margin: float, rng: np.random.Generator) -> bool:
    return scan_alarm(healthy_year(rng), ALPHA, margin) is not None


def _stale_year(margin: float, rng: np.random.Generator) -> bool:
    fitted = Served.draw(rng, FITTED, zipf(CELLS), cell_means(CELLS), BINARY)
    return stale_alarm(Canary(fitted, healthy_year(rng), "fitted\nlater"), margin) is not None


CASES: dict[str, Callable[[np.random.Generator], bool]] = {
    "`drift-test --scan`": partial(_scan_year, MARGIN),
    "`drift-test --scan --margin 0`": partial(_scan_year, 0.0),
    "`stale`, on a capability model": partial(_stale_year, MARGIN),
    "`stale`, with a margin of 0": partial(_stale_year, 0.0),
    "`audit --fail-on warning`": partial(audit_alarms, DAYS),
}


def simulate(case: str, runs: int) -> Figure:
    return rate([CASES[case](rng) for rng in generators(case, runs)])


def tables(runs: int) -> Iterator[str]:
    rates = {case: simulate(case, runs) for case in CASES}
    rows = ([case, alarms, outcome(alarms.value <= ALPHA)] for case, alarms in rates.items())
    yield table("Healthy years with a false alarm, in daily runs", ["Monitor", "Years", "At most 5%"], rows)
