"""What counts as evidence for a row."""

import math

import pytest
from scipy.stats import beta

from tests.diagnostics.logs import (
    PROBE,
    evaluations,
    fit,
    judged,
    model_of,
    moves,
    reports,
    row,
    with_fixtures,
)


def test_a_row_has_its_counts_simultaneous_intervals_and_the_papers_radius(gvss):
    ok = row(model_of(gvss, evaluations(100)), "ok")
    assert (ok["n"], ok["counts"], ok["estimate"]["pass"]) == (100, {"pass": 90, "fail": 10}, 0.9)
    # Two rows share the error level, and each has two sides.
    exact = beta.ppf(0.05 / 4, 90, 11), beta.ppf(1 - 0.05 / 4, 91, 10)
    assert ok["interval"]["pass"] == pytest.approx(exact, abs=0.002)
    assert ok["hoeffding_radius"] == pytest.approx(math.sqrt(math.log(2 * 1 * 2 * 2 / 0.05) / 200))
    assert ok["posterior_mean"]["pass"] == pytest.approx(91 / 102)


def test_t2_a_transition_rows_radius_counts_states_and_not_reports(gvss):
    gvss.configure('[diagnostic]\nstates = ["ok", "bad", "worse"]')
    model = model_of(gvss, evaluations(10) + moves("repair", "bad", {"ok": 60, "bad": 20}))
    radius = row(model, "bad", "repair", "transition")["hoeffding_radius"]
    assert radius == pytest.approx(math.sqrt(math.log(2 * 2 * 3**2 / 0.05) / 160))


def test_n2_a_models_own_labels_identify_nothing(gvss):
    model = model_of(gvss, evaluations(2500, ok=1, bad=0, label_source="model"))
    rows = model["observation_rows"]
    assert {(r["identification"], r["n"], r["estimate"]) for r in rows} == {("unidentified", 0, None)}
    assert model["excluded"] == {"not_independent": 5000}
    assert judged(gvss, code=3)["status"] == "unidentified"
    assert gvss.json("diagnose", model["id"], "evaluate=pass", code=3)["belief"] is None
    gvss("control", model["id"], code=3)


def test_n3_a_row_that_was_never_run_is_a_hole(gvss):
    model = model_of(gvss, evaluations(50) + moves("rebind", "bad", {"ok": 40, "bad": 10}))
    hole = row(model, "ok", "rebind", "transition")
    assert (hole["estimate"], hole["identification"], hole["interval"]["ok"]) == (
        None,
        "unidentified",
        [0, 1],
    )
    covered = {(r["action"], r["state"]): r for r in gvss.json("coverage")["rows"]}
    assert covered["rebind", "bad"]["transitions"] == 50
    assert covered["rebind", "ok"]["identification"] == "unidentified"
    assert covered["evaluate", "ok"]["identification"] == "directly_identified"
    assert "NONE" in gvss("coverage", code=0).out


def test_a_report_is_counted_under_the_state_after_the_action(gvss):
    mended = moves("repair", "bad", {"ok": 7, "bad": 3}, report="pass")
    unknown = {"action": "repair", "failure_label": "bad", "report": "fail", "label_source": "injection"}
    model = model_of(gvss, [*mended, unknown])
    assert [row(model, state, "repair")["n"] for state in ("ok", "bad")] == [7, 3]
    assert model["excluded"] == {"no_next_label": 1}


def test_a_fixture_is_one_unit_however_often_it_is_scored(gvss):
    repeated = [r for place in range(20) for r in reports("ok", 40, 10, fixture_id=f"f{place}")]
    ok = row(model_of(gvss, repeated + reports("ok", 0, 5)), "ok")
    assert (ok["n"], ok["counts"]) == (25, {"pass": 16, "fail": 9})


def test_retrying_until_success_does_not_flatter_the_action(gvss):
    # Half of all tries succeed. Averaging each fixture's tries would say 0.69.
    records = []
    for place, tries in enumerate([1] * 8 + [2] * 4 + [3] * 2 + [4, 5]):
        for step in range(1, tries + 1):
            outcome = {"ok" if step == tries else "bad": 1}
            records += moves("resample", "bad", outcome, fixture_id=f"f{place}", episode_id=place, step=step)
    model = model_of(gvss, records)
    assert row(model, "bad", "resample", "transition")["counts"] == {"ok": 8, "bad": 8}
    assert model["excluded"] == {"repeat_visit": 15}


def test_adjudication_settles_a_dispute_and_other_disputes_are_left_out(gvss):
    def labels(fixture, **by_source):
        return [
            record
            for source, state in by_source.items()
            for record in reports(state, 1, 0, fixture_id=fixture, label_source=source)
        ]

    model = model_of(
        gvss,
        labels("agreed", human="ok", ablation="ok", model="bad")
        + labels("settled", human="ok", ablation="ok", adjudication="bad")
        + labels("open", human="ok", ablation="bad"),
    )
    assert [row(model, state)["n"] for state in ("ok", "bad")] == [1, 1]
    assert model["excluded"] == {"disputed_label": 2, "not_independent": 1}


@pytest.mark.slow
def test_t7_the_pooled_law_appears_only_on_request(gvss):
    gvss.ingest(evaluations(300, ok=0.9, evaluator_version="1.1"))
    gvss.ingest(evaluations(100, ok=0.5, evaluator_version="1.10"))
    apart = {m["version_key"]["evaluator_version"]: row(m, "ok")["estimate"]["pass"] for m in fit(gvss)}
    assert list(apart.items()) == [("1.1", 0.9), ("1.10", 0.5)]
    (pooled,) = fit(gvss, "--pool-versions")
    assert row(pooled, "ok")["estimate"]["pass"] == pytest.approx(0.75 * 0.9 + 0.25 * 0.5)
    assert "versions_pooled" in pooled["warnings"]


def test_real_and_synthetic_evidence_are_never_pooled(gvss):
    gvss.ingest(evaluations(100) + evaluations(50, ok=0.6, label_source="human"))
    models = fit(gvss, "--pool-versions")
    assert {m["version_key"]["evidence"]: row(m, "ok")["n"] for m in models} == {"synthetic": 100, "real": 50}
    (real,) = fit(gvss, "--evidence", "real")
    assert real["excluded"] == {"other_evidence": 200}


def test_a_declared_version_field_separates_models(gvss):
    gvss.configure('[diagnostic]\nversion_fields = ["sampler"]')
    gvss.ingest(evaluations(20, sampler="it's") + evaluations(20, sampler="ddim"))
    assert [model["version_key"]["sampler"] for model in fit(gvss)] == ["it's", "ddim"]


def test_the_default_states_apply_where_the_log_uses_one(gvss):
    model = model_of(gvss, reports("sampling", 1, 4) + reports("blur", 1, 4))
    assert (len(model["states"]), model["states"][-1]) == (9, "blur")
    assert {"extra_states", "probe_inferred"} <= set(model["warnings"])


@pytest.mark.parametrize("declared", ['states = ["ok"]', 'actions = ["review"]', 'reports = ["pass"]'])
def test_a_name_outside_those_declared_is_an_error(gvss, declared):
    gvss.ingest(evaluations(10))
    gvss.configure(f"[diagnostic]\n{declared}")
    assert "Known:" in gvss("fit", code=2).err


def test_the_same_records_in_another_order_give_the_same_model(gvss):
    gvss.configure(PROBE)
    records = with_fixtures(evaluations(30))
    first = model_of(gvss, records)
    gvss.ingest(records[::-1], "--store", "other")
    assert fit(gvss, "--store", "other")[0]["id"] == first["id"]
    assert [model["is_new"] for model in fit(gvss)] == [False]
