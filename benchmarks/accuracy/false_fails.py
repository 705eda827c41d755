"""How often a version that is as good as its baseline fails the gate, at any of 100 looks."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from benchmarks.accuracy.canary import Canary, Served
from benchmarks.accuracy.figures import Figure, outcome, rate, table
from benchmarks.accuracy.looks import first_fail
from benchmarks.accuracy.rivals import Z
from benchmarks.accuracy.world import ALPHA, BINARY, GRADED, MARGIN, cell_means, generators, zipf
from gvss_cli.core.question import Method
from gvss_cli.routing.gate.verdict import Standard

CELLS, BASELINE = 24, 20_000
LOOKS = 100 * np.arange(1, 101)
# With no margin, every proven loss fails: the hardest case.
MARGINS = (MARGIN, 0.0)


def equal_canary(rng: np.random.Generator, rewards: str, shifted: bool) -> Canary:
    """A shift spreads the candidate's traffic evenly, so that more of it is in the hard cells."""
    shares, means = zipf(CELLS), cell_means(CELLS)
    old = Served.draw(rng, BASELINE, shares, means, rewards)
    return Canary.named(rng, old, Served.draw(rng, LOOKS[-1], shares ** (not shifted), means, rewards))


def z_test_fails(canary: Canary) -> bool:
    """Whether the normal interval for the difference of the raw means is ever wholly below 0."""
    old, new = canary.old.reward, canary.new.reward
    mean, square = (values.cumsum()[LOOKS - 1] / LOOKS for values in (new, new**2))
    error = np.sqrt((square - mean**2) / (LOOKS - 1) + old.var(ddof=1) / len(old))
    return bool((mean - old.mean() + Z * error < 0).any())


def simulate(rewards: str, shifted: bool, runs: int) -> list[Figure]:
    """The gate's rate at each margin, then the z-test's."""
    failed = []
    for rng in generators(("equal", rewards, shifted), runs):
        canary = equal_canary(rng, rewards, shifted)
        standards = (Standard(margin, [], ALPHA, Method.ANYTIME) for margin in MARGINS)
        failed.append([*(bool(first_fail(canary, LOOKS, s)) for s in standards), z_test_fails(canary)])
    return [rate(column) for column in np.transpose(failed)]


def tables(runs: int) -> Iterator[str]:
    rows = []
    for shifted, rewards in product((False, True), (BINARY, GRADED)):
        *gate, z_test = simulate(rewards, shifted, runs)
        is_met = max(figure.value for figure in gate) <= ALPHA
        rows.append(["shifted" if shifted else "steady", rewards, *gate, z_test, outcome(is_met)])
    header = [
        "Traffic",
        "Rewards",
        *(f"gvss, margin {m:g}" for m in MARGINS),
        "Repeated z-test",
        "At most 5%",
    ]
    yield table("An equal version fails, over 100 looks", header, rows)
