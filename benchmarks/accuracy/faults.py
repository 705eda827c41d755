"""Simulated logs with one planted fault each, and healthy logs of the same kinds.

The benchmark `doubts` measures how often each passes, and tests/gate/test_conformance.py sends each through every
way in. A log is a dict of columns, so that it can become a store, a file or a frame.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.accuracy.commands import times
from benchmarks.accuracy.world import MARGIN
from gvss_cli.stats.histogram import Floats

Rng = np.random.Generator
Columns = dict[str, Any]


@dataclass(frozen=True)
class Requests:
    """Live requests before they have a version. With `users`, each user keeps the version that they drew."""

    rng: Rng
    day: Floats
    user: np.ndarray | None
    # A version's share of the traffic is the share of these that lies below it.
    draw: Floats
    taste: Floats

    @classmethod
    def over(cls, rng: Rng, days: float, count: int, users: bool, start: float = 0) -> "Requests":
        day = start + days * np.sort(rng.random(count))
        user = rng.integers(count // 4, size=count) if users else np.arange(count)
        draw, taste = rng.random(count)[user], rng.normal(0, 0.03, count)[user]
        return cls(rng, day, user if users else None, draw, taste)

    def served(self, is_new: np.ndarray, change: Floats | float = 0.0, **more: Any) -> Columns:
        """`change` is added to the usual mean of 0.7."""
        reward = self.rng.normal(0.7 + self.taste + change, 0.14).clip(0, 1).round(3)
        columns = {"time": times(self.day), "provider": np.full(len(reward), "flux"), "reward": reward}
        if self.user is not None:
            columns |= {"user_id": self.user.astype(str), "sticky": np.full(len(reward), True)}
        return columns | {"provider_version": np.where(is_new, "2", "1")} | more


def kept(columns: Columns, rows: np.ndarray) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def as_table(*logs: Columns) -> pa.Table:
    """NaN is no value."""
    tables = [{name: pa.array(values, from_pandas=True) for name, values in log.items()} for log in logs]
    return pa.concat_tables(map(pa.table, tables), promote_options="default")


def canary(rng: Rng, users: bool, change: float = 0.0, count: int = 4000, share: float = 0.5) -> Columns:
    requests = Requests.over(rng, 4, count, users)
    return requests.served(requests.draw < share, change * (requests.draw < share))


def cut_over(rng: Rng, users: bool, change: float = 0.0, weekend: float = 0.0, days: float = 7) -> Columns:
    """After three weeks, on a Saturday."""
    requests = Requests.over(rng, 21 + days, int(300 * (21 + days)), users, start=5)
    is_new = requests.day >= 26
    return requests.served(is_new, change * is_new + weekend * (requests.day % 7 >= 5))


def small_canary(rng: Rng, users: bool) -> Columns:
    return canary(rng, users, -0.12, 200, 0.2)


def late_drop(rng: Rng, users: bool) -> Columns:
    requests = Requests.over(rng, 14, 8000, users)
    is_new = requests.draw < 0.3
    return requests.served(is_new, -0.15 * (is_new & (requests.day > 12)))


def collapse_alone(rng: Rng, users: bool) -> Columns:
    requests = Requests.over(rng, 7, 7000, users)
    return requests.served((requests.draw < 0.3) | (requests.day > 4), -0.2 * (requests.day > 4))


def ramp(rng: Rng, users: bool, change: float = -0.08) -> Columns:
    requests = Requests.over(rng, 8, 10_000, users)
    is_later = requests.day > 4
    is_new = requests.draw < np.where(is_later, 0.5, 0.05)
    return requests.served(is_new, 0.1 * is_later + change * is_new)


def weekend_cut_over(rng: Rng, users: bool) -> Columns:
    return cut_over(rng, users, -0.07, weekend=0.08, days=2)


def calls_never_logged(rng: Rng, users: bool) -> Columns:
    requests = Requests.over(rng, 3, 12_000, users)
    is_new = requests.draw < 0.5
    log = requests.served(is_new, propensity=np.full(len(is_new), 0.5))
    return kept(log, ~is_new | (rng.random(len(is_new)) > 0.3))


def one_cell(rng: Rng, users: bool) -> Columns:
    requests = Requests.over(rng, 1, 3000, users)
    is_new, cell = requests.draw < 0.3, np.where(rng.random(3000) < 0.02, 11, rng.integers(11, size=3000))
    return requests.served(is_new, -0.4 * (is_new & (cell == 11)), task_cell=cell.astype(str))


def price_rise(rng: Rng, users: bool) -> Columns:
    requests = Requests.over(rng, 16, 8000, users)
    is_new = requests.draw < 0.5
    return requests.served(is_new, cost=np.where(is_new & (requests.day > 13), 0.09, 0.03))


def slower_than_its_range(rng: Rng, users: bool) -> Columns:
    requests = Requests.over(rng, 3, 4000, users)
    is_new, is_slow = requests.draw < 0.5, rng.random(4000) < 0.2
    return requests.served(
        is_new, latency=np.where(is_slow, np.where(is_new, 120, 30), rng.uniform(4, 8, 4000))
    )


def hidden_among_blanks(rng: Rng, users: bool) -> Columns:
    log = canary(rng, users)
    is_broken = rng.random(4000) < 0.05 + 0.15 * (log["provider_version"] == "2")
    return log | {"reward": np.where(is_broken, np.nan, log["reward"])}


def baseline_never_works(rng: Rng, users: bool) -> Columns:
    log = canary(rng, users, -0.3)
    is_old = log["provider_version"] == "1"
    status = np.where(is_old, "finished", None)
    return log | {"reward": np.where(is_old, np.nan, log["reward"]), "failure_status": status}


def heavy_users(rng: Rng, _users: bool) -> Columns:
    is_heavy = rng.random(800) < 0.1
    user = rng.permutation(np.repeat(np.arange(800), np.where(is_heavy, 40, 2)))
    requests = Requests(rng, 7 * np.sort(rng.random(len(user))), user, rng.random(800)[user], 0.0 * user)
    return requests.served(requests.draw < 0.5, -0.2 * (is_heavy[user] & (requests.draw < 0.5)))


def tenants(rng: Rng, users: bool, change: float = -MARGIN) -> Columns:
    """A quarter of 40 tenants, which differ, have the candidate."""
    requests, sizes = Requests.over(rng, 4, 6000, users), rng.lognormal(0, 1, 40)
    own = np.arange(6000) if requests.user is None else requests.user
    tenant = rng.choice(40, 6000, p=sizes / sizes.sum())[own]
    level = rng.normal(0, 0.08, 40)[tenant]
    return requests.served(tenant < 10, level + change * (tenant < 10), tenant_id=tenant.astype(str))


def suite(
    rng: Rng, prompts: int = 300, change: Floats | float = 0.0, spread: float = 0.1, cells: int = 1
) -> Columns:
    """`spread` is the standard deviation of a prompt's change."""
    old, new = rng.uniform(0.5, 0.7, prompts) + rng.normal(0, spread / np.sqrt(2), (2, prompts))
    prompt = np.tile(np.arange(prompts), 2)
    return {
        "traffic": np.full(2 * prompts, "suite"),
        "provider": np.full(2 * prompts, "flux"),
        "provider_version": np.repeat(["1", "2"], prompts),
        "prompt_id": prompt.astype(str),
        "task_cell": (prompt % cells).astype(str),
        "reward": np.append(old, new + change).clip(0, 1).round(3),
    }


def suite_one_cell(rng: Rng, _users: bool) -> Columns:
    return suite(rng, 320, -0.4 * (np.arange(320) % 40 == 0), 0.2, cells=40)


def suite_judge_errors(rng: Rng, _users: bool, broken: float = 0.1, blank: float = 0.0) -> Columns:
    log = suite(rng, 400)
    is_blank = rng.random(800) < blank + broken * (log["provider_version"] == "2")
    return log | {"reward": np.where(is_blank, np.nan, log["reward"])}


def suite_given_twice(rng: Rng, _users: bool) -> Columns:
    log = suite(rng)
    return log | {"reward": np.tile(log["reward"][:300], 2)}


def suite_cut_short(rng: Rng, _users: bool) -> Columns:
    return kept(suite(rng), np.arange(540))


def suite_late_drop(rng: Rng, _users: bool) -> Columns:
    """Both versions run each night, and the candidate is 0.25 lower on the last 2 of 20."""
    nights = [suite(rng, 150, -0.25 * (night >= 18)) for night in range(20)]
    log = {name: np.concatenate([night[name] for night in nights]) for name in nights[0]}
    return log | {"time": times(np.repeat(np.arange(20), 300))}


@dataclass(frozen=True)
class Fault:
    """`log` takes whether requests have a `user_id`. `options` are the gate's."""

    log: Callable[[Rng, bool], Columns]
    options: dict[str, Any] = field(default_factory=dict)


LIVE_FAULTS = {
    "A small canary that is 0.12 worse": Fault(small_canary),
    "A canary that drops by 0.15 for the last 2 of 14 days": Fault(late_drop),
    "An equal canary that drops by 0.2 once it has all the traffic": Fault(collapse_alone),
    "A ramp during which both versions rise by 0.1; worse by 0.08": Fault(ramp),
    "A cut-over into a weekend that is 0.08 higher; worse by 0.07": Fault(weekend_cut_over),
    "Three in ten of the candidate's calls are never logged": Fault(calls_never_logged),
    "A cell with 2% of the traffic drops by 0.4": Fault(one_cell),
    "The price triples for the last 3 of 16 days, under `--max-cost`": Fault(price_rise, {"max_cost": 0.05}),
    "Slow calls go from 30 s to 120 s, under `--range 30:0`": Fault(
        slower_than_its_range, {"metric": "latency", "range": "30:0"}
    ),
    "15% more of the candidate's scores are blank, under `--missing random`": Fault(
        hidden_among_blanks, {"missing": "random"}
    ),
    "Every call to the baseline reads as failed": Fault(baseline_never_works),
    "The heavy users, who make most requests, lose 0.2": Fault(heavy_users),
    "A canary given to 10 of 40 tenants; worse by the margin": Fault(tenants),
}
SUITE_FAULTS = {
    "One of 40 cells of 8 prompts drops by 0.4": Fault(suite_one_cell),
    "The judge gives no score for a tenth of the candidate's images, under `--missing random`": Fault(
        suite_judge_errors, {"missing": "random"}
    ),
    "One run is given as both versions": Fault(suite_given_twice),
    "The candidate lacks a fifth of the prompts": Fault(suite_cut_short),
    "A nightly suite drops by 0.25 on the last 2 of 20 nights": Fault(suite_late_drop),
}
