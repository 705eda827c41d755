"""GVSS-07's benchmark: injections into a repair loop whose laws are known, and how a model of it goes wrong."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gvss_cli.core.results import Json
from gvss_cli.diagnostics.vocabulary import DEFAULT_STATES, OK
from gvss_cli.simulate.world import Log, Scenario, World, draw, times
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
PROVIDER = "studio"
_BLIND_SPOTS = ("constraint", "compilation")
_EPISODE_STEPS = 8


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


def _known(rng: np.random.Generator, records: int) -> World:
    loop = repair_loop()
    log = _stamped(injections(rng, loop, records), first_day=0, days=14)
    return _world({"injections": log}, loop.truth())


def _evaluator_change(rng: np.random.Generator, records: int) -> World:
    actions = ("evaluate", "resample", "recompile")
    loops = {"before": repair_loop(), "after": repair_loop().blind_to(*_BLIND_SPOTS, share=0.8)}
    logs = {}
    for place, (name, loop) in enumerate(loops.items()):
        columns = injections(rng, loop, max((records + 1 - place) // 2, 1), actions)
        logs[f"injections-{name}"] = _stamped(columns, 14 * place, days=14, evaluator_version=str(place + 1))
    truth = {name: loop.truth() for name, loop in loops.items()}
    return _world(logs, truth | {"changed_states": _BLIND_SPOTS}, actions)


def _silent_change(rng: np.random.Generator, records: int) -> World:
    loops = {"before": repair_loop(), "after": repair_loop().blind_to(*_BLIND_SPOTS, share=0.6)}
    old, new = (
        _stamped(injections(rng, loop, max((records + 1 - place) // 2, 1)), 20 * place, days=20)
        for place, loop in enumerate(loops.values())
    )
    log = {name: np.concatenate([old[name], new[name]]) for name in old if name != "next_label"}
    truth = {name: loop.truth() for name, loop in loops.items()}
    truth |= {"change_time": f"{new['time'][0]}Z", "changed_states": _BLIND_SPOTS}  # type: ignore[dict-item]
    labels = {"next_label": old["next_label"] + new["next_label"]}
    return _world({"injections": log | labels}, truth)


def _synthetic_gap(rng: np.random.Generator, records: int) -> World:
    """Real constraint failures are subtler than injected ones, and people audit only the evaluator."""
    synthetic, real = repair_loop(), repair_loop().blind_to("constraint", share=0.4)
    audits = max(records // 5, 1)
    audited = injections(rng, real, audits, ("evaluate",)) | {"label_source": np.full(audits, "human")}
    logs = {
        "injections": _stamped(injections(rng, synthetic, max(records - audits, 1)), 0, days=14),
        "audits": _stamped(audited, 0, days=14),
    }
    return _world(logs, {"synthetic": synthetic.truth(), "real": real.truth()})


def _hidden_states(rng: np.random.Generator, records: int) -> World:
    loop = repair_loop()
    columns = episodes(rng, loop, max(records // _EPISODE_STEPS, 1), _EPISODE_STEPS, labelled=0.01)
    return _world({"episodes": _stamped(columns, 0, days=14)}, loop.truth())


def _stamped(columns: Columns, first_day: float, days: float, evaluator_version: str = "1") -> Columns:
    records = len(columns["action"])
    versions = {
        "provider": np.full(records, PROVIDER),
        "evaluator_version": np.full(records, evaluator_version),
    }
    return {"time": times(records, first_day, days)} | versions | columns


def _world(logs: Mapping[str, Log], truth: Json, actions: tuple[str, ...] = ACTIONS) -> World:
    """With the loop's names and costs, both in its truth and as a gvss.toml."""
    probes = [name for name in actions if name in PROBES]
    setting = {
        "states": STATES,
        "actions": actions,
        "reports": REPORTS,
        "probes": probes,
        "action_costs": {name: ACTION_COSTS[name] for name in actions},
        "stop_costs": stop_costs(),
    }
    costs = ", ".join(f"{name} = {ACTION_COSTS[name]}" for name in actions)
    config = f"[diagnostic]\nprobes = {json.dumps(probes)}\n\n[control]\naction_costs = {{ {costs} }}\n"
    return World(logs, setting | truth, config)


SCENARIOS = {
    "evaluator-change": Scenario(
        "Injected failures, and a new evaluator that misses two kinds.", 4800, _evaluator_change
    ),
    "injections": Scenario("A repair loop with known transitions, reports and costs.", 24_000, _known),
    "silent-change": Scenario("An evaluator that changes and keeps its version.", 24_000, _silent_change),
    "synthetic-gap": Scenario(
        "Injected failures that are easier to spot than real ones.", 30_000, _synthetic_gap
    ),
    "hidden-states": Scenario(
        "Repair episodes in which one step in a hundred is labelled.", 80_000, _hidden_states
    ),
}
