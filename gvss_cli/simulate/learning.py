"""Worlds that a router has to learn: a bad start, a newcomer, and a change in one cell."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gvss_cli.core.results import Json
from gvss_cli.simulate.traffic import Market, routed_log
from gvss_cli.simulate.world import Scenario, World, times
from gvss_cli.stats.histogram import Floats

MIX = {"portrait": 0.5, "product": 0.3, "typography": 0.2}
_ATLAS, _BRUSH = (0.70, 0.65, 0.50), (0.80, 0.75, 0.70)
_UNLUCKY_REWARD = 0.3
_UNLUCKY_RECORDS = 3


@dataclass(frozen=True)
class Lesson:
    """A market `before` and `after` the halfway point. The `unlucky` provider's first rewards are all poor."""

    before: Market
    after: Market
    unlucky: str | None = None

    def opening(self) -> dict[str, Any]:
        """A few records of each provider in each cell, at its true mean unless it is unlucky."""
        rows = [
            (cell, name, _UNLUCKY_REWARD if name == self.unlucky else mean)
            for _ in range(_UNLUCKY_RECORDS)
            for name, means in self.before.quality.items()
            for cell, mean in zip(self.before.cells, means, strict=True)
        ]
        cells, names, scores = map(list, zip(*rows, strict=True))
        even = [1 / len(self.before.actions)] * len(rows)
        columns = {"task_cell": cells, "provider": names, "propensity": even, "reward": scores}
        return {"time": times(len(rows), -1, 1)} | _routed_by(columns, "opening")


def _routed_by(log: dict[str, Any], router: str) -> dict[str, Any]:
    return log | {"policy_version": np.full(len(log["reward"]), router)}


_STEADY = Market(MIX, {"atlas": _ATLAS, "brush": _BRUSH})
LESSONS = {
    "bad-start": Lesson(_STEADY, _STEADY, unlucky="brush"),
    "cold-start": Lesson(_STEADY, Market(MIX, {**_STEADY.quality, "nova": (0.72, 0.60, 0.88)})),
    "cell-drift": Lesson(_STEADY, Market(MIX, {"atlas": _ATLAS, "brush": (0.80, 0.75, 0.30)})),
}


def oracle_regret(market: Market, router: Floats) -> float:
    """Per request, against the router that knows every true mean."""
    return float(np.array(list(market.mix.values())) @ market.means.max(axis=1) - market.value(router))


def truth_with_regret(market: Market, router: Floats) -> Json:
    best = {
        cell: market.actions[column]
        for cell, column in zip(market.cells, market.means.argmax(axis=1), strict=True)
    }
    return market.truth(router) | {"best": best, "oracle_regret": oracle_regret(market, router)}


def _bad_start(rng: np.random.Generator, records: int) -> World:
    lesson = LESSONS["bad-start"]
    locked = _STEADY.router(dict.fromkeys(MIX, "atlas"), 0.0)
    logs = {
        "opening": lesson.opening(),
        "routing": _routed_by(routed_log(rng, _STEADY, locked, records), "greedy"),
    }
    return World(logs, truth_with_regret(_STEADY, locked))


def _two_weeks(rng: np.random.Generator, records: int, lesson: Lesson, exploration: float) -> World:
    """The router favours brush throughout, and does not learn."""
    markets = (lesson.before, lesson.after)
    routers = [market.router(dict.fromkeys(MIX, "brush"), exploration) for market in markets]
    logs = {
        name: _routed_by(routed_log(rng, market, router, records, first_day=day), name)
        for name, day, market, router in zip(("week-1", "week-2"), (0, 7), markets, routers, strict=True)
    }
    before, after = map(truth_with_regret, markets, routers)
    return World(logs, after | {"before": before})


SCENARIOS = {
    "bad-start": Scenario(
        "The best provider starts with bad luck, and a greedy router drops it", 2000, _bad_start
    ),
    "cold-start": Scenario(
        "A provider that is the best at typography joins in the second week",
        2000,
        partial(_two_weeks, lesson=LESSONS["cold-start"], exploration=0.3),
    ),
    "cell-drift": Scenario(
        "The favourite gets worse at typography in the second week, under the same version",
        2000,
        partial(_two_weeks, lesson=LESSONS["cell-drift"], exploration=0.3),
    ),
}
