"""A command line for every command, and stores on which each has something to say."""

import json
import shlex
from contextlib import chdir
from pathlib import Path

import numpy as np

from gvss_cli.cli.main import run
from tests.logs import dated

PLAIN_NAMES = ("atlas", "brush", "comet")

# The exit codes on a missing store, on one record, and on a full store.
COMMANDS = {
    "attribute": (4, 3, 0),
    "audit": (4, 0, 0),
    "capability": (4, 0, 0),
    "cells": (4, 0, 0),
    "compact": (4, 0, 0),
    "control {diagnostic} --horizon 2": (4, 2, 0),
    "coverage": (4, 0, 0),
    "diagnose {diagnostic} look=bad": (4, 2, 0),
    "drift-test": (4, 3, 1),
    "drift-test --scan": (4, 3, 0),
    "drift-test {diagnostic} {diagnostic_2}": (4, 2, 3),
    "drift-test --baseline old.jsonl --candidate new.jsonl": (1, 1, 1),
    "fallback": (4, 3, 0),
    "fit": (4, 0, 0),
    "fit policy": (4, 0, 0),
    "ingest old.jsonl": (0, 0, 0),
    "ingest old.jsonl --dry-run": (0, 0, 0),
    "inject --judge python:gvss.painter:judge": (4, 3, 3),
    "init": (0, 0, 0),
    "models diff {diagnostic} {diagnostic_2}": (4, 2, 0),
    "models diff {capability} {capability_2}": (4, 2, 0),
    "models diff {policy} {policy}": (4, 2, 0),
    "models export {diagnostic} --to pomdp --out model.pomdp": (4, 2, 0),
    "models list": (4, 0, 0),
    "models show {capability}": (4, 2, 0),
    "models show {diagnostic}": (4, 2, 0),
    "models show {policy}": (4, 2, 0),
    "ope --out results": (4, 3, 0),
    "plan diagnostic --budget 50": (4, 3, 0),
    "plan routing --budget 50": (4, 0, 0),
    "plan suite": (4, 3, 0),
    "purge": (4, 0, 0),
    "rank": (4, 3, 0),
    "repair": (4, 0, 0),
    "report --out report.html": (4, 0, 0),
    "retract 1": (4, 0, 0),
    "review": (4, 3, 3),
    "review --baseline old.jsonl --candidate new.jsonl --set image=none.png": (0, 0, 0),
    "route --cell any": (4, 3, 0),
    "run python:gvss.painter:prompts --model python:gvss.painter:careful --dry-run": (0, 0, 0),
    "savings": (4, 3, 0),
    "schema": (0, 0, 0),
    "schema routing": (0, 0, 0),
    "simulate": (0, 0, 0),
    "simulate easy-hard --records 10": (0, 0, 0),
    "sql 'SELECT provider, task_cell FROM routing LIMIT 20'": (4, 0, 0),
    "stale": (4, 3, 0),
    "status": (4, 0, 0),
    "transfer": (4, 3, 0),
    "verify": (4, 0, 0),
}


def arguments(line, models):
    ids = {
        f"{kind}{suffix}": models.get(f"{kind}{suffix}", f"{kind}-0123456789ab")
        for kind in ("capability", "diagnostic", "policy")
        for suffix in ("", "_2")
    }
    return shlex.split(line.format(**ids))


def write_lines(path, records):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))


def build_store(folder, records, names=PLAIN_NAMES):
    """Returns the ids of the models, which only a store with injections gets."""
    with chdir(folder):
        write_lines("old.jsonl", _suite(names, "1", 1))
        write_lines("new.jsonl", _suite(names, "2", 0))
        if records:
            write_lines("log.jsonl", records)
            assert run(["ingest", "log.jsonl", "--quiet"]) == 0
        if len(records) > 1:
            assert run(["fit", "--quiet"]) == run(["fit", "policy", "--quiet"]) == 0
        models = {}
        for path in sorted(Path(".gvss/models").glob("*.json")):
            kind = path.name.split("-")[0]
            models.setdefault(f"{kind}_2" if kind in models else kind, path.stem)
    return models


def full_log(names=PLAIN_NAMES):
    """`names` serve as providers, cells, prompts and failure states alike."""
    rng, live = np.random.default_rng(0), []
    for index in range(200 * len(names)):
        request = {
            "id": f"r{index}",
            "lineage_id": f"job{index}",
            "task_cell": names[rng.integers(len(names))],
            "provider": names[rng.integers(len(names))],
            "provider_version": "1",
            "propensity": 1 / len(names),
            "reward": int(rng.random() < 0.7),
            "cost": 0.01,
            "latency": 2,
        }
        later = {"id": f"later{index}", "provider": names[0], "reward": int(rng.random() < 0.5)}
        live += [request, request | later | {"stage" if request["reward"] else "attempt": 2}]
    injections = [
        {"action": "look", "failure_label": state, "report": "bad" if rng.random() < 0.8 else "good"}
        | {"label_source": source, "provider": names[0], "provider_version": "1"}
        for source in ("injection", "human")
        for state in names * 20
    ]
    suites = dated(_suite(names, "1", 1)) + dated(_suite(names, "2", 0), first_day=5)
    return [*dated(live, days=5), *suites, *dated(injections), {"routing_id": "r0", "cost": 0.02}]


def _suite(names, version, reward):
    return [
        {"provider": names[0], "provider_version": version, "traffic": "suite", "reward": reward}
        | {"task_cell": name, "prompt_id": f"{name}{index}"}
        for name in names
        for index in range(15)
    ]
