"""gvss.RepairLoop: what it does with and without a policy, and what it logs."""

import json
import random
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest

import gvss as api
from benchmarks.accuracy.commands import empty_store, trials
from benchmarks.repair_loop import REPAIRS, World, learn, serve, true_cost, until_it_passes
from tests.diagnostics.logs import model_of
from tests.diagnostics.test_situations import first_looks, repairs

pytestmark = pytest.mark.usefixtures("gvss")
VERSIONS = {"provider": "atlas", "provider_version": "1"}


def make(**options):
    usual = {"actions": REPAIRS, "provider": "atlas@1", "explore": 0, "reload_every": 0}
    return api.RepairLoop("logs", "repair.json", **usual | options)


def logged():
    return [
        json.loads(line) for file in Path("logs").glob("*.jsonl") for line in file.read_text().splitlines()
    ]


def publish(gvss, *options):
    """A rewrite mends text, and a resample mends scenes, of which there are more."""
    records = first_looks(60, 40, **VERSIONS)
    for cell, good, poor, n in (("text", "rewrite", "resample", 50), ("scene", "resample", "rewrite", 100)):
        own = VERSIONS | {"label_source": "human", "task_cell": cell}
        records += repairs(good, n - 5, n, **own) + repairs(poor, 5, n, **own)
    for record in records:
        record.setdefault("report", "pass" if record.get("next_label") == "ok" else "fail")
    model_of(gvss, records, *options)
    return gvss.json("control", "atlas-real", "--publish", "repair.json", "--prior", "ok=0.6")


def test_with_no_policy_it_tries_at_random_until_the_judge_passes_or_the_tries_run_out():
    loop, tried = make(seed=0, tries=2), set()
    assert [loop.start(report).action for report in (True, 0.5, "pass", np.float32(0.9))] == [None] * 4
    for _ in range(20):
        episode = loop.start(0.49)
        while episode.action:
            tried.add(episode.action)
            episode.record(None)
        assert (episode.steps, episode.report) == (3, "no_score")
    assert tried == set(REPAIRS)
    with pytest.raises(api.UsageError, match="has stopped"):
        episode.record(True)


def test_its_log_ingests_with_each_step_cost_and_picture(gvss):
    with make(actions="resample", evaluator="judge@2") as loop:
        episode = loop.start(
            False, image=b"first", cost=0.04, prompt='a "cat"\n', fields={"task_cell": "pets"}
        )
        episode.record("pass", image="https://images.example/2.png", cost=0.05)
    assert gvss.json("ingest", "logs")["warnings"] == []
    query = "SELECT step, action, report, cost, evaluator_version FROM injection ORDER BY step"
    assert [tuple(row.values()) for row in api.open(".gvss").sql(query).to_rows()] == [
        (0, "evaluate", "fail", 0.04, "2"),
        (1, "resample", "pass", 0.05, "2"),
    ]
    assert Path("logs", logged()[0]["image"]).read_bytes() == b"first"
    assert "probe_inferred" not in gvss("fit", "diagnostic", "--format=json").warnings


def test_it_picks_up_a_policy_for_each_situation_and_keeps_it_through_damage(gvss):
    loop = make()
    begun = loop.start(False)
    assert publish(gvss, "--situation", "task_cell")["published"]

    def first_repairs(**fields):
        return {loop.start(False, fields=fields).action for _ in range(10)}

    assert first_repairs(taskCell="text") == {"rewrite"}
    assert (
        first_repairs(task_cell="scene") == first_repairs(task_cell="new") == first_repairs() == {"resample"}
    )
    assert loop.start(True).action is None and loop.start("unheard of").action in REPAIRS
    begun.record(False)
    assert logged()[-1]["policy_version"] == "random" != logged()[-2]["policy_version"]
    Path("repair.json").write_text(Path("repair.json").read_text().replace("rewrite", "resample"))
    assert first_repairs(task_cell="text") == {"rewrite"} and "edited" in loop.status().policy_error


def test_it_explores_and_refuses_a_policy_that_is_not_for_it(gvss):
    publish(gvss)
    exploring = make(explore=0.2, seed=1)
    assert 0.07 < fmean(exploring.start(False).action == "rewrite" for _ in range(1000)) < 0.13
    for options, cause in (
        ({"actions": ["rewrite"]}, "needs resample"),
        ({"provider": "atlas@2"}, "1, not 2"),
    ):
        status = make(**options).status()
        assert status.policy_version == "random" and cause in status.policy_error
    assert "is not a policy" in api.Router("routed", "repair.json", ["atlas@1"]).status().policy_error


def test_a_few_labelled_repairs_publish_nothing(gvss):
    model = model_of(gvss, first_looks(60, 40) + repairs("resample", 5, 10, label_source="human"))
    assert "needs 30" in gvss("control", model["id"], "--publish", "repair.json", code=3).err
    assert not Path("repair.json").exists()


@pytest.mark.parametrize(
    "given",
    [
        {"report": 7},
        {"report": " "},
        {"cost": -1},
        {"image": 3},
        {"fields": {"Step": 1}},
        {"fields": {"a": 1, "A": 2}},
    ],
)
def test_a_bad_value_is_refused_and_not_logged(given):
    with pytest.raises(api.UsageError):
        make().start(**{"report": True} | given)
    assert logged() == []


def test_a_log_that_cannot_be_written_fails_no_request():
    Path("logs").write_text("a file is in the way")
    loop = make()
    assert loop.start(False, image=b"picture").action in REPAIRS
    assert loop.status().rows_lost == 1


def test_it_is_light_and_loses_no_step_under_threads_forks_and_a_kill():
    script = """import os, signal, sys, threading, gvss
loop = gvss.RepairLoop("logs", "repair.json", ["a", "b"], tries=1)
assert not {"numpy", "duckdb", "pyarrow", "PIL", "rich"} & set(sys.modules)
child = os.fork()
threads = [
    threading.Thread(target=lambda: [loop.start(False, image=b"same").record(True) for _ in range(50)])
    for _ in range(4)
]
[thread.start() for thread in threads], [thread.join() for thread in threads]
child and os.waitpid(child, 0)
os.kill(os.getpid(), signal.SIGKILL)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (-9, "")
    assert len(logged()) == len({step["id"] for step in logged()}) == 800
    assert [file.read_bytes() for file in Path("logs/.pictures").iterdir()] == [b"same"]


@pytest.mark.slow
def test_the_benchmarks_true_cost_is_what_the_loop_spends():
    world, rng = World(errs=0.05), random.Random(0)
    with empty_store() as store:
        learned = learn(world, 150, store, np.random.default_rng(0))
        loop = api.RepairLoop("logs", store.folder / "policy.json", REPAIRS, seed=0)
        assert fmean(serve(loop, world, rng)[2] for _ in range(10_000)) == pytest.approx(
            learned.cost, rel=0.05
        )


@pytest.mark.slow
def test_the_learned_loop_saves_a_quarter_and_stays_within_its_worst_case():
    plain = true_cost(until_it_passes(["resample"]), World())
    for cost, worst_case, *_ in trials(partial(learn, World(), 100), "repairs", 3):
        assert cost < 0.75 * plain and cost <= worst_case
