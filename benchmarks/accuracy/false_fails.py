"""How often a version that is as good as its baseline fails the gate, as its log grows."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from benchmarks.accuracy.commands import Store, trials
from benchmarks.accuracy.figures import Figure, outcome, rate, table
from benchmarks.accuracy.rivals import Z
from benchmarks.accuracy.upgrades import FELL, LOOKS, SPAN, Log, cut_over, verdicts
from benchmarks.accuracy.world import ALPHA, BINARY, GRADED, MARGIN, cell_means, zipf

CELLS, BASELINE, CANDIDATE = 24, 20_000, 10_000
# With no margin, every proven loss fails: the hardest case.
MARGINS = (MARGIN, 0.0)


def z_test_fails(log: Log) -> bool:
    """Whether the normal interval for the difference of the raw means is ever wholly below 0."""
    change, error = log.difference(SPAN * (1 + np.arange(1, LOOKS + 1) / LOOKS), None, np.zeros(len(log.day)))
    return bool((change + Z * error < 0).any())


def _trial(rewards: str, shifted: bool, store: Store, rng: np.random.Generator) -> tuple[bool, bool, bool]:
    """A shift spreads the candidate's traffic evenly, so that more of it is in the hard cells."""
    shares, means = zipf(CELLS), cell_means(CELLS)
    log = cut_over(rng, rewards, (BASELINE, shares, means), (CANDIDATE, shares ** (not shifted), means))
    looks = log.ingested(store).luckiest_looks(FELL, [None, *range(CELLS)])
    at_none = "fail" in verdicts(store, looks, margin=0)
    return at_none and "fail" in verdicts(store, looks), at_none, z_test_fails(log)


def simulate(rewards: str, shifted: bool, runs: int) -> list[Figure]:
    """The gate's rate at each margin, then the z-test's."""
    failed = trials(partial(_trial, rewards, shifted), ("equal", rewards, shifted), runs)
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
