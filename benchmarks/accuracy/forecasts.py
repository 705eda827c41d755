"""Whether `plan suite`, and the gate's count of records still needed, agree with what it then takes."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.accuracy.commands import Store, empty_store, times, trials
from benchmarks.accuracy.decisiveness import binary_differences, ingest_differences
from benchmarks.accuracy.figures import median, median_ratio, outcome, rate, table
from benchmarks.accuracy.upgrades import Log, first_verdict, gate
from benchmarks.accuracy.world import BINARY, GRADED, MARGIN, cell_means, cell_names, draw_rewards, zipf
from gvss_cli.core.results import Json
from gvss_cli.stats.histogram import Floats

FACTOR, POWER, PILOT = 1.5, 0.9, 200
CELLS, SUITE_CELLS, BASELINE, MOST_RECORDS, MOST_PROMPTS = 24, 4, 30_000, 20_000, 5000
# No live verdict comes at fewer standard errors.
_LEAST_ERRORS = 2.9

Differences = Callable[[np.random.Generator, int], Floats]
Trial = tuple[float, float] | None


def graded_differences(rng: np.random.Generator, prompts: int) -> Floats:
    old, new = draw_rewards(rng, np.full((2, prompts), 0.8), GRADED)
    return np.asarray(new - old)


def _growing_suite(store: Store, differences: Floats) -> Callable[[float], Json]:
    """The gate on the first prompts, however many. Each has a day of its own."""
    ingest_differences(store, differences, SUITE_CELLS, time=times(np.arange(len(differences))))
    return lambda prompts: gate(store, until=round(prompts))


def planned_suite(draw: Differences, store: Store, rng: np.random.Generator) -> tuple[int, bool, bool, bool]:
    """The prompts planned from a pilot; and whether new ones pass at 1/1.5 of that size, at it, and at 1.5 times."""
    with empty_store() as pilot:
        ingest_differences(pilot, draw(rng, PILOT), SUITE_CELLS)
        planned = pilot.api.plan_suite().prompts
    look = _growing_suite(store, draw(rng, round(FACTOR * planned)))
    fewer, same, more = (look(planned * FACTOR**power)["verdict"] == "pass" for power in (-1, 0, 1))
    return planned, fewer, same, more


@dataclass(frozen=True)
class OpenSuite:
    prompts: int
    loss: float

    def trial(self, store: Store, rng: np.random.Generator) -> Trial:
        """The forecast, and the prompts that it then took; None if the first look had a verdict."""
        look = _growing_suite(store, binary_differences(rng, MOST_PROMPTS, self.loss))
        if (first := look(self.prompts))["verdict"] != "inconclusive":
            return None
        # A suite gets one more look, so the size sought is not the luckiest of many: bisection finds a typical one.
        sizes = _sizes(self.prompts, MOST_PROMPTS).tolist()
        turn = bisect_left(sizes, True, key=lambda n: look(n)["verdict"] != "inconclusive")
        return first["records_needed"] or np.inf, [*sizes, np.inf][turn] - self.prompts


@dataclass(frozen=True)
class OpenCanary:
    records: int
    rewards: str
    loss: float = 0.0
    critical: int | None = None

    def trial(self, store: Store, rng: np.random.Generator) -> Trial:
        shares, means = zipf(CELLS), cell_means(CELLS)
        n = BASELINE + MOST_RECORDS
        cell, is_new = rng.choice(CELLS, n, p=shares), rng.random(n) < MOST_RECORDS / n
        mean = means[cell] - self.loss * is_new
        log = Log.draw(rng, np.arange(n) / n, cell, is_new, mean, self.rewards, 6).ingested(store)
        critical = None if self.critical is None else cell_names(CELLS)[self.critical]
        if (first := gate(store, self.records / MOST_RECORDS, critical=critical))[
            "verdict"
        ] != "inconclusive":
            return None
        sizes = _sizes(self.records, MOST_RECORDS)
        looks = sizes / MOST_RECORDS
        change, error = log.difference(looks, self.critical, means[log.cell])
        clearness = np.where(change < -MARGIN, -change, change + MARGIN) / error - _LEAST_ERRORS
        at = first_verdict(store, looks, clearness, {"pass", "fail"}, critical=critical)
        return first["records_needed"] or np.inf, np.inf if at is None else sizes[at] - self.records


PILOTS: dict[str, Differences] = {"Binary, a fifth differ": binary_differences, "Graded": graded_differences}
OPEN: dict[str, OpenSuite | OpenCanary] = {
    "200 binary prompts, equal": OpenSuite(200, 0.0),
    "100 binary prompts, worse by 0.08": OpenSuite(100, 0.08),
    "100 graded live records, equal": OpenCanary(100, GRADED),
    "500 binary live records, equal": OpenCanary(500, BINARY),
    "200 binary live records, worse by 0.08": OpenCanary(200, BINARY, 0.08),
    "1,000 binary live records, equal, with a critical cell": OpenCanary(1000, BINARY, critical=1),
}


def simulate(case: str, runs: int) -> tuple[Floats, Floats]:
    """The forecasts and the outcomes of the logs that were inconclusive."""
    forecast, needed = np.reshape(list(filter(None, trials(OPEN[case].trial, case, runs))), (-1, 2)).T
    return forecast, needed


def is_close(forecast: Floats | float, needed: Floats | float) -> Floats | bool:
    return (forecast <= FACTOR * needed) & (needed <= FACTOR * forecast)


def tables(runs: int) -> Iterator[str]:
    """Each run takes many looks, so there are half as many."""
    runs = max(runs // 2, 2)
    rows: list[list[object]] = []
    for case, draw in PILOTS.items():
        planned, *passed = np.transpose(trials(partial(planned_suite, draw), case, runs))
        fewer, same, more = map(rate, passed)
        rows.append([case, median(planned), fewer, same, more, outcome(fewer.value <= POWER <= more.value)])
    header = [
        "Scores",
        "Median plan",
        "Passes at 1/1.5 of it",
        "At the plan",
        "At 1.5 times",
        "90% is between",
    ]
    yield table(f"Prompts that `plan suite` asks for, from a pilot of {PILOT}", header, rows)
    rows = []
    for case in OPEN:
        forecast, needed = simulate(case, runs)
        if not len(forecast):
            rows.append([case, "No run was inconclusive", "", "", "", ""])
            continue
        ratio, single = median_ratio(forecast, needed), rate(is_close(forecast, needed))
        rows.append(
            [case, median(forecast), median(needed), ratio, single, outcome(bool(is_close(ratio.value, 1.0)))]
        )
    header = ["In hand", "Forecast", "Needed", "Ratio", "Single runs within 1.5", "Ratio within 1.5"]
    yield table("Median records still needed by an inconclusive gate", header, rows)


def _sizes(after: int, most: int) -> np.ndarray:
    """In steps of 7%."""
    sizes = np.round(after * 1.07 ** np.arange(1, 200)).astype(np.intp)
    return sizes[sizes <= most]
