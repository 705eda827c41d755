"""--by and --explore."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import gvss as api
from gvss_cli.core.results import plain as as_json
from gvss_cli.evidence.gate import table
from tests.logs import by, dated, holds, live

PAIR = ("flux@1", "flux@2")
PLAIN, NEGATED = "a photo of a red boat at sea", "a photo of a street without cars"


def runs(n=400, loss=0.25, seed=0, noise=0.08):
    """Two runs of a suite. Every tenth prompt has a negation, and loses `loss`."""
    rng = np.random.default_rng(seed)
    return [
        [
            {"prompt_id": index, "prompt": f"{PLAIN if index % 10 else NEGATED} #{index}"}
            | {"size": ("square", "wide", "tall")[index % 3]}
            | {"reward": float(np.clip(0.6 + rng.normal(0, noise) - lost * (index % 10 == 0), 0, 1))}
            for index in range(n)
        ]
        for lost in (0, loss)
    ]


def slices(result):
    return {part.name: part for part in result.reward_comparisons[0].slices}


@pytest.mark.slow
def test_a_loss_that_the_average_hides_is_found_from_the_text(gvss):
    old, new = runs()
    plain, explored = api.compare(old, new), api.compare(old, new, explore=True)
    assert plain.verdict == "pass" and "--explore" in plain.page.next_steps[0]
    assert explored.verdict == "fail" and "--explore" not in repr(explored)
    worst, *rest = explored.to_dict()["comparisons"][0]["slices"]
    assert (worst["name"], worst["n"], worst["status"]) == ("negation", 40, "worse")
    lost = sorted((b["reward"] - a["reward"], a["prompt"]) for a, b in zip(old[::10], new[::10], strict=True))
    assert worst["estimate"] == pytest.approx(np.mean([change for change, _ in lost]))
    assert worst["examples"] == [text for _, text in lost[:3]] and lost[0][1] in repr(explored)
    assert {part["name"] for part in rest} == {"size=square", "size=wide", "size=tall"}


@pytest.mark.slow
def test_a_slice_is_bounded_as_its_prompts_alone_would_be_at_its_share_of_the_error_level(gvss):
    old, new = runs(loss=0)
    wide = slices(api.compare(old, new, by="size"))["size=wide"]
    alone = api.compare(old[1::3], new[1::3], alpha=0.05 / 4).reward_comparisons[0].overall
    assert wide.interval == pytest.approx(alone.interval) and wide.n == alone.n_candidate


@pytest.mark.slow
def test_what_came_of_a_request_never_defines_a_slice(gvss):
    old, new = runs(loss=0)
    for row in (*old, *new):
        row |= {"band": "low" if row["reward"] < 0.6 else "high", "accepted": row["reward"] > 0.6}
        row |= {"finish_reason": "ab"[row["prompt_id"] % 2]}
    found = api.compare(old, new, explore=True)
    assert {name.partition("=")[0] for name in slices(found)} == {"size", "negation"}
    assert "band, finish_reason" in found.warnings[0].message
    for field in ("accepted", "reward", "provider"):
        with pytest.raises(api.UsageError, match="what came of each request"):
            api.compare(old, new, by=field)


@pytest.mark.slow
def test_what_one_file_says_of_a_prompt_holds_for_both(gvss):
    old, new = runs()
    bare = [{key: row[key] for key in ("prompt_id", "reward")} for row in new]
    # As in the JSON, since threads sum floats in varying order.
    partly, fully = (as_json(slices(api.compare(old, own, explore=True))) for own in (bare, new))
    assert partly == fully


def test_text_that_serves_as_the_id_is_explored(gvss):
    old, new = ([{"prompt_id": row["prompt"], "reward": row["reward"]} for row in run] for run in runs())
    assert slices(api.compare(old, new, explore=True))["negation"].status == "worse"


def test_a_field_that_varies_within_a_prompt_is_cut_by_record(gvss):
    old, new = (
        [
            {"prompt_id": i, "steps": steps, "reward": 0.8 - loss * (steps == 4)}
            for i in range(60)
            for steps in (4, 30)
        ]
        for loss in (0, 0.4)
    )
    found = slices(api.compare(old, new, by="steps"))
    assert {name: (part.n, round(part.estimate, 9)) for name, part in found.items()} == {
        "steps=4": (60, -0.4),
        "steps=30": (60, 0),
    }


def test_a_unit_counts_once_in_a_slice(gvss):
    old, new = ([row | {"template": row["prompt_id"] % 7} for row in run] for run in runs(loss=0))
    assert {part.n for part in slices(api.compare(old, new, by="size", unit="template")).values()} == {7}


@pytest.mark.slow
def test_nothing_to_cut_by_is_said_and_never_suggested(gvss):
    old, new = ([{"prompt_id": row["prompt_id"], "reward": 1} for row in run] for run in runs())
    new[0]["reward"] = 0.9
    assert not api.compare(old, new).page.next_steps
    assert [notice.code for notice in api.compare(old, new, explore=True).warnings] == ["nothing_to_explore"]
    with pytest.raises(api.UsageError, match="field 'sise'"):
        api.compare(*runs(), by="sise")


@pytest.mark.slow
@pytest.mark.rates
def test_equal_versions_seldom_fail_however_many_slices_there_are(gvss):
    rng, failed = np.random.default_rng(0), 0
    for seed in range(20):
        fields = [{f"field_{k}": f"v{rng.integers(10)}" for k in range(3)} for _ in range(200)]
        old, new = (
            [row | own for row, own in zip(run, fields, strict=True)]
            for run in runs(200, 0, seed, noise=0.25)
        )
        failed += api.compare(old, new, explore=True).verdict == "fail"
    assert failed <= stats.binom.ppf(0.95, 20, 0.05)


def traffic(version, mean_of, n, cells=None, seed=0):
    rng = np.random.default_rng([seed, int(version)])
    rows = live(version, cells or {"all": (1, 0.5)}, n)
    for row in rows:
        row |= {
            "locale": str(rng.choice(["en", "de", "ja"], p=[0.8, 0.1, 0.1])),
            "user_id": int(rng.integers(300)),
        }
        row["reward"] = float(np.clip(mean_of(row) + rng.normal(0, 0.1), 0, 1))
    return rows


@pytest.mark.parametrize(("day", "design"), [(0, "concurrent"), (7, "before_after")])
@pytest.mark.parametrize("unit", [None, "user_id"])
def test_live_traffic_is_explored_in_either_design(gvss, day, design, unit):
    old, new = (
        traffic("1", lambda _: 0.7, 3000),
        traffic("2", lambda r: 0.7 - 0.25 * (r["locale"] == "ja"), 3000),
    )
    gvss.ingest(dated(old, 0, 7) + dated(new, day, 7))
    (found,) = api.open().drift_test(*PAIR, explore=True, unit=unit).reward_comparisons
    worst = found.slices[0]
    assert (found.design, found.verdict, worst.name) == (design, "fail", "locale=ja")
    assert holds(worst.interval, -0.25) and [part.status for part in found.slices].count("worse") == 1
    japanese = [row["user_id"] for row in new if row["locale"] == "ja"]
    assert worst.n_candidate == pytest.approx(len(set(japanese) if unit else japanese), abs=2)


def test_a_shift_in_the_cells_of_a_slice_is_no_loss(gvss):
    def mean_of(row):
        return 0.85 if row["task_cell"] == "easy" else 0.4

    old = traffic("1", mean_of, 4000, {"easy": (0.8, 0.5), "hard": (0.2, 0.5)})
    gvss.ingest(dated(old) + dated(traffic("2", mean_of, 4000, {"easy": (0.2, 0.5), "hard": (0.8, 0.5)})))
    found = api.open().drift_test(*PAIR, by="locale")
    assert [part.estimate for part in slices(found).values()] == pytest.approx([0] * 3, abs=0.03)


@pytest.mark.slow
def test_a_large_slice_is_thinned_and_a_small_one_is_not(gvss, monkeypatch):
    old, new = runs(4000, noise=0.02)
    whole = slices(api.compare(old, new, explore=True))
    monkeypatch.setattr(table, "_UNITS_KEPT", 100)
    thinned = slices(api.compare(old, new, explore=True, margin=0.08))
    assert thinned["negation"].interval == pytest.approx(whole["negation"].interval)
    assert thinned["size=wide"].n == whole["size=wide"].n
    assert thinned["size=wide"].interval[0] < whole["size=wide"].interval[0]
    assert holds(thinned["size=wide"].interval, whole["size=wide"].estimate)


@pytest.mark.slow
def test_slices_reach_every_format_as_text(gvss):
    old, new = (gvss.write([row | {"size": row["size"] + "'<[b]"} for row in run]) for run in runs())
    line = ["drift-test", "--baseline", old, "--candidate", new, "--explore"]
    assert "size=wide'<[b]" in gvss(*line, "--junit", "a.xml", "--prometheus", "a.prom", code=1).out
    assert "slice negation" in Path("a.xml").read_text() and 'slice="negation"' in Path("a.prom").read_text()
    assert by("name", gvss.json(*line, code=1)["comparisons"][0]["slices"])["negation"]["kind"] == "trait"
    assert ",slice," in gvss(*line, "--format", "csv", code=1).out


@pytest.mark.parametrize("option", [{"by": "kind"}, {"explore": True}])
def test_a_value_that_the_runs_spell_differently_is_one_slice(gvss, option):
    old, new = (
        [
            {"prompt_id": n, "kind": name if n < 30 else "other", "reward": score if n < 30 else 0.8}
            for n in range(2000)
        ]
        for name, score in (("food", 0.8), ("Food", 0.2))
    )
    found = slices(api.compare(old, new, **option))
    assert set(found) == {"kind=food", "kind=other"}
    assert (found["kind=food"].status, found["kind=food"].estimate) == ("worse", pytest.approx(-0.6))
