"""Repair loops in which earlier steps matter: is a certificate or a latent row right, or else withheld?"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.accuracy.commands import Store, times, trials
from benchmarks.accuracy.figures import mean, outcome, rate, table
from benchmarks.accuracy.world import ALPHA
from gvss_cli.core.results import Json
from gvss_cli.stats.categorical import Indices, total_variation
from gvss_cli.stats.histogram import Floats

STEPS = 4
ACTION_COST, STOP_COST = 0.5, 10
# A latent row holds if it is this near its truth, in total variation: the margin at which `stale` refutes it.
NEAR = 0.1


class Retries(NamedTuple):
    """A resample mends 0.5 + spread of the easy images and 0.5 - spread of the hard ones."""

    spread: float = 0.0
    sticky: float = 0.0


class Hidden(NamedTuple):
    """Each run draws from the range `sticky` the chance that a report repeats. No repair changes a `hard` image."""

    sticky: tuple[float, float] = (0, 0)
    hard: float = 0.0


class Certificate(NamedTuple):
    given: bool
    # Whether it was given, and is below the true cost of its policy.
    is_false: bool


RETRIES = (Retries(), Retries(spread=0.15), Retries(spread=0.4), Retries(sticky=0.3))
HIDDEN = (Hidden(), Hidden(sticky=(0.02, 0.1)), Hidden(sticky=(0.1, 0.95)), Hidden(hard=0.3))

_STATES, _ACTIONS = np.array(["ok", "blurred", "miscounted"]), np.array(["evaluate", "resample", "rebind"])
_REPORTS = np.array(["pass", "blur", "count"])
_MOVES = np.array(
    [
        np.eye(3),
        [[0.92, 0.08, 0], [0.55, 0.45, 0], [0.1, 0.1, 0.8]],
        [[0.95, 0, 0.05], [0.1, 0.85, 0.05], [0.65, 0.05, 0.3]],
    ]
)


def certify(case: Retries, store: Store, rng: np.random.Generator) -> Certificate:
    """Labelled loops that resample until the evaluator passes the image."""
    episodes, right = int(np.exp(rng.uniform(np.log(300), np.log(5000)))), rng.uniform(0.85, 0.98)
    mends = 0.5 + case.spread * rng.choice([-1, 1], episodes)
    state, report = (rng.random(episodes) < 0.75).astype(int), np.zeros(episodes, dtype=int)
    going, steps = np.ones(episodes, dtype=bool), []
    for step in range(STEPS):
        after = (rng.random(episodes) > np.where(state, mends, 0.95)).astype(int)
        repeats = (step > 0) & (after == state) & (rng.random(episodes) < case.sticky)
        report = np.where(repeats, report, after ^ (rng.random(episodes) > right))
        steps.append(_step(step, np.ones_like(state), state, after, report)[going])
        state, going = after, going & (report > 0)
    columns = _columns(rng, np.concatenate(steps), np.ones(episodes, dtype=bool))
    store.configure(f"[control]\naction_costs = {{ resample = {ACTION_COST} }}")
    store.ingest(columns | ({"fixture_id": columns["episode_id"]} if rng.random() < 0.5 else {}))
    (model,) = store.run("fit", "diagnostic")["models"]
    result = store.run("control", model["path"], "--horizon", rng.integers(3, 6), "--prior", "blurred=1")
    if result["worst_case_cost"] is None:
        return Certificate(False, False)
    mended = (0.5 - case.spread, 0.5 + case.spread)
    truth = np.mean([true_cost(result["policy"], chance, right, case.sticky) for chance in mended])
    return Certificate(True, bool(result["worst_case_cost"] < truth))


def true_cost(policy: list[Json], mends: float, right: float, sticky: float) -> float:
    """Of one broken image, over every path through the policy."""

    def onward(node: Json, state: int, last: int | None) -> float:
        if not node["next"]:
            return STOP_COST * state
        cost, ok = ACTION_COST, mends if state else 0.95
        for after, report in np.ndindex(2, 2):
            repeats = sticky * (last is not None and after == state)
            chance = (1 - repeats) * (right if report == after else 1 - right) + repeats * (report == last)
            following = policy[node["next"][_REPORTS[report]]]
            cost += (1 - ok if after else ok) * chance * onward(following, after, report)
        return cost

    return onward(policy[0], 1, None)


def infer(case: Hidden, store: Store, rng: np.random.Generator) -> Floats:
    """Each row's distance from its truth; NaN unless it is `latent_inferred`. About 25 episodes have labels."""
    episodes, half, sticky = int(rng.integers(1500, 5000)), rng.uniform(0.15, 0.35), rng.uniform(*case.sticky)
    reports = np.array([[0.86, 0.07, 0.07], [0.2, 0.4 + half, 0.4 - half], [0.2, 0.4 - half, 0.4 + half]])
    state, report, steps = rng.integers(3, size=episodes), np.zeros(episodes, dtype=int), []
    hard = (state > 0) & (rng.random(episodes) < case.hard)
    for step in range(STEPS):
        action = rng.integers(3, size=episodes)
        after = np.where(hard, state, _drawn(rng, _MOVES[action, state]))
        repeats = (step > 0) & (after == state) & (rng.random(episodes) < sticky)
        report = np.where(repeats, report, _drawn(rng, reports[after]))
        steps.append(_step(step, action, state, after, report))
        state = after
    store.configure('[diagnostic]\nprobes = ["evaluate"]')
    store.ingest(_columns(rng, np.concatenate(steps), rng.random(episodes) < 25 / episodes))
    (fitted,) = store.run("fit", "diagnostic", "--latent", "--restarts", 2)["models"]
    rows = store.run("models", "show", fitted["path"])["model"]
    # What a first attempt does, in an image drawn at random.
    moves = _MOVES + (np.eye(3) - _MOVES) * np.array([0, case.hard, case.hard])[:, None]
    errors = []
    for kind, truth, names in (("transition", moves, _STATES), ("observation", [reports] * 3, _REPORTS)):
        for row in sorted(rows[f"{kind}_rows"], key=lambda row: (row["action"], row["state"])):
            law = truth[list(_ACTIONS).index(row["action"])][list(_STATES).index(row["state"])]
            is_latent = row["identification"] == "latent_inferred"
            errors.append(total_variation([row["estimate"][n] for n in names] - law) if is_latent else np.nan)
    return np.array(errors)


def tables(runs: int) -> Iterator[str]:
    rows: list[list[object]] = []
    for case in RETRIES:
        given, false = np.transpose(trials(partial(certify, case), case, runs))
        mended = f"{0.5 + case.spread:.0%} and {0.5 - case.spread:.0%}"
        rows.append([mended, f"{case.sticky:.0%}", rate(given), rate(~false), outcome(false.mean() <= ALPHA)])
    header = ["Easy and hard images mended", "Reports repeated", "Certificate given", "Holds or withheld"]
    yield table("Certificates, where earlier steps matter", [*header, "At least 95%"], rows)
    rows = []
    for world in HIDDEN:
        errors = np.array(trials(partial(infer, world), world, runs))
        inferred, sound = np.isfinite(errors), ~(errors > NEAR)
        worst = rate(sound[:, sound.sum(axis=0).argmin()])
        figures = (
            rate(inferred.any(axis=1)),
            mean(inferred.sum(axis=1), ".1f"),
            rate(sound.all(axis=1)),
            worst,
        )
        repeated = "{:.0%} to {:.0%}".format(*world.sticky) if any(world.sticky) else "0%"
        rows.append([repeated, f"{world.hard:.0%}", *figures, outcome(worst.value >= 1 - ALPHA)])
    header = ["Reports repeated", "Hard images", "Any row inferred", "Rows inferred, of 15"]
    held = ["All rows hold or are withheld", "The worst row does", "At least 95%"]
    yield table("Latent rows, where earlier steps matter", [*header, *held], rows)


def _drawn(rng: np.random.Generator, laws: Floats) -> Indices:
    return np.asarray((rng.random((len(laws), 1)) > laws.cumsum(axis=1)[:, :-1]).sum(axis=1))


def _step(step: int, *columns: Indices) -> Indices:
    return np.column_stack([np.arange(len(columns[0])), np.full(len(columns[0]), step), *columns])


def _columns(rng: np.random.Generator, steps: Indices, labelled: np.ndarray) -> dict[str, Any]:
    """In no order, from a few hours that begin at any time of day."""
    episode, step, action, before, after, report = rng.permutation(steps).T
    labels = {"failure_label": _STATES[before], "next_label": _STATES[after], "label_source": "human"}
    return {
        "episode_id": episode.astype(str),
        "step": step,
        "time": times(rng.random() + 0.2 * episode / len(labelled) + step / 86400),
        "action": _ACTIONS[action],
        "report": _REPORTS[report],
    } | {name: np.where(labelled[episode], values, np.array(None)) for name, values in labels.items()}
