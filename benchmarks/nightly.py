"""The real Router by day and the documented nightly commands by night, in simulated worlds that change.

python -m benchmarks.nightly [--only NAME] [--runs N] [--release DIR]. DIR is a checkout of another release to compare.
"""

import argparse
import json
import logging
import os
import random
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import gvss

DAY, REQUESTS, ALLOWED_LOSS = 86_400, 1000, 0.05
# A Monday.
START = 1_767_571_200
CAP = '[utility]\nversion = "1"\nweights = { reward = 1 }\nmax_cost = 0.08\n'
Means = Mapping[str, float]


class Service:
    def __init__(self, folder: Path, seed: int, settings: str, is_tested: bool, is_sticky: bool) -> None:
        self.folder, self.rng, self.days, self.now = folder, random.Random(seed), 0, float(START)
        (folder / "gvss.toml").write_text(settings)
        self.store = gvss.open(folder / "store", config=folder / "gvss.toml")
        self.gain, self.is_sticky, self.lineup = -ALLOWED_LOSS if is_tested else None, is_sticky, []

    def deploy(self, providers: Iterable[str]) -> None:
        if (lineup := list(providers)) != self.lineup:
            places, self.lineup = (self.folder / "logs", self.folder / "policy.json"), lineup
            options = {"sticky": self.is_sticky, "seed": self.rng.getrandbits(32), "reload_every": 1e9}
            self.router = gvss.Router(*places, lineup, clock=lambda: self.now, **options)

    def day(
        self,
        means: Means,
        *,
        prices: Means | None = None,
        hangs: Means | None = None,
        down: str | None = None,
        rated: float = 1.0,
        request: Callable[[], tuple[str, str | None, float]] = lambda: ("all", None, 0.0),
    ) -> float:
        """Gives the mean regret. `down` is out for a fifth of the day. `request` gives a cell, a user and a mood."""
        self.deploy(means)
        worth = {name: mean * (1 - (hangs or {}).get(name, 0)) for name, mean in means.items()}
        # A call above the cap is worth nothing.
        worth |= {name: 0.0 for name, price in (prices or {}).items() if price > 0.08}
        regret = 0.0
        for index in range(REQUESTS):
            self.now = START + DAY * (self.days + (index + 0.5) / REQUESTS)
            up = [name for name in means if name != down or not 0.5 <= index / REQUESTS < 0.7]
            cell, user, mood = request()
            choice = self.router.choose(cell, user_id=user, available=up)
            regret += max(worth[name] for name in up) - worth[choice.name]
            if self.rng.random() >= (hangs or {}).get(choice.name, 0):
                self.router.record(choice, latency=2, cost=prices[choice.name] if prices else None)
                if self.rng.random() < rated:
                    self.router.feedback(
                        choice.id, reward=float(self.rng.random() < means[choice.name] + mood)
                    )
        self.days += 1
        return regret / REQUESTS

    def ingest(self) -> None:
        self.router.close()
        self.store.ingest(self.folder / "logs")

    def night(self) -> None:
        self.ingest()
        try:
            self.fit = self.store.fit(
                "policy", missing="random", publish=self.folder / "policy.json", require_gain=self.gain
            )
        except gvss.NoEvidenceError:
            return
        self.router.reload()

    def run(self, days: int, means: Means, **world) -> None:
        for _ in range(days):
            self.day(means, **world)
            self.night()

    def share(self, name: str, cell: str = "all") -> float:
        """What a new router with the published policy would give it."""
        with gvss.Router(self.folder / "unused", self.folder / "policy.json", self.lineup) as router:
            return router.choose(cell).probabilities.get(name, 0.0)


@contextmanager
def service(
    seed: int, settings: str = "", *, is_tested: bool = True, is_sticky: bool = False
) -> Iterator[Service]:
    """The requests' ids decide which are held back, so they are seeded too."""
    logging.getLogger("gvss").setLevel(logging.ERROR)
    with (
        TemporaryDirectory() as name,
        patch("gvss_cli.router.router.urandom", random.Random(f"ids {seed}").randbytes),
    ):
        yield Service(Path(name), seed, settings, is_tested, is_sticky)


USUAL = {"a@1": 0.8, "b@1": 0.65}


def price_rise(seed: int) -> bool:
    with service(seed, CAP) as own:
        own.run(3, USUAL, prices={"a@1": 0.04, "b@1": 0.04})
        own.day(USUAL, prices={"a@1": 0.2, "b@1": 0.04})
        own.ingest()
        is_stale = own.store.stale(missing="random").exit_code == 1
        own.night()
        return is_stale and own.share("a@1") == 0


def hanging(seed: int) -> bool:
    with service(seed) as own:
        own.run(3, {"a@1": 0.85, "b@1": 0.72}, hangs={"a@1": 0.4}, rated=0.45)
        return own.share("b@1") > 0.8


def health_check(seed: int) -> bool:
    with service(seed) as own:
        own.run(2, USUAL, down="a@1")
        return own.share("a@1") > 0.8


def rollback(seed: int) -> bool:
    with service(seed) as own:
        own.run(3, USUAL)
        own.run(3, {"a@2": 0.45, "b@1": 0.65})
        own.run(2, USUAL)
        return "a@1" in own.fit.models[0].version_key["providers"] and own.share("a@1") > 0.5


def retirement(seed: int) -> bool:
    with service(seed) as own:
        own.run(2, {"a@1": 0.85, "b@1": 0.75, "c@1": 0.6})
        own.run(2, {"b@1": 0.75, "c@1": 0.6})
        return own.share("b@1") > 0.8


def sticky_drop(seed: int) -> bool:
    with service(seed, is_sticky=True) as own:
        users = [("all", f"{seed}-{user}", own.rng.uniform(-0.2, 0.2)) for user in range(2000)]
        drawn = iter(own.rng.choices(users, [own.rng.lognormvariate(0, 1) for _ in users], k=8 * REQUESTS))
        for mean in (0.75, 0.45):
            own.run(4, {"a@1": mean, "b@1": 0.6}, request=lambda: next(drawn))
        return own.share("a@1") < 0.5


def recovery(seed: int) -> bool:
    with service(seed) as own:
        for days, mean in ((3, 0.8), (3, 0.4), (5, 0.8)):
            own.run(days, USUAL | {"a@1": mean})
        return own.share("a@1") > 0.5


def bad_everywhere(seed: int) -> bool:
    def request() -> tuple[str, None, float]:
        return (
            f"small {own.rng.randrange(100)}" if own.rng.random() < 0.3 else f"big {own.rng.randrange(3)}",
            None,
            0,
        )

    with service(seed) as own:
        own.run(2, {"a@1": 0.8, "b@1": 0.2}, request=request)
        return max(own.share("b@1", "new"), sum(own.share("b@1", f"small {n}") for n in range(10)) / 10) < 0.1


def dearer_twin(seed: int) -> bool:
    with service(seed) as own:
        own.run(5, {"a@1": 0.75, "b@1": 0.75}, prices={"a@1": 0.02, "b@1": 0.2})
        return own.share("a@1") > 0.7 and "would cost about" in repr(own.fit)


def worse_than_live(seed: int) -> bool:
    with service(seed) as own:
        for day in range(9):
            own.day({"a@1": 0.8, "b@1": 0.6})
            if day == 6:
                own.night()
        own.ingest()
        (candidate := own.folder / "candidate.json").write_text('{"*": {"a": 0.7, "b": 0.3}}')
        return own.store.ope(policy=candidate, require_gain=0).verdict != "pass"


EVENTS = {
    "The favourite's price passes the cap: `stale` says so, and it gets nothing that night": price_rise,
    "A provider hangs on 40% of calls: the other has over 80% after three nights": hanging,
    "The best is down for a fifth of each day: it has over 80% after two nights": health_check,
    "A bad version is rolled back: the good one leads after two nights": rollback,
    "The best is retired: the next best has over 80% after two nights": retirement,
    "The favourite drops by 0.3, with sticky users: it is behind after four nights": sticky_drop,
    "The best recovers from three bad days: it leads after five nights": recovery,
    "One is bad in every cell: it has under 10% of small and new cells": bad_everywhere,
    "Two are equal, and one costs ten times as much: the cheap one has over 70%": dearer_twin,
    "`ope --require-gain 0` on a policy that is worse than the live one: no pass": worse_than_live,
}


def eventful_day(day: int) -> tuple[dict[str, float], dict]:
    means = {"a@1": 0.8, "b@1": 0.7, "c@1": 0.55}
    if 6 <= day < 9:
        means = {"a@2": 0.45, "b@1": 0.7, "c@1": 0.55}
    if 16 <= day < 19:
        means["a@1"] = 0.4
    prices = dict.fromkeys(means, 0.04) | ({"a@1": 0.2} if day >= 42 else {})
    if day >= 52:
        means["c@1"] = 0.85
    down, hangs = "a@1" if 24 <= day < 30 else None, {"a@1": 0.4} if 32 <= day < 37 else None
    return means, {"prices": prices, "down": down, "hangs": hangs, "rated": 0.5}


def regret(seed: int, is_tested: bool = True, days: int = 60) -> float:
    """For a request, against an oracle that knows each day's best lawful provider."""
    with service(seed, CAP, is_tested=is_tested) as own:
        total = 0.0
        for means, world in map(eventful_day, range(days)):
            total += own.day(means, **world)
            own.night()
        return total / days


def steady_values(seed: int, days: int = 60) -> list[float]:
    """The true value of each night's policy, among close providers in four cells."""
    means, cells = {"a@1": 0.75, "b@1": 0.72, "c@1": 0.6}, "wxyz"
    with service(seed) as own:
        values = []
        for _ in range(days):
            own.run(1, means, rated=0.3, request=lambda: (own.rng.choice(cells), None, 0))
            values.append(
                sum(own.share(name, cell) * means[name] for name in means for cell in cells) / len(cells)
            )
        return values


def _each(trial: Callable[[int], object], runs: int) -> list:
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(int(os.environ.get("GVSS_BENCH_JOBS", "1")), get_context("spawn")) as pool:
        return list(pool.map(trial, range(runs)))


def _in_release(folder: Path, seed: int) -> float:
    script = f"import runpy; print(runpy.run_path({__file__!r})['regret']({seed}))"
    found = subprocess.run(
        [sys.executable, "-c", script],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(folder)},
        check=True,
        capture_output=True,
    )
    return float(json.loads(found.stdout))


def main() -> None:
    from benchmarks.accuracy.figures import mean, rate, table

    parser = argparse.ArgumentParser(description=__doc__)
    names = [trial.__name__ for trial in EVENTS.values()]
    parser.add_argument("--only", action="append", choices=[*names, "eventful", "steady"], help="repeatable")
    parser.add_argument("--runs", type=int, help="50 for each event, and 5 for the worlds of 60 days")
    parser.add_argument("--release", type=Path)
    options = parser.parse_args()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    wanted, long_runs = options.only or [*names, "eventful", "steady"], options.runs or 5
    for event, trial in EVENTS.items():
        if trial.__name__ in wanted:
            print(f"| {event} | {rate(_each(trial, options.runs or 50))} |", flush=True)
    if "eventful" in wanted:
        loops = {"The nightly job": regret, "The same fit, with no test": partial(regret, is_tested=False)}
        loops |= (
            {"The other release": partial(_in_release, options.release.resolve())} if options.release else {}
        )
        rows = [(name, mean(_each(loop, long_runs), ".4f")) for name, loop in loops.items()]
        print(table("Sixty eventful days", ["Loop", "Regret a request"], rows), flush=True)
    if "steady" in wanted:
        runs = _each(steady_values, long_runs)
        falls = [before - after for values in runs for before, after in pairwise(values)]
        slide = max(max(values[:night]) - values[night] for values in runs for night in range(1, len(values)))
        row = (rate([fall > ALLOWED_LOSS for fall in falls]), f"{max(falls):.4f}", f"{slide:.4f}")
        print(
            table(
                "Sixty steady days",
                ["Nights that lose too much", "The worst night", "The worst slide"],
                [row],
            )
        )


if __name__ == "__main__":
    main()
