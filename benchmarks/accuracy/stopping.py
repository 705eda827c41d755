"""What early stopping in `gvss run` saves, and what it does to the error rates; and the intervals of `gvss inject`.

Each run goes through the real command's code, with models and a judge that pass a score along in a picture.
"""

import csv
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

import gvss
from benchmarks.accuracy.figures import median, outcome, rate, table

RATINGS = Path(__file__).parents[3] / "shared" / "real" / "genai-bench.csv"
_MARGIN, _LEVEL, _MOST_PROMPTS = 0.05, 0.05, 100
_STEPS = 2**16 - 1


def _picture(score: float) -> Image.Image:
    return Image.new("RGB", (1, 1), (*round(score * _STEPS).to_bytes(2), 0))


def _judge(image_bytes: bytes, prompt: str) -> float:
    return int.from_bytes(Image.open(io.BytesIO(image_bytes)).tobytes()[:2]) / _STEPS


def _ran(old, new, sizes, cells=1, **options):
    """Runs the first prompts, and then more, until there is a verdict. Scores are by prompt."""
    rows = [{"prompt": str(number), "task_cell": str(number % cells)} for number in range(len(old))]
    models = {"old": _painter(old), "new": _painter(new)}
    with TemporaryDirectory() as folder:
        for size in sizes:
            result = gvss.open(folder).run(rows[:size], model=models, judge=_judge, **options)
            if result.verdict != "inconclusive":
                break
    return result


def _painter(scores) -> Callable[[str, int], Image.Image]:
    return lambda prompt, seed: _picture(scores[int(prompt)])


def verdicts(
    runs, *, verdict, loss, stop="fail", prompts=100, binary=False, cells=1, steps=1, margin=_MARGIN
):
    """Whether each run ended in this verdict. With `steps`, the suite is run again with more prompts each time."""
    found = []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        means = rng.uniform(0.3, 0.8, prompts) - np.array([[0], [loss]])
        old, new = (
            (rng.random(means.shape) < means) * 1.0 if binary else rng.beta(10 * means, 10 * (1 - means))
        )
        sizes = [prompts * (step + 1) // steps for step in range(steps)]
        found.append(_ran(old, new, sizes, cells, stop=stop, margin=margin).verdict == verdict)
    return found


def prompts_to_fail(baseline: str, candidate: str, runs: int) -> list[int]:
    """The real ratings in a new order each time. A run that does not fail counts as all of them."""
    with RATINGS.open(encoding="utf-8") as file:
        rated = {(row["provider"], row["prompt_id"]): float(row["reward"]) for row in csv.DictReader(file)}
    shared = [prompt for model, prompt in rated if model == baseline and (candidate, prompt) in rated]
    needed = []
    for seed in range(runs):
        order = np.random.default_rng(seed).permutation(shared)
        result = _ran(*([rated[model, p] for p in order] for model in (baseline, candidate)), [len(order)])
        needed.append(result.run.prompts if result.verdict == "fail" else len(order))
    return needed


def injection_coverage(runs: int, prompts: int = 30) -> float:
    """The judge catches a blank picture for 40% of prompts, on all three of a prompt's pictures or on none."""
    held = []
    for seed in range(runs):
        is_caught = np.random.default_rng(seed).random(prompts) < 0.4

        def judge(image_bytes, prompt, is_caught=is_caught):
            return float(_judge(image_bytes, prompt) > 0 or not is_caught[int(prompt)])

        with TemporaryDirectory() as folder:
            store, blank = gvss.open(folder), {"black": lambda image_bytes, prompt: _picture(0)}
            store.run(list(map(str, range(prompts))), model={"m": _painter([1] * prompts)}, repeats=3)
            low, high = store.inject(judge=judge, fault={"blank": None} | blank).faults[-1].interval
        held.append(low <= 0.4 <= high)
    return float(np.mean(held))


CASES = {
    "Equal, fails": {"verdict": "fail", "loss": 0.0},
    "Equal, fails: pass-or-fail scores in 5 cells": {
        "verdict": "fail",
        "loss": 0.0,
        "binary": True,
        "cells": 5,
    },
    "Equal, fails: a margin of 0": {"verdict": "fail", "loss": 0.0, "margin": 0},
    "Worse by the margin, passes": {"verdict": "pass", "loss": _MARGIN},
    "Worse by the margin, passes: `--stop verdict`": {"verdict": "pass", "loss": _MARGIN, "stop": "verdict"},
    "Worse by the margin, passes: 50 prompts, then 100": {"verdict": "pass", "loss": _MARGIN, "steps": 2},
}


def tables(runs: int) -> Iterator[str]:
    rates = {name: rate(verdicts(runs, **case)) for name, case in CASES.items()}
    rows = [(name, found, outcome(found.value <= _LEVEL)) for name, found in rates.items()]
    yield table(
        "Wrong verdicts of `run`, with all its looks, on 100 prompts", ["Case", "Runs", "At most 5%"], rows
    )
    yield f"`inject`'s interval held the true share in {injection_coverage(runs // 2):.1%} of runs."
    if RATINGS.is_file():
        needed = median(prompts_to_fail("DALLE_3", "SDXL_Base", runs // 2))
        is_met = outcome(needed.value <= _MOST_PROMPTS)
        yield f"DALLE_3 to SDXL_Base failed after a median of {needed} prompts: {is_met}."
