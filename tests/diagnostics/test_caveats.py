"""An answer says when the model's own records, or the question, go against what its bounds assume."""

import pytest

from tests.diagnostics.logs import PROBE, evaluations, fit, model_of, moves, reports, row


@pytest.fixture(autouse=True)
def declared(gvss):
    gvss.configure(PROBE)


def warnings(gvss, *arguments):
    return gvss(*arguments, "--format", "json", code=0).warnings


def unlabelled(passed, failed):
    return reports(None, passed, failed, label_source=None)


def test_labelling_mostly_what_the_evaluator_flags_is_doubted_in_every_answer(gvss):
    flagged = evaluations(ok=0.2, bad=0.05, label_source="human")
    model = model_of(gvss, flagged + unlabelled(1900, 100))
    assert model["warnings"] == ["labels_not_typical"]
    assert "labels_not_typical" in warnings(gvss, "diagnose", model["path"], "evaluate=fail")
    assert "labelled records of evaluate" in gvss("models", "show", model["id"], code=0).out


@pytest.mark.parametrize(("source", "passed"), [("human", 1100), ("benchmark", 1900)])
def test_a_random_or_a_designed_sample_is_not_doubted(gvss, source, passed):
    labelled = evaluations(label_source=source, synthetic_or_real="real")
    assert model_of(gvss, labelled + unlabelled(passed, 2000 - passed))["validation"]["doubts"] == []


def test_a_refuted_gap_and_a_probe_that_moves_stay_with_the_artifact(gvss):
    real = reports("bad", 180, 20, label_source="human")
    moved = moves("evaluate", "bad", {"ok": 1}, label_source="human")
    model = model_of(gvss, evaluations() + real + moved, "--assume-gap", 0.1, "--evidence", "real")
    assert {"gap_refuted", "probe_changes_state"} <= set(warnings(gvss, "control", model["path"]))


def test_looking_twice_at_one_image_is_said_to_assume_independence(gvss):
    gvss.configure(PROBE + "[control]\naction_costs = { evaluate = 0.01, resample = 5 }")
    repairs = moves("resample", "bad", {"ok": 50}) + moves("resample", "ok", {"ok": 50})
    path = model_of(gvss, evaluations() + repairs)["path"]
    last = ("--horizon", 1)
    assert "repeated_probe" in warnings(gvss, "diagnose", path, "evaluate=pass", "evaluate=pass", *last)
    apart = "evaluate=fail", "resample", "evaluate=pass"
    assert "repeated_probe" not in warnings(gvss, "diagnose", path, *apart, *last)
    assert "repeated_probe" in warnings(gvss, "control", path)
    assert "repeated_probe" not in warnings(gvss, "control", path, "--horizon", 2)


def test_stopping_is_not_called_best_in_silence_where_a_repair_was_never_tried(gvss):
    path = model_of(gvss, evaluations() + moves("resample", "ok", {"ok": 50}))["path"]
    for command in ("diagnose", "control"):
        assert "untried_actions" in warnings(gvss, command, path)
        assert "untried_actions" not in warnings(gvss, command, path, "--prior", "ok=1")


@pytest.mark.parametrize("prior", ["ok=0.7", "ok=0.7, bad=0.3,", "ok=70,bad=30"])
def test_a_prior_as_people_type_it(gvss, prior):
    path = model_of(gvss, evaluations())["path"]
    assert gvss.json("diagnose", path, "--prior", prior)["belief"] == {"ok": 0.7, "bad": 0.3}
    assert "twice" in gvss("diagnose", path, "--prior", prior, "--prior", "ok=1", code=2).err


def test_scores_with_decimal_commas_are_binned(gvss):
    scored = [r | {"report": {"pass": "0,9", "fail": "0,25"}[r["report"]]} for r in evaluations()]
    model = model_of(gvss, scored, "--report-bins", 2)
    assert row(model, "ok")["counts"] == {"below-0.5": 20, "from-0.5": 180}
    assert gvss.json("diagnose", model["path"], "evaluate=0,7")["steps"][0]["report"] == "from-0.5"


def test_names_that_differ_only_in_case_are_pointed_out(gvss):
    assert model_of(gvss, evaluations() + reports("OK", 1, 0))["warnings"] == ["names_differ_in_case"]


def test_a_next_label_that_is_logged_only_on_success_is_doubted(gvss):
    mended = moves("resample", "bad", {"ok": 50}, report="pass")
    unsaid = moves("resample", "bad", {None: 200}, report="fail")
    assert model_of(gvss, evaluations() + mended + unsaid)["warnings"] == ["labels_not_typical"]


def test_a_model_of_one_state_says_that_its_certainty_is_empty(gvss):
    assert "one_state" in warnings(gvss, "diagnose", model_of(gvss, reports("ok", 5, 0))["path"])


def test_lending_fits_each_kind_of_evidence_once(gvss):
    gvss.ingest(evaluations() + reports("ok", 9, 1, label_source="human"))
    assert [m["version_key"]["evidence"] for m in fit(gvss, "--assume-gap", 0.1)] == ["synthetic", "real"]
