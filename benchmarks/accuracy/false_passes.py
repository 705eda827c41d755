"""How often a version that is worse by exactly the margin passes the gate."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from benchmarks.accuracy.commands import Store, trials
from benchmarks.accuracy.false_fails import BASELINE, CANDIDATE, CELLS
from benchmarks.accuracy.figures import Figure, outcome, rate, table
from benchmarks.accuracy.upgrades import ROSE, SPAN, cut_over, gate, ingest_suite, verdicts
from benchmarks.accuracy.world import ALPHA, BINARY, GRADED, MARGIN, cell_means, cell_names, zipf

_CRITICAL, _RARE_CELLS = 1, 10


def worse_overall(rewards: str, store: Store, rng: np.random.Generator) -> bool:
    shares, means = zipf(CELLS), cell_means(CELLS)
    log = cut_over(rng, rewards, (BASELINE, shares, means), (CANDIDATE, shares, means - MARGIN))
    return "pass" in verdicts(store, log.ingested(store).luckiest_looks(ROSE))


def worse_in_a_critical_cell(store: Store, rng: np.random.Generator) -> bool:
    shares, means, loss = zipf(CELLS), cell_means(CELLS), MARGIN * (np.arange(CELLS) == _CRITICAL)
    log = cut_over(rng, BINARY, (BASELINE, shares, means), (CANDIDATE, shares, means - loss))
    looks = log.ingested(store).luckiest_looks(ROSE, [_CRITICAL])
    return "pass" in verdicts(store, looks, critical=cell_names(CELLS)[_CRITICAL])


def worse_in_unseen_cells(store: Store, rng: np.random.Generator) -> bool:
    """The least traffic that can hide the loss: a share equal to the margin, where 1 would fall to 0."""
    common, means = CELLS - _RARE_CELLS, cell_means(CELLS)
    shares = np.append((1 - MARGIN) * zipf(common), np.full(_RARE_CELLS, MARGIN / _RARE_CELLS))
    log = cut_over(
        rng, GRADED, (BASELINE, shares, means), (CANDIDATE, shares * (np.arange(CELLS) < common), means)
    )
    log.reward[log.cell >= common] = log.mean[log.cell >= common] = 1
    # An early look is the likeliest to take the unseen cells for chance.
    return "pass" in verdicts(
        store, [SPAN * (1 + 150 / CANDIDATE), *log.ingested(store).luckiest_looks(ROSE)]
    )


def worse_on_a_constant_suite(prompts: int, store: Store, rng: np.random.Generator) -> bool:
    """Scores are about 0.98, but for the few prompts on which the candidate scores 0."""
    old, new = rng.uniform(0.97, 0.99, (2, prompts))
    new[rng.random(prompts) < MARGIN / 0.98] = 0
    ingest_suite(store, old, new)
    return bool(gate(store)["verdict"] == "pass")


CASES: dict[str, Callable[[Store, np.random.Generator], bool]] = {
    "Overall, binary rewards, 100 looks": partial(worse_overall, BINARY),
    "Overall, graded rewards, 100 looks": partial(worse_overall, GRADED),
    "In a critical cell, 100 looks": worse_in_a_critical_cell,
    "Only in rare cells that the canary never saw, 100 looks": worse_in_unseen_cells,
} | {
    f"A suite of {n:,} nearly constant scores": partial(worse_on_a_constant_suite, n)
    for n in (40, 75, 300, 1200)
}


def simulate(case: str, runs: int) -> Figure:
    return rate(trials(CASES[case], case, runs))


def tables(runs: int) -> Iterator[str]:
    rates = {case: simulate(case, runs) for case in CASES}
    rows = ([case, passed, outcome(passed.value <= ALPHA)] for case, passed in rates.items())
    yield table("A version worse by the margin passes", ["Where it is worse", "Passes", "At most 5%"], rows)
