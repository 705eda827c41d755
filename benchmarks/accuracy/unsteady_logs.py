"""The gate on logs that have clocks, users and raters in them.

Each run draws its own start, size and number of cells. Every case gives whether each of its events happened.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks import peers
from benchmarks.accuracy.commands import Store, trials
from benchmarks.accuracy.figures import Figure, outcome, rate, table
from benchmarks.accuracy.upgrades import FELL, ROSE, Log, gate, holds, ingest_suite, verdicts
from benchmarks.accuracy.world import ALPHA, BINARY, MARGIN, generators, zipf
from gvss_cli.stats.histogram import Floats

Rng = np.random.Generator
Events = tuple[bool, ...]


def _traffic(
    rng: Rng, days: float, daily: float, start: float | None = None
) -> tuple[Floats, np.ndarray, Floats]:
    """Each request's day, cell and usual reward. There are 1, 4 or 12 cells, and the rate varies by a third."""
    start, cells = 7 * rng.random() if start is None else start, rng.choice([1, 4, 12])
    day = start + days * np.sort(rng.random(int(days * daily * rng.uniform(0.75, 1.33))))
    cell = rng.choice(cells, len(day), p=zipf(cells))
    return day, cell, np.linspace(0.76, 0.62, cells)[cell]


def _judged(log: Log, effect: float, store: Store) -> Events:
    """For a worse version, whether it ever passes; for an equal one, whether it passes in the end."""
    log.ingested(store)
    return (
        "pass" in verdicts(store, log.luckiest_looks(ROSE)) if effect else gate(store)["verdict"] == "pass",
    )


def daily_cycle(effect: float, store: Store, rng: Rng) -> Events:
    day, cell, usual = _traffic(rng, 3, 4000)
    is_new = rng.random(len(day)) < 0.05
    mean = usual + 0.03 * np.sin(2 * np.pi * day) + effect * is_new
    return _judged(Log.draw(rng, day, cell, is_new, mean), effect, store)


def ramp(effect: float, store: Store, rng: Rng) -> Events:
    day, cell, usual = _traffic(rng, 13, 1000)
    step = np.searchsorted([7, 9, 11], day - day[0])
    is_new = rng.random(len(day)) < np.array([0, 0.01, 0.1, 0.5])[step]
    mean = usual + rng.choice([0.015, 0.03]) * (step == 3) + effect * is_new
    return _judged(Log.draw(rng, day, cell, is_new, mean), effect, store)


def late_drop(store: Store, rng: Rng) -> Events:
    day, cell, usual = _traffic(rng, 14, 800)
    is_new = rng.random(len(day)) < 0.2
    Log.draw(rng, day, cell, is_new, usual - 0.15 * (is_new & (day > day[0] + 12))).ingested(store)
    return (gate(store)["verdict"] == "pass",)


def old_history(effect: float, early: float, store: Store, rng: Rng) -> Events:
    day, cell, usual = _traffic(rng, 97, 80)
    is_new, steady = day > day[0] + 90, rng.choice([14, 30])
    log = Log.draw(rng, day, cell, is_new, usual + early * (day < day[0] + 90 - steady) + effect * is_new)
    if effect:
        return _judged(log, effect, store)
    found = list(verdicts(store, [*log.ingested(store).luckiest_looks(FELL)[:2], day[-1] + 1]))
    return "fail" in found, found[-1] == "pass"


def weekend(effect: float, lift: float, store: Store, rng: Rng) -> Events:
    """The cut-over is on a Saturday, in its first six hours."""
    cut = 26 + rng.random() / 4
    day, cell, usual = _traffic(rng, 23, 300, cut - 21)
    log = Log.draw(rng, day, cell, day > cut, usual + lift * (day % 7 >= 5) + effect * (day > cut))
    if effect:
        return _judged(log, effect, store)
    return ("fail" in verdicts(store, log.ingested(store).luckiest_looks(FELL)),)


def noisy_days(store: Store, rng: Rng) -> Events:
    day, cell, usual = _traffic(rng, 35, 500)
    is_new = day > day[0] + 28
    mean = usual + rng.normal(0, 0.025, 50)[day.astype(int)] - MARGIN * is_new
    Log.draw(rng, day, cell, is_new, mean).ingested(store)
    return ("pass" in verdicts(store, day[0] + 28 + np.array([1, 2, 4, 7])),)


def _users(effect: float, users: int, rng: Rng) -> Log:
    """A fifth of the users have the candidate. A few send hundreds of requests, in any cell."""
    cells, users = rng.choice([1, 4, 12]), int(users * rng.uniform(0.9, 1.1))
    user = rng.permutation(np.repeat(np.arange(users), 1 + rng.lognormal(2, 1.5, users).astype(int)))
    is_new, cell = (rng.random(users) < 0.2)[user], rng.choice(cells, len(user), p=zipf(cells))
    mean = np.linspace(0.72, 0.6, cells)[cell] + rng.normal(0, 0.1, users)[user] + effect * is_new
    day = 7 * rng.random() + 14 * np.sort(rng.random(len(user)))
    return Log.draw(rng, day, cell, is_new, mean).having(user_id=user.astype(str))


def heavy_users(users: int, store: Store, rng: Rng) -> Events:
    start = _users(-MARGIN, users, rng).ingested(store).day[0]
    found = [gate(store, until=start + days) for days in (2, 7, 15)]
    return not all(holds(look, -MARGIN) for look in found), any(look["verdict"] == "pass" for look in found)


def equal_users(store: Store, rng: Rng) -> Events:
    return _judged(_users(0, 2000, rng), 0, store)


def low_rate(clicks: float, store: Store, rng: Rng) -> Events:
    day, cell, _ = _traffic(rng, 7, 1430)
    is_new = rng.random(len(day)) < 0.5
    log = Log.draw(rng, day, cell, is_new, np.where(is_new, clicks, 0.02), BINARY).ingested(store)
    found = list(verdicts(store, [*log.luckiest_looks(ROSE)[:2], day[-1] + 1]))
    return ("pass" in found, found[-1] == "fail")[: 1 if clicks else 2]


def _plain(rng: Rng) -> Log:
    cell, is_new = rng.choice(24, 2000, p=zipf(24)), rng.random(2000) < 0.1
    return Log.draw(
        rng, 7 * rng.random() + np.arange(2000) / 1440, cell, is_new, np.linspace(0.85, 0.6, 24)[cell]
    )


def plain(store: Store, rng: Rng) -> Events:
    return _judged(_plain(rng), 0, store)


def kept_away(store: Store, rng: Rng) -> Events:
    """From cells that hold 6% to 10% of the traffic, in few large cells or many small ones."""
    day, cell, usual = _traffic(rng, 3, 4000)
    closed, cells = rng.random(len(day)) < rng.uniform(0.06, 0.1), rng.choice([1, 5, 20])
    cell = np.where(closed, cell.max() + 1 + rng.integers(cells, size=len(day)), cell)
    is_new = (rng.random(len(day)) < 0.1) & ~closed
    return _judged(Log.draw(rng, day, cell, is_new, usual), -1, store)


def _prompts(rng: Rng, n: int, change: Floats | float) -> tuple[Floats, Floats]:
    old, new = rng.uniform(0.55, 0.8, n) + rng.normal(0, 0.07, (2, n))
    return old, new + change


def templates(store: Store, rng: Rng) -> Events:
    count, each = rng.choice([12, 40, 150]), rng.choice([5, 25])
    template = np.repeat(np.arange(count), each)
    old, new = _prompts(rng, count * each, rng.normal(-MARGIN, 0.08, count)[template])
    ingest_suite(
        store, old, new, rng.integers(rng.choice([1, 4]), size=len(old)), template=template.astype(str)
    )
    found = gate(store, unit="template")
    return not holds(found, -MARGIN), found["verdict"] == "pass"


def raters(effect: float, gap: float, store: Store, rng: Rng) -> Events:
    """One rater scores a fifth of the baseline and four fifths of the candidate, and is `gap` kinder."""
    n = rng.choice([200, 400, 800])
    is_kind = rng.random((2, n)) < [[0.2], [0.8]]
    old, new = _prompts(rng, n, effect) + gap * (is_kind - 0.5)
    ingest_suite(
        store, old, new, np.arange(n) % rng.choice([1, 4]), rater=np.where(is_kind, "a", "b").ravel()
    )
    verdict = gate(store)["verdict"]
    return (verdict == "pass",) if effect else (verdict == "fail", verdict == "pass")


def collapse(store: Store, rng: Rng) -> Events:
    cells, each = rng.choice([8, 16, 24]), rng.choice([10, 12, 20])
    cell = np.repeat(np.arange(cells), each)
    ingest_suite(store, *_prompts(rng, len(cell), -0.3 * (cell == 0)), cell)
    return (gate(store)["verdict"] == "fail",)


def small_cells(chance_of_a_gain: float, store: Store, rng: Rng) -> Events:
    """Equal means, where a prompt gains or loses 0.5 in all: at a chance of 0.5 the differences are symmetric."""
    cell = np.repeat(np.arange(rng.choice([8, 24])), rng.choice([12, 25]))
    change = 0.5 * ((rng.random(len(cell)) < chance_of_a_gain) - chance_of_a_gain)
    old, new = _prompts(rng, len(cell), change)
    ingest_suite(store, old - 0.25, new - 0.25, cell)
    return (gate(store)["verdict"] == "fail",)


def normal_suite(store: Store, rng: Rng) -> Events:
    ingest_suite(store, *_prompts(rng, 50, 0), np.arange(50) % rng.choice([1, 2, 5]))
    found = gate(store, method="normal")
    return found["verdict"] == "pass", holds(found, 0)


def normal_canary(store: Store, rng: Rng) -> Events:
    day, cell, usual = _traffic(rng, 3, 4000)
    is_new = rng.random(len(day)) < 0.05
    log = Log.draw(rng, day, cell, is_new, usual + 0.03 * np.sin(2 * np.pi * day) - MARGIN * is_new)
    return ("pass" in verdicts(store, log.ingested(store).luckiest_looks(ROSE), method="normal"),)


@dataclass(frozen=True)
class Target:
    """Neither end is set where a figure is only reported."""

    event: str
    most: float | None = None
    least: float | None = None

    def is_met(self, figure: Figure) -> bool:
        return (self.least or 0) <= figure.value <= (1 if self.most is None else self.most)

    def __str__(self) -> str:
        if self.most is None:
            return "" if self.least is None else f"at least {self.least:.0%}"
        return f"at most {self.most:.0%}" if self.most else "never"


_WRONG_PASS, _WRONG_FAIL = Target("Passes", ALPHA), Target("Fails", ALPHA)
_MISS, _PASS = Target("The interval misses", ALPHA), Target("Passes", least=0.9)
_PLAIN = "2,000 records in 24 cells, a tenth of them the canary's; equal"

CASES: dict[str, tuple[Callable[[Store, Rng], Events], list[Target]]] = {
    "A 5% canary under a daily cycle; worse by the margin": (partial(daily_cycle, -MARGIN), [_WRONG_PASS]),
    "A 5% canary under a daily cycle; equal": (partial(daily_cycle, 0), [_PASS]),
    "A ramp during which both versions rise; worse by the margin": (partial(ramp, -MARGIN), [_WRONG_PASS]),
    "A ramp during which both versions rise; equal": (partial(ramp, 0), [_PASS]),
    "A canary that drops by 0.15 for the last 2 of 14 days": (late_drop, [_WRONG_PASS]),
    "A canary kept from 6% to 10% of the traffic": (kept_away, [Target("Passes", 0)]),
    _PLAIN: (plain, [Target("Passes", least=0.8)]),
    "A cut-over after a baseline that was once 0.1 higher; equal": (
        partial(old_history, 0, 0.1),
        [_WRONG_FAIL, _PASS],
    ),
    "A cut-over after one that was once 0.1 lower; worse by the margin": (
        partial(old_history, -MARGIN, -0.1),
        [_WRONG_PASS],
    ),
    "A cut-over into a weekend that is 0.05 higher; worse by the margin": (
        partial(weekend, -MARGIN, 0.05),
        [_WRONG_PASS],
    ),
    "A cut-over into a weekend that is 0.08 lower; equal": (partial(weekend, 0, -0.08), [_WRONG_FAIL]),
    "A cut-over among days that differ by 0.025; worse by the margin": (noisy_days, [_WRONG_PASS]),
    "100 users, each kept on one version; worse by the margin": (
        partial(heavy_users, 100),
        [_MISS, _WRONG_PASS],
    ),
    "1,000 such users; worse by the margin": (partial(heavy_users, 1000), [_MISS, _WRONG_PASS]),
    "2,000 such users; equal": (equal_users, [Target("Passes", least=0.8)]),
    "A click rate that falls from 2% to 1%": (partial(low_rate, 0.01), [Target("Passes", 0)]),
    "A click rate that falls from 2% to 0": (
        partial(low_rate, 0),
        [Target("Passes", 0), Target("Fails", least=1)],
    ),
    "Templates that differ, with `--unit template`; worse by the margin": (templates, [_MISS, _WRONG_PASS]),
    "The candidate mostly meets a rater who is 0.12 kinder; worse by the margin": (
        partial(raters, -MARGIN, 0.12),
        [_WRONG_PASS],
    ),
    "It mostly meets one who is 0.12 harsher; equal": (
        partial(raters, 0, -0.12),
        [_WRONG_FAIL, Target("Passes")],
    ),
    "One cell of 10 to 20 prompts loses 0.3": (collapse, [Target("Fails", least=0.9)]),
    "Small cells of equal versions": (partial(small_cells, 0.5), [_WRONG_FAIL]),
    "Small cells with equal means, where 4 prompts in 5 lose 0.1 and the fifth gains 0.4": (
        partial(small_cells, 0.2),
        [_WRONG_FAIL],
    ),
    "A suite of 50 under `--method normal`; equal": (
        normal_suite,
        [Target("Passes", least=0.8), Target("The interval holds", least=0.92)],
    ),
    "A 5% canary under a daily cycle and `--method normal`; worse by the margin": (
        normal_canary,
        [_WRONG_PASS],
    ),
}


def simulate(case: str, runs: int) -> list[tuple[Target, Figure]]:
    trial, targets = CASES[case]
    return list(zip(targets, map(rate, np.transpose(trials(trial, case, runs))), strict=True))


def tables(runs: int) -> Iterator[str]:
    rows = [
        [case, target.event, figure, target, outcome(target.is_met(figure)) if str(target) else ""]
        for case in CASES
        for target, figure in simulate(case, runs)
    ]
    logs = [_plain(rng) for rng in generators(_PLAIN, runs)]
    if lows := peers.gbstats_lower_bounds(
        [(log.reward[~log.is_new].tolist(), log.reward[log.is_new].tolist()) for log in logs]
    ):
        rows.append([_PLAIN, "gbstats' sequential test passes", rate(np.array(lows) > -MARGIN), "", ""])
    yield table("Logs with clocks, users and raters", ["Log", "Event", "Runs", "Target", ""], rows)
