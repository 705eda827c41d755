"""How little data the gate needs to catch a drop, and to pass an equal version."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.accuracy import faults
from benchmarks.accuracy.commands import Store, trials
from benchmarks.accuracy.figures import Figure, median, median_ratio, outcome, rate, table
from benchmarks.accuracy.upgrades import PAIR, Log, cut_over, first_verdict, gate, ingest_suite
from benchmarks.accuracy.world import ALPHA, BINARY, GRADED, MARGIN, cell_means, draw_rewards, zipf
from gvss_cli.stats.bounds import hoeffding_radius
from gvss_cli.stats.histogram import Floats

_CELLS = 12
# No drop in one of twelve cells is proven at fewer standard errors.
_LEAST_ERRORS = 3.7


@dataclass(frozen=True)
class Drop:
    """In the first of twelve equally busy cells, which the versions share evenly. `most` records a cell catch it."""

    rewards: str
    before: float
    after: float
    margin: float
    most: int
    times_fewer: float

    def simulate(self, runs: int) -> tuple[Floats, Floats]:
        """In each run, the records of each version in a cell by the time gvss fails it, and Hoeffding's test does."""
        ours, theirs = np.transpose(trials(self._trial, self, runs))
        return ours, theirs

    def _trial(self, store: Store, rng: np.random.Generator) -> tuple[float, float]:
        sizes, n = np.round(20 * 1.05 ** np.arange(140)).astype(np.intp), 2 * _CELLS * self.most
        cell, is_new = rng.integers(_CELLS, size=n), rng.random(n) < 0.5
        mean = np.where(is_new & (cell == 0), self.after, self.before)
        log = Log.draw(rng, np.arange(n) / n, cell, is_new, mean, self.rewards, concentration=6).ingested(
            store
        )
        looks = sizes[sizes <= self.most] / self.most
        change, error = log.difference(looks, 0, np.zeros(n))
        at = first_verdict(store, looks, -change / error - _LEAST_ERRORS, {"fail"}, margin=self.margin)
        return np.inf if at is None else sizes[at], self._caught_by_t6(rng, sizes)

    def _caught_by_t6(self, rng: np.random.Generator, looks: np.ndarray) -> float:
        """It gets every look, though its error level is for one."""
        old, new = (
            draw_rewards(rng, np.full(looks[-1], mean), self.rewards).cumsum()[looks - 1]
            for mean in (self.before, self.after)
        )
        caught = looks[(old - new) / looks > 2 * hoeffding_radius(looks.astype(float), ALPHA / _CELLS / 4)]
        return float(caught[0]) if caught.size else np.inf


DROPS = [Drop(BINARY, 0.9, 0.8, MARGIN, 2500, 2.5), Drop(GRADED, 0.8, 0.75, 0.025, 1500, 10)]


def binary_differences(rng: np.random.Generator, prompts: int, loss: float = 0.0) -> Floats:
    """A fifth of the prompts differ."""
    return rng.choice([-1.0, 0.0, 1.0], prompts, p=[0.1 + loss / 2, 0.8, 0.1 - loss / 2])


def ingest_differences(store: Store, differences: Floats, cells: int, **more: np.ndarray) -> None:
    old = np.maximum(-differences, 0) + 0.5 * (1 - abs(differences)) * (differences % 1).any()
    old[differences == 0] = np.arange(np.sum(differences == 0)) % 4 > 0
    ingest_suite(store, old, old + differences, np.arange(len(old)) % cells, **more)


def equal_suite_passes(store: Store, rng: np.random.Generator) -> bool:
    ingest_differences(store, binary_differences(rng, 1200), _CELLS)
    return bool(gate(store)["verdict"] == "pass")


def equal_cut_over_passes(baseline: int, days: int, store: Store, rng: np.random.Generator) -> bool:
    cut_over(rng, GRADED, *((n, zipf(24), cell_means(24)) for n in (baseline, 2000)), days=days).ingested(
        store
    )
    return bool(gate(store)["verdict"] == "pass")


def equal_logs_pass(
    prompts: int, requests: int, spread: float, store: Store, rng: np.random.Generator
) -> bool:
    logs = [faults.suite(rng, prompts, spread=spread)]
    if requests:
        logs.append(faults.canary(rng, False, count=requests))
    store.api.ingest(faults.as_table(*logs))
    return store.api.drift_test(*PAIR).verdict == "pass"


_CUT_OVER = "A cut-over of 2,000 graded records in 24 Zipf cells"
# Each with the share of runs that should pass.
EQUALS: dict[str, tuple[Callable[[Store, np.random.Generator], bool], float]] = {
    "1,200 paired binary prompts, a fifth of which differ": (equal_suite_passes, 0.9),
    "100 prompts whose changes have TIFA's spread of 0.2": (partial(equal_logs_pass, 100, 0, 0.2), 0.6),
    "300 such prompts, and a 50% canary of 2,000 requests": (partial(equal_logs_pass, 300, 2000, 0.2), 0.9),
    "50 such prompts, and a 50% canary of 6,000 requests": (partial(equal_logs_pass, 50, 6000, 0.2), 0.9),
    f"{_CUT_OVER}, after 50,000; two weeks each": (partial(equal_cut_over_passes, 50_000, 14), 0.9),
    "The same, after only 2,000": (partial(equal_cut_over_passes, 2000, 14), 0.9),
    "The same, with one week each": (partial(equal_cut_over_passes, 2000, 7), 0.9),
    "The same, with one day each": (partial(equal_cut_over_passes, 2000, 1), 0.9),
}


def pass_rate(case: str, runs: int) -> Figure:
    return rate(trials(EQUALS[case][0], case, runs))


def tables(runs: int) -> Iterator[str]:
    rows: list[list[object]] = []
    for drop in DROPS:
        ours, theirs = drop.simulate(runs)
        fewer, case = median_ratio(theirs, ours), f"{drop.before} → {drop.after}, {drop.rewards}"
        target = drop.times_fewer
        rows.append(
            [case, drop.margin, median(ours), median(theirs), fewer, target, outcome(fewer.value >= target)]
        )
    header = ["Drop", "Margin", "gvss", "Hoeffding's test", "Times fewer", "Target", ""]
    yield table("Median live records, a version and cell, to catch a drop in 1 of 12 cells", header, rows)
    rates = {case: pass_rate(case, runs) for case in EQUALS}
    rows = [
        [case, passed, f"{EQUALS[case][1]:.0%}", outcome(passed.value >= EQUALS[case][1])]
        for case, passed in rates.items()
    ]
    yield table("An equal version passes", ["Evidence", "Passes", "Target", ""], rows)
