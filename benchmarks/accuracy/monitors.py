"""How many healthy years have a false alarm when a monitor runs every day, and how soon a drop is found.

The scan replays every day's look by itself, so one run at a year's end gives that year's first alarm. `stale`
and `fit` report every change that the scan proved, also those that did not last, and each of those counts.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np

from benchmarks.accuracy.commands import START, Store, moment, times, trials
from benchmarks.accuracy.figures import median, outcome, rate, table
from benchmarks.accuracy.world import ALPHA, BINARY, MARGIN, cell_means, cell_names, draw_rewards, zipf
from gvss_cli.core.results import Json
from gvss_cli.stats.histogram import Floats

YEAR, HISTORY, WATCHED = 365, 60, 20
_CHANGE_WARNINGS = {"silent_change", "changed_since_parent", "change_detected", "passing_change"}
Columns = dict[str, Any]


@dataclass(frozen=True)
class Days:
    """A healthy provider or evaluator. Each day has an effect of its own, with the standard deviation `spread`."""

    spread: float = 0.0
    weekend: float = 0.0
    correlation: float = 0.0
    is_diagnostic: bool = False
    # From day HISTORY on.
    drop: float = 0.0

    @property
    def allowed(self) -> float:
        return 0.1 if self.correlation else ALPHA

    def log(self, rng: np.random.Generator, days: int) -> tuple[Columns, int]:
        """Also gives its first day. It starts at any hour of any weekday."""
        first, hour = int(rng.integers(7)), rng.random()
        daily = int(rng.integers(100, 200) if self.is_diagnostic else rng.integers(150, 350))
        when = np.sort(rng.uniform(hour, days, int(daily * (days - hour))))
        effects = rng.normal(0, self.spread, days)
        for day in range(1, days):
            effects[day] = (
                self.correlation * effects[day - 1] + np.sqrt(1 - self.correlation**2) * effects[day]
            )
        effects += self.weekend * ((first + np.arange(days)) % 7 >= 5) - self.drop * (
            np.arange(days) >= HISTORY
        )
        columns = (_injections if self.is_diagnostic else _requests)(rng, effects[when.astype(int)])
        return columns | {"time": times(np.repeat(first + when, 1 + self.is_diagnostic))}, first


def _requests(rng: np.random.Generator, effects: Floats) -> Columns:
    cells = int(rng.choice([1, 2, 4, 8]))
    cell = rng.choice(cells, len(effects), p=zipf(cells))
    means = np.linspace(0.72, 0.6, cells)[cell] + effects
    rewards = rng.beta(8 * means, 8 * (1 - means))
    return {"provider": "brush", "task_cell": np.array(cell_names(cells))[cell], "reward": rewards}


def _injections(rng: np.random.Generator, effects: Floats) -> Columns:
    """A broken and a good image at each time. The day decides how many broken ones are caught."""
    caught = np.column_stack([0.75 + effects, np.full_like(effects, 0.1)]).ravel()
    return {
        "provider": "studio",
        "action": "evaluate",
        "failure_label": np.tile(["broken", "ok"], len(effects)),
        "label_source": "injection",
        "report": np.where(rng.random(len(caught)) < caught, "fail", "pass"),
    }


WORLDS = {
    "Rewards: day effects of 0.025": Days(0.025),
    "Rewards: weekends 0.06 lower": Days(0, -0.06),
    "Rewards: both": Days(0.025, -0.06),
    "Rewards: day effects correlated by 0.5": Days(0.025, correlation=0.5),
    "Diagnostic rows: day effects of 0.05, weekends 0.06 lower": Days(0.05, -0.06, is_diagnostic=True),
    "Diagnostic rows: day effects correlated by 0.5": Days(0.05, correlation=0.5, is_diagnostic=True),
}


def healthy_year(world: Days, store: Store, rng: np.random.Generator) -> list[bool]:
    """Whether the scan ever takes it for changed; and, with both kinds of noise, whether `stale` and `fit` do."""
    columns, first = world.log(rng, YEAR)
    store.ingest(columns)
    scanned = store.run("drift-test", "--scan")["alarm"]
    if not (world.spread and world.weekend):
        return [scanned]
    fitted = store.run("fit", "--until", moment(first + rng.uniform(7, 90)))
    stale = _was_ever_invalid(store.run("stale"))
    return [scanned, stale, _saw_a_change(fitted) or _saw_a_change(store.run("fit"))]


def _was_ever_invalid(result: Json) -> bool:
    return any(model["status"] != "valid" or model["evidence"]["changes"] for model in result["models"])


def _saw_a_change(result: Json) -> bool:
    return any(warning["code"] in _CHANGE_WARNINGS for warning in result["warnings"])


def days_to_alarm(world: Days, store: Store, rng: np.random.Generator) -> int:
    """1 for an alarm on the day of the drop; one more than were watched for none."""
    columns, first = world.log(rng, HISTORY + WATCHED)
    store.ingest(columns)
    (scan,) = store.run("drift-test", "--scan")["scans"]
    days = (
        (datetime.fromisoformat(c["first_alarm"]) - START).days - first - HISTORY + 1 for c in scan["changes"]
    )
    return next((day for day in days if day > 0), WATCHED + 1)


def late_drop(store: Store, rng: np.random.Generator) -> bool:
    """Whether a bare scan names a 20% canary that is 0.15 lower on the last 2 of its 14 days."""
    began, cells = rng.uniform(0, 7), int(rng.choice([1, 2, 4, 8]))
    when = np.sort(rng.uniform(0, 14, 14 * int(rng.integers(600, 1000))))
    is_new, cell = rng.random(len(when)) < 0.2, rng.choice(cells, len(when), p=zipf(cells))
    means = np.linspace(0.72, 0.6, cells)[cell] - 0.15 * (is_new & (when >= 12))
    store.ingest(
        {
            "time": times(began + when),
            "provider": "brush",
            "provider_version": np.where(is_new, "2", "1"),
            "propensity": np.where(is_new, 0.2, 0.8),
            "task_cell": np.array(cell_names(cells))[cell],
            "reward": rng.beta(8 * means, 8 * (1 - means)),
        }
    )
    return any(s["alarm"] and s["provider"] == "brush@2" for s in store.run("drift-test", "--scan")["scans"])


def steady_year(store: Store, rng: np.random.Generator) -> list[bool]:
    """Alarms of the scan and of `stale`, at the usual margin and at 0. The traffic evens out in mid-year."""
    cells, when = int(rng.integers(6, 19)), np.sort(rng.uniform(rng.random(), YEAR, 200 * YEAR))
    early = rng.choice(cells, len(when), p=zipf(cells))
    cell = np.where(when < YEAR / 2, early, rng.integers(cells, size=len(when)))
    rewards = draw_rewards(rng, cell_means(cells)[cell], BINARY)
    names = np.array(cell_names(cells))[cell]
    store.ingest({"time": times(when), "provider": "brush", "task_cell": names, "reward": rewards})
    store.run("fit", "--until", moment(30))
    return [
        alarm
        for margin in (MARGIN, 0)
        for alarm in (
            store.run("drift-test", "--scan", "--margin", margin)["alarm"],
            _was_ever_invalid(store.run("stale", "--margin", margin)),
        )
    ]


def tables(runs: int) -> Iterator[str]:
    rows = []
    for name, world in WORLDS.items():
        rates = list(map(rate, np.transpose(trials(partial(healthy_year, world), name, runs))))
        shown = [*rates, "", ""][:3]
        rows.append(
            [name, *shown, f"{world.allowed:.0%}", outcome(all(r.value <= world.allowed for r in rates))]
        )
    header = ["The log", "`--scan`", "`stale`", "`fit`", "At most", "Target"]
    yield table("Healthy years with a false alarm, in daily runs", header, rows)

    rows = []
    for name, world in ((name, world) for name, world in WORLDS.items() if world.spread):
        waits = np.array(trials(partial(days_to_alarm, replace(world, drop=0.1)), f"drop {name}", runs))
        days = median(waits, ".1f")
        shown = [days if days.value <= WATCHED else f"over {WATCHED}", rate(waits <= WATCHED)]
        rows.append([name, *shown, outcome(days.value <= 3)])
    yield table(
        "A lasting drop of 0.1 after 60 days",
        ["The log", "Median days to the alarm", f"Found in {WATCHED} days", "At most 3"],
        rows,
    )

    found = rate(trials(late_drop, "late drop", runs))
    yield table(
        "A canary's late drop", ["A bare scan alarms", "At least 90%"], [[found, outcome(found.value >= 0.9)]]
    )

    monitors = (
        f"`{name} --margin {margin}`" for margin in (MARGIN, 0) for name in ("drift-test --scan", "stale")
    )
    rates = list(map(rate, np.transpose(trials(steady_year, "steady year", runs))))
    rows = [[name, r, outcome(r.value <= ALPHA)] for name, r in zip(monitors, rates, strict=True)]
    yield table(
        "Steady years with a shift in traffic", ["Monitor", "Years with an alarm", "At most 5%"], rows
    )
