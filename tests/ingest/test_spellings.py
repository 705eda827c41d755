"""What databases, data frames and harnesses write, and what ingest says that it assumed."""

import json
import unicodedata
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gvss as api
from gvss_cli.core.times import iso, now
from tests.ingest.test_shapes import workbook
from tests.store.helpers import column, rows, saved


def warned(gvss, *arguments):
    return {notice["code"]: notice["message"] for notice in gvss.json("ingest", *arguments)["warnings"]}


def test_a_marker_for_no_value_is_blank_in_every_field(gvss):
    fields = (
        "id time task_cell task_context prompt_id provider_version reward failure_status accepted routing_id"
    )
    names = [*fields.split(), "quality_metrics.clip", "region"]
    markers = ["\\N", "\\\\N", "NULL", "null", "<NA>", "NaT", "#N/A"]
    lines = [",".join(["provider", *names]), *(",".join(["a", *[marker] * len(names)]) for marker in markers)]
    gvss("ingest", saved("a.csv", "\n".join(lines) + "\n"), code=0)
    shown = ", ".join(fields.split()[:-1])
    assert (
        rows(f"SELECT {shown}, quality_metrics, _extra FROM routing")
        == [(None, None, "all", *[None] * 8)] * 7
    )


def test_a_word_that_may_be_a_name_is_blank_only_as_a_version_or_an_id(gvss):
    words = ["None", "NA", "-", "null"]
    gvss.ingest(
        [{"provider": "a", "id": w, "model": {"v": w}, "task_cell": w} for w in words],
        "--map",
        "provider_version=model.v",
    )
    gvss.ingest([{"provider": "a", "provider_version": float("nan"), "time": "0000-00-00 00:00:00"}])
    assert rows("SELECT id, provider_version, task_cell FROM routing") == [
        (None, None, w) for w in [*words, "all"]
    ]


def test_true_and_false_in_any_spelling_are_scores(gvss):
    pairs = [(True, False), ("yes", "No"), ("PASS", "fail"), ("t", "f"), ("True", "False"), ("\x01", "\x00")]
    words = [word for pair in pairs for word in pair]
    gvss.ingest(
        [{"provider": "a", "reward": w, "accepted": w, "quality_metrics": {"safe": w}} for w in words]
    )
    assert (
        rows("SELECT reward, accepted, quality_metrics['safe'] FROM routing")
        == [(1, True, 1), (0, False, 0)] * 6
    )
    path = gvss.write([{"provider": "a", "reward": "yes"}])
    assert "no place on a scale" in gvss("ingest", path, "--reward-scale", "1:5", code=4).err


def test_grades_are_named_and_can_be_recoded(gvss):
    path = gvss.write([{"provider": "a", "grade": grade} for grade in ["C"] * 12 + ["I", "P"]])
    error = gvss("ingest", path, "--map", "reward=grade", code=4).err
    assert "--recode reward=C:NUMBER --recode reward=I:NUMBER --recode reward=P:NUMBER" in error
    recodes = ["--recode", "reward=C:1", "--recode", "reward=I:0", "--recode", "reward=P:"]
    assert warned(gvss, path, "--map", "reward=grade", *recodes) == {}
    assert column("reward")[-3:] == [1, 0, None]


def test_recoding_happens_at_once_and_in_any_field(gvss):
    frame = pd.DataFrame(
        {"provider": ["a:1", "b", "c"], "reward": [-1.0, None, 1], "safe": [True, False, True]}
    )
    codes = {
        "provider": ["a:1:b", "b:a"],
        "Reward": {-1: None, None: 0},
        "safe": {True: "y"},
        "nothing": "a:b",
    }
    result = api.open(".gvss").ingest(frame, recode=codes)
    assert rows("SELECT provider, reward, _extra['safe'] FROM routing") == [
        ("b", None, "y"),
        ("a", 0, "false"),
        ("c", 1, "y"),
    ]
    assert "no record has a field 'nothing'" in result.warnings[0].message
    assert "FIELD=FROM:TO" in gvss("ingest", "-", "--recode", "reward=C", code=2).err


def test_a_latency_is_read_in_its_unit(gvss):
    written = [
        "90500ms",
        "90.5s",
        "90,5 sec",
        "00:01:30.5",
        "0 days 00:01:30.500000",
        "PT1M30.5S",
        "1m30.5s",
        90.5,
    ]
    gvss.ingest([{"provider": "a", "latency": value} for value in written])
    delay = timedelta(seconds=90.5)
    pd.DataFrame({"provider": ["a"], "latency": [delay]}).to_parquet("a.parquet")
    gvss("ingest", "a.parquet", workbook(Data=[["provider", "latency"], ["a", delay]]), code=0)
    names = {
        "latency_ms": 90500,
        "Duration (ms)": "90.5s",
        "elapsedNanos": 905e8,
        "latency_us_east": 90.5,
        "min": 90.5,
    }
    for name, value in names.items():
        gvss.ingest([{"provider": "a", name: value}], "--map", f"latency={name}")
    assert column("latency") == [90.5] * 15


def test_a_dict_that_pandas_printed_is_an_object(gvss):
    cells = {"task_context": {"size": 1024, "hd": True, "style": "it's"}, "meta": {"cost": 2}}
    cells["quality_metrics"] = {"clip": np.float64(0.5), "safe": float("nan")}
    pd.DataFrame([{"provider": "a"} | cells]).to_csv("a.csv", index=False)
    gvss("ingest", "a.csv", "--map", "cost=meta.cost", code=0)
    ((context, metrics, cost),) = rows("SELECT task_context, quality_metrics, cost FROM routing")
    assert (json.loads(context), metrics, cost) == (cells["task_context"], {"clip": 0.5}, 2)


def test_a_reward_of_nan_is_unknown_and_counted(gvss):
    path = gvss.write([{"provider": "a", "reward": value} for value in (0.5, float("nan"), "nan", None)])
    assert "2 rewards are NaN" in warned(gvss, path)["nan_rewards"]
    assert column("reward") == [0.5, None, None, None]


def test_a_name_in_two_unicode_forms_is_one(gvss):
    names = [unicodedata.normalize(form, "café") for form in ("NFC", "NFD")]
    gvss.ingest(
        [
            dict.fromkeys(["provider", "task_cell", "region"], name)
            | {"task_context": {name: name}, "quality_metrics": {name: 1}, "probabilities": {name: 1}}
            for name in names
        ]
    )
    found = rows(
        "SELECT provider, task_cell, task_context, quality_metrics, probabilities, _extra FROM routing"
    )
    assert found[0] == found[1]
    assert found[0][:2] == (names[0], names[0])


def test_cells_that_differ_only_in_case_are_pointed_out(gvss):
    gvss.ingest([{"provider": "a", "task_cell": "text"}])
    path = gvss.write([{"provider": "a", "task_cell": "Text"}])
    assert "--recode task_cell=Text:text" in warned(gvss, path, "--dry-run")["names_differ_in_case"]
    assert warned(gvss, path, "--recode", "task_cell=Text:text") == {}


def test_the_words_counted_as_failures_are_listed_and_the_doubtful_ones_warned_of(gvss):
    path = gvss.write(
        [{"provider": "a", "failure_status": w} for w in ["stop", "f", "timeout", "Ready", "Ready"]]
    )
    result = gvss("ingest", path, "--dry-run", code=0)
    assert "Counted as failures: Ready (2), timeout (1)." in result.out
    assert "'Ready' (2) were counted" in result.err
    assert "--recode failure_status=Ready:ok" in result.err
    result = gvss.json("ingest", path, "--recode", "failure_status=Ready:ok")
    assert (result["failure_words"], result["warnings"]) == ({"timeout": 1}, [])


@pytest.mark.parametrize(
    ("text", "options", "label"),
    [
        ("reward,provider\n1,a\n1,Total\n", [], "Total"),
        (",provider,reward\n,a,1\nGrand Total:,a,1\n", [], "Grand Total:"),
        ("n,Prompt,x,y\n1,a total eclipse,0,1\n,AVERAGE,0,1\n", ["--wide", "x", "--wide", "y"], "AVERAGE"),
    ],
)
def test_a_row_that_looks_like_a_total_is_named(gvss, text, options, label):
    assert (
        f"a.csv: line 3 ('{label}') looks like" in warned(gvss, saved("a.csv", text), *options)["total_row"]
    )


def test_two_files_that_are_compared_get_the_same_warnings(gvss):
    path = saved("a.csv", "prompt_id,reward\n1,0\n2,1\nMean,0.5\n")
    other = saved("b.csv", "prompt_id,reward\n1,NaN\n2,1\n")
    result = gvss("drift-test", "--baseline", path, "--candidate", other, "--format", "json")
    assert {"total_row", "nan_rewards"} <= set(result.warnings)


def test_times_in_the_future_or_far_from_the_rest_are_named(gvss):
    def log(*ages):
        return gvss.write([{"provider": "a", "time": iso(now() - timedelta(days=age))} for age in ages])

    found = warned(gvss, log(*range(10), 365, -20_000))
    assert "1 record is dated far from the rest" in found["stray_times"]
    assert "line 11 has" in found["stray_times"]
    assert "line 12 has" in found["future_times"]
    assert warned(gvss, log(*range(0, 400, 7))) == warned(gvss, log(*[0] * 10, *[200] * 5)) == {}


def test_a_bandits_table_is_told_where_its_provider_is(gvss):
    path = saved("a.csv", "action,reward,propensity\nflux,1,0.5\n")
    assert "--map provider=action" in gvss("ingest", path, code=4).err
    assert gvss.json("ingest", path, "--map", "provider=action")["added_by_kind"]["routing"] == 1


@pytest.mark.parametrize(
    ("mark", "written"), [(",", ["1.200 ms", "1,200 s", "PT1.200S"]), (".", ["1,200 ms", "1.200 s"])]
)
def test_a_latency_with_a_unit_follows_the_decimal_mark(gvss, mark, written):
    Path("a.csv").write_text("provider;cost;latency\n" + "".join(f"a;0{mark}5;{text}\n" for text in written))
    gvss("ingest", "a.csv", *["--decimal", "point"] * (mark == "."), code=0)
    assert rows("SELECT latency FROM routing") == [(1.2,)] * len(written)
