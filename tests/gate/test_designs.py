"""The gate on logs with clocks, users and raters, as a user meets it. Error rates are in test_error_rates."""

import numpy as np
import pytest

from gvss_cli.evidence.gate import table
from tests.logs import by, causes, dated, holds, live, suite

PAIR = ("flux@1", "flux@2")
ONE_CELL = {"all": (1, 0.7)}


def judged(gvss, *options):
    result = gvss("drift-test", *PAIR, *options, "--format", "json")
    return result.json["comparisons"][0] | {"warnings": result.warnings, "excluded": result.json["excluded"]}


def served(version, n, *days, mean=0.7, seed=0):
    return dated(live(version, {"all": (1, mean)}, n, seed), *days)


@pytest.mark.parametrize(
    ("records", "design"),
    [
        (served("1", 900, 0, 3) + served("2", 100, 1, 2), "concurrent"),
        (served("1", 900, 0, 3) + served("2", 900, 3, 3), "before_after"),
        (served("1", 3000, 0, 3.03) + served("2", 3000, 3, 3), "before_after"),
        (served("1", 900, 0, 3) + served("2", 900, 3, 3) + served("1", 1, 5.9, 1), "before_after"),
        (served("1", 900, 0, 3) + served("2", 900, 3, 3) + served("1", 900, 6, 3, seed=1), "before_after"),
        (live("1", ONE_CELL, 50) + live("2", ONE_CELL, 50), "before_after"),
        (live("1", ONE_CELL, 50, propensity=0.5) + live("2", ONE_CELL, 50, propensity=0.5), "concurrent"),
        (suite("1", [1, 0]) + suite("2", [1, 1]), "paired"),
    ],
    ids=["canary", "cut-over", "rolling", "stray", "rollback", "undated", "undated and drawn", "suite"],
)
def test_each_comparison_gives_its_design(gvss, records, design):
    gvss.ingest(records)
    found = judged(gvss)
    assert found["design"] == design
    assert ("never ran together" in gvss("drift-test", *PAIR).out) == (design == "before_after")
    assert ("never_ran_together" in found["warnings"]) == (design == "before_after")


def test_a_candidate_that_went_on_alone_is_judged_on_the_shared_time_unless_it_fell(gvss):
    gvss.ingest(served("1", 2000, 0, 2) + served("2", 1000, 0, 2) + served("2", 3000, 2, 2, mean=0.9))
    found = judged(gvss)
    assert found["verdict"] == "pass" and holds(found["overall"]["interval"], 0)
    gvss.ingest(served("2", 3000, 4, 2, mean=0.6))
    assert set(causes(judged(gvss))) == {"changed"}


def test_a_baseline_older_than_four_weeks_is_left_out(gvss):
    gvss.ingest(served("1", 1000, 0, 50, mean=0.9) + served("1", 1400, 50, 28) + served("2", 700, 78, 7))
    found = judged(gvss)
    assert found["verdict"] == "pass" and found["excluded"]["other_period"] in (1000, 1001)


def test_failures_with_no_time_still_count(gvss):
    failures = [{"provider": "flux", "provider_version": "2", "failure_status": "timeout"}] * 250
    gvss.ingest(served("1", 2000, 0, 2) + served("2", 1000, 0, 2) + failures)
    assert judged(gvss)["overall"]["estimate"] == pytest.approx(-0.14, abs=0.02)


@pytest.mark.parametrize("critical", [False, True])
@pytest.mark.slow
def test_a_late_drop_is_dated_and_never_waved_through(gvss, critical):
    cells = {"easy": (0.8, 0.8), "text": (0.2, 0.7)}
    late = cells | {"text": (0.2, 0.5)} if critical else {"easy": (0.8, 0.6), "text": (0.2, 0.5)}
    gvss.ingest(
        dated(live("1", cells, 10_000), 0, 10)
        + dated(live("2", cells, 9000), 0, 9)
        + dated(live("2", late, 1000), 9)
    )
    found = judged(gvss, *["--critical", "text"] * critical)
    assert found["verdict"] == "inconclusive" and "2026-03-09T18" < found["worse_since"] < "2026-03-10T06"
    gvss("drift-test", *PAIR, *["--critical", "text"] * critical, "--on-inconclusive", "pass", code=3)


def test_a_long_log_is_thinned_without_moving_the_answer(gvss, monkeypatch):
    gvss.ingest(served("1", 6000, 0, 2) + served("2", 6000, 0, 2, mean=0.6))
    monkeypatch.setattr(table, "_UNITS_KEPT", 500)
    overall = judged(gvss, "--margin", "0.08")["overall"]
    assert overall["n_candidate"] > 5990 and holds(overall["interval"], -0.1)
    assert 0.03 < overall["interval"][1] - overall["interval"][0] < 0.07


def visits(sticks_to, field="user_id"):
    """60 users, each with 3 sessions of 8 requests."""
    rng, records = np.random.default_rng(0), []
    draws = rng.random((60, 3, 8)) < 0.5
    for user, session, request in np.ndindex(draws.shape):
        is_new = draws[user, session * (sticks_to != "user_id"), request * (sticks_to is None)]
        ids = {field: f"u{user}", "session_id": f"s{user}-{session}"}
        records.append({"provider": "flux", "provider_version": str(1 + is_new), "reward": user / 60} | ids)
    return dated([records[index] for index in rng.permutation(len(records))])


@pytest.mark.parametrize(("sticks_to", "units"), [("user_id", 60), ("session_id", 180), (None, 1440)])
def test_the_unit_is_what_the_choice_sticks_to(gvss, sticks_to, units):
    gvss.ingest(visits(sticks_to, "User ID"))
    found = judged(gvss)
    assert found["unit"] == (sticks_to or "record") and ("unit_detected" in found["warnings"]) == bool(
        sticks_to
    )
    assert found["overall"]["n_baseline"] + found["overall"]["n_candidate"] == pytest.approx(units, rel=0.01)
    assert judged(gvss, "--unit", "request")["unit"] == "record"


def test_a_unit_can_be_any_field_and_a_flag_beats_the_file(gvss):
    gvss.ingest(visits("user_id", "team's"))
    gvss.configure('unit = "team\'s"')
    assert judged(gvss)["unit"] == "team's" and judged(gvss, "--unit", "session_id")["unit"] == "session_id"
    assert "Did you mean 'session_id'" in gvss("drift-test", *PAIR, "--unit", "sesion_id", code=2).err


def test_one_heavy_user_counts_once(gvss):
    def user(name, version, reward, n):
        return [{"provider": "flux", "provider_version": version, "user_id": name, "reward": reward}] * n

    light = [record for index in range(198) for record in user(f"u{index}", str(1 + index % 2), 0.5, 2)]
    gvss.ingest(light + user("old", "1", 0.5, 2) + user("heavy", "2", 1, 2000))
    assert judged(gvss, "--unit", "user_id")["overall"]["estimate"] == pytest.approx(0.005)


def test_a_template_is_one_unit_of_a_suite_and_of_its_plan(gvss):
    changes = np.repeat(np.arange(10) / 100 - 0.05, 20)
    gvss.ingest(
        record | {"template": index // 20}
        for version, scores in (("1", 0.5 + 0 * changes), ("2", 0.5 + changes))
        for index, record in enumerate(suite(version, scores.tolist()))
    )
    found = judged(gvss, "--unit", "template")
    assert (found["verdict"], found["overall"]["n_candidate"]) == ("inconclusive", 10)
    assert judged(gvss)["verdict"] == "pass"
    assert "from 10 template values" in gvss("plan", "suite", "--unit", "template", code=0).out


def test_a_margin_can_be_a_share_of_the_baseline(gvss):
    gvss.ingest(served("1", 4000, 0, 2, mean=0.4) + served("2", 4000, 0, 2, mean=0.37))
    found = judged(gvss, "--margin", "12%")
    assert found["verdict"] == "pass" and found["relative_margin"] == 0.12
    assert found["margin"] == pytest.approx(0.12 * found["overall"]["baseline_mean"])
    gvss.configure('[gate]\nmargin = "5%"')
    assert judged(gvss)["verdict"] == "fail"
    for bad in ("100%", "-1%", "%", "ten"):
        assert "such as 10%" in gvss("drift-test", *PAIR, "--margin", bad, code=2).err


def test_the_default_margin_shrinks_in_a_cell_with_a_low_mean_and_a_wide_one_is_warned_of(gvss):
    gvss.ingest(
        suite("1", [0.04] * 600, "rare")
        + suite("2", [0.01] * 600, "rare")
        + suite("1", [0.9] * 600)
        + suite("2", [0.9] * 600)
    )
    cells = by("task_cell", judged(gvss)["cells"])
    assert (cells["rare"]["margin"], cells["all"]["margin"]) == pytest.approx((0.008, 0.05))
    assert cells["rare"]["status"] == "worse"
    found = judged(gvss, "--where", "task_cell=rare", "--margin", "0.05")
    assert found["verdict"] == "pass" and "wide_margin" in found["warnings"]


@pytest.mark.slow
def test_the_normal_method_is_labelled_and_refused_on_few_prompts(gvss):
    scores = np.random.default_rng(0).normal(0.7, 0.05, (2, 50)).tolist()
    gvss.ingest(suite("1", scores[0]) + suite("2", scores[1]))
    assert judged(gvss)["verdict"] == "inconclusive"
    assert "PASS (approximate)" in gvss("drift-test", *PAIR, "--method", "normal", code=0).out
    assert "approximate" in gvss("plan", "suite", "--method", "normal", code=0).out
    assert (
        30
        <= gvss.json("plan", "suite", "--method", "normal")["prompts"]
        < gvss.json("plan", "suite")["prompts"]
    )
    assert "only drift-test, ope" in gvss("fit", "--method", "normal", code=2).err
    gvss.ingest(suite("1", scores[0][:29]) + suite("2", scores[1][:29]), "--store", "few")
    found = judged(gvss, "--method", "normal", "--store", "few")
    assert "normal_refused" in found["warnings"] and found["method"] == "one-look"


def rated(version, raters, quality=0.6, **fields):
    """The rater 'kind' gives 0.2 more. None stands for a failed call."""
    rng, records = np.random.default_rng(int(version)), []
    for index, rater in enumerate(raters):
        request = suite(version, [None], **fields)[0] | {"id": f"{version}-{index}", "prompt_id": f"p{index}"}
        reward = quality + 0.2 * (rater == "kind") + rng.normal(0, 0.03)
        outcome = {"routing_id": request["id"], "rater": rater, "reward": reward}
        records += [request, outcome] if rater else [request | {"failure_status": "timeout"}]
    return records


@pytest.mark.parametrize("traffic", ["suite", "production"])
def test_a_kinder_rater_does_not_hide_a_loss(gvss, traffic):
    old, new = (["kind"] * share + ["harsh"] * (400 - share) for share in (80, 320))
    gvss.ingest(rated("1", old, traffic=traffic) + rated("2", new, 0.5, traffic=traffic))
    found = judged(gvss)
    assert found["verdict"] == "fail" and "raters_differ" in found["warnings"]
    assert found["overall"]["estimate"] == pytest.approx(-0.1, abs=0.01)


def test_versions_with_raters_of_their_own_get_no_verdict(gvss):
    gvss.ingest(rated("1", ["harsh"] * 300) + rated("2", ["kind"] * 300))
    found = judged(gvss)
    assert found["verdict"] == "inconclusive" and "other raters" in found["reason"]
    assert found["overall"]["estimate"] is None


def test_failed_calls_are_not_taken_for_a_harsh_rater(gvss):
    gvss.ingest(rated("1", ["a", "b"] * 150) + rated("2", ["a", "b", None] * 100))
    assert judged(gvss)["overall"]["estimate"] == pytest.approx(-0.2, abs=0.01)


def test_raters_who_each_rate_once_are_only_noise(gvss):
    gvss.ingest(rated("1", [f"a{n}" for n in range(200)]) + rated("2", [f"b{n}" for n in range(200)]))
    assert judged(gvss)["verdict"] == "pass"


@pytest.mark.parametrize("method", ["one-look", "anytime"])
def test_a_small_cell_that_collapses_fails(gvss, method):
    gvss.ingest(
        suite("1", [0.8] * 300)
        + suite("2", [0.8] * 300)
        + suite("1", [0.8] * 12, "text")
        + suite("2", [0.5] * 12, "text")
    )
    cell = by("task_cell", judged(gvss, "--method", method)["cells"])["text"]
    assert cell["status"] == "worse" and cell["interval"][1] > 0 and cell["sign_flip_p"] < 0.001
