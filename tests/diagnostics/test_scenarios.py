"""The simulated worlds, through the commands, against the truth written beside them."""

import json
from pathlib import Path

import pytest

from tests.diagnostics.logs import fit, judged, row


def simulated(gvss, scenario, *logs):
    gvss("simulate", scenario, "--out", ".", "--to", "parquet", code=0)
    gvss("ingest", *(f"{log}.parquet" for log in logs), code=0)
    return json.loads(Path("truth.json").read_text())


def covers(model, truth):
    return all(
        low <= truth[f"{table}s"][found["action"]][found["state"]][name] <= high
        for table in ("observation", "transition")
        for found in model[f"{table}_rows"]
        for name, (low, high) in found["interval"].items()
    )


@pytest.mark.slow
def test_the_known_loop_is_recovered_and_controlled(gvss):
    truth = simulated(gvss, "injections", "injections")
    (model,) = fit(gvss)
    assert covers(model, truth) and model["warnings"] == []
    result = gvss.json("control", model["id"], "--horizon", 5)
    assert result["expected_cost"] < result["worst_case_cost"] < result["stop_now_cost"]


@pytest.mark.slow
def test_the_new_evaluator_invalidates_the_old_model(gvss):
    truth = simulated(gvss, "evaluator-change", "injections-before")
    fit(gvss)
    gvss("ingest", "injections-after.parquet", code=0)
    found = judged(gvss, code=1)
    assert {moved["state"] for moved in found["evidence"]["rows"]} == set(truth["changed_states"])


def test_the_silent_change_is_dated_and_left_behind(gvss):
    truth = simulated(gvss, "silent-change", "injections")
    (model,) = fit(gvss)
    assert model["validity_interval"][0] == truth["change_time"] and covers(model, truth["after"])


def test_the_synthetic_gap_is_found_in_its_row(gvss):
    simulated(gvss, "synthetic-gap", "injections", "audits")
    assert [r["state"] for r in gvss.json("transfer")["rows"] if r["status"] == "differs"] == ["constraint"]


@pytest.mark.slow
@pytest.mark.rates
def test_hidden_states_are_learnt_better_than_their_few_labels_allow(gvss):
    truth = simulated(gvss, "hidden-states", "episodes")
    (model,) = fit(gvss, "--latent", "--restarts", 2)
    errors = []
    for state, law in truth["transitions"]["repair"].items():
        found = row(model, state, "repair", "transition")
        if found["identification"] == "latent_inferred":
            errors.append(
                [abs(p - law["ok"]) for p in (found["estimate"]["ok"], found["counts"]["ok"] / found["n"])]
            )
    latent, labelled = map(max, zip(*errors, strict=True))
    assert len(errors) >= 4 and latent < 0.1 and latent < labelled
