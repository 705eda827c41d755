"""`fit policy`, `route`, `ope` on a fitted policy, and `stale`."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from gvss_cli.models.policy_table import PolicyTable
from tests.logs import dated, holds
from tests.markets import QUALITY, pairs, routed, without

FALLEN = QUALITY | {"A": {"easy": 0.3, "hard": 0.3}}


def fit(gvss, *options):
    return json.loads(Path(gvss.json("fit", "policy", *options)["models"][0]["path"]).read_text())


def true_value(policy, quality=QUALITY):
    table = policy["probabilities"]
    return sum(p * quality[name][cell] for cell in table for name, p in table[cell].items()) / len(table)


@pytest.mark.slow
def test_the_policy_is_a_table_with_a_floor_and_a_default(gvss):
    gvss.ingest(routed(600))
    policy = fit(gvss, "--floor", 0.02)
    assert policy["probabilities"] == {"easy": {"A": 0.98, "B": 0.02}, "hard": {"A": 0.02, "B": 0.98}}
    assert policy["default"] == pytest.approx({"A": 0.5, "B": 0.5}, abs=0.05)
    assert policy["parameters"]["strategy"] == "thompson"
    assert not gvss.json("fit", "policy", "--floor", 0.02)["models"][0]["is_new"]
    ucb = fit(gvss, "--strategy", "ucb")
    assert ucb["probabilities"]["hard"] == {"A": 0.05, "B": 0.95} and ucb["parent_model_id"] == policy["id"]
    assert "no_exploration" in gvss("fit", "policy", "--strategy", "greedy", "--format", "json").warnings
    assert "0.980" in gvss("models", "show", policy["id"], code=0).out
    for wrong in ("policy --floor 0.6", "policy --floor -1", "policy --holdout 1", "capability --floor 0.1"):
        gvss("fit", *wrong.split(), code=2)


def test_a_provider_is_not_given_up_on_before_its_least_samples(gvss):
    gvss.ingest(routed(40, cells=["easy"], quality=FALLEN))
    assert fit(gvss)["probabilities"]["easy"]["A"] >= 0.25
    assert fit(gvss, "--min-samples", 5)["probabilities"]["easy"]["A"] < 0.06
    Path("priors.json").write_text('{"*": {"nova": 0.01}}')
    nova = pairs(fit(gvss, "--priors", "priors.json")["cells"])["easy", "nova"]
    assert (nova["estimate"], nova["explored_for"]) == (None, "few_samples") and nova["probability"] > 0.16


def test_a_policy_needs_scores(gvss):
    gvss.ingest(without("reward", routed(50)))
    assert "No record has a score" in gvss("fit", "policy", code=3).err
    assert "gvss fit policy" in gvss("route", code=3).err
    gvss.ingest(routed(100, seed=1))
    assert fit(gvss, "--missing", "random", "--min-samples", 0)["probabilities"]["easy"]["A"] > 0.9
    gvss("stale", code=0)


@pytest.mark.slow
def test_ope_judges_a_policy_only_on_records_that_it_has_not_seen(gvss):
    gvss.ingest(routed(1000))
    policy = fit(gvss)
    (value,) = gvss.json("ope", "--policy", policy["id"], code=3)["policies"]
    assert (value["estimate"], value["records_fitted_on"]) == (None, 1000)
    held = fit(gvss, "--holdout", 0.3)
    (value,) = gvss.json("ope", "--policy", held["id"])["policies"]
    assert value["n"] == 1000 - held["records"] == pytest.approx(300, abs=50)
    assert holds(value["interval"], true_value(held))
    gvss.ingest(routed(400, seed=1))
    fitted, logged = gvss.json("ope", "--policy", policy["id"], "--policy", "logged")["policies"]
    assert (fitted["n"], logged["n"]) == (400, 1400) and holds(fitted["interval"], true_value(policy))


def test_a_policy_fitted_to_noise_does_not_look_good_on_its_holdout(gvss):
    rng = random.Random(0)
    gvss.ingest(
        {"task_cell": f"c{index % 40}", "provider": rng.choice("AB"), "propensity": 0.5, "id": str(index)}
        | {"reward": int(rng.random() < 0.5)}
        for index in range(800)
    )
    policy = fit(gvss, "--strategy", "greedy", "--holdout", 0.5)
    flattered = sum(cell["probability"] * (cell["estimate"] or 0) for cell in policy["cells"]) / 40
    (value,) = gvss.json("ope", "--policy", policy["id"])["policies"]
    assert holds(value["interval"], 0.5) and value["estimate"] < 0.56 < flattered


@pytest.mark.slow
def test_route_prints_a_record_whose_propensity_is_exact(gvss):
    gvss.ingest(routed(30, {"A@1.10": 0.5, "B": 0.5}, encoder_version="e1"))
    policy = fit(gvss, "--name", "first")
    fit(gvss, "--name", "second", "--strategy", "greedy")
    assert gvss.json("route", "--cell", "easy")["probabilities"] == {"A@1.10": 1}
    line = gvss("route", "--cell", "easy", "--policy", "first", "--id", "r1", code=0).out
    record, chances = json.loads(line), policy["probabilities"]["easy"]
    assert (record["probabilities"], record["policy_version"]) == (chances, policy["id"])
    unseen = gvss("route", "--cell", "new", "--policy", policy["id"], "--format", "json", code=0)
    assert unseen.json["probabilities"] == policy["default"] and unseen.warnings == ["unknown_cell"]
    assert gvss.ingest([record, unseen.json])["added"] == 2
    gvss.ingest([{"routing_id": "r1", "reward": 1}])
    stored = gvss.json("sql", "SELECT reward, propensity, encoder_version FROM routing WHERE id = 'r1'")
    assert stored["rows"] == [{"reward": 1, "propensity": record["propensity"], "encoder_version": "e1"}]
    gvss("route", "--policy", "third", code=2)

    rng = random.Random(0)
    draws = [PolicyTable(policy).draw("easy", rng) for _ in range(4000)]
    own = [draw for draw in draws if (draw["provider"], draw["provider_version"]) == ("A", "1.10")]
    assert {draw["propensity"] for draw in own} == {chances["A@1.10"]}
    assert len(own) / 4000 == pytest.approx(chances["A@1.10"], abs=0.025)


def test_route_needs_only_the_artifact_and_no_heavy_library(gvss):
    gvss.ingest(routed(30))
    path = gvss.json("fit", "policy", "--out", "copies")["models"][0]["path"]
    for options in ([], ["--policy", path, "--store", "absent"]):
        command = [sys.executable, "-X", "importtime", "-m", "gvss_cli", "route", "--cell", "easy", *options]
        run = subprocess.run(command, capture_output=True, text=True, check=True)
        imported = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
        assert "typer" in imported and not imported & {"duckdb", "scipy", "numpy", "pyarrow"}
        assert json.loads(run.stdout)["task_cell"] == "easy"
    Path(path).write_text(Path(path).read_text().replace('"thompson"', '"greedy"'))
    gvss("route", "--policy", path, code=4)


def test_the_manuals_router_draws_as_route_does(gvss):
    gvss.ingest(routed(30, {"A@1.10": 0.5, "B": 0.5}, encoder_version="e1"))
    policy, example = fit(gvss), {}
    manual = (Path(__file__).parents[2] / "docs/routing.md").read_text()
    exec(manual.split("```python")[1].split("```")[0], example)
    cells = ["easy", "hard", "unseen"] * 200
    rng, same_rng, own = random.Random(0), random.Random(0), {"id": None, "time": None}
    records = [example["draw"](policy, cell, rng) for cell in cells]
    assert [r | own for r in records] == [PolicyTable(policy).draw(cell, same_rng) | own for cell in cells]
    assert gvss.ingest(record | {"reward": 1} for record in records)["added"] == 600
    gvss("audit", "--fail-on", "warning", code=0)


@pytest.mark.slow
def test_stale_does_not_ignore_a_version_that_names_no_provider(gvss):
    gvss.ingest(routed(200))
    fit(gvss)
    assert "--current PROVIDER=2" in " ".join(
        gvss("stale", "--current", "provider_version=2", code=2).err.split()
    )
    gvss("stale", "--current", "A=2", code=1)
    gvss("fit", "capability", code=0)
    assert (
        "current_ignored"
        in gvss("stale", "--current", "provider_version=2", "--format", "json", code=1).warnings
    )


@pytest.mark.slow
def test_stale_names_the_cells_their_traffic_and_the_regret_and_a_refit_explores_there(gvss):
    gvss.ingest(routed(800))
    policy = fit(gvss)
    gvss.ingest(routed(200, seed=1))
    assert gvss.json("stale")["models"][0]["status"] == "valid"
    gvss("retract", gvss.json("status")["commit"], code=0)
    gvss.ingest(routed(1200, cells=["easy", "hard", "hard", "hard"], quality=FALLEN, seed=2))
    (model,) = gvss.json("stale", code=1)["models"]
    evidence = model["evidence"]
    assert model["status"] == "invalidated" and [c["task_cell"] for c in evidence["stale_cells"]] == ["easy"]
    assert evidence["stale_share"] == pytest.approx(0.25, abs=0.03)
    regret = evidence["stale_share"] * policy["probabilities"]["easy"]["A"] * (0.6 - 0.3)
    assert evidence["regret"] == pytest.approx(regret, abs=0.008) and evidence["regret_bound"] >= regret
    refitted = fit(gvss)
    assert refitted["probabilities"] == {"easy": {"A": 0.25, "B": 0.75}, "hard": {"A": 0.05, "B": 0.95}}
    gvss("stale", code=0)
    gvss.ingest(routed(200, quality=FALLEN, seed=3))
    assert fit(gvss)["probabilities"]["easy"] == {"A": 0.05, "B": 0.95}


@pytest.mark.slow
def test_a_new_version_provider_or_utility_makes_a_policy_stale(gvss):
    gvss.ingest(dated(routed(300, {"A@1": 0.5, "B": 0.5})))
    fit(gvss)

    def reason(*options):
        (model,) = gvss.json("stale", *options, code=1)["models"]
        assert (model["status"], model["evidence"]["stale_share"]) == ("stale", 1)
        return model["reason"]

    assert "A@1 has given way to A@2" in reason("--current", "A=2")
    gvss.configure("[utility]\nmax_cost = 0.05")
    assert "[utility] has changed" in reason()
    gvss.configure("")
    gvss.ingest(dated(routed(100, {"A@1": 0.4, "B": 0.4, "C": 0.2}, seed=1), 1))
    assert "C is new" in reason()
    gvss.ingest(dated(routed(800, {"A@2": 0.5, "B": 0.5}, seed=2), 2))
    assert "A@1 has given way to A@2" in reason()
    assert fit(gvss, "--provider", "A", "--provider", "B")["version_key"]["providers"] == ["A@2", "B"]
    gvss("stale", code=0)


def test_another_stores_policy_is_tested_against_undated_records(gvss):
    gvss.ingest(routed(800))
    path = gvss.json("fit", "policy")["models"][0]["path"]
    gvss.ingest(routed(800, seed=1), "--store", "same")
    gvss.ingest(routed(800, quality=FALLEN, seed=1), "--store", "fallen")
    assert gvss.json("stale", path, "--store", "same")["models"][0]["later_records"] == 800
    assert gvss.json("stale", path, "--store", "fallen", code=1)["models"][0]["status"] == "invalidated"


@pytest.mark.slow
def test_the_report_takes_a_fitted_policy_by_name(gvss):
    gvss.ingest(routed(800))
    policy = fit(gvss, "--name", "router", "--holdout", "0.5")
    gvss("report", "--out", "report.html", "--policy", "router", code=0)
    assert f"{policy['id']} would earn" in Path("report.html").read_text()
