"""What --explore and several metrics cost in false fails, and which planted losses --explore finds.

The prompts and their labels are PartiPrompts' (Yu et al., 2022; Apache-2.0). The scores are simulated.
"""

import csv
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.accuracy.commands import Store, times, trials
from benchmarks.accuracy.figures import Figure, outcome, rate, table
from benchmarks.accuracy.world import ALPHA, MARGIN
from gvss_cli.stats.histogram import Floats

PROMPTS = Path(__file__).parents[3] / "shared" / "real" / "parti-prompts.csv"
LABELS = ("challenge", "category")
# NOISE is the standard deviation of a prompt's change between versions.
MEAN, LOSS, NOISE, FEWEST, TOPICS = 0.65, 0.2, 0.25, 35, 16
METRICS = [f"metric_{number}" for number in range(5)]
REQUESTS, DAYS = 6000, 7
GATES = {
    "`--explore`": {"explore": True},
    f"`--explore --topics {TOPICS}`": {"explore": True, "topics": TOPICS},
    "Five metrics": {"metric": METRICS},
    "Five metrics and `--explore`": {"metric": METRICS, "explore": True},
}


@cache
def prompts() -> dict[str, np.ndarray]:
    with PROMPTS.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return {column: np.array([row[column] for row in rows]) for column in ("prompt", *LABELS)}


def scores(rng: np.random.Generator, means: Floats) -> Floats:
    """Beta, so that nothing is clipped."""
    concentration = means * (1 - means) / (NOISE**2 / 2) - 1
    return rng.beta(concentration * means, concentration * (1 - means))


def _suite() -> dict[str, np.ndarray]:
    each = np.tile(np.arange(len(prompts()["prompt"])), 2)
    columns = {name: values[each] for name, values in prompts().items()}
    return columns | {
        "prompt_id": each,
        "provider_version": np.repeat(["1", "2"], len(each) // 2),
        "traffic": "suite",
    }


def _equal_trial(is_live: bool, store: Store, rng: np.random.Generator) -> list[tuple[bool, bool]]:
    """For each gate, whether it fails at the default margin, and at none. Both labels are fields to explore."""
    if is_live:
        each, days = (
            rng.integers(len(prompts()["prompt"]), size=REQUESTS),
            np.arange(REQUESTS) / REQUESTS * DAYS,
        )
        columns = {name: values[each] for name, values in prompts().items()} | {"time": times(days)}
        # The canary's share grows, and scores have a daily cycle.
        columns["provider_version"] = np.where(rng.random(REQUESTS) < 0.1 + 0.4 * days / DAYS, "2", "1")
        means = MEAN + 0.08 * np.sin(2 * np.pi * days)
    else:
        columns = _suite()
        each, means = columns["prompt_id"], MEAN
    means = means + rng.uniform(-0.15, 0.15, len(prompts()["prompt"]))[each]
    columns |= {name: scores(rng, means) for name in ("reward", *(f"quality_metrics.{m}" for m in METRICS))}
    store.ingest(columns | {"provider": "model"})

    def fails(**options: object) -> bool:
        return store.pinned.drift_test("model@1", "model@2", **options).verdict == "fail"

    at_none = {name: fails(margin=0, **options) for name, options in GATES.items()}
    # What does not fail at no margin cannot fail at a wider one.
    return [(at_none[name] and fails(**options), at_none[name]) for name, options in GATES.items()]


def _planted_trial(label: str, group: str, store: Store, rng: np.random.Generator) -> list[bool]:
    """Whether a slice is proven worse, by traits and with topics too; and whether the plain gate fails."""
    columns = _suite()
    is_hurt = (columns[label] == group) & (columns["provider_version"] == "2")
    text_only = {name: values for name, values in columns.items() if name not in LABELS}
    store.ingest(text_only | {"provider": "model", "reward": scores(rng, MEAN - LOSS * is_hurt)})
    gate = partial(store.pinned.drift_test, "model@1", "model@2")
    explored = (gate(explore=True, topics=topics).reward_comparisons[0] for topics in (None, TOPICS))
    return [gate().verdict == "fail", *(any(s.status == "worse" for s in found.slices) for found in explored)]


def false_fails(runs: int) -> str:
    rows = []
    for is_live in (False, True):
        failed = np.array(trials(partial(_equal_trial, is_live), ("explore", is_live), runs))
        for gate, by_margin in zip(GATES, failed.transpose(1, 2, 0), strict=True):
            rates: list[Figure] = list(map(rate, by_margin))
            is_met = max(figure.value for figure in rates) <= ALPHA
            rows.append(["canary" if is_live else "suite", gate, *rates, outcome(is_met)])
    header = ["Log", "Gate", f"Margin {MARGIN:g}", "Margin 0", "At most 5%"]
    return table(f"An equal version fails, with slices and several metrics ({runs} runs)", header, rows)


def planted_losses(runs: int) -> str:
    rows = [
        [
            label,
            group,
            size,
            *map(rate, np.transpose(trials(partial(_planted_trial, label, group), group, runs))),
        ]
        for label in LABELS
        for group, size in Counter(prompts()[label].tolist()).most_common()
        if size >= FEWEST
    ]
    header = [
        "Label",
        "Where the loss is",
        "Prompts",
        "Plain gate fails",
        "Traits",
        f"Traits and {TOPICS} topics",
    ]
    return table(f"A loss of {LOSS} is found from the prompts' text ({runs} runs)", header, rows)


def tables(runs: int) -> Iterator[str]:
    if not PROMPTS.is_file():
        yield f"Skipped: exploring needs {PROMPTS}."
        return
    yield false_fails(runs)
    yield planted_losses(max(runs // 5, 2))
