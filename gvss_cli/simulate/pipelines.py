"""Worlds in which a job takes several stages, or several attempts."""

from typing import Any

import numpy as np

from gvss_cli.simulate.world import Scenario, World, rewards, times

# Each path's true mean. `draft > upscale` shows final rewards only, and `upscale` never runs without `draft`.
PATHS = {
    ("sketch",): 0.5,
    ("paint",): 0.3,
    ("sketch", "paint"): 0.9,
    ("render",): 0.6,
    ("render", "repair"): 0.75,
    ("draft", "upscale"): 0.7,
}
CONTRIBUTIONS = {
    "sketch > paint": {"basis": "shapley_or_game_rule", "sketch": 0.55, "paint": 0.35},
    "render > repair": {"basis": "counterfactual_ablation", "render": None, "repair": 0.15},
    "draft > upscale": {"basis": "unknown", "draft": None, "upscale": None},
}
_HARD_SHARE = 0.3
# The chance of success on an easy prompt and on a hard one.
_SUCCESS = {"atlas": (0.9, 0.1), "brush": (0.9, 0.15), "canvas": (0.6, 0.6)}
_COSTS = {"atlas": 0.02, "brush": 0.04, "canvas": 0.04}


def _multi_stage(rng: np.random.Generator, jobs: int) -> World:
    paths = list(PATHS)
    chosen = rng.integers(len(paths), size=jobs)
    lengths = np.array(list(map(len, paths)))[chosen]
    job = np.repeat(np.arange(jobs), lengths)
    stage = np.arange(len(job)) - (lengths.cumsum() - lengths)[job] + 1
    final = rewards(rng, np.array(list(PATHS.values()))[chosen])
    log = {
        "time": times(jobs, 0, 7)[job],
        "lineage_id": np.char.add("job-", job.astype(str)),
        "stage": stage,
        "provider": np.array([(path[0], path[-1]) for path in paths])[chosen[job], stage - 1],
        "reward": np.ma.masked_array(final[job], stage < lengths[job]),
    }
    values = {" > ".join(path): value for path, value in PATHS.items()}
    return World({"routing": log}, {"paths": values, "contributions": CONTRIBUTIONS})


def _shared_failures(rng: np.random.Generator, jobs: int) -> World:
    """Each job starts with a random provider and, if that fails, tries a random other one."""
    names, chance = np.array(list(_SUCCESS)), np.array(list(_SUCCESS.values()))
    hard, first = (rng.random(jobs) < _HARD_SHARE).astype(int), rng.integers(len(names), size=jobs)
    second = (first + rng.integers(1, len(names), size=jobs)) % len(names)
    worked, recovered = (rng.random(jobs) < chance[provider, hard] for provider in (first, second))
    job, provider = np.append(np.arange(jobs), np.flatnonzero(~worked)), np.append(first, second[~worked])
    log: dict[str, Any] = {
        "time": times(jobs, 0, 7)[job],
        "lineage_id": np.char.add("job-", job.astype(str)),
        "attempt": 1 + (np.arange(len(job)) >= jobs),
        "provider": names[provider],
        "propensity": np.round(1 / (len(names) - (np.arange(len(job)) >= jobs)), 6),
        "cost": np.array(list(_COSTS.values()))[provider],
        "accepted": np.append(worked, recovered[~worked]),
    }
    mix = np.array([1 - _HARD_SHARE, _HARD_SHARE])
    conditional = {
        a: {
            b: (mix * (1 - chance[i])) @ chance[j] / (mix @ (1 - chance[i]))
            for j, b in enumerate(_SUCCESS)
            if i != j
        }
        for i, a in enumerate(_SUCCESS)
    }
    marginal = dict(zip(_SUCCESS, chance @ mix, strict=True))
    return World({"routing": log}, {"marginal": marginal, "conditional": conditional, "costs": _COSTS})


SCENARIOS = {
    "multi-stage": Scenario(
        "Pipelines whose stages are identified by coalitions, by an ablation, or not at all",
        3000,
        _multi_stage,
    ),
    "shared-failures": Scenario(
        "The best provider is a poor fallback, since it fails where the first did", 6000, _shared_failures
    ),
}
