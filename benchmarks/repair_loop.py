"""gvss.RepairLoop on simulated pictures: what it learns from a few labels, and what a step adds to a request.

Run it as `python -m benchmarks.repair_loop [--only learning|speed] [--runs N]`.
"""

import argparse
import json
import random
import tempfile
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

import gvss
from benchmarks.accuracy.commands import Store, empty_store, trials
from benchmarks.accuracy.figures import mean, outcome, rate, table
from benchmarks.router import PROMPT, ROUNDS, seconds_each
from gvss_cli.core.results import Json

COSTS = {"evaluate": 0.01, "resample": 0.01, "rewrite": 0.012}
REPAIRS = ["resample", "rewrite"]
FAULTY, TRIES, EXPLORE = 0.2, 3, 0.05


class World(NamedTuple):
    """The chances of the simulated painter `moody`, with no pixels drawn.

    On the share `hard` of the prompts, words are dropped 80% of the time, or `rewritten` after a rewrite.
    The judge is wrong about the share `errs` of the pictures. With `cells`, a task_cell marks the hard prompts.
    """

    hard: float = 0.3
    rewritten: float = 0.05
    errs: float = 0.0
    cells: bool = False

    def states(self, is_hard: bool, action: str) -> dict[str, float]:
        plain, rewritten = (0.8, self.rewritten) if is_hard else (0.1, 0.05)
        dropped = rewritten if action == "rewrite" else plain
        return {"ok": 0.85 - dropped, "dropped_words": dropped, "blank": 0.05, "noise": 0.1}

    def passes(self, state: str) -> float:
        return 1 - self.errs if state == "ok" else self.errs


WORLDS = {
    "30% hard prompts, which a rewrite mends": World(),
    "The same, with a judge that errs on 5%": World(errs=0.05),
    "30% hard prompts, which nothing mends": World(rewritten=0.8),
    "10% hard prompts, in a situation of their own": World(hard=0.1, errs=0.05, cells=True),
    "No hard prompts": World(hard=0),
}


class Learned(NamedTuple):
    """True costs of a picture, with the loop's exploring. `worst_case` is NaN if nothing was published."""

    cost: float
    worst_case: float
    # Whether the cost is within the worst case, in every situation.
    holds: bool
    labels: int


def serve(loop: gvss.RepairLoop, world: World, rng: random.Random) -> tuple[str, list[str], float]:
    """One picture through the loop: its episode, the true state after each step, and its whole cost."""
    is_hard, states = rng.random() < world.hard, []

    def judged(action: str) -> bool:
        law = world.states(is_hard, action)
        states.extend(rng.choices(list(law), list(law.values())))
        return rng.random() < world.passes(states[-1])

    fields, spent = {"task_cell": "hard" if is_hard else "easy"} if world.cells else {}, COSTS["evaluate"]
    episode = loop.start(judged("evaluate"), cost=spent, fields=fields)
    while action := episode.action:
        episode.record(judged(action), cost=COSTS[action])
        spent += COSTS[action]
    return episode.id, states, spent + FAULTY * (states[-1] != "ok")


def until_it_passes(actions: list[str]) -> list[Json]:
    """The nodes of a loop with no policy. Each draws its action from a list."""
    steps = [["evaluate"], *[actions] * TRIES]
    nodes = [{"action": own, "next": {"pass": -1, "fail": step + 1}} for step, own in enumerate(steps)]
    return [*nodes, {"action": "stop", "next": {}}]


def true_cost(nodes: list[Json], world: World) -> float:
    """Over every path through the policy."""

    def onward(node: Json, is_hard: bool, state: str) -> float:
        if not node["next"]:
            return FAULTY * (state != "ok")
        actions, total = np.atleast_1d(node["action"]), 0.0
        for action in actions:
            total += COSTS[action]
            for after, chance in world.states(is_hard, action).items():
                for report, share in (("pass", world.passes(after)), ("fail", 1 - world.passes(after))):
                    if share:
                        total += chance * share * onward(nodes[node["next"][report]], is_hard, after)
        return total / len(actions)

    return (1 - world.hard) * onward(nodes[0], False, "") + world.hard * onward(nodes[0], True, "")


def learn(world: World, labelled: int, store: Store, seeds: np.random.Generator) -> Learned:
    """Run with no policy, label whole episodes at random, fit and publish."""
    rng, log, policy = (
        random.Random(int(seeds.integers(2**32))),
        store.folder / "log",
        store.folder / "policy.json",
    )
    with gvss.RepairLoop(log, policy, REPAIRS, tries=TRIES, seed=rng.getrandbits(32)) as loop:
        truth = dict(serve(loop, world, rng)[:2] for _ in range(2 * labelled))
    chosen, labels = set(rng.sample(list(truth), labelled)), []
    for step in (json.loads(line) for file in log.glob("*.jsonl") for line in file.read_text().splitlines()):
        if step["episode_id"] in chosen:
            states, place = truth[step["episode_id"]], step["step"]
            known = {
                "failure_label": states[max(place - 1, 0)],
                "next_label": states[place] if place else None,
            }
            labels.append(step | known | {"id": None, "cost": None, "label_source": "human"})
    (log / "labels.jsonl").write_text("".join(json.dumps(label) + "\n" for label in labels))
    store.configure(f'[control]\nstop_costs = {{ "*" = {FAULTY} }}')
    store.api.ingest(log)
    (model,) = store.run("fit", "diagnostic", *["--situation=task_cell"] * world.cells)["models"]
    result, at_random = store.run("control", model["path"], "--publish", policy), until_it_passes(REPAIRS)
    if not result.get("published"):
        return Learned(true_cost(at_random, world), np.nan, True, len(labels))
    published, shares, costs, worst = json.loads(policy.read_text()), [], [], []
    cells = [("easy", 1 - world.hard, 0), ("hard", world.hard, 1)] if world.cells else [("", 1, world.hard)]
    for cell, share, hard in cells:
        own, part = published["situations"].get(cell, published["pooled"]), world._replace(hard=hard)
        followed = true_cost(own["nodes"] if own else at_random, part)
        shares.append(share)
        costs.append((1 - EXPLORE) * followed + EXPLORE * true_cost(at_random, part))
        worst.append(own["worst_case_cost"] if own else np.nan)
    return Learned(
        np.dot(shares, costs), np.dot(shares, worst), not np.greater(costs, worst).any(), len(labels)
    )


def learning_table(runs: int) -> str:
    rows = []
    for name, world in WORLDS.items():
        plain, mixed = (true_cost(until_it_passes(actions), world) for actions in (["resample"], REPAIRS))
        for labelled in (50, 100, 1000):
            costs, worst, held, labels = np.transpose(
                trials(partial(learn, world, labelled), (world, labelled), runs)
            )
            holds = rate(held)
            rows.append(
                [
                    *(name, f"{labelled:,} ({labels.mean():,.0f})", f"{plain:.4f}", f"{mixed:.4f}"),
                    *(mean(costs, ".4f"), f"{1 - costs.mean() / plain:.0%}", rate(np.isfinite(worst))),
                    *(
                        f"{np.nanmedian(worst):.3f}" if np.isfinite(worst).any() else "-",
                        holds,
                        outcome(holds.value >= 0.95),
                    ),
                ]
            )
    header = ["World", "Episodes (pictures) labelled", "Resample until it passes", "No policy", "Learned"]
    return table(
        "The cost of a picture",
        [*header, "Saving", "Published", "Worst case", "It holds", "At least 95%"],
        rows,
    )


def speed_table() -> str:
    """Medians of rounds that take turns, so that both meet the same load."""
    with empty_store() as store:
        learn(World(), 200, store, np.random.default_rng(0))
        rows = []
        for name, policy in (("With a policy", store.folder / "policy.json"), ("With none", None)):
            with tempfile.TemporaryDirectory() as log:
                loop = gvss.RepairLoop(log, policy, REPAIRS, provider="atlas@1", evaluator="judge@2")
                own, floor = _timed(loop, Path(log))
            rows.append([name, f"{own * 1e6:.0f} µs", f"{floor * 1e6:.1f} µs", f"{own / floor:.1f}", 10])
    return table("A step", ["Loop", "CPU time", "`json.dumps`", "Ratio", "Target"], rows)


def _timed(loop: gvss.RepairLoop, log: Path) -> tuple[float, float]:
    url = "https://images.example/2f6c1e0a9b7d4c35.png"

    def two_steps() -> None:
        episode = loop.start(0.2, image=url, cost=0.01, prompt=PROMPT, fields={"task_cell": "scenes"})
        episode.record(0.9, image=url, cost=0.012)

    with loop:
        two_steps()
        record = json.loads(next(log.glob("*.jsonl")).read_text().splitlines()[-1])
        pairs = [
            (seconds_each(two_steps) / 2, seconds_each(lambda: json.dumps(record))) for _ in range(ROUNDS)
        ]
    own, floor = zip(*pairs, strict=True)
    return median(own), median(floor)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=["learning", "speed"], help="repeatable")
    parser.add_argument("--runs", type=int, default=60)
    options = parser.parse_args()
    for name in options.only or ["learning", "speed"]:
        print(speed_table() if name == "speed" else learning_table(options.runs), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
