"""Small simulated logs, written without the product's simulator."""

from datetime import UTC, datetime, timedelta

import numpy as np

START = datetime(2026, 3, 1, tzinfo=UTC)
EASY_HARD = {("easy", "A"): 0.8, ("hard", "A"): 0.2, ("easy", "B"): 0.9, ("hard", "B"): 0.4}


def dated(records, first_day=0, days=1):
    step = days / len(records)
    return [
        record | {"time": (START + timedelta(days=first_day + index * step)).isoformat()}
        for index, record in enumerate(records)
    ]


def easy_hard(n, exploration, seed=0, with_probabilities=False):
    rng, records = np.random.default_rng(seed), []
    for _ in range(n):
        cell = "easy" if rng.random() < 0.5 else "hard"
        chance_of_a = 1 - exploration / 2 if cell == "easy" else exploration / 2
        chances = {"A": chance_of_a, "B": 1 - chance_of_a}
        provider = "A" if rng.random() < chance_of_a else "B"
        reward = int(rng.random() < EASY_HARD[cell, provider])
        record = {"task_cell": cell, "provider": provider, "propensity": chances[provider], "reward": reward}
        records.append(record | ({"probabilities": chances} if with_probabilities else {}))
    return records


def live(version, cells, n, seed=0, **fields):
    """`cells` maps each cell to its share of the traffic and its mean reward. Rewards are graded."""
    rng = np.random.default_rng([seed, *version.encode()])
    shares, means = np.array(list(cells.values())).T
    chosen = rng.choice(len(cells), n, p=shares / shares.sum())
    rewards = rng.beta(12 * means[chosen], 12 * (1 - means[chosen])).round(3)
    return [
        {"provider": "flux", "provider_version": version, "task_cell": list(cells)[cell], "reward": reward}
        | fields
        for cell, reward in zip(chosen, rewards.tolist(), strict=True)
    ]


def suite(version, scores, cell="all", **fields):
    return [
        {"provider": "flux", "provider_version": version, "traffic": "suite", "task_cell": cell}
        | {"prompt_id": f"{cell}-{index}", "reward": score}
        | fields
        for index, score in enumerate(scores)
    ]


def holds(interval, value):
    return interval[0] <= value <= interval[1]


def by(key, items):
    return {item[key]: item for item in items}


def causes(comparison):
    return [finding["cause"] for finding in comparison["findings"] if finding["cause"]]
