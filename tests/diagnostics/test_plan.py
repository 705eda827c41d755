"""`plan diagnostic`."""

from pathlib import Path

import pytest

from tests.diagnostics.logs import PROBE, evaluations, moves, reports


def planned(gvss, budget, *options):
    rows = gvss.json("plan", "diagnostic", "--budget", budget, *options)["allocations"]
    return {f"{row['action']}/{row['state']}": row["samples"] for row in rows}


def test_the_budget_is_spent_exactly_on_holes_and_thin_rows(gvss):
    gvss.ingest(reports("ok", 400, 100) + reports("bad", 10, 20) + moves("repair", "bad", {"ok": 10}))
    assert planned(gvss, 110) == {"evaluate/ok": 0, "evaluate/bad": 20, "repair/ok": 50, "repair/bad": 40}
    rows = gvss.json("plan", "diagnostic", "--budget", 110)["allocations"]
    assert rows[1]["radius_after"] == pytest.approx(rows[1]["radius_before"] * (30 / 50) ** 0.5)
    assert rows[2]["radius_before"] is None
    assert "Run 110 samples over 3 rows." in gvss("plan", "diagnostic", "--budget", 110, code=0).out


def test_t4_samples_follow_the_squared_weights(gvss):
    gvss.ingest(evaluations(10))
    Path("weights.toml").write_text('evaluate = { bad = 3 }\n"*" = 1')
    assert planned(gvss, 980, "--weights", "weights.toml") == {"evaluate/ok": 90, "evaluate/bad": 890}


def test_only_the_current_versions_independent_labels_are_in_hand(gvss):
    gvss.ingest(reports("bad", 50, 50, evaluator_version="1"))
    gvss.ingest(
        reports("ok", 5, 5, evaluator_version="2")
        + reports("bad", 50, 50, evaluator_version="2", label_source="model")
    )
    assert planned(gvss, 10) == {"evaluate/ok": 0, "evaluate/bad": 10}


def test_costs_are_paid_and_forbidden_experiments_are_not_run(gvss):
    gvss.ingest(evaluations(10) + moves("repair", "bad", {"ok": 10}))
    samples = planned(gvss, 100, "--cost", "repair=7", "--forbid", "repair:ok")
    assert samples["repair/ok"] == 0 < samples["repair/bad"]
    assert sum(samples.values()) + 6 * samples["repair/bad"] == 100


def test_frequencies_come_from_real_failures_only(gvss):
    gvss.ingest(evaluations(10))
    gvss("plan", "diagnostic", "--budget", 30, "--weights", "frequency", code=3)
    gvss.ingest(reports("ok", 20, 0, label_source="human") + reports("bad", 0, 10, label_source="human"))
    assert planned(gvss, 30, "--weights", "frequency") == {"evaluate/ok": 30, "evaluate/bad": 0}


def test_sensitivity_favours_the_rows_on_which_the_cost_depends(gvss):
    gvss.configure(PROBE + "[control]\naction_costs = { rebind = 50 }")
    mending = {"bad": {"ok": 40, "bad": 10}, "ok": {"ok": 50}}
    gvss.ingest(
        evaluations(50) + [r for a in ("repair", "rebind") for k in mending for r in moves(a, k, mending[k])]
    )
    samples = planned(gvss, 500, "--weights", "sensitivity")
    assert samples["rebind/bad"] == 0 and samples["repair/bad"] > 50


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ("--forbid *", 2),
        ("--forbid rebind", 2),
        ("--cost evaluate=0", 2),
        ("--cost evaluate:x=1", 2),
        ("--weights none.json", 4),
        ("--weights list.json", 4),
        ("--where action=x", 3),
    ],
)
def test_a_plan_that_cannot_be_made_is_refused(gvss, options, code):
    gvss.ingest(evaluations(5))
    Path("list.json").write_text("[1]")
    gvss("plan", "diagnostic", "--budget", 10, *options.split(), code=code)
