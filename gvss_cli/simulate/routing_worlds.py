"""Routing logs drawn from a table of true mean rewards, and the worlds made of them.

In the first, a router's choices hide the truth, or a provider is upgraded. The others a router has to learn: a
bad start, a newcomer, and a change in one cell.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Json
from gvss_cli.simulate.world import Scenario, World, draw, rewards, times
from gvss_cli.stats.histogram import Floats


@dataclass(frozen=True)
class Market:
    """`mix` is each cell's share of traffic; `quality` is each version's true mean reward in those cells."""

    mix: Mapping[str, float]
    quality: Mapping[str, tuple[float, ...]]

    @property
    def cells(self) -> list[str]:
        return list(self.mix)

    @property
    def actions(self) -> list[str]:
        return list(self.quality)

    @property
    def means(self) -> Floats:
        """Cells by actions."""
        return np.array(list(self.quality.values())).T

    def value(self, router: Floats) -> float:
        return float(np.array(list(self.mix.values())) @ (router * self.means).sum(axis=1))

    def truth(self, router: Floats) -> Json:
        always = np.eye(len(self.actions))
        return {
            "mix": self.mix,
            "capability": {
                action: dict(zip(self.cells, row, strict=True)) for action, row in self.quality.items()
            },
            "policy_values": {"logged": self.value(router)}
            | {f"always:{action}": self.value(row) for action, row in zip(self.actions, always, strict=True)},
        }

    def router(
        self, favourites: Mapping[str, str], exploration: float, among: list[str] | None = None
    ) -> Floats:
        """Each cell's favourite, except for a share that is spread evenly `among` the actions."""
        offered = np.isin(self.actions, among or self.actions)
        chosen = np.array([[action == favourites[cell] for action in self.actions] for cell in self.cells])
        return np.asarray((1 - exploration) * chosen + exploration * offered / offered.sum())


MIX = {"portrait": 0.5, "product": 0.3, "typography": 0.2}
_ATLAS, _BRUSH = (0.70, 0.65, 0.50), (0.80, 0.75, 0.70)
_UNLUCKY_REWARD = 0.3
_UNLUCKY_RECORDS = 3
EASY_HARD = Market({"easy": 0.5, "hard": 0.5}, {"A": (0.8, 0.2), "B": (0.9, 0.4)})

STUDIO_MIX = {"portrait": 0.35, "landscape": 0.25, "product": 0.2, "typography": 0.2}
STUDIO_QUALITY = {"atlas@1.0": (0.80, 0.78, 0.42, 0.25), "brush@1.0": (0.88, 0.86, 0.68, 0.60)}
# The easy cells go to the weaker provider, whose plain mean therefore looks the better one.
STUDIO_FAVOURITES = {
    "portrait": "atlas@1.0",
    "landscape": "atlas@1.0",
    "product": "brush@1.0",
    "typography": "brush@1.0",
}
_CANARY_SHARE = 0.35

_PROMPTED = Market(
    {"quoted-text": 0.2, "counting": 0.15, "style": 0.25, "other": 0.4},
    {"atlas": (0.35, 0.62, 0.82, 0.8), "brush": (0.78, 0.6, 0.62, 0.66)},
)
_PROMPT_FORMS = {
    "quoted-text": 'a poster that says "{}s"',
    "counting": "three {}s at dawn",
    "style": "a woodcut of a {}",
    "other": "a {} in the snow",
}
_THINGS = ("heron", "windmill", "tractor", "lantern", "canoe", "pear")


def routed_log(
    rng: np.random.Generator, market: Market, router: Floats, records: int, first_day: float = 0
) -> dict[str, Any]:
    """A week of requests. `router` is cells by actions: the probabilities that it draws from, and logs."""
    cell = rng.choice(len(market.cells), records, p=list(market.mix.values()))
    action, offered = draw(rng, router[cell]), router.any(axis=0)
    return {
        "time": times(records, first_day, days=7),
        "task_cell": np.array(market.cells)[cell],
        **_provider_columns(market.actions, action),
        "propensity": np.round(router[cell, action], 6),
        "probabilities": pa.StructArray.from_arrays(
            list(np.round(router[cell], 6).T[offered]), np.array(market.actions)[offered].tolist()
        ),
        "reward": rewards(rng, market.means[cell, action]),
    }


def suite_logs(
    rng: np.random.Generator, market: Market, actions: list[str], prompts: int
) -> list[dict[str, Any]]:
    """One run of the same prompts for each action. A prompt's difficulty is shared, which pairing removes."""
    cell = np.sort(rng.choice(len(market.cells), prompts, p=list(market.mix.values())))
    difficulty = rng.uniform(-0.08, 0.08, prompts)
    columns = [market.actions.index(action) for action in actions]
    return [
        {
            "prompt_id": [f"prompt-{number:04d}" for number in range(prompts)],
            "task_cell": np.array(market.cells)[cell],
            **_provider_columns(market.actions, np.full(prompts, column)),
            "traffic": np.full(prompts, "suite"),
            "reward": rewards(rng, market.means[cell, column] + difficulty),
        }
        for column in columns
    ]


def _provider_columns(actions: list[str], chosen: Any) -> dict[str, Any]:
    names, versions = zip(*map(Versioned.parse, actions), strict=True)
    columns = {"provider": np.array(names)[chosen]}
    return columns | ({"provider_version": np.array(versions)[chosen]} if any(versions) else {})


def _easy_hard(rng: np.random.Generator, records: int, exploration: float) -> World:
    router = EASY_HARD.router({"easy": "A", "hard": "B"}, exploration)
    return World(
        {"routing": routed_log(rng, EASY_HARD, router, records)}, truth_with_regret(EASY_HARD, router)
    )


def _support_hole(rng: np.random.Generator, records: int) -> World:
    market = Market(STUDIO_MIX, STUDIO_QUALITY)
    router = market.router(STUDIO_FAVOURITES, 0.3)
    router[market.cells.index("typography")] = [0, 1]
    truth = truth_with_regret(market, router) | {"unsupported": {"atlas@1.0": ["typography"]}}
    return World({"routing": routed_log(rng, market, router, records)}, truth)


def _upgrade(rng: np.random.Generator, records: int, upgraded: tuple[float, ...]) -> World:
    """A week of routing, a week with brush 2.0 as a canary, and a suite run on both versions."""
    market = Market(STUDIO_MIX, STUDIO_QUALITY | {"brush@2.0": upgraded})
    before = market.router(STUDIO_FAVOURITES, 0.3, among=list(STUDIO_QUALITY))
    canary = np.tile([0.1, 0.9 - _CANARY_SHARE, _CANARY_SHARE], (len(market.cells), 1))
    baseline, candidate = suite_logs(rng, market, ["brush@1.0", "brush@2.0"], max(records // 5, 1))
    logs = {
        "week-1": routed_log(rng, market, before, records),
        "week-2": routed_log(rng, market, canary, records, first_day=7),
        "suite-baseline": baseline,
        "suite-candidate": candidate,
    }
    change = np.subtract(upgraded, STUDIO_QUALITY["brush@1.0"])
    difference = {
        "overall": change @ list(STUDIO_MIX.values()),
        "cells": dict(zip(market.cells, change, strict=True)),
    }
    return World(
        logs,
        market.truth(before) | {"upgrade": {"baseline": "brush@1.0", "candidate": "brush@2.0"} | difference},
    )


def _prompt_routing(rng: np.random.Generator, records: int) -> World:
    market = _PROMPTED
    router = market.router(dict.fromkeys(market.cells, "atlas"), 0.8)
    log = routed_log(rng, market, router, records)
    things = rng.choice(_THINGS, records)
    prompts = [
        _PROMPT_FORMS[cell].format(thing) for cell, thing in zip(log.pop("task_cell"), things, strict=True)
    ]
    return World({"routing": log | {"prompt": prompts}}, truth_with_regret(market, router))


ROUTING_SCENARIOS = {
    "easy-hard": Scenario(
        "B is better at everything and looks worse; the router explores on 10% of requests",
        2000,
        partial(_easy_hard, exploration=0.1),
    ),
    "easy-hard-deterministic": Scenario(
        "The same with a router that never explores, so nothing can correct it",
        2000,
        partial(_easy_hard, exploration=0.0),
    ),
    "support-hole": Scenario("One provider is never tried on typography", 2000, _support_hole),
    "prompt-routing": Scenario(
        "Prompts and no task cells; the weaker provider is the better one at text", 4000, _prompt_routing
    ),
    "typography-regression": Scenario(
        "An upgrade that is no worse on average, and much worse at typography",
        2000,
        partial(_upgrade, upgraded=(0.91, 0.90, 0.72, 0.45)),
    ),
    "safe-upgrade": Scenario(
        "An upgrade that is as good or better in every cell",
        2000,
        partial(_upgrade, upgraded=(0.89, 0.86, 0.71, 0.62)),
    ),
}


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


LEARNING_SCENARIOS = {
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
