"""How often some model's true rank is outside the range that `rank` gives, on simulated suites, logs and votes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

import gvss
from benchmarks.accuracy.figures import outcome, rate, table

NAMES = np.array([f"m{number}" for number in range(6)])
# The first is the dearest, so that any other may be named as the cheapest that is as good.
PRICES = {name: 0.06 - 0.01 * number for number, name in enumerate(NAMES)}
EQUAL, STEPS, JUST_AHEAD = np.zeros(6), -0.04 * np.arange(6), np.array([0, *[-0.0501] * 5])
CLEAR = np.array([0, -0.21])
_MOST_WRONG = 0.05


def suite(rng, leads, prompts=200, *, binary=False, dropped=False, raters=False, cells=1):
    """Hard prompts are hard for all. The last two models may run a third of them, and two raters may differ by 0.1."""
    prompt, model = np.indices((prompts, 6)).reshape(2, -1)
    mean = rng.uniform(0.35, 0.8, prompts)[prompt] + leads[model]
    columns = {
        "prompt_id": prompt,
        "provider": NAMES[model],
        "task_cell": np.minimum(prompt // 15, cells - 1),
    }
    if raters:
        columns["rater"] = rng.random(len(model)) < np.linspace(0.2, 0.8, 6)[model]
        mean = mean + 0.1 * columns["rater"]
    columns["reward"] = (
        (rng.random(len(mean)) < mean) * 1.0 if binary else rng.beta(10 * mean, 10 * (1 - mean))
    )
    kept = (model < 4) | (prompt < prompts // 3) | (not dropped)
    return {"file": pa.table(columns).filter(kept), "by": "task_cell" if cells > 1 else None}


def log(rng, leads, n=6000, *, sticky=False):
    """A week with a daily cycle and heavy users. The router favours the last model on easy requests."""
    users = n if not sticky else n // 3
    user = rng.permutation(n) if not sticky else (users * rng.random(n) ** 3).astype(int)
    cell, day = rng.choice(3, users, p=[0.6, 0.37, 0.03]), np.sort(rng.uniform(0, 7, n))
    favourite = np.array([5, 0, 2])[cell]
    model = np.where(rng.random(users) < 0.3, rng.integers(0, 6, users), favourite)
    mean = (np.array([0.7, 0.4, 0.5])[cell] + leads[model] + rng.uniform(-0.1, 0.1, users))[user]
    mean += 0.05 * np.sin(2 * np.pi * day)
    columns = {
        "time": 1_772_323_200 + day * 86_400,
        "user_id": user,
        "task_cell": cell[user],
        "provider": NAMES[model[user]],
        "propensity": (0.05 + 0.7 * (model == favourite))[user],
        "reward": rng.beta(10 * mean, 10 * (1 - mean)),
    }
    return {"file": pa.table(columns)}


def votes(rng, leads, n=1500, *, prompts=0, voters=0, heavy=0.0, taste=0.5):
    """Each prompt and each voter may favour some models. One voter may cast the share `heavy` of the votes."""
    models = len(leads)
    left = rng.integers(0, models, n)
    right = (left + rng.integers(1, models, n)) % models
    # A lead of 0.05 is then a win rate of 0.55, which is the margin.
    gap, columns = 4.02 * (leads[left] - leads[right]), {"model_a": NAMES[left], "model_b": NAMES[right]}
    for name, count in (("prompt_id", prompts), ("voter", voters)):
        if count:
            unit = columns[name] = rng.integers(0, count, n) * (name != "voter" or rng.random(n) >= heavy)
            liking = rng.normal(0, taste, (count, models))
            gap = gap + liking[unit, left] - liking[unit, right]
    wins = rng.random(n) < 1 / (1 + np.exp(-gap))
    return {"votes": pa.table(columns | {"winner": np.where(wins, "model_a", "model_b")})}


@dataclass(frozen=True)
class World:
    make: Callable[..., dict]
    leads: np.ndarray = field(default_factory=lambda: EQUAL)


WORLDS = {
    "Suite, equal models": World(suite),
    "Suite, equal, pass or fail, 60 prompts": World(partial(suite, prompts=60, binary=True)),
    "Suite, equal, two dropped early": World(partial(suite, dropped=True)),
    "Suite, equal, by 8 cells of 15 prompts or more": World(partial(suite, cells=8)),
    "Suite, equal, a kind rater for some": World(partial(suite, raters=True)),
    "Suite, steps of 0.04": World(partial(suite, prompts=500), STEPS),
    "Suite, one ahead by just over the margin": World(suite, JUST_AHEAD),
    "Log, equal, daily cycle": World(log),
    "Log, equal, heavy users who keep their model": World(partial(log, sticky=True)),
    "Log, steps of 0.04": World(partial(log, n=30_000), STEPS),
    "Votes, equal": World(votes),
    "Votes, equal, 60 votes": World(partial(votes, n=60)),
    "Votes, equal, 30 prompts that favour models": World(partial(votes, prompts=30)),
    "Votes, equal, 40 voters with tastes, one with 60%": World(partial(votes, voters=40, heavy=0.6)),
    "Votes, equal, 10 voters with tastes": World(partial(votes, voters=10)),
    "Votes, equal, 3 voters with tastes": World(partial(votes, voters=3)),
    "Votes, two equal models, 2 voters with tastes": World(partial(votes, voters=2, taste=0.2), EQUAL[:2]),
    "Votes, two equal models, 3 voters with tastes": World(partial(votes, voters=3), EQUAL[:2]),
    "Votes, one of two wins 70% of 300, 2 voters alike": World(
        partial(votes, n=300, voters=2, taste=0), CLEAR
    ),
    "Votes, one of two wins 70% of 300, 3 voters alike": World(
        partial(votes, n=300, voters=3, taste=0), CLEAR
    ),
    "Votes, steps of 28 points, 3 voters alike": World(partial(votes, n=6000, voters=3, taste=0), STEPS),
    "Votes, one ahead by just over the margin": World(votes, JUST_AHEAD),
}


def simulate(world: World, runs: int) -> np.ndarray:
    """For each run: whether a rank was wrong, whether the cheapest was, and the share of pairs that were ordered."""
    found, lead = [], dict(zip(NAMES, world.leads, strict=False))
    prices, pairs = {name: PRICES[name] for name in lead}, len(lead) * (len(lead) - 1) / 2
    for seed in range(runs):
        result = gvss.open("unused").rank(
            **world.make(np.random.default_rng(seed), world.leads), price=prices
        )
        # Equal models may stand in any order, so a range must cover all of their places.
        is_wrong = any(
            model.ranks[0] > 1 + (world.leads > lead[model.name]).sum()
            or model.ranks[1] < (world.leads >= lead[model.name]).sum()
            for model in result.ranking
        )
        too_cheap = any(p.cheapest and lead[p.best] - lead[p.cheapest] > 0.05 for p in result.picks)
        found.append((is_wrong, too_cheap, sum(model.ranks[0] - 1 for model in result.ranking) / pairs))
    return np.transpose(found)


def row(name: str, runs: int) -> list[object]:
    wrong, too_cheap, ordered = simulate(WORLDS[name], runs)
    is_met = max(wrong.mean(), too_cheap.mean()) <= _MOST_WRONG
    return [name, rate(wrong), rate(too_cheap), f"{ordered.mean():.0%}", outcome(is_met)]


def false_leaders(runs: int) -> list[bool]:
    """Whether `capability` proved a leader in some cell of a suite, although the models are equal."""
    found = []
    for seed in range(runs):
        with TemporaryDirectory() as folder:
            store = gvss.open(f"{folder}/store")
            pairs = suite(np.random.default_rng(seed), EQUAL, cells=4)["file"]
            store.ingest(pairs.filter(np.arange(len(pairs)) % 6 < 2), set={"traffic": "suite"})
            found.append(any(choice.separated for choice in store.capability().choices))
    return found


def tables(runs: int) -> Iterator[str]:
    header = [
        "World",
        "A rank outside its range",
        "Cheapest beyond the margin",
        "Pairs ordered",
        "At most 5%",
    ]
    yield table("The ranges of `rank`", header, (row(name, runs) for name in WORLDS))
    wrong = rate(false_leaders(runs))
    figures = ["Two equal models, 4 cells", wrong, outcome(wrong.value <= _MOST_WRONG)]
    yield table("`capability` on a paired suite", ["Suite", "A leader is proven", "At most 5%"], [figures])
