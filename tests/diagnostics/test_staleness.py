"""Lineage, the five statuses, and changes that come with no new version."""

import pytest

from tests.diagnostics.logs import (
    PROBE,
    daily,
    day,
    evaluations,
    fit,
    judged,
    model_of,
    moves,
    reports,
    row,
    with_fixtures,
)


def test_later_records_that_agree_keep_a_model_valid_and_join_its_child(gvss):
    parent = model_of(gvss, evaluations(200))
    gvss.ingest(evaluations(100, ok=0.88))
    assert (found := judged(gvss, code=0))["status"] == "valid" and found["later_records"] == 200
    (child,) = fit(gvss)
    assert (child["parent_model_id"], row(child, "ok")["n"]) == (parent["id"], 300)


@pytest.mark.slow
def test_n5_old_records_do_not_outvote_a_proven_change(gvss):
    model_of(gvss, evaluations(3000))
    gvss.ingest(evaluations(200, ok=0.5))
    assert judged(gvss, code=1)["status"] == "invalidated"
    (child,) = fit(gvss)
    assert row(child, "ok")["estimate"]["pass"] == 0.5 and "change_detected" in child["warnings"]
    assert row(model_of(gvss, evaluations(100, ok=0.5)), "ok")["n"] == 300
    assert judged(gvss, code=0)["status"] == "valid"


@pytest.mark.slow
def test_retracting_the_change_brings_the_old_records_back(gvss):
    first = model_of(gvss, evaluations(300))
    commit = gvss.ingest(evaluations(200, ok=0.3))["commit"]
    fit(gvss)
    gvss("retract", commit, code=0)
    assert fit(gvss)[0]["id"] == first["id"]


@pytest.mark.slow
def test_a_new_version_is_stale_until_its_records_prove_it_near_or_far(gvss):
    old = model_of(gvss, evaluations(2000, evaluator_version="1"))["id"]
    assert judged(gvss, "--current", "evaluator_version=2", code=1)["status"] == "stale"
    gvss.ingest(evaluations(20, evaluator_version="2"))
    assert judged(gvss, code=1)["status"] == "stale"
    gvss.ingest(evaluations(2000, evaluator_version="2"))
    found = judged(gvss, old, code=0)
    assert found["status"] == "transferred_with_bound" and 0 < found["bound"] <= 0.1
    assert judged(gvss, "--tv-margin", 0.02, code=1)["status"] == "stale"
    gvss.ingest(evaluations(200, bad=0.6, evaluator_version="3"))
    found = judged(gvss, code=1)
    assert found["status"] == "invalidated" and "1 -> 3" in found["reason"] and found["next_step"]


def test_a_filter_on_a_version_does_not_hide_the_next_one(gvss):
    model = model_of(gvss, evaluations(evaluator_version="1"), "--where", "evaluator_version=1")
    gvss.ingest(evaluations(ok=0.4, evaluator_version="2"))
    assert judged(gvss, model["id"], code=1)["status"] == "invalidated"


def test_the_version_that_serves_the_traffic_is_the_current_one(gvss):
    model = model_of(gvss, evaluations(50, provider="flux", provider_version="1.0"))
    gvss.ingest([{"provider": "flux", "provider_version": "1.1", "reward": 1}] * 20)
    assert judged(gvss, model["id"], code=1)["status"] == "stale"
    gvss.configure('[current]\nflux = "1.0"')
    assert judged(gvss, model["id"], code=0)["status"] == "valid"


def test_a_model_from_another_store_is_judged_by_times_and_not_by_commits(gvss):
    used = daily([0], n=2000, provider="flux")
    path = model_of(gvss, used)["path"]
    gvss.ingest(evaluations(10, provider="other"), "--store", "ci")
    assert judged(gvss, path, "--store", "ci", code=3)["status"] == "unidentified"
    gvss.ingest(used + daily([1], n=150, ok=0.5, provider="flux"), "--store", "copy")
    found = judged(gvss, path, "--store", "copy", code=1)
    assert (found["status"], found["later_records"]) == ("invalidated", 300)


@pytest.mark.slow
def test_the_regimes_of_a_silent_change_are_kept_apart_within_one_ingest(gvss):
    gvss.ingest(daily(range(20), provider="flux") + daily(range(20, 30), bad=0.6, provider="flux"))
    (scan,) = gvss.json("drift-test", "flux", "--scan", code=1)["scans"]
    assert scan["changes"][0]["change_time"] == day(20) <= scan["changes"][0]["first_alarm"] <= day(22)
    assert [(moved["state"], moved["tv"]) for moved in scan["changes"][0]["rows"]] == [("bad", 0.4)]
    assert "2026-01-21" in gvss("drift-test", "flux", "--scan", code=1).out
    assert gvss.json("drift-test", "flux", "--split-at", day(20), code=1)["verdict"] == "fail"

    (before,) = fit(gvss, "--until", day(20))
    assert judged(gvss, before["id"], code=1)["status"] == "invalidated"
    (after,) = fit(gvss)
    assert row(after, "bad")["counts"] == {"pass": 240, "fail": 160}
    assert judged(gvss, code=0)["status"] == "valid"
    assert not fit(gvss)[0]["is_new"]


def test_a_short_new_regime_is_not_diluted_by_the_later_records_before_it(gvss):
    model_of(gvss, daily(range(10)))
    gvss.ingest(daily(range(10, 60)) + daily(range(60, 63), ok=0.3))
    assert judged(gvss, code=1)["status"] == "invalidated"


def test_a_model_that_turns_out_to_straddle_a_change_is_invalidated(gvss):
    model = model_of(gvss, daily(range(5), n=10) + daily(range(5, 8), n=10, ok=0.5))
    assert row(model, "ok")["n"] == 80
    gvss.ingest(daily(range(8, 40), n=10, ok=0.3))
    assert judged(gvss, code=1)["status"] == "invalidated"


def test_a_steady_log_raises_no_alarm(gvss):
    gvss.ingest(daily(range(30), provider="flux"))
    assert not gvss.json("drift-test", "flux", "--scan", code=0)["alarm"]


@pytest.mark.slow
def test_a_few_fixtures_rerun_daily_are_still_a_few(gvss):
    def suite(days, prefix, **rates):
        return [
            r for number in days for r in with_fixtures(daily([number], provider="flux", **rates), prefix)
        ]

    gvss.ingest(suite(range(20), "a", n=5, ok=0.8) + suite(range(20, 40), "b", n=5, ok=0.4))
    gvss("drift-test", "flux", "--scan", code=0)
    gvss.ingest(suite(range(4), "a", n=150) + suite(range(4, 8), "a", n=150, ok=0.5), "--store", "large")
    gvss("drift-test", "flux", "--scan", "--store", "large", code=1)


def test_reports_that_the_model_never_saw_invalidate_it(gvss):
    model_of(gvss, daily([0], n=100))
    gvss.ingest([record | {"report": place / 1000} for place, record in enumerate(daily([1, 2], n=100))])
    assert judged(gvss, code=1)["status"] == "invalidated"


@pytest.mark.slow
def test_a_change_in_the_last_undated_commit_is_not_diluted_by_those_before_it(gvss):
    gvss.configure(PROBE)
    model_of(gvss, evaluations(500))
    for batch in range(3):
        gvss.ingest(evaluations(1000, batch=batch))
    assert judged(gvss, code=0)["status"] == "valid"
    gvss.ingest(evaluations(200, ok=0.2))
    assert judged(gvss, code=1)["status"] == "invalidated"
    (model,) = fit(gvss)
    assert "change_detected" in model["warnings"] and row(model, "ok")["counts"] == {"fail": 160, "pass": 40}
    assert judged(gvss, code=0)["status"] == "valid"


def test_a_probe_that_later_labels_show_to_move_the_state_invalidates_the_model(gvss):
    gvss.configure(PROBE)
    model_of(gvss, evaluations())
    gvss.ingest(moves("evaluate", "bad", {"bad": 99, "ok": 1}))
    assert judged(gvss, code=0)["status"] == "valid"
    gvss.ingest(moves("evaluate", "ok", {"bad": 60, "ok": 40}))
    assert "effect of evaluate on ok" in judged(gvss, code=1)["reason"]


def test_a_state_that_the_model_never_saw_is_named(gvss):
    model_of(gvss, evaluations())
    gvss.ingest(reports("novel", 50, 0))
    assert "reports of evaluate in novel" in judged(gvss, code=0)["reason"]


def test_injections_that_name_no_provider_are_scanned(gvss):
    gvss.ingest(daily(range(5)) + daily(range(5, 9), ok=0.2))
    (scan,) = gvss.json("drift-test", "--scan", code=1)["scans"]
    assert scan["changes"][0]["change_time"] == day(5)
