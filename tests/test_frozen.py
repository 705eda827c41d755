"""Simulated stores that releases wrote, with their models. Every release must open them: never write one again."""

import shutil
from pathlib import Path

import pytest

from tests.logs import by

FROZEN = Path(__file__).with_name("frozen") / "store-1"
CAPABILITY, DIAGNOSTIC, POLICY = "capability-dc0121b15220", "diagnostic-cebaa8b9752b", "policy-d2e3b7de762b"


@pytest.fixture(params=["with its checkpoint", "without"])
def store(gvss, request):
    shutil.copytree(FROZEN, ".gvss")
    if request.param == "without":
        Path(".gvss/log/checkpoint.jsonl").unlink()


def test_the_store_opens_whole(gvss, store):
    gvss("verify", code=0)
    assert gvss.json("status")["records"] == {"routing": 861, "injection": 80, "outcome": 2}
    assert gvss.json("status", "--as-of", 1)["records"]["routing"] == 400
    (totals,) = gvss.json("sql", "SELECT sum(reward) AS reward, sum(cost) AS cost FROM routing")["rows"]
    assert totals == pytest.approx({"reward": 496.25, "cost": 8.01})
    (record,) = gvss.json("sql", "FROM routing WHERE id = 'x'")["rows"]
    assert (record["note"], record["reward"], record["quality_metrics"]) == ("排版", 0.25, {"clip": 0.31})
    assert gvss.json("sql", "SELECT field FROM quarantine")["rows"] == [{"field": "reward"}]
    (policy,) = gvss.json("ope", "--policy", "always:atlas")["policies"]
    assert policy["estimators"]["ips"] == pytest.approx(0.5548628429)


def test_the_store_takes_more_records_and_models(gvss, store):
    again = {"routing_id": "x", "reward": 0.25}
    assert gvss.ingest([again])["duplicates"] == 1
    assert gvss.ingest([{"provider": "brush", "provider_version": "1", "reward": 1}])["added"] == 1
    gvss("compact", code=0)
    assert by("name", gvss.json("fit", "capability")["models"])["brush"]["parent_model_id"] == CAPABILITY
    assert gvss.json("retract", 1)["removed"] == 400
    gvss("verify", code=0)


def test_the_models_are_judged(gvss, store):
    models = gvss.json("stale")["models"]
    assert len(models) == 5 and {model["status"] for model in models} == {"valid"}


def test_each_artifact_works_by_itself(gvss):
    capability, diagnostic, policy = (
        FROZEN / "models" / f"{name}.json" for name in (CAPABILITY, DIAGNOSTIC, POLICY)
    )
    assert sum(cell["n"] for cell in gvss.json("models", "show", capability)["cells"]) == 213
    assert sum(gvss.json("diagnose", diagnostic, "look=bad")["belief"].values()) == pytest.approx(1)
    assert gvss.json("control", diagnostic, "--horizon", 2)["expected_cost"] > 0
    assert gvss.json("route", "--policy", policy, "--cell", "atlas")["policy_version"] == POLICY
    for path in (capability, diagnostic, policy):
        assert path.stem in gvss("models", "show", path, code=0).out


def test_the_store_and_models_of_release_0_2_open_whole(gvss):
    """It has cells from rules, users who keep their version, and scores that came as outcomes."""
    shutil.copytree(FROZEN.with_name("store-0.2"), ".gvss")
    gvss.configure('[[cells]]\nname = "signs"\nprompt = "sign"\n')
    gvss("verify", code=0)
    (totals,) = gvss.json(
        "sql", "SELECT count(reward) AS n, count(DISTINCT user_id) > 300 AS has_users FROM routing"
    )["rows"]
    assert totals == {"n": 1200, "has_users": True}
    assert [model["status"] for model in gvss.json("stale")["models"]] == ["valid"] * 3
    (policy,) = Path(".gvss/models").glob("policy-*.json")
    assert gvss.json("route", "--policy", policy, "--prompt", "a sign")["task_cell"] == "signs"
