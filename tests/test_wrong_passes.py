"""Logs on which `ope`, `stale`, a release or the gate once passed what they should not."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.logs import by, dated, holds

GOOD, FALLEN = {"A": 0.5, "B": 0.9}, {"A": 0.5, "B": 0.3}
GATE = ("drift-test", "A@1", "A@2", "--margin", "0.1")


def log(first, last, quality, n=100, chances=None, **fields):
    rng, days = np.random.default_rng([first, last]), last - first
    chances = chances or dict.fromkeys(quality, 1 / len(quality))
    records = [
        {"provider": name, "provider_version": "1", "task_cell": "c", "propensity": chances[name]}
        | {"reward": round(quality[name] + rng.uniform(-0.05, 0.05), 3)}
        | fields
        for name in rng.choice(list(chances), n * days, p=list(chances.values())).tolist()
    ]
    return dated(records, first, days)


def failing(records, lacking, every):
    """Every so many calls to B fail, and lack a field."""
    for record in [record for record in records if record["provider"] == "B"][::every]:
        record |= {"failure_status": "timeout", "reward": None, lacking: None}
    return records


def canary(*shares):
    """A@2 gets these shares of the cells x and y."""
    rng = np.random.default_rng(0)
    return [
        record | {"task_cell": "xy"[i % 2], "provider_version": "2" if rng.random() < shares[i % 2] else "1"}
        for i, record in enumerate(log(0, 2, {"A": 0.8}, n=2000))
    ]


def statuses(gvss, *arguments, code):
    return [model["status"] for model in gvss.json("stale", *arguments, code=code)["models"]]


def test_an_undated_record_does_not_hide_that_a_gain_is_gone(gvss):
    gvss.ingest(log(0, 16, GOOD) + log(16, 19, FALLEN) + [{"provider": "C", "task_cell": "c", "reward": 0.5}])
    (value,) = gvss.json("ope", "--policy", "always:B", "--require-gain", "0.02", code=3)["policies"]
    assert value["differs_since"].startswith("2026-03-17")


def test_a_column_policy_is_held_to_the_cost_cap(gvss):
    extra = {"A": {"target": 0, "cost": 2}, "B": {"target": 1, "cost": 1}}
    gvss.ingest([record | extra[record["provider"]] for record in log(0, 4, GOOD)])
    asked = ("ope", "--policy", "column:target", "--require-gain", "0", "--max-cost")
    assert list(by("provider", gvss.json(*asked, "0.5", code=1)["policies"][0]["breaches"])) == ["B"]
    gvss(*asked, "1.5", code=0)


@pytest.mark.parametrize("case", ["propensity", "one version", "two versions"])
def test_failures_that_lack_a_field_do_not_flatter_a_policy(gvss, case):
    """B earns 0.9 on the six calls in seven that work, which is 0.77 to the router's 0.8."""
    gvss.configure("[routing]\nfloor = 0.1\n")
    records = log(0, 2, {"A": 0.8, "B": 0.9}, n=1000, chances={"A": 0.9, "B": 0.1})
    failing(records, "propensity" if case == "propensity" else "provider_version", 7)
    if case == "two versions":
        own = [record for record in records if record["provider"] == "B" and "reward" in record]
        records += [record | {"provider_version": "2"} for record in (own[0], own[-1])]
    gvss.ingest(records)
    (value,) = gvss.json("ope", "--policy", "always:B@1", "--require-gain", "0", code=3)["policies"]
    assert holds(value["gain"]["interval"], -0.026)
    assert value["estimate"] == (pytest.approx(0.77, abs=0.02) if case == "one version" else None)


def test_later_failures_with_no_version_invalidate_a_model(gvss):
    gvss.ingest(log(0, 8, GOOD))
    gvss("fit", code=0)
    gvss.ingest(failing(log(8, 12, GOOD), "provider_version", 2))
    assert statuses(gvss, code=1) == ["valid", "invalidated"]


@pytest.mark.parametrize(
    ("quality", "version", "status", "code"), [(GOOD, "2", "stale", 1), ({"X": 0.5}, "1", "unidentified", 3)]
)
def test_a_policy_is_not_valid_in_a_store_that_lacks_its_versions(gvss, quality, version, status, code):
    gvss.ingest(log(0, 2, GOOD))
    path = gvss.json("fit", "policy", "--provider", "A", "--provider", "B")["models"][0]["path"]
    gvss.ingest(log(2, 4, quality, provider_version=version), "--store", "other")
    assert statuses(gvss, path, "--store", "other", code=code) == [status]


def test_a_policy_follows_the_versions_of_its_evaluator(gvss):
    gvss.ingest(log(0, 2, GOOD, evaluator="judge", evaluator_version="1"))
    gvss("fit", "policy", "--evaluator", "judge@1", code=0)
    assert statuses(gvss, code=0) == ["valid"]
    gvss.ingest(log(2, 4, FALLEN, evaluator="judge", evaluator_version="2"))
    assert statuses(gvss, code=1) == ["stale"]


def test_old_records_that_are_ingested_late_stay_before_a_change(gvss):
    gvss.ingest(log(8, 16, GOOD) + log(16, 20, FALLEN))
    gvss("fit", "policy", code=0)
    gvss.ingest(log(0, 8, GOOD))
    (model,) = gvss.json("fit", "policy")["models"]
    assert json.loads(Path(model["path"]).read_text())["probabilities"]["c"]["B@1"] == 0.05


def test_a_model_is_not_transferred_with_a_cell_that_was_never_compared(gvss):
    gvss.ingest(log(0, 3, {"A": 0.8}, task_cell="old") + log(40, 54, {"A": 0.8}))
    gvss("fit", code=0)
    gvss.ingest(log(54, 68, {"A": 0.8}, provider_version="2"))
    assert statuses(gvss, "--margin", "0.1", code=1) == ["stale"]


def test_a_limit_is_judged_at_the_mix_of_all_traffic(gvss):
    gvss.configure("[gate]\nmax_cost = 0.4\nlargest_cost = 1\n")
    gvss.ingest(
        [record | {"cost": 0.1 if record["task_cell"] == "x" else 0.9} for record in canary(0.5, 0.1)]
    )
    (limit,) = gvss.json(*GATE, code=1)["comparisons"][0]["limits"]
    assert limit["estimate"] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(("baseline", "code"), [(900, 2), (9, 1)])
def test_a_range_that_clips_both_versions_is_refused(gvss, baseline, code):
    latency = {"1": baseline, "2": 9000}
    gvss.ingest([record | {"latency": latency[record["provider_version"]]} for record in canary(0.5, 0.5)])
    gvss(*GATE, "--metric", "latency", "--range", "30:0", code=code)


def test_one_early_failure_does_not_excuse_a_canary_whose_failures_have_no_version(gvss):
    gvss.configure("[gate]\nmax_failure_rate = 0.05\n")
    records = canary(0.5, 0.5)
    for record in [record for record in records if record["provider_version"] == "2"][::3]:
        record |= {"failure_status": "timeout", "reward": None, "provider_version": None}
    gvss.ingest([{"provider": "A", "failure_status": "timeout", "time": "2026-02-28T23:00:00Z"}, *records])
    (found,) = gvss.json(*GATE, code=3)["comparisons"]
    assert "more failed calls" in found["reason"]
    assert found["limits"][0]["verdict"] == "inconclusive" and holds(found["limits"][0]["interval"], 1 / 3)


def test_later_records_with_no_rewards_leave_a_policy_unjudged(gvss):
    gvss.ingest(log(0, 5, GOOD))
    gvss("fit", "policy", code=0)
    gvss.ingest(log(5, 8, FALLEN, reward=None))
    assert "The model is unidentified" in gvss("stale", code=3).out
    gvss.ingest(log(8, 12, GOOD))
    assert "The model is valid" in gvss("stale", code=0).out
