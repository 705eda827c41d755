"""Rows by try and by a field, logged costs, and the states in which a loop starts."""

from itertools import product

import pytest

from tests.conftest import REAL_DATA
from tests.diagnostics.logs import fit, model_of, moves, row
from tests.diagnostics.test_history import BROKEN, codes, loops

MONEY = "[control]\nstop_costs = { bad = 20 }\n"


def repairs(action, mended, n=100, **fields):
    return moves(action, "bad", {"ok": mended, "bad": n - mended}, **fields)


def first_looks(good, bad, **fields):
    look = {"action": "evaluate", "step": 0, "probe": True, "label_source": "human"} | fields
    states = [("ok", "pass")] * good + [("bad", "fail")] * bad
    return [
        look | {"episode_id": n, "failure_label": s, "report": said} for n, (s, said) in enumerate(states)
    ]


def by_try(model, state="bad"):
    return [next(r for r in rows if r["state"] == state) for rows in model["transition_rows_by_try"]]


@pytest.mark.skipif(not REAL_DATA.exists(), reason="needs the public data sets")
def test_real_retries_get_rows_by_try_and_a_cost(gvss):
    mapped = ("episode_id=lineage_id", "step=attempt", "next_label=accepted", "report=reward")
    options = [
        *product(["--map"], mapped),
        *product(["--recode"], ["next_label=true:ok", "next_label=false:bad"]),
    ]
    options += product(["--set"], ["action=resample", "failure_label=bad", "label_source=benchmark"])
    gvss.json("ingest", REAL_DATA / "geneval-retries.csv", "--kind=injection", *map("=".join, options))
    (model,) = fit(gvss)
    assert [(r["counts"]["ok"], r["n"]) for r in by_try(model)] == [(55, 100), (17, 45), (15, 28), (3, 13)]
    result = gvss.json("control", model["path"], *BROKEN, "--horizon", 4)
    # 186 attempts and 10 prompts that none of them mended.
    assert result["expected_cost"] == pytest.approx((186 + 10 * 10) / 100)
    assert result["expected_cost"] < result["worst_case_cost"] < 10


def test_a_try_that_nobody_labelled_borrows_an_estimate_and_no_interval(gvss):
    model = model_of(gvss, loops([0.5]), "--situation", "tries")
    once, twice = (gvss.json("control", model["path"], *BROKEN, "--horizon", n) for n in (1, 2))
    assert twice["expected_cost"] == pytest.approx(1 + 0.5 * (1 + 0.5 * 10))
    assert twice["worst_case_cost"] > once["worst_case_cost"]


@pytest.mark.slow
def test_diagnose_and_control_can_begin_after_some_tries(gvss):
    path = model_of(gvss, loops([0.5, 0.2, 0.2]))["path"]
    later = gvss.json("diagnose", path, *BROKEN, "resample", "--situation", "tries=1")
    assert later["belief"]["ok"] == pytest.approx(0.2)
    assert "counts earlier repairs" in gvss("control", path, "--situation", "tries=-1", code=2).err


def test_a_try_that_depends_on_the_repair_before_gets_intervals_that_cover_both(gvss):
    records = []
    for first, mended in (("resample", 30), ("rewrite", 270)):
        for n in range(300):
            outcome = {"ok" if n < mended else "bad": 1}
            records += moves(first, "bad", {"bad": 1}, episode_id=f"{first}{n}", step=0)
            records += moves("resample", "bad", outcome, episode_id=f"{first}{n}", step=1)
    second = next(r for r in model_of(gvss, records)["transition_rows_by_try"][1] if r["n"])
    low, high = second["interval"]["ok"]
    assert low < 0.1 and high > 0.9 and "widened" in second["reason"]


def test_each_value_of_a_field_has_its_rows_and_its_policy(gvss):
    records = repairs("resample", 90, task_cell="scene") + repairs("rewrite", 20, task_cell="scene")
    records += repairs("resample", 10, task_cell="it's text") + repairs("rewrite", 80, task_cell="it's text")
    records += repairs("resample", 2, n=2, task_cell="rare")
    model = model_of(gvss, records, "--situation", "task_cell")
    assert "taxonomy_too_coarse" not in model["warnings"]
    result = gvss.json("control", model["path"], *BROKEN, "--horizon", 1)
    chosen = {cell: (own["first_action"], own["expected_cost"]) for cell, own in result["situations"].items()}
    assert chosen["scene"] == ("resample", pytest.approx(2)) and chosen["it's text"] == (
        "rewrite",
        pytest.approx(3),
    )
    asked = gvss.json("diagnose", model["path"], *BROKEN, "resample", "--situation", "task_cell=it's text")
    assert asked["belief"]["ok"] == pytest.approx(0.1)
    thin, unseen = (
        row(model["situations"]["rare"], "bad", name, "transition") for name in ("resample", "rewrite")
    )
    assert thin["estimate"]["ok"] == pytest.approx(0.2 + 0.8 * 102 / 202) and thin["interval"]["ok"][0] < 0.1
    assert (unseen["estimate"]["ok"], unseen["interval"]["ok"]) == (0.5, [0, 1])
    assert "scene" in gvss("control", model["path"], "--situation", "task_cell=scen", code=2).err
    assert "Refit" in gvss("control", model["path"], "--situation", "size=big", code=2).err
    gvss("fit", "diagnostic", "--situation", "task_cell", "--situation", "provider", code=2)
    gvss("fit", "diagnostic", "--situation", "nothing", code=2)


def test_control_uses_logged_costs_and_asks_for_stop_costs(gvss):
    path = model_of(gvss, repairs("dear", 92, cost=5) + repairs("cheap", 90, cost=0.01))["path"]
    assert "stop_costs" in gvss("control", path, *BROKEN, code=2).err
    belief = gvss.json("diagnose", path, *BROKEN, "cheap")
    assert belief["next_action"] is None and belief["likeliest"] == "ok" and "costs_needed" in codes(belief)
    for config in (MONEY, MONEY.replace("bad", '"*"')):
        gvss.configure(config)
        result = gvss.json("control", path, *BROKEN, "--horizon", 1)
        assert (result["first_action"], result["expected_cost"]) == ("cheap", pytest.approx(2.01))
    gvss.configure(MONEY + "action_costs = { dear = 0 }")
    assert gvss.json("control", path, *BROKEN, "--horizon", 1)["first_action"] == "dear"


def test_an_action_with_no_cost_is_not_priced_beside_logged_ones(gvss):
    gvss.configure(MONEY)
    path = model_of(gvss, repairs("unknown", 92) + repairs("cheap", 90, cost=0.01))["path"]
    assert "action_costs of unknown" in gvss("control", path, code=2).err


def test_the_worst_case_allows_for_costs_that_vary(gvss):
    gvss.configure("[control]\nstop_costs = { bad = 0, ok = -10 }")
    records = repairs("resample", 50, n=50, cost=1) + repairs("resample", 50, n=50, cost=3)
    model = model_of(gvss, records)
    result = gvss.json("control", model["path"], *BROKEN, "--horizon", 1)
    least = row(model, "bad", "resample", "transition")["interval"]["ok"][0]
    assert result["expected_cost"] == pytest.approx(-8)
    # Hoeffding's radius for a range of 2, at a tenth of alpha.
    assert result["worst_case_cost"] == pytest.approx(2 + 0.32552 - 10 * least, abs=1e-4)


def test_a_loop_starts_from_its_labelled_first_pictures_and_their_doubt(gvss):
    records = first_looks(80, 20) + repairs("resample", 90, label_source="human", report="pass")
    twice = [record | {"label_source": "ablation"} for record in first_looks(80, 0)]
    model = model_of(gvss, records + twice)
    assert model["declared_probes"] == ["evaluate"] and model["start"]["n"] == 100
    own, told = (gvss.json("control", model["path"], *more) for more in ((), ("--prior", "ok=0.8,bad=0.2")))
    assert own["prior"] == told["prior"] and own["expected_cost"] == told["expected_cost"]
    assert own["worst_case_cost"] > told["worst_case_cost"]
    robust = gvss.json("control", model["path"], "--robust")
    assert robust["worst_case_cost"] <= own["worst_case_cost"]
    for result in (own, robust):
        assert [node["step"] for node in result["policy"] if node["action"] == "evaluate"] == [1]
    low, high = gvss.json("diagnose", model["path"])["belief_bounds"]["bad"]
    assert low < 0.15 and high > 0.25
