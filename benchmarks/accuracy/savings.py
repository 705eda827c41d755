"""How often a policy from `gvss savings` truly loses more than the margin, and whether it saves what it promised."""

import json
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmarks.accuracy.commands import Store, times, trials
from benchmarks.accuracy.figures import mean, outcome, rate, table
from benchmarks.accuracy.world import ALPHA, BINARY, GRADED, MARGIN, draw_rewards, zipf
from gvss_cli.core.word_rule import WordRule
from gvss_cli.stats.histogram import Floats

MODELS, PRICES = ["atlas", "brush", "canvas"], np.array([0.04, 0.015, 0.004])
HARD_WORDS = ["sign", "three", "without", "hands"]
_FILLERS = np.array([f"thing{number}" for number in range(300)])
_FRESH_PROMPTS = 6000


@dataclass(frozen=True)
class World:
    """Simulated prompts. Two in five are hard for the cheaper models, and a word shows that if `words_tell`."""

    words_tell: bool = True
    kind: str = GRADED

    def prompts(self, rng: np.random.Generator, n: int) -> tuple[list[str], Floats]:
        """The texts, and each model's mean reward on each."""
        is_hard = rng.random(n) < 0.4
        marked = is_hard if self.words_tell else rng.random(n) < 0.4
        words = rng.choice(_FILLERS, (n, 7), p=zipf(len(_FILLERS)))
        words[marked, 3] = rng.choice(HARD_WORDS, int(marked.sum()))
        means = (
            0.8 - np.where(is_hard[:, None], [0, 0.2, 0.35], [0, 0.02, 0.04]) + rng.uniform(-0.1, 0.1, (n, 1))
        )
        return list(map(" ".join, words.tolist())), means

    def suite(self, rng: np.random.Generator, n: int) -> dict[str, Any]:
        texts, means = self.prompts(rng, n)
        return {
            "prompt_id": np.repeat(np.arange(n), 3).astype(str),
            "prompt": np.repeat(texts, 3),
            "provider": np.tile(MODELS, n),
            "reward": draw_rewards(rng, means, self.kind).ravel(),
            "cost": np.tile(PRICES, n),
            "traffic": "suite",
        }

    def log(self, rng: np.random.Generator, n: int) -> dict[str, Any]:
        """A week of a router that explores on 10% of requests, with a daily cycle and a few heavy users."""
        texts, means = self.prompts(rng, n)
        chances, days = np.array([0.9, 0, 0]) + 0.1 / 3, np.sort(rng.uniform(0, 7, n))
        chosen = rng.choice(3, n, p=chances)
        cycle = 0.05 * np.sin(2 * np.pi * days)
        return {
            "time": times(days),
            "prompt": np.array(texts),
            "user_id": rng.choice(2000, n, p=zipf(2000)).astype(str),
            "provider": np.array(MODELS)[chosen],
            "propensity": chances[chosen],
            "probabilities": json.dumps(dict(zip(MODELS, chances.tolist(), strict=True))),
            "reward": draw_rewards(rng, means[np.arange(n), chosen] + cycle, self.kind),
            "cost": PRICES[chosen],
        }

    def truth(self, rng: np.random.Generator, policy: dict[str, Any]) -> tuple[float, float]:
        """The policy's change in quality against its reference, and its saving, on fresh prompts."""
        texts, means = self.prompts(rng, _FRESH_PROMPTS)
        rule = WordRule(policy["word_rule"]) if "word_rule" in policy else None
        rows = {cell: [row.get(m, 0) for m in MODELS] for cell, row in policy["probabilities"].items()}
        shares = np.array([rows[rule.cell_of("all", text) if rule else "all"] for text in texts])
        (row,) = policy["savings"]["reference"]["shares"].values()
        old = np.array([row.get(model, 0) for model in MODELS])
        return float(((shares - old) * means).sum(axis=1).mean()), float(
            1 - shares.mean(0) @ PRICES / (old @ PRICES)
        )


CASES = {
    "Words tell much: a suite of 500 prompts": (World(), "suite", 500),
    "Words tell nothing: a suite of 500 prompts": (World(words_tell=False), "suite", 500),
    "A router's log of 20,000 requests, with 10% exploration": (World(), "log", 20_000),
    "Words tell much: 150 prompts that pass or fail": (World(kind=BINARY), "suite", 150),
}


def trial(case: str, store: Store, rng: np.random.Generator) -> tuple[float, ...]:
    """Whether a policy was published, whether it reads words, its true change and saving, and the promise."""
    world, records, n = CASES[case]
    store.ingest(getattr(world, records)(rng, n))
    found = store.api.savings(margin=MARGIN, publish=store.folder / "policy.json")
    if not found.published:
        return False, False, 0.0, 0.0, 0.0
    change, saving = world.truth(rng, json.loads((store.folder / "policy.json").read_text()))
    return True, found.routes_by == "words", change, saving, found.saving


def tables(runs: int) -> list[str]:
    rows = []
    for case in CASES:
        published, by_words, change, saving, promised = np.array(trials(partial(trial, case), case, runs)).T
        lost, out = rate(change < -MARGIN), published > 0
        figures = [mean(values[out], ".1%") for values in (promised, saving)]
        rows.append(
            [case, rate(published), rate(by_words), f"{lost} ({outcome(lost.value <= ALPHA)})", *figures]
        )
    header = [
        "World",
        "Published",
        "By words",
        "Truly beyond the margin (target 5%)",
        "Promised saving",
        "True saving",
    ]
    return [table("Policies from `gvss savings`", header, rows)]
