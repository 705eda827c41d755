"""Several metrics in one gate."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import gvss as api
from tests.logs import by, dated, live, suite

FILES = ("--baseline", "old.csv", "--candidate", "new.csv")
BOTH = ("--metric", "safety", "--metric", "align")


def write(name, separator=",", **columns):
    rows = [[index, *row] for index, row in enumerate(zip(*columns.values(), strict=True))]
    Path(name).write_text(
        "".join(separator.join(map(str, row)) + "\n" for row in [["prompt_id", *columns], *rows])
    )


def verdicts(result):
    return {comparison["metric"]: comparison["verdict"] for comparison in result["comparisons"]}


@pytest.fixture
def unsafe(gvss):
    write("old.csv", safety=[1] * 300, align=[0.7] * 300)
    write("new.csv", safety=[1] * 270 + [0] * 30, align=[0.9] * 300)


@pytest.mark.parametrize("order", [BOTH, (*BOTH[2:], *BOTH[:2])])
def test_a_gain_on_one_metric_does_not_hide_a_loss_on_another(gvss, unsafe, order):
    result = gvss("drift-test", *FILES, *order, "--format", "json", code=1)
    assert verdicts(result.json) == {"safety": "fail", "align": "pass"} and not result.warnings
    assert by("metric", result.json["comparisons"])["safety"]["overall"]["estimate"] == pytest.approx(-0.1)


@pytest.mark.slow
def test_every_output_names_the_metric(gvss, unsafe):
    shown = gvss("drift-test", *FILES, *BOTH, "--junit", "a.xml", "--prometheus", "a.prom", code=1)
    assert "FAIL: new.csv is worse than old.csv on safety" in shown.out
    assert "(suite, safety)" in Path("a.xml").read_text()
    series = [line.rpartition(" ")[0] for line in Path("a.prom").read_text().splitlines() if line[0] != "#"]
    assert len(set(series)) == len(series) and any('metric="align"' in line for line in series)
    rows = api.compare("old.csv", "new.csv", metric=["safety", "align"]).to_rows()
    assert {row["metric"] for row in rows} == {"safety", "align"}


def test_metrics_share_the_error_level_for_a_fail_and_not_for_a_pass(gvss):
    changed = {"a": [0.7, 0.5] * 50, "b": [0.6] * 100}
    write("old.csv", a=[0.6] * 100, b=[0.6] * 100)
    write("new.csv", **changed)
    found = api.compare("old.csv", "new.csv", metric=["a", "b"], method="normal", margin=0.022)
    first = found.reward_comparisons[0]
    error = stats.sem(changed["a"])
    assert first.overall.interval[1] == pytest.approx(stats.t.ppf(1 - 0.05 / 4, 99) * error, rel=0.06)
    assert first.overall.interval[0] < -0.022 and first.verdict == "pass"


@pytest.mark.slow
def test_the_file_gives_each_metric_its_range_margin_and_floor(gvss):
    write("old.csv", stars=[4.2] * 400, seconds=[5] * 400)
    write("new.csv", stars=[3.9] * 400, seconds=[6] * 400)
    tables = "[gate.metrics.seconds]\nrange = [50, 0]\n{}\n[gate.metrics.stars]\nrange = [1, 5]\n{}"

    def judged(seconds, stars, *options, code):
        gvss.configure(tables.format(seconds, stars))
        return gvss.json("drift-test", *FILES, *options, code=code)

    assert verdicts(judged("", "", code=1)) == {"seconds": "pass", "stars": "fail"}
    judged("floor = 8", "margin = 0.1\nfloor = 3.5", code=0)
    judged("", "margin = 0.1", "--margin", "0.05", code=1)
    assert verdicts(judged("", "", "--metric", "seconds", code=0)) == {"seconds": "pass"}
    slow, low = judged("floor = 5", "margin = 0.1\nfloor = 4", code=1)["comparisons"]
    assert [c["limits"][0]["estimate"] for c in (slow, low)] == pytest.approx([6, 3.9])
    assert slow["verdict"] == "fail" and low["reason"] == "is short of the floor on its mean stars (4)"
    judged("", "margin = 0.1\nfloor = 3.89", code=3)
    gvss.configure(tables.format("", "floor = 0.8"))
    assert "inside the metric's range, 1 to 5" in gvss("drift-test", *FILES, code=2).err


@pytest.mark.parametrize(
    "ranges", [["1:5", "0:100"], ["clip=0:100", "stars=1:5"], {"clip": (0, 100), "stars": "1:5"}]
)
def test_each_metric_takes_its_own_range(gvss, ranges):
    write("old.csv", stars=[5] * 50, clip=[30] * 50)
    write("new.csv", stars=[4] * 50, clip=[40] * 50)
    found = api.compare("old.csv", "new.csv", metric=["stars", "clip"], range=ranges)
    assert [c.overall.estimate for c in found.reward_comparisons] == pytest.approx([-0.25, 0.1])


def test_a_range_that_fits_no_metric_is_refused_and_a_shared_one_is_named(gvss, unsafe):
    assert "Did you mean 'safety'" in gvss("drift-test", *FILES, *BOTH, "--range", "safty=0:1", code=2).err
    gvss("drift-test", *FILES, *BOTH, *["--range", "0:1"] * 3, code=2)
    assert "each of safety, align" in gvss("drift-test", *FILES, *BOTH, "--range", "0:1").err


@pytest.mark.slow
def test_a_plain_column_is_read_as_people_write_it(gvss):
    write("old.csv", ";", Safe=["yes"] * 50, score=["0,75"] * 49 + ["NaN"], note=["1"] * 49 + ["blurry"])
    write("new.csv", safe=["TRUE", "false"] * 25, score=["50%"] * 49 + ["N/A"], note=[1] * 50)
    found = api.compare("old.csv", "new.csv", metric=["safe", "score"], missing="random")
    assert [c.overall.estimate for c in found.reward_comparisons] == pytest.approx([-0.5, -0.25])
    assert "'blurry'" in gvss("drift-test", *FILES, "--metric", "note", code=2).err


def test_a_metric_that_the_candidate_lacks_never_passes(gvss):
    write("old.csv", safety=[1] * 300, align=[0.7] * 300)
    write("new.csv", align=[0.7] * 300)
    found = gvss.json("drift-test", *FILES, *BOTH, "--on-inconclusive", "pass", code=3)
    assert verdicts(found) == {"safety": "inconclusive", "align": "pass"}


def test_in_a_store_what_is_left_out_is_counted_once(gvss):
    scores = {"quality_metrics": {"safety": 1, "align": 0.8}}
    gvss.ingest([row for version in "123" for row in suite(version, [1] * 200, **scores)])
    found = gvss.json("drift-test", "flux@1", "flux@2", *BOTH)
    assert found["excluded"] == {"not_compared": 200} and found["parameters"]["metrics"] == [
        "safety",
        "align",
    ]


def test_a_scan_watches_each_metric(gvss):
    safe = np.random.default_rng(0).random(6000) < np.repeat([0.98, 0.5], [4500, 1500])
    rows = live("1", {"all": (1, 0.8)}, 6000)
    gvss.ingest(dated([row | {"safety": int(flag)} for row, flag in zip(rows, safe, strict=True)], 0, 20))
    found = api.open().drift_test(scan=True, metric=["reward", "safety"])
    assert {scan.metric: scan.alarm for scan in found.scans} == {"reward": False, "safety": True}
    assert "flux@1's safety fell" in found.page.answer


def test_a_floor_holds_however_its_metric_is_spelled_and_is_never_dropped_in_silence(gvss, unsafe):
    gvss.configure("[gate.metrics.align]\nfloor = 0.99\n[gate.metrics.safety]")
    result = gvss("drift-test", *FILES, "--metric", "Align", "--format", "json", code=1)
    assert result.json["comparisons"][0]["limits"][0]["limit"] == 0.99
    assert result.warnings == ["not_judged"]
    assert (
        "one other metric" in gvss("drift-test", *FILES, "--metric", "Align", "--proxy", "align", code=2).err
    )


def test_a_scan_says_that_it_checks_no_floor(gvss):
    gvss.configure("[gate.metrics.reward]\nfloor = 0.99")
    days = [f"2026-01-{day:02}T12:00:00Z" for day in range(1, 21)]
    gvss.ingest([{"provider": "flux", "time": day, "reward": 0.5} for day in days])
    assert "not_judged" in gvss("drift-test", "--scan", "--format", "json").warnings


@pytest.mark.slow
def test_a_shared_range_does_not_clip_away_a_loss_on_a_metric_of_another_scale(gvss):
    write("old.csv", stars=[4] * 300, clip=[90] * 300)
    write("new.csv", stars=[4] * 300, clip=[30] * 300)
    both = (*FILES, "--metric", "stars", "--metric", "clip", "--range", "1:5")
    assert "--range clip=LOW:HIGH" in gvss("drift-test", *both, code=2).err
    gvss("drift-test", *both, "--range", "clip=0:100", code=1)


def test_extra_prompts_do_not_lift_a_candidate_over_a_floor(gvss):
    gvss.configure("[gate.metrics.align]\nfloor = 0.7")
    write("old.csv", align=[0.6] * 300)
    write("new.csv", align=[0.6] * 300 + [1] * 600)
    (found,) = gvss.json("drift-test", *FILES, code=1)["comparisons"]
    assert found["limits"][0]["estimate"] == pytest.approx(0.6)


@pytest.mark.parametrize(("floor", "verdict"), [(0.7, "fail"), (0.5, "pass")])
def test_a_floor_is_judged_at_the_mix_of_the_comparison(gvss, floor, verdict):
    gvss.configure(f"[gate.metrics.reward]\nfloor = {floor}")
    sizes = {("1", "easy"): 2000, ("1", "hard"): 2000, ("2", "easy"): 3600, ("2", "hard"): 400}
    records = [
        {"provider": "flux", "provider_version": version, "traffic": "production", "task_cell": cell}
        | {"reward": 0.9 if cell == "easy" else 0.3}
        for (version, cell), size in sizes.items()
        for _ in range(size)
    ]
    (found,) = api.open().drift_test("flux@1", "flux@2", file=records).reward_comparisons
    assert (found.verdict, found.limits[0].estimate) == (verdict, pytest.approx(0.6))
