"""Simulated routed traffic with chosen probabilities and true means."""

import numpy as np

EVEN = {"A": 0.5, "B": 0.5}
QUALITY = {"A": {"easy": 0.8, "hard": 0.3}, "B": {"easy": 0.6, "hard": 0.5}, "C": {"easy": 0.4, "hard": 0.7}}
COSTS = {"A": 0.08, "B": 0.04, "C": 0.01}


def routed(n, chances=EVEN, cells=("easy", "hard"), quality=QUALITY, seed=0, listed=False, **fields):
    """`chances` is by NAME or NAME@VERSION. Rewards are graded, with a standard deviation near 0.1."""
    rng, records = np.random.default_rng(seed), []
    drawn = rng.choice(list(chances), n, p=list(chances.values())).tolist()
    for cell, action in zip(rng.choice(cells, n).tolist(), drawn, strict=True):
        name, _, version = action.partition("@")
        mean = quality[name][cell]
        record = {
            "task_cell": cell,
            "provider": name,
            "provider_version": version or None,
            "cost": COSTS[name],
        }
        record |= {"propensity": chances[action], "reward": round(rng.beta(20 * mean, 20 * (1 - mean)), 3)}
        records.append(record | ({"probabilities": chances} if listed else {}) | fields)
    return records


def without(field, records):
    return [{name: value for name, value in record.items() if name != field} for record in records]


def pairs(items):
    """Results by cell and provider."""
    return {(item["task_cell"], item["provider"]): item for item in items}
