"""Two versions in one file, and what the gate says of the rows that it was given."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

import gvss as api
from tests.logs import dated, live, suite

PAIR = ("flux@1", "flux@2")
STEADY = {"all": (1, 0.8)}


def sheet(header, rows):
    Path("both.csv").write_text("\n".join([header, *rows]) + "\n")
    return "--file", "both.csv"


def messages(result):
    return {notice.code: notice.message for notice in result.warnings}


@pytest.mark.parametrize(
    ("column", "old", "new"),
    [("provider", "atlas", "brush"), ("model", "atlas@1", "atlas@2"), ("provider_version", "1.0", "1.10")],
)
def test_two_names_in_a_column_are_compared_in_the_order_given(gvss, column, old, new):
    scores = {old: 0.8, new: 0.6, "other": 0.1}
    file = sheet(f"prompt_id,{column},reward", [f"{i},{n},{s}" for n, s in scores.items() for i in range(60)])
    (found,) = gvss.json("drift-test", old, new, *file, code=1)["comparisons"]
    assert (found["baseline"], found["candidate"], found["design"]) == (old, new, "paired")
    assert found["overall"]["estimate"] == pytest.approx(-0.2)
    gvss("drift-test", new, old, *file, code=0)
    assert "has no provider or column 'zed'" not in gvss("drift-test", old, old, *file, code=2).err
    assert not Path(".gvss").exists()


def test_two_columns_of_scores_are_paired_by_row(gvss):
    file = sheet("Prompt,Old model,New model", [f"a cat number {i},5,{4 + i % 2}" for i in range(100)])
    found = gvss.json("drift-test", "Old model", "New model", *file, "--reward-scale", "1:5", code=1)
    assert found["comparisons"][0]["overall"]["estimate"] == pytest.approx(-0.125)


def test_the_public_sheet_gives_its_known_answer(gvss, real):
    found = api.open().drift_test("SD 1.5", "SD 1.1", file=real / "tifa-wide.csv", reward_scale="1:5")
    assert found.verdict == "fail"
    assert found.reward_comparisons[0].overall.estimate == pytest.approx(-0.092, abs=5e-4)


def test_a_name_that_is_absent_or_ambiguous_is_refused(gvss):
    file = (
        "--file",
        gvss.write(suite("1", [1] * 9) + suite("2", [1] * 9) + suite("1", [1] * 9, provider="atlas")),
    )
    assert "Did you mean 'flux@" in gvss("drift-test", "flux@1", "flux@3", *file, code=2).err
    assert "several versions of flux" in gvss("drift-test", "atlas", "flux", *file, code=2).err
    gvss("drift-test", "flux@1", *file, code=2)
    assert (
        f"OLD NEW --file {file[1]}"
        in gvss("drift-test", "--baseline", file[1], "--candidate", file[1], code=2).err
    )


def test_a_run_against_itself_gives_no_verdict(gvss):
    rows = [{"prompt_id": index, "reward": index % 7 / 7} for index in range(200)]
    (found,) = api.compare(rows, rows[::-1]).reward_comparisons
    assert found.verdict == "inconclusive" and "--file" in found.next_step
    assert api.compare(rows, [rows[0] | {"reward": 1}, *rows[1:]]).verdict == "pass"


@pytest.mark.slow
def test_merged_rows_are_reported_with_the_column_that_tells_them_apart(gvss):
    def run(score, **varying):
        ((name, values),) = varying.items()
        return [
            {"prompt_id": i, "reward": score, "suite": "a", name: value} for i in range(5) for value in values
        ]

    said = messages(api.compare(run(1, scorer=["strict", "loose"]), run(0.5, scorer=["strict", "loose"])))
    assert "10 rows of baseline were averaged into 5 prompts" in said["rows_merged"]
    assert "differ in scorer." in said["rows_merged"] and "--by scorer" in said["rows_merged"]
    cut = api.compare(run(1, scorer=["strict", "loose"]), run(0.5, scorer=["strict", "loose"]), by="scorer")
    assert "--by" not in messages(cut)["rows_merged"]
    repeats = messages(api.compare(run(1, seed=[1]), run(0.5, seed=[1, 2, 3])))["rows_merged"]
    assert "15 rows of candidate" in repeats and "baseline" not in repeats and "--map" not in repeats


@pytest.mark.parametrize(
    ("name", "value", "is_id"),
    [
        ("variant", "{prompt}-{repeat}", True),
        ("worker", "person {repeat}", False),
        ("voter", "{prompt}-{repeat}", False),
        ("rationale", "Image {repeat} of {prompt} earns {score}", False),
    ],
)
def test_only_what_could_be_the_prompts_id_is_suggested_as_one(gvss, name, value, is_id):
    def run(score):
        return [
            {
                "prompt_id": prompt,
                "reward": score,
                name: value.format(prompt=prompt, repeat=repeat, score=score),
            }
            for prompt in range(20)
            for repeat in range(2)
        ]

    said = messages(api.compare(run(1), run(0.5)))["rows_merged"]
    assert name in said and (f"--map prompt_id={name}" in said) == is_id


@pytest.mark.parametrize("traffic", ["suite", "production"])
@pytest.mark.parametrize(("spelling", "code"), [("Text", 3), ("text", 0)])
def test_no_pass_while_the_versions_spell_a_cell_differently(gvss, traffic, spelling, code):
    def run(version, cell):
        small = [row | {"task_cell": cell} for row in suite(version, [0.8] * 10, "text")]
        return [row | {"traffic": traffic} for row in suite(version, [0.8] * 2000, "photo") + small]

    gvss.ingest(run("1", "text") + run("2", spelling))
    shown = gvss("drift-test", *PAIR, "--on-inconclusive", "pass", code=code)
    assert ("spell differently: Text and text" in shown.out) == bool(code)


@pytest.mark.parametrize("days_early", [3, 365])
def test_one_stray_time_does_not_decide_which_version_came_first(gvss, days_early):
    canary = dated(live("2", {"all": (1, 0.6)}, 500), 2, 5)
    gvss.ingest(dated(live("1", STEADY, 3000), 0, 7) + canary + dated(canary[:1], 2 - days_early))
    (found,) = gvss.json("drift-test", code=1)["comparisons"]
    assert (found["baseline"], found["candidate"], found["design"]) == (*PAIR, "concurrent")


def test_a_few_calls_cannot_show_that_unversioned_failures_are_within_the_margin(gvss):
    def worked(version):
        return {"provider": "flux", "provider_version": version, "reward": 0.9}

    failed = {"provider": "flux", "failure_status": "timeout"}
    gvss.ingest(
        dated([worked("1")] * 12 + [worked("2"), failed, worked("1")] * 8 + [worked("2"), worked("1")] * 4)
    )
    assert "8 more failed calls" in gvss("drift-test", *PAIR, "--margin", "0.8", code=3).out


@pytest.mark.parametrize(
    ("settings", "options"),
    [("", ["--metric", "safety"]), ("[gate.metrics.safety]", []), ("[utility]\nweights = {safety = 1}", [])],
)
def test_a_column_that_both_versions_share_is_not_compared_with_itself(gvss, settings, options):
    gvss.configure(settings)
    file = sheet("prompt_id,old,new,safety", [f"{i},0.9,0.3,1" for i in range(400)])
    assert "same for both" in gvss("drift-test", "old", "new", *file, *options, code=2).err
    (found,) = gvss.json("drift-test", "old", "new", *file, "--metric", "reward", code=1)["comparisons"]
    assert found["overall"]["estimate"] == pytest.approx(-0.6)


def calls(failing, lacking):
    """Two versions side by side. Every fifth call of those `failing` fails, and logs none of `lacking`."""
    start = datetime(2026, 1, 1, tzinfo=UTC)
    for index in range(4000):
        version = "12"[index % 2]
        record = {"provider": "flux", "provider_version": version, "time": start + timedelta(minutes=index)}
        record |= {"task_cell": "c", "prompt": "a sign", "encoder_version": "e", "traffic": "production"}
        if version in failing and index % 5 == 0:
            yield record | dict.fromkeys(lacking) | {"failure_status": "timeout"}
        else:
            yield record | {"reward": 0.8}


@pytest.mark.parametrize(
    ("settings", "lacking"),
    [
        ("", "encoder_version"),
        ('[[cells]]\nname = "text"\nprompt = "sign"', "prompt"),
        ("", "provider_version"),
    ],
)
def test_failures_that_are_left_out_for_a_blank_field_still_stop_a_pass(gvss, settings, lacking):
    gvss.configure(settings)
    result = api.open().drift_test(*PAIR, file=list(calls("2", [lacking])), on_inconclusive="pass")
    reason = result.reward_comparisons[0].reason
    assert result.exit_code == 3
    assert (
        "400 more failed calls" if lacking == "provider_version" else "20.0% more of flux@2's calls"
    ) in reason


@pytest.mark.slow
def test_failures_that_both_versions_log_with_no_encoder_count_only_for_the_limit(gvss):
    records = list(calls("12", ["encoder_version"]))
    assert api.open().drift_test(*PAIR, file=records).verdict == "pass"
    gvss.configure("[gate]\nmax_failure_rate = 0.05")
    (found,) = api.open().drift_test(*PAIR, file=records).reward_comparisons
    assert (found.verdict, found.limits[0].estimate) == ("fail", pytest.approx(0.2))


@pytest.mark.slow
def test_beside_a_proxy_a_blank_cost_is_still_unknown(gvss):
    old = [{"prompt_id": n, "judge": 0.7, "human": 0.7 if n % 2 else None} for n in range(600)]
    new = [record | {"cost": 0.01 if record["human"] else None} for record in old]
    (found,) = api.compare(old, new, metric="human", proxy="judge", max_cost=0.05).reward_comparisons
    assert (found.verdict, found.limits[0].estimate) == ("inconclusive", None)


@pytest.mark.parametrize("logged", [{"propensity": 0.5}, {}])
def test_one_heavy_user_withholds_a_pass_and_proves_no_loss(gvss, logged):
    def requests(user, n, reward):
        return [{"provider": f"flux@{1 + user % 2}", "user_id": user, "reward": reward} | logged] * n

    rows = [row for user in range(2, 800) for row in requests(user, 3, 0.8)] + requests(1, 900, 0.1)
    order = np.random.default_rng(0).permutation(len(rows))
    result = api.open().drift_test(*PAIR, file=gvss.write([rows[index] for index in order]))
    (found,) = result.reward_comparisons
    assert (found.overall.status, found.unit, found.traffic) == ("no_worse", "user_id", "live")
    assert (found.verdict, found.finding.cause) == ("inconclusive", "average_request")


@pytest.mark.slow
def test_advice_fits_the_files():
    old, new = ([{"prompt": f"a cat, {n}", "a": n % k / 4, "b": 0.5} for n in range(30)] for k in (4, 5))
    assert "--map prompt_id=prompt" in messages(api.compare(old, new, metric="a"))["no_prompt_ids"]
    result = api.compare(old, new, metric=["a", "b"], map={"prompt_id": "prompt"})
    needed = max(found.records_needed or 0 for found in result.reward_comparisons)
    (step,) = [step for step in result.page.next_steps if step.startswith("Add about")]
    assert f"{needed:,} more prompts" in step
