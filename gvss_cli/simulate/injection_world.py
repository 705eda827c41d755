"""A repair loop whose transition and report laws are known, and records drawn from it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gvss_cli.core.results import Json
from gvss_cli.diagnostics.vocabulary import DEFAULT_STATES, OK
from gvss_cli.simulate.world import draw
from gvss_cli.stats.categorical import Indices
from gvss_cli.stats.histogram import Floats

Columns = dict[str, Any]

STATES = DEFAULT_STATES
PROBES = ("evaluate", "review")
REPORTS = ("pass", "artifact", "missing", "off_topic")
ACTION_COSTS = {
    "evaluate": 0.1,
    "review": 0.6,
    "resample": 0.5,
    "recompile": 1.0,
    "repair": 1.2,
    "rebind": 2.0,
}
ACTIONS = tuple(ACTION_COSTS)
STOP_COST = 10.0

# How often each action mends each failure. It mends any other one time in twenty.
_MENDS = {
    "resample": {"sampling": 0.85, "search": 0.3},
    "recompile": {"compilation": 0.85, "constraint": 0.6, "intent": 0.5},
    "repair": {"search": 0.8, "constraint": 0.5, "sampling": 0.5},
    "rebind": {"reachability": 0.85, "evaluator": 0.8, "sampling": 0.6},
}
# The report in each state, from the automatic evaluator and from a review, in percent.
_EVALUATOR = [
    [91, 3, 3, 3],
    [5, 85, 5, 5],
    [5, 10, 80, 5],
    [5, 5, 60, 30],
    [10, 55, 30, 5],
    [5, 30, 5, 60],
    [55, 15, 15, 15],
    [10, 3, 7, 80],
]
_REVIEW = [
    [97, 1, 1, 1],
    [2, 94, 2, 2],
    [2, 3, 50, 45],
    [2, 2, 94, 2],
    [2, 48, 48, 2],
    [2, 60, 3, 35],
    [3, 32, 32, 33],
    [2, 2, 2, 94],
]


@dataclass(frozen=True)
class Loop:
    """`transitions[a, k, j]` and `observations[a, j, y]`, where j is the state after the action."""

    transitions: Floats
    observations: Floats

    def blind_to(self, *states: str, share: float) -> "Loop":
        """The evaluator now passes this share of those failures that it used to catch."""
        observations = self.observations.copy()
        for action in set(ACTIONS) - {"review"}:
            rows = observations[ACTIONS.index(action)]
            for place in map(STATES.index, states):
                rows[place] = (1 - share) * rows[place] + share * np.eye(len(REPORTS))[0]
        return replace(self, observations=observations)

    def step(self, rng: np.random.Generator, action: Indices, state: Indices) -> tuple[Indices, Indices]:
        after = draw(rng, self.transitions[action, state])
        return after, draw(rng, self.observations[action, after])

    def truth(self) -> Json:
        return {
            "transitions": _named(self.transitions, STATES),
            "observations": _named(self.observations, REPORTS),
        }


def repair_loop() -> Loop:
    transitions = np.tile(np.eye(len(STATES)), (len(ACTIONS), 1, 1))
    for action, mends in _MENDS.items():
        rows = transitions[ACTIONS.index(action)]
        for place, state in enumerate(STATES):
            mended = mends.get(state, 0.05)
            # Any change to the image can bring a fresh sampling failure.
            rows[place] = 0.96 * (mended * np.eye(len(STATES))[0] + (1 - mended) * rows[place])
            rows[place, STATES.index("sampling")] += 0.04
    observations = np.array([_REVIEW if action == "review" else _EVALUATOR for action in ACTIONS]) / 100
    return Loop(transitions, observations)


def injections(
    rng: np.random.Generator, loop: Loop, records: int, actions: tuple[str, ...] = ACTIONS
) -> Columns:
    """One step each, taking the pairs of action and state in turn."""
    turn = np.arange(records)
    state = turn % len(STATES)
    action = np.array([ACTIONS.index(name) for name in actions])[turn // len(STATES) % len(actions)]
    return _columns(action, state, *loop.step(rng, action, state)) | {
        "label_source": np.full(records, "injection")
    }


def episodes(rng: np.random.Generator, loop: Loop, count: int, steps: int, labelled: float) -> Columns:
    """Episodes under random actions. People label both ends of this share of the steps."""
    state = rng.integers(len(STATES), size=count)
    walked = []
    for _ in range(steps):
        action = rng.integers(len(ACTIONS), size=count)
        after, report = loop.step(rng, action, state)
        walked.append([action, state, after, report])
        state = after
    columns = _columns(*np.array(walked).transpose(1, 2, 0).reshape(4, -1))
    hidden = rng.random(count * steps) >= labelled
    columns["label_source"] = np.full(count * steps, "human")
    for name in ("failure_label", "next_label", "label_source"):
        columns[name] = [
            None if unseen else label for unseen, label in zip(hidden, columns[name], strict=True)
        ]
    episode = np.char.add("e", np.repeat(np.arange(count), steps).astype(str))
    return {"episode_id": episode, "step": np.tile(np.arange(1, steps + 1), count)} | columns


def stop_costs() -> dict[str, float]:
    return {state: 0.0 if state == OK else STOP_COST for state in STATES}


def _columns(action: Indices, state: Indices, after: Indices, report: Indices) -> Columns:
    return {
        "action": np.array(ACTIONS)[action],
        "failure_label": np.array(STATES)[state],
        "next_label": [
            None if ACTIONS[a] in PROBES else STATES[k] for a, k in zip(action, after, strict=True)
        ],
        "report": np.array(REPORTS)[report],
    }


def _named(table: Floats, categories: tuple[str, ...]) -> Json:
    return {
        action: {
            state: dict(zip(categories, row, strict=True)) for state, row in zip(STATES, rows, strict=True)
        }
        for action, rows in zip(ACTIONS, table.round(6).tolist(), strict=True)
    }
