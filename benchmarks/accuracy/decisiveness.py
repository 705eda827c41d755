"""How little data the gate needs to catch a drop, and to pass an equal version."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.accuracy.canary import Canary, Served, suite_evidence
from benchmarks.accuracy.false_passes import LIVE, SUITE
from benchmarks.accuracy.figures import Figure, median, median_ratio, outcome, rate, table
from benchmarks.accuracy.looks import first_fail
from benchmarks.accuracy.world import ALPHA, BINARY, GRADED, MARGIN, cell_means, generators, zipf
from gvss_cli.core.question import Method
from gvss_cli.core.results import Verdict
from gvss_cli.routing.gate.matched_pairs import Ints
from gvss_cli.routing.gate.verdict import Standard, judge
from gvss_cli.stats.histogram import Floats
from gvss_cli.stats.one_look import hoeffding_radius

_CELLS, _PASS_RATE = 12, 0.9


@dataclass(frozen=True)
class Drop:
    """In the first of twelve equally busy cells. `most` records a cell are enough to catch it."""

    rewards: str
    before: float
    after: float
    margin: float
    most: int
    times_fewer: float

    def simulate(self, runs: int) -> tuple[list[float], list[float]]:
        """In each run, the records of each version in a cell by the time gvss fails it, and T6 does."""
        looks = np.round(20 * 1.05 ** np.arange(140)).astype(np.intp)
        standard, ours, theirs = Standard(self.margin, [], ALPHA, Method.ANYTIME), [], []
        for rng in generators(self, runs):
            means = np.full(_CELLS, self.before)
            old, new = (
                Served.draw(rng, _CELLS * self.most, np.ones(_CELLS), cell_means, self.rewards)
                for cell_means in (means, np.append(self.after, means[1:]))
            )
            caught = first_fail(
                Canary.named(rng, old, new), _CELLS * looks[looks <= self.most], standard, both=True
            )
            ours.append(caught / _CELLS if caught else np.inf)
            theirs.append(self._caught_by_t6(rng, looks))
        return ours, theirs

    def _caught_by_t6(self, rng: np.random.Generator, looks: Ints) -> float:
        """It gets the same looks, though its error level is for one."""
        old, new = (
            Served.draw(rng, looks[-1], np.ones(1), np.array([mean]), self.rewards).reward.cumsum()[looks - 1]
            for mean in (self.before, self.after)
        )
        caught = looks[(old - new) / looks > 2 * hoeffding_radius(looks.astype(float), ALPHA / _CELLS / 4)]
        return float(caught[0]) if caught.size else np.inf


DROPS = [Drop(BINARY, 0.9, 0.8, MARGIN, 2500, 2.5), Drop(GRADED, 0.8, 0.75, 0.025, 1500, 10)]


def binary_differences(rng: np.random.Generator, prompts: int, loss: float = 0.0) -> Floats:
    """A fifth of the prompts differ."""
    return rng.choice([-1.0, 0.0, 1.0], prompts, p=[0.1 + loss / 2, 0.8, 0.1 - loss / 2])


def equal_suite_passes(rng: np.random.Generator) -> bool:
    return judge(suite_evidence(binary_differences(rng, 1200), _CELLS), SUITE).verdict is Verdict.PASS


def equal_canary_passes(baseline: int, rng: np.random.Generator) -> bool:
    old, new = (Served.draw(rng, n, zipf(24), cell_means(24), GRADED) for n in (baseline, 2000))
    return judge(Canary.named(rng, old, new).evidence(), LIVE).verdict is Verdict.PASS


EQUALS: dict[str, Callable[[np.random.Generator], bool]] = {
    "1,200 paired binary prompts, a fifth of which differ": equal_suite_passes,
    "2,000 graded live records in 24 Zipf cells, after 50,000": partial(equal_canary_passes, 50_000),
    "The same, after only 2,000": partial(equal_canary_passes, 2000),
}


def pass_rate(case: str, runs: int) -> Figure:
    return rate([EQUALS[case](rng) for rng in generators(case, runs)])


def tables(runs: int) -> Iterator[str]:
    rows: list[list[object]] = []
    for drop in DROPS:
        ours, theirs = drop.simulate(runs)
        fewer, case = median_ratio(theirs, ours), f"{drop.before} → {drop.after}, {drop.rewards}"
        target = drop.times_fewer
        rows.append(
            [case, drop.margin, median(ours), median(theirs), fewer, target, outcome(fewer.value >= target)]
        )
    header = ["Drop", "Margin", "gvss", "T6", "Times fewer", "Target", ""]
    yield table("Median live records, a version and cell, to catch a drop in 1 of 12 cells", header, rows)
    rates = {case: pass_rate(case, runs) for case in EQUALS}
    rows = [[case, passed, outcome(passed.value >= _PASS_RATE)] for case, passed in rates.items()]
    yield table("An equal version passes", ["Evidence", "Passes", "At least 90%"], rows)
