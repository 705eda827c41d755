"""How often `ope`'s interval holds a policy's true value, and how wide it is."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from benchmarks.accuracy.figures import Figure, median, median_ratio, outcome, rate, table
from benchmarks.accuracy.rivals import Rival, bootstrap_interval, normal_interval, vw_sequence
from benchmarks.accuracy.routed import CELLS, Router, gvss_interval
from benchmarks.accuracy.world import ALPHA, BINARY, GRADED, generators

SIZES, REROUTED, WIDTH_SIZE = (300, 3000, 30_000), (2, CELLS), 3000
ROUTERS = [
    Router(rewards, adaptive, supported)
    for supported, adaptive, rewards in product((True, False), (False, True), (BINARY, GRADED))
]
GVSS, KNOWN, VW = "gvss", "gvss, with `probabilities`", "vw-estimators"
_NARROWER = {GVSS: 0.25, KNOWN: 0.45}


@dataclass
class Trials:
    covered: list[bool] = field(default_factory=list)
    widths: list[float] = field(default_factory=list)


# By size and the number of cells rerouted, then by method.
Results = dict[tuple[int, int], dict[str, Trials]]


def simulate(router: Router, runs: int, sizes: Sequence[int], rivals: Mapping[str, Rival]) -> Results:
    results: Results = {case: defaultdict(Trials) for case in product(sizes, REROUTED)}
    for rng in generators(router, runs):
        whole = router.run(rng, max(sizes))
        for n in sizes:
            requests = whole.first(n)
            groups, chances = requests.groups(), requests.chances()
            for rerouted in REROUTED:
                w, truth = requests.weights(rerouted), requests.true_value(rerouted)
                intervals = {
                    GVSS: gvss_interval(groups, [], rerouted),
                    KNOWN: gvss_interval(groups, chances, rerouted),
                } | {name: rival(w, requests.reward) for name, rival in rivals.items()}
                for name, (low, high) in intervals.items():
                    results[n, rerouted][name].covered.append(low <= truth <= high)
                    results[n, rerouted][name].widths.append(high - low)
    return results


def tables(runs: int) -> Iterator[str]:
    with vw_sequence() as vw:
        rivals = {"Normal": normal_interval, "Bootstrap": bootstrap_interval} | ({VW: vw} if vw else {})
        results = {router: simulate(router, runs, SIZES, rivals) for router in ROUTERS}
    header = ["Support", "Router", "Rewards", "Cells rerouted", "n", GVSS, KNOWN, *rivals, "At least 95%"]
    yield table("Coverage of `ope`", header, _coverage_rows(results))
    header = ["Router", "Rewards", "Cells rerouted", "Interval", "Width", VW, "Narrower by", "Target", ""]
    yield table(f"Median width of `ope`'s interval at n = {WIDTH_SIZE:,}", header, _width_rows(results))


def _coverage_rows(results: dict[Router, Results]) -> Iterator[list[object]]:
    for router, rerouted, n in product(results, REROUTED, SIZES):
        rates = {name: rate(trials.covered) for name, trials in results[router][n, rerouted].items()}
        is_met = min(rates[GVSS].value, rates[KNOWN].value) >= 1 - ALPHA
        support = "full" if router.supported else "lacking"
        yield [support, *_described(router), rerouted, f"{n:,}", *rates.values(), outcome(is_met)]


def _width_rows(results: dict[Router, Results]) -> Iterator[list[object]]:
    for router, rerouted, name in product(results, REROUTED, _NARROWER):
        if not router.supported:
            continue
        methods, target = results[router][WIDTH_SIZE, rerouted], f"{_NARROWER[name]:.0%}"
        row = [*_described(router), rerouted, name, median(methods[name].widths, ".3f")]
        if VW not in methods:
            yield [*row, "not installed", "", target, "not measured"]
            continue
        ratio = median_ratio(methods[name].widths, methods[VW].widths)
        saving = Figure(1 - ratio.value, ratio.error, ".1%")
        theirs = f"{np.median(methods[VW].widths):.3f}"
        yield [*row, theirs, saving, target, outcome(saving.value >= _NARROWER[name])]


def _described(router: Router) -> list[str]:
    return ["adaptive" if router.adaptive else "fixed", router.rewards]
