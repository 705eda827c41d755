"""Priors, windows, bins, validation, and the gap between synthetic and real evidence."""

import math

import pytest

from tests.diagnostics.logs import PROBE, daily, evaluations, fit, judged, model_of, reports, row


@pytest.mark.slow
def test_a_prior_moves_the_posterior_mean_and_nothing_else(gvss):
    parent = model_of(gvss, evaluations(1000, evaluator_version="1"))
    plain = model_of(gvss, reports("ok", 5, 5, evaluator_version="2"))
    informed = fit(gvss, "--prior-model", parent["id"], "--prior-weight", 100, "--dirichlet", 0.5)[-1]
    assert row(informed, "ok")["posterior_mean"]["pass"] == pytest.approx((5 + 90 + 0.5) / 111)
    assert row(informed, "bad")["posterior_mean"]["pass"] == pytest.approx(20.5 / 101)
    for state in ("ok", "bad"):
        assert row(informed, state) | {"posterior_mean": 0} == row(plain, state) | {"posterior_mean": 0}


def test_windows_and_discounts_count_back_from_the_newest_record(gvss):
    gvss.ingest(daily([0, 7, 14]))
    (recent,) = fit(gvss, "--window", "10d")
    assert (row(recent, "ok")["n"], recent["excluded"]) == (80, {"outside_window": 80})
    (faded,) = fit(gvss, "--discount", "7d")
    assert row(faded, "ok")["n"] == 40 + 20 + 10
    assert any("drift" in said for said in faded["assumptions"])
    assert judged(gvss, code=0)["status"] == "valid"


def test_scores_are_binned_in_the_fit_and_again_in_diagnose(gvss):
    gvss.configure(PROBE)
    scored = [
        {"action": "evaluate", "failure_label": state, "label_source": "human", "report": (low + i) / 200}
        for state, low in (("ok", 80), ("bad", 0))
        for i in range(120)
    ]
    gvss.ingest([*scored, scored[0] | {"report": "timeout"}])
    assert "--report-bins" in gvss("fit", code=2).err
    (model,) = fit(gvss, "--report-bins", "0.5,0.75")
    assert row(model, "ok")["counts"] == {"below-0.5": 20, "0.5-to-0.75": 50, "from-0.75": 50, "timeout": 1}
    assert gvss.json("diagnose", model["id"], "evaluate=0.75")["belief"]["ok"] == 1


@pytest.mark.parametrize(
    "options",
    [
        "--report-bins 0.8,0.5",
        "--report-bins 1",
        "--window 0d",
        "--window 3d",
        "--assume-gap nan",
        "--assume-gap 0.1 --evidence synthetic",
        "--prior-weight 3",
        "--prior-model nothing",
        "--split-by nothing",
    ],
)
def test_a_bad_option_is_refused(gvss, options):
    gvss.ingest(evaluations(5))
    gvss("fit", *options.split(), code=2)


def test_held_out_likelihood_is_near_the_entropy_of_the_rows(gvss):
    score = model_of(gvss, evaluations(1000, ok=0.9, bad=0.1))["validation"]["held_out"]["observation"]
    assert score["log_likelihood"] == pytest.approx(0.9 * math.log(0.9) + 0.1 * math.log(0.1), abs=0.01)
    assert score["without_states"] == pytest.approx(math.log(0.5), abs=0.01)


@pytest.mark.parametrize("field", ["injection_mechanism", "subject"])
def test_n6_a_state_that_mixes_two_kinds_of_failure_is_named(gvss, field):
    mixed = reports("bad", 20, 180, **{field: "count"}) + reports("bad", 140, 60, **{field: "layout"})
    alike = reports("ok", 180, 20, **{field: "count"}) + reports("ok", 175, 25, **{field: "layout"})
    model = model_of(gvss, mixed + alike)
    assert model["validation"]["states_to_split"] == ["bad"]
    assert [(split["field"], split["tv"]) for split in model["validation"]["splits"]] == [(field, 0.6)]
    assert "taxonomy_too_coarse" in gvss("diagnose", model["id"], "--format", "json", code=0).warnings


def test_reports_that_echo_the_step_before_name_their_state(gvss):
    records = [
        record | {"episode_id": episode, "step": step}
        for episode, record in enumerate(reports("bad", 60, 60))
        for step in (1, 2)
    ]
    (found,) = model_of(gvss, records)["validation"]["history"]["dependences"]
    assert (found["state"], found["field"]) == ("bad", "previous_report")


def test_n4_without_real_evidence_there_is_no_bound(gvss):
    gvss.ingest(evaluations(1000, ok=1, bad=0) + evaluations(100, label_source="evaluator"))
    rows = gvss.json("transfer", code=3)["rows"]
    assert {(r["gap"], r["gap_bound"], r["loss_bound"], r["identification"]) for r in rows} == {
        (None, None, None, "unidentified")
    }
    gvss.ingest(reports("bad", 50, 0, label_source="human"))
    assert "unlike real ones" in gvss("transfer", code=0).out


def test_t5_the_gap_bounds_the_change_in_any_loss(gvss):
    gvss.ingest(evaluations(1000) + evaluations(800, bad=0.5, label_source="human"))
    bad, ok = gvss.json("transfer", "--loss", 10)["rows"]
    assert (bad["status"], ok["status"]) == ("differs", "close")
    assert bad["gap"] == pytest.approx(0.3) and 0.3 < bad["gap_bound"] < 0.37
    assert bad["loss_bound"] == pytest.approx(10 * bad["gap_bound"])


@pytest.mark.slow
def test_a_real_model_borrows_only_the_rows_it_lacks_widened_by_the_gap(gvss):
    gvss.ingest(evaluations(500) + reports("ok", 45, 5, label_source="human"))
    assert row(fit(gvss, "--evidence", "real")[0], "bad")["identification"] == "unidentified"
    models = {m["version_key"]["evidence"]: m for m in fit(gvss, "--assume-gap", 0.05)}
    lent, own = row(models["real"], "bad"), row(models["synthetic"], "bad")
    assert (lent["identification"], lent["n"], lent["estimate"]) == ("transferred", 0, own["estimate"])
    assert lent["interval"]["pass"][1] == pytest.approx(own["interval"]["pass"][1] + 0.05)
    assert row(models["real"], "ok")["n"] == 50

    gvss.ingest(reports("bad", 80, 20, label_source="human"))
    assert judged(gvss, models["real"]["id"], code=1)["status"] == "invalidated"
    assert "gap_refuted" in fit(gvss, "--assume-gap", 0.05)[0]["warnings"]
