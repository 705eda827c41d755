"""`ope`, `audit`, `capability` and `fit policy` on routers with users, outages and wrong propensities.

Every figure comes from the commands themselves. A live log is looked at three times as it grows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import numpy as np

from benchmarks.accuracy.commands import START, Store, moment, times, trials
from benchmarks.accuracy.figures import outcome, rate, table
from benchmarks.accuracy.world import BINARY, GRADED, cell_names, draw_rewards, zipf
from gvss_cli.core.results import Json
from gvss_cli.stats.histogram import Floats

DAYS = 14
_LOOKS = (0.25, 0.5, 1.0)

Events = dict[str, bool]


@dataclass(frozen=True)
class Requests:
    """`base` is what provider A can expect, from each request's cell and hour."""

    start: float
    day: Floats
    cell: np.ndarray
    base: Floats

    @classmethod
    def at(cls, rng: np.random.Generator, elapsed: Floats, most_cells: int) -> "Requests":
        start, cells = rng.random(), int(rng.integers(1, most_cells + 1))
        cell = rng.choice(cells, len(elapsed), p=zipf(cells))
        base = np.linspace(0.62, 0.5, cells)[cell] + 0.03 * np.sin(2 * np.pi * (start + elapsed))
        return cls(start, start + elapsed, np.array(cell_names(cells))[cell], base)

    def columns(self, chances: dict[str, Floats], provider: np.ndarray, *, listed: bool) -> Json:
        logged = {"propensity": sum(chance * (provider == name) for name, chance in chances.items())}
        if listed:
            rows = zip(*(chance.tolist() for chance in chances.values()), strict=True)
            logged["probabilities"] = [dict(zip(chances, row, strict=True)) for row in rows]
        return {"time": times(self.day), "task_cell": self.cell, "provider": provider} | logged

    def looks(self) -> Iterator[tuple[tuple[str, str], np.ndarray]]:
        for share in _LOOKS:
            until = self.start + share * DAYS
            yield ("--until", moment(until)), self.day < until


def _holds(interval: list[float], value: float) -> bool:
    return interval[0] <= value <= interval[1]


def _unit_mean(values: Floats, unit: np.ndarray) -> float:
    counts = np.bincount(unit)
    return float((np.bincount(unit, values)[counts > 0] / counts[counts > 0]).mean())


def sessions(store: Store, rng: np.random.Generator, *, sticky: bool) -> Events:
    """Equal providers. Sessions span cells, and the longer ones score higher, so that their weight matters."""
    count, share = int(rng.integers(300, 900)), rng.uniform(0.1, 0.3)
    size = rng.normal(size=count)
    session = np.repeat(np.arange(count), 1 + np.exp(1.7 + size).astype(int))
    elapsed = rng.uniform(0, DAYS, count)[session] + rng.uniform(0, 0.01, len(session))
    requests = Requests.at(rng, elapsed, 6)
    level = (0.1 * np.sign(size) + rng.uniform(-0.12, 0.12, count))[session]
    draw = rng.random(count)[session] if sticky else rng.random(len(session))
    chances = {"A": np.full(len(session), 1 - share), "B": np.full(len(session), share)}
    store.ingest(
        requests.columns(chances, np.where(draw < share, "B", "A"), listed=bool(rng.integers(2)))
        | {"session_id": session, "reward": draw_rewards(rng, requests.base + level, GRADED)}
    )
    named, found = () if sticky else ("--unit", "session_id"), []
    for look, seen in requests.looks():
        truth = _unit_mean(requests.base[seen], session[seen])
        (value,) = store.run("ope", "--policy", "always:B", *look, *named)["policies"]
        mapped, audit = store.run("capability", *look, *named), store.run("audit", *look, *named)
        in_cell = {name: seen & (requests.cell == name) for name in np.unique(requests.cell[seen])}
        # Long sessions reach more of the cells, so a cell's average session is above the overall one.
        means = requests.base + 0.1 * np.sign(size)[session]
        truths = {name: _unit_mean(means[own], session[own]) for name, own in in_cell.items()}
        found.append(
            [
                not (_holds(value["interval"], truth) and _holds(value["gain"]["interval"], 0)),
                value["estimate"] is None,
                not all(_holds(cell["interval"], truths[cell["task_cell"]]) for cell in mapped["cells"]),
                any(choice["separated"] for choice in mapped["choices"]),
                any(finding["severity"] != "info" for finding in audit["findings"]),
            ]
        )
    names = (
        "`ope` misses the value or the gain",
        "`ope` gives no estimate",
        "`capability` misses in some cell",
        "`capability` calls one of two equal providers best",
        "`audit` gives an error or a warning",
    )
    return dict(zip(names, np.any(found, axis=0).tolist(), strict=True))


def families(store: Store, rng: np.random.Generator) -> Events:
    """A suite of templates, on each of which the two providers differ by chance."""
    templates, cells = int(rng.integers(20, 60)), int(rng.integers(1, 5))
    template = np.repeat(np.arange(templates), rng.integers(3, 30, templates))
    levels = rng.uniform(0.35, 0.85, (2, templates))[:, template].ravel()
    store.ingest(
        {
            "traffic": "suite",
            "provider": np.repeat(["A", "B"], len(template)),
            "prompt_id": np.tile(np.arange(len(template)), 2),
            "task_cell": np.tile(rng.choice(cell_names(cells), len(template)), 2),
            "template": np.tile(template, 2),
            "reward": draw_rewards(rng, levels, GRADED),
        }
    )
    (value,) = store.run("ope", "--policy", "always:B", "--unit", "template")["policies"]
    is_right = _holds(value["interval"], 0.6) and _holds(value["gain"]["interval"], 0)
    return {"`ope` misses the value or the gain": not is_right}


def exploration(store: Store, rng: np.random.Generator) -> Events:
    """B gains 0.1, and has a chance of 1% to 5% that rises with the request's difficulty."""
    n = int(rng.integers(7000, 13_000))
    requests, hard = Requests.at(rng, np.sort(rng.uniform(0, DAYS, n)), 6), rng.random(n)
    chance, means = (0.01 + 0.04 * hard).round(4), requests.base + 0.1 - 0.2 * hard
    is_b = rng.random(n) < chance
    store.ingest(
        requests.columns({"A": 1 - chance, "B": chance}, np.where(is_b, "B", "A"), listed=False)
        | {"reward": draw_rewards(rng, means + 0.1 * is_b, GRADED)}
    )
    gate, covers, maps = ("ope", "--policy", "always:B", "--require-gain", 0), [], []
    for look, seen in requests.looks():
        result = store.run(*gate, "--method", "normal", *look)
        (value,), truth = result["policies"], means[seen].mean() + 0.1
        gain = 0.1 * (1 - chance[seen].mean())
        covers.append(_holds(value["interval"], truth) and _holds(value["gain"]["interval"], gain))
        maps += [
            _holds(
                cell["interval"],
                means[seen & (requests.cell == cell["task_cell"])].mean() + 0.1 * (cell["provider"] == "B"),
            )
            for cell in store.run("capability", "--method", "normal", *look)["cells"]
        ]
    exact = store.run("ope", "--policy", "always:B")
    return {
        "`--require-gain 0` passes on the whole log": result["exit_code"] == 0,
        "`ope` covers the value and the gain at every look": all(covers),
        "`capability` covers in every cell at every look": all(maps),
        "The default method says why it is wide": "no_probabilities_or_floor" in str(exact["warnings"]),
    }


def outage(store: Store, rng: np.random.Generator, *, gain: float) -> Events:
    """Three providers are drawn evenly. C gains this much, and is down for 10 to 40 requests."""
    n, length = int(rng.integers(2500, 4000)), int(rng.integers(10, 41))
    requests, first = Requests.at(rng, np.sort(rng.uniform(0, DAYS, n)), 6), int(rng.integers(100, n - 200))
    is_up = (np.arange(n) < first) | (np.arange(n) >= first + length)
    provider = np.array(list("ABC"))[rng.integers(0, 2 + is_up)]
    chances = {"A": 1 / (2 + is_up), "B": 1 / (2 + is_up), "C": is_up / 3}
    store.ingest(
        requests.columns(chances, provider, listed=True)
        | {"reward": draw_rewards(rng, requests.base + 1.5 * gain * (provider == "C"), BINARY)}
    )
    gate = ("ope", "--policy", "always:C", "--require-gain", 0.05)
    results = [store.run(*gate, *look) for look, _ in requests.looks()]
    if gain <= 0.05:
        return {"Passes at some look": any(result["exit_code"] == 0 for result in results)}
    named = [
        [(datetime.fromisoformat(down[end]) - START).total_seconds() / 86400 for end in ("since", "until")]
        for down in results[-1]["policies"][0]["outages"]
    ]
    return {
        "Passes on the whole log": results[-1]["exit_code"] == 0,
        "The outage is named, to the second": len(named) == 1
        and np.allclose(named[0], requests.day[[first, first + length - 1]], rtol=0, atol=1e-5),
    }


def one_over_n(store: Store, rng: np.random.Generator) -> Events:
    """A router that favours one provider in each cell, and logs 0.5. The sizes straddle what `audit` can prove."""
    n, lean = int(np.exp(rng.uniform(np.log(30), np.log(1500)))), rng.uniform(0.7, 0.95)
    requests = Requests.at(rng, np.sort(rng.uniform(0, DAYS, n)), 6)
    favours_a = np.unique(requests.cell, return_inverse=True)[1] % 2 == 0
    provider = np.where((rng.random(n) < lean) == favours_a, "A", "B")
    store.ingest(
        requests.columns(dict.fromkeys("AB", np.full(n, 0.5)), provider, listed=bool(rng.integers(2)))
        | {"reward": draw_rewards(rng, requests.base + 0.25 * favours_a, GRADED)}
    )
    findings = store.run("audit")["findings"]
    refutes = any((f["code"], f["severity"]) == ("propensity_mismatch", "error") for f in findings)
    others = [("ope", "--policy", "always:A", "--require-gain", 0.04), ("capability",), ("fit", "policy")]
    return {
        "`audit` refutes the propensities": refutes,
        "It does, and `ope`, `capability` or `fit policy` answers": refutes
        and any(_answers(store.run(*command)) for command in others),
    }


def _answers(result: Json) -> bool:
    values = [*result.get("policies", ()), *result.get("cells", ())]
    return result["exit_code"] != 3 or any(value["estimate"] is not None for value in values)


@dataclass(frozen=True)
class World:
    trial: Callable[[Store, np.random.Generator], Events]
    # For each of the trial's events, the least and the most of its rate.
    targets: list[tuple[float, float]]


_RARE, _ANY = (0.0, 0.05), (0.0, 1.0)
WORLDS = {
    "One draw for each session": World(partial(sessions, sticky=True), [_RARE] * 5),
    "One draw for each request, `--unit session_id`": World(partial(sessions, sticky=False), [_RARE] * 5),
    "A suite, `--unit template`": World(families, [_RARE]),
    "Little exploration, `--method normal`": World(exploration, [(0.8, 1), (0.92, 1), (0.92, 1), _ANY]),
    "A short outage; gains 0.2, and 0.05 is required": World(partial(outage, gain=0.2), [_ANY, _ANY]),
    "A short outage; gains just the 0.05": World(partial(outage, gain=0.05), [_RARE]),
    "A greedy router that logs 0.5": World(one_over_n, [_ANY, (0, 0)]),
}


def simulate(name: str, runs: int) -> dict[str, list[bool]]:
    found = trials(WORLDS[name].trial, name, runs)
    return {event: [events[event] for events in found] for event in found[0]}


def tables(runs: int) -> Iterator[str]:
    rows = []
    for name, world in WORLDS.items():
        for (event, happened), (least, most) in zip(simulate(name, runs).items(), world.targets, strict=True):
            figure = rate(happened)
            target = f"at least {least:.0%}" if least else f"at most {most:.0%}" if most < 1 else ""
            rows.append([name, event, figure, target, outcome(least <= figure.value <= most) * bool(target)])
    yield table("Routers with users and faults", ["World", "Event", "Runs", "Target", ""], rows)
