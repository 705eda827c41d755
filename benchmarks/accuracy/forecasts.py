"""Whether `plan suite`, and the gate's count of records still needed, agree with what it then takes."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, islice

import numpy as np

from benchmarks.accuracy.canary import Canary, Served, suite_evidence
from benchmarks.accuracy.decisiveness import binary_differences
from benchmarks.accuracy.false_passes import LIVE, SUITE
from benchmarks.accuracy.figures import Figure, median, median_ratio, outcome, rate, table
from benchmarks.accuracy.looks import first_fail, first_pass
from benchmarks.accuracy.world import ALPHA, BINARY, GRADED, MARGIN, cell_means, draw_rewards, generator, zipf
from gvss_cli.core.question import Method
from gvss_cli.core.results import Verdict
from gvss_cli.routing.gate.evidence import Evidence
from gvss_cli.routing.gate.forecast import growth_needed
from gvss_cli.routing.gate.matched_pairs import Ints
from gvss_cli.routing.gate.verdict import Standard, judge
from gvss_cli.routing.planning.pilot import Pilot
from gvss_cli.routing.planning.suite_size import SuiteQuestion, plan_suite_size
from gvss_cli.stats.histogram import PAIR_EDGES, Floats, Histogram

FACTOR, POWER, PILOT = 1.5, 0.9, 200
CELLS, SUITE_CELLS, BASELINE, MOST_RECORDS, MOST_PROMPTS = 24, 4, 50_000, 30_000, 5000

Differences = Callable[[np.random.Generator, int], Floats]


def graded_differences(rng: np.random.Generator, prompts: int) -> Floats:
    old, new = draw_rewards(rng, np.full((2, prompts), 0.8), GRADED)
    return np.asarray(new - old)


def planned_prompts(differences: Floats) -> int:
    """What `plan suite` makes of a pilot."""
    mass = Histogram.of((differences + 1) / 2, 1, PAIR_EDGES).mass
    pilot = Pilot((mass + mass[::-1]) / 2 / mass.sum(), [], len(differences), True)
    prompts = plan_suite_size(pilot, SuiteQuestion(MARGIN, POWER, 0, ALPHA, Method.ONE_LOOK), 1.0).prompts
    assert prompts
    return prompts


def prompts_for_power(draw: Differences, runs: int) -> int:
    """The least size at which the whole gate passes an equal version often enough."""

    def is_enough(prompts: int) -> bool:
        suites = (draw(generator("power", run), prompts) for run in range(runs))
        return np.mean([_suite_verdict(suite) is Verdict.PASS for suite in suites]) >= POWER

    sizes = _sizes(50, 3000).tolist()
    return int(sizes[bisect_left(sizes[:-1], True, key=is_enough)])


def still_needed(evidence: Evidence, standard: Standard) -> float | None:
    """The gate's forecast before rounding: None if it has a verdict, and infinite if it makes none."""
    finding = judge(evidence, standard)
    if finding.verdict is not Verdict.INCONCLUSIVE:
        return None
    growth = None if finding.unsteady else growth_needed(evidence, standard, finding)
    return (growth - 1) * float(evidence.overall_figures.n_candidate[0]) if growth else np.inf


@dataclass(frozen=True)
class OpenSuite:
    prompts: int
    loss: float

    def trial(self, rng: np.random.Generator) -> tuple[float, float] | None:
        """The forecast, and the prompts that it then took; None if the first look had a verdict."""
        differences = binary_differences(rng, MOST_PROMPTS, self.loss)
        forecast = still_needed(suite_evidence(differences[: self.prompts], SUITE_CELLS), SUITE)
        if forecast is None:
            return None
        # A suite gets one more look, so the size sought is not the luckiest of many: bisection finds a typical one.
        sizes = _sizes(self.prompts, MOST_PROMPTS).tolist()
        turn = bisect_left(
            sizes, True, key=lambda n: _suite_verdict(differences[:n]) is not Verdict.INCONCLUSIVE
        )
        return forecast, [*sizes, np.inf][turn] - self.prompts


@dataclass(frozen=True)
class OpenCanary:
    records: int
    rewards: str
    loss: float = 0.0
    critical: tuple[int, ...] = ()

    def trial(self, rng: np.random.Generator) -> tuple[float, float] | None:
        shares, means = zipf(CELLS), cell_means(CELLS)
        old = Served.draw(rng, BASELINE, shares, means, self.rewards)
        canary = Canary.named(
            rng, old, Served.draw(rng, MOST_RECORDS, shares, means - self.loss, self.rewards)
        )
        standard = Standard(MARGIN, list(self.critical), ALPHA, LIVE.method)
        forecast = still_needed(canary.at(self.records).evidence(), standard)
        if forecast is None:
            return None
        looks = _sizes(self.records, MOST_RECORDS)
        ends = (first(canary, looks, standard) or np.inf for first in (first_pass, first_fail))
        return forecast, min(ends) - self.records


PILOTS: dict[str, Differences] = {"Binary, a fifth differ": binary_differences, "Graded": graded_differences}
OPEN: dict[str, OpenSuite | OpenCanary] = {
    "200 binary prompts, equal": OpenSuite(200, 0.0),
    "100 binary prompts, worse by 0.08": OpenSuite(100, 0.08),
    "200 graded live records, equal": OpenCanary(200, GRADED),
    "500 binary live records, equal": OpenCanary(500, BINARY),
    "200 binary live records, worse by 0.08": OpenCanary(200, BINARY, 0.08),
    "1,000 binary live records, equal, with a critical cell": OpenCanary(1000, BINARY, critical=(1,)),
}


def simulate(case: str, runs: int) -> tuple[Floats, Floats]:
    """The forecasts and the outcomes of the first `runs` logs that were inconclusive."""
    trials = (OPEN[case].trial(generator(case, run)) for run in count())
    forecast, needed = np.transpose(list(islice(filter(None, trials), runs)))
    return forecast, needed


def is_close(forecast: Floats | float, needed: Floats | float) -> Floats | bool:
    return (forecast <= FACTOR * needed) & (needed <= FACTOR * forecast)


def tables(runs: int) -> Iterator[str]:
    rows: list[list[object]] = []
    for case, draw in PILOTS.items():
        planned = np.array([planned_prompts(draw(generator(case, run), PILOT)) for run in range(runs)])
        needed = prompts_for_power(draw, runs)
        rows.append(_row(case, planned, np.full(runs, needed), f"{needed:,}"))
    header = ["Forecast", "Needed", "Ratio", "Single runs within 1.5", "Ratio within 1.5"]
    yield table(
        f"Median prompts that `plan suite` asks for, from a pilot of {PILOT}", ["Scores", *header], rows
    )
    trials = {case: simulate(case, runs) for case in OPEN}
    rows = [_row(case, forecast, needed, median(needed)) for case, (forecast, needed) in trials.items()]
    yield table("Median records still needed by an inconclusive gate", ["In hand", *header], rows)


def _row(case: str, forecast: Floats, needed: Floats, shown: Figure | str) -> list[object]:
    ratio = median_ratio(forecast, needed)
    single = rate(is_close(forecast, needed))
    return [case, median(forecast), shown, ratio, single, outcome(bool(is_close(ratio.value, 1.0)))]


def _suite_verdict(differences: Floats) -> Verdict:
    return judge(suite_evidence(differences, SUITE_CELLS), SUITE).verdict


def _sizes(after: int, most: int) -> Ints:
    """In steps of 7%."""
    sizes = np.round(after * 1.07 ** np.arange(1, 200)).astype(np.intp)
    return sizes[sizes <= most]
