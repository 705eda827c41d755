"""GVSS-07's benchmark: injections into a known repair loop, and how a model of it goes wrong."""

import json
from collections.abc import Mapping

import numpy as np

from gvss_cli.core.results import Json
from gvss_cli.simulate import injection_world as world
from gvss_cli.simulate.injection_world import ACTION_COSTS, ACTIONS, PROBES, Columns, repair_loop
from gvss_cli.simulate.world import Log, Scenario, World, times

PROVIDER = "studio"
_BLIND_SPOTS = ("constraint", "compilation")
_EPISODE_STEPS = 8


def _known(rng: np.random.Generator, records: int) -> World:
    loop = repair_loop()
    log = _stamped(world.injections(rng, loop, records), first_day=0, days=14)
    return _world({"injections": log}, loop.truth())


def _evaluator_change(rng: np.random.Generator, records: int) -> World:
    actions = ("evaluate", "resample", "recompile")
    loops = {"before": repair_loop(), "after": repair_loop().blind_to(*_BLIND_SPOTS, share=0.8)}
    logs = {}
    for place, (name, loop) in enumerate(loops.items()):
        columns = world.injections(rng, loop, max((records + 1 - place) // 2, 1), actions)
        logs[f"injections-{name}"] = _stamped(columns, 14 * place, days=14, evaluator_version=str(place + 1))
    truth = {name: loop.truth() for name, loop in loops.items()}
    return _world(logs, truth | {"changed_states": _BLIND_SPOTS}, actions)


def _silent_change(rng: np.random.Generator, records: int) -> World:
    loops = {"before": repair_loop(), "after": repair_loop().blind_to(*_BLIND_SPOTS, share=0.6)}
    old, new = (
        _stamped(world.injections(rng, loop, max((records + 1 - place) // 2, 1)), 20 * place, days=20)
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
    audited = world.injections(rng, real, audits, ("evaluate",)) | {"label_source": np.full(audits, "human")}
    logs = {
        "injections": _stamped(world.injections(rng, synthetic, max(records - audits, 1)), 0, days=14),
        "audits": _stamped(audited, 0, days=14),
    }
    return _world(logs, {"synthetic": synthetic.truth(), "real": real.truth()})


def _hidden_states(rng: np.random.Generator, records: int) -> World:
    loop = repair_loop()
    columns = world.episodes(rng, loop, max(records // _EPISODE_STEPS, 1), _EPISODE_STEPS, labelled=0.01)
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
        "states": world.STATES,
        "actions": actions,
        "reports": world.REPORTS,
        "probes": probes,
        "action_costs": {name: ACTION_COSTS[name] for name in actions},
        "stop_costs": world.stop_costs(),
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
