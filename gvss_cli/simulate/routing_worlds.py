"""Worlds in which a router's choices hide the truth, and in which a provider is upgraded."""

from functools import partial

import numpy as np

from gvss_cli.simulate.learning import truth_with_regret
from gvss_cli.simulate.traffic import Market, routed_log, suite_logs
from gvss_cli.simulate.world import Scenario, World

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


SCENARIOS = {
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
