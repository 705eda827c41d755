"""How often a version that is worse by exactly the margin passes the gate."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from benchmarks.accuracy.canary import Canary, Served, suite_evidence
from benchmarks.accuracy.false_fails import BASELINE, CELLS, LOOKS
from benchmarks.accuracy.figures import Figure, outcome, rate, table
from benchmarks.accuracy.looks import first_pass
from benchmarks.accuracy.world import ALPHA, BINARY, GRADED, MARGIN, cell_means, generators, zipf
from gvss_cli.core.question import Method
from gvss_cli.core.results import Verdict
from gvss_cli.routing.gate.verdict import Standard, judge

LIVE = Standard(MARGIN, [], ALPHA, Method.ANYTIME)
SUITE = Standard(MARGIN, [], ALPHA, Method.ONE_LOOK)
_CRITICAL, _RARE_CELLS = 1, 10


def worse_overall(rewards: str, rng: np.random.Generator) -> bool:
    shares, means = zipf(CELLS), cell_means(CELLS)
    old = Served.draw(rng, BASELINE, shares, means, rewards)
    new = Served.draw(rng, LOOKS[-1], shares, means - MARGIN, rewards)
    return bool(first_pass(Canary.named(rng, old, new), LOOKS, LIVE))


def worse_in_a_critical_cell(rng: np.random.Generator) -> bool:
    shares, means = zipf(CELLS), cell_means(CELLS)
    old = Served.draw(rng, BASELINE, shares, means, BINARY)
    new = Served.draw(rng, LOOKS[-1], shares, means - MARGIN * (np.arange(CELLS) == _CRITICAL), BINARY)
    standard = Standard(MARGIN, [_CRITICAL], ALPHA, Method.ANYTIME)
    return bool(first_pass(Canary.named(rng, old, new), LOOKS, standard))


def worse_in_unseen_cells(rng: np.random.Generator) -> bool:
    """The least traffic that can hide the loss: a share equal to the margin, where 1 would fall to 0."""
    common = CELLS - _RARE_CELLS
    shares = np.append((1 - MARGIN) * zipf(common), np.full(_RARE_CELLS, MARGIN / _RARE_CELLS))
    old = Served.draw(rng, BASELINE, shares, cell_means(CELLS), GRADED)
    old.reward[old.cell >= common] = 1
    new = Served.draw(rng, LOOKS[-1], shares * (np.arange(CELLS) < common), cell_means(CELLS), GRADED)
    return bool(first_pass(Canary.named(rng, old, new), LOOKS, LIVE))


def worse_on_a_constant_suite(prompts: int, rng: np.random.Generator) -> bool:
    """Scores are about 0.98, but for the few prompts on which the candidate scores 0."""
    old, new = rng.uniform(0.97, 0.99, (2, prompts))
    new[rng.random(prompts) < MARGIN / 0.98] = 0
    return judge(suite_evidence(new - old), SUITE).verdict is Verdict.PASS


CASES: dict[str, Callable[[np.random.Generator], bool]] = {
    "Overall, binary rewards, 100 looks": partial(worse_overall, BINARY),
    "Overall, graded rewards, 100 looks": partial(worse_overall, GRADED),
    "In a critical cell, 100 looks": worse_in_a_critical_cell,
    "Only in rare cells that the canary never saw, 100 looks": worse_in_unseen_cells,
} | {
    f"A suite of {n:,} nearly constant scores": partial(worse_on_a_constant_suite, n)
    for n in (40, 75, 300, 1200)
}


def simulate(case: str, runs: int) -> Figure:
    return rate([CASES[case](rng) for rng in generators(case, runs)])


def tables(runs: int) -> Iterator[str]:
    rates = {case: simulate(case, runs) for case in CASES}
    rows = ([case, passed, outcome(passed.value <= ALPHA)] for case, passed in rates.items())
    yield table("A version worse by the margin passes", ["Where it is worse", "Passes", "At most 5%"], rows)
