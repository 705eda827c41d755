"""Values are read as they were meant, or refused with the file, line, field and fix."""

import json
import subprocess
import sys
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gvss_cli.ingest.readers import stream
from tests.store.helpers import STORE, column, fates, file_bytes, rows, saved

GOOD = '{"provider": "flux", "propensity": 0.5, "reward": 1}'
NOON = datetime(2026, 3, 1, 12)

BAD_LINES = [
    ('{"provider": "a", "propensity": 0}', "propensity", "unrounded"),
    ('{"provider": "a", "propensity": 1.5}', "propensity", "(0, 1]"),
    ('{"provider": "a", "propensity": 25}', "propensity", "percentage"),
    ('{"provider": "a", "rating_probability": 0}', "rating_probability", "above 0"),
    ('{"provider": "a", "reward": Infinity}', "reward", "Leave it empty"),
    ('{"provider": "a", "cost": "inf"}', "cost", "finite"),
    ('{"provider": "a", "cost": "1_0"}', "cost", "not a number"),
    ('{"provider": "a", "latency": -1}', "latency", "below 0"),
    ('{"provider": "a", "reward": 7}', "reward", "--reward-scale"),
    ('{"provider": "a", "reward": "good"}', "reward", "--recode"),
    ('{"provider": "a", "latency": "01:30"}', "latency", "not a duration"),
    ('{"provider": "a", "latency": "1,200ms"}', "latency", "not a duration"),
    ('{"provider": "a", "time": 2026}', "time", "no log is that old"),
    ('{"provider": "a", "time": "1970-01-01T00:00:00Z"}', "time", "no log is that old"),
    ('{"provider": "a", "time": "2026-06-01 12:00:00 BST"}', "time", "several time zones"),
    ('{"provider": "a", "attempt": 0}', "attempt", "Count from 1"),
    ('{"provider": "a", "attempt": 1.5}', "attempt", "whole number"),
    ('{"provider": "a", "accepted": "maybe"}', "accepted", "true or false"),
    ('{"provider": "a", "traffic": "prod"}', "traffic", "production, calibration, suite"),
    ('{"provider": "a", "time": "26-01-02 noon"}', "time", "ISO 8601"),
    ('{"provider": "a", "time": "2026-02-30"}', "time", "ISO 8601"),
    ('{"provider": "a", "time": "03/04/2026"}', "time", "--dates"),
    ('{"provider": " "}', "provider", "missing"),
    ('{"provider": {"name": "a"}}', "provider", "--map"),
    ('{"provider": "a", "provider_selected": "b"}', "provider", "two columns"),
    ('{"provider": "a", "task_context": 3}', "task_context", "not an object"),
    ('{"provider": "a", "quality_metrics": [1]}', "quality_metrics", "not an object"),
    ('{"provider": "a", "quality_metrics": {"clip": "high"}}', "quality_metrics.clip", "not a number"),
    ('{"provider": "a", "probabilities": {"a": 0.8, "b": 0.5}}', "probabilities", "sums to 1.3"),
    ('{"provider": "a", "probabilities": {"a": 0.8}}', "probabilities", "left out"),
    ('{"provider": "a", "probabilities": {"a": 75, "b": 25}}', "probabilities", "percentages"),
    ('{"provider": "a", "probabilities": {"a": 1.2, "b": -0.2}}', "probabilities", "negative"),
    ('{"provider": "a", "probabilities": {"b": 1}}', "probabilities", "no chance to a"),
    ('{"provider": "a", "probabilities": [0.5, 0.5]}', "probabilities", "not an object"),
    (
        '{"provider": "a", "propensity": 0.5, "probabilities": {"a": 0.8, "b": 0.2}}',
        "probabilities",
        "same draw",
    ),
    ('{"action": "look", "report": "pass", "failure_label": "ok"}', "label_source", "--set label_source="),
    ('{"action": "look", "report": "pass", "label_source": "gut"}', "label_source", "adjudication"),
    ('{"action": "look", "label_source": "human"}', "report", "next_label"),
    ('{"provider": "a", "reward": 0.', None, "not valid JSON"),
    ('{"provider": "a", "provider": "b"}', None, "comes twice"),
    ("[1, 2]", None, "not a record"),
]


def test_each_bad_row_is_quarantined_with_its_line_field_fix_and_text(gvss):
    saved("log.jsonl", "\n".join([GOOD, "", *(line for line, _, _ in BAD_LINES), GOOD, ""]))
    assert fates(gvss.json("ingest", "log.jsonl", "--quarantine")) == (2, 0, len(BAD_LINES), 0)
    kept = rows("SELECT file, line, field, text, reason FROM quarantine ORDER BY line")
    for number, ((text, field, fix), row) in enumerate(zip(BAD_LINES, kept, strict=True), 3):
        assert row[:4] == ("log.jsonl", number, field, text)
        assert fix in row[4], text


@pytest.mark.slow
def test_bad_rows_add_nothing_and_the_first_are_listed_with_the_total(gvss):
    gvss.ingest([{"provider": "flux"}])
    before = file_bytes()
    saved("log.jsonl", "\n".join([GOOD, *(line for line, _, _ in BAD_LINES), ""]))
    result = gvss("ingest", gvss.write([{"provider": "sdxl"}]), "log.jsonl", "--format", "json", code=4)
    assert f"{len(BAD_LINES)} bad rows" in result.err
    assert "log.jsonl, line 3: propensity '1.5' is above 1" in result.err
    assert [row["line"] for row in result.json["error"]["rows"]] == list(range(2, 12))
    assert file_bytes() == before


def test_a_refused_first_ingest_creates_no_store(gvss):
    gvss("ingest", gvss.write([{"provider": "a", "reward": 7}]), code=4)
    assert not STORE.exists()


def test_numbers_are_read_from_text(gvss):
    written = [0.25, "0.25", " 0.25 ", "25%", "2.5e-1", "0,25", "n/a", "", None]
    gvss.ingest([{"provider": "a", "propensity": value, "cost": "$1,234.50"} for value in written])
    assert column("propensity") == [0.25] * 6 + [None] * 3
    assert set(column("cost")) == {1234.5}


@pytest.mark.slow
def test_every_spelling_of_a_time_is_the_same_instant_in_any_time_zone(gvss, monkeypatch):
    unix = 1772366400
    times = [unix, unix * 1000, unix * 10**6, unix * 10**9, str(unix), float(unix), "2026-03-01T12:00:00Z"]
    times += [
        "2026-03-01 12:00",
        "2026-03-01T14:00:00+02:00",
        "2026-03-01T12:00:00.0000000",
        "1 Mar 2026 12:00",
    ]
    times += ["2026-03-01 14:00:00,000 +0200", "20260301T120000Z", "Sun, 01 Mar 2026 12:00:00 GMT"]
    times += ["2026-03-01 12:00:00+00", "2026-03-01 04:00:00.000 -0800", "2026-03-01 12:00:00.000 Z"]
    times += [
        "2026-03-01 12:00:00 UTC",
        "1.7723664E9",
        '"2026-03-01T12:00:00.000Z"',
        "2026-03-01 12:00:00 +0000 UTC",
    ]
    times += ["Sun, 01 Mar 2026 04:00:00 -0800", "2026-03-01T13:00:00+01:00[Europe/Paris]"]
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    path = gvss.write([{"provider": "a", "time": time} for time in times])
    subprocess.run([sys.executable, "-m", "gvss_cli", "ingest", path], check=True, capture_output=True)
    assert column("time") == [NOON] * len(times)


def test_identifiers_stay_as_they_were_written(gvss):
    lines = [
        f'{{"provider": "a", "provider_version": {v}, "sampler": {v}}}\n' for v in ("1.10", "1.1", '"1.9"', 2)
    ]
    saved("a.jsonl", "".join(lines))
    saved("b.csv", "provider,provider_version,prompt_id\na,1.10,007\n")
    gvss("ingest", "a.jsonl", "b.csv", code=0)
    saved("c.json", '[{"provider": "a", "model": {"v": 1.20}}]')
    gvss("ingest", "c.json", "--map", "provider_version=model.v", code=0)
    assert column("provider_version") == ["1.10", "1.1", "1.9", "2", "1.10", "1.20"]
    assert column("_extra['sampler']")[0] == "1.10"
    assert column("prompt_id")[4] == "007"


def test_a_version_that_parquet_holds_as_a_float_is_refused(gvss):
    pq.write_table(pa.table({"provider": ["a"], "provider_version": [1.1]}), "a.parquet")
    assert "Export the column as text" in gvss("ingest", "a.parquet", code=4).err


def test_parquet_types_are_read_as_their_values(gvss):
    table = {
        "provider": pa.array(["a"]).dictionary_encode(),
        "prompt_id": [3.0],
        "reward": pa.array([0.1], pa.float32()),
        "time": pa.array([1772366400 * 10**9], pa.timestamp("ns", "Asia/Tokyo")),
        "accepted": [True],
        "quality_metrics": [{"clip": 0.5}],
    }
    pq.write_table(pa.table(table), "a.parquet")
    gvss("ingest", "a.parquet", code=0)
    assert rows(f"SELECT {', '.join(table)} FROM routing") == [("a", "3", 0.1, NOON, True, {"clip": 0.5})]


@pytest.mark.parametrize("block_bytes", [stream.BLOCK_BYTES, 1 << 20])
def test_a_field_that_first_appears_on_line_200_000_is_kept(gvss, monkeypatch, block_bytes):
    monkeypatch.setattr(stream, "BLOCK_BYTES", block_bytes)
    saved("log.jsonl", '{"provider": "a"}\n' * 199_999 + '{"provider": "a", "cost": 2, "region": "eu"}\n')
    gvss("ingest", "log.jsonl", code=0)
    assert rows("SELECT _seq, cost, _extra FROM routing WHERE cost > 0") == [(199_999, 2, {"region": "eu"})]


def test_probabilities_have_one_form_and_fill_in_the_propensity(gvss):
    record = {"provider": "flux", "provider_version": "1.1"}
    gvss.ingest(
        [
            record | {"probabilities": {"sdxl": 0.25, "flux@1.1": "0.75"}},
            record
            | {"probabilities.flux@1.1": 0.75, "probabilities.sdxl": 0.25, "selection_probability": 0.75},
            record | {"probabilities": {"flux": 0.33, "b": 0.33, "c": 0.33}, "propensity": 1 / 3},
        ]
    )
    assert column("propensity") == [0.75, 0.75, 1 / 3]
    assert column("probabilities")[:2] == ['{"flux@1.1":0.75,"sdxl":0.25}'] * 2


def test_defaults_and_the_derived_reward(gvss):
    fields = [
        {"failure_status": "timeout"},
        {"failure_status": "OK", "final_acceptance": "yes"},
        {"accepted": 0},
        {},
    ]
    gvss.ingest([{"provider": "a"} | more for more in [*fields, {"reward": 0.5, "accepted": True}]])
    assert column("reward") == [0, 1, 0, None, 0.5]
    assert column("failure_status") == ["timeout", None, None, None, None]
    assert rows("SELECT DISTINCT task_cell, traffic, attempt FROM routing") == [("all", "production", None)]


def test_one_file_may_hold_every_kind(gvss):
    injection = {"action": "look", "report": 1, "failure_label": "ok", "provider": "a"}
    result = gvss.ingest(
        [
            {"routing_id": "r", "reward": 1},
            injection | {"label_source": "injection"},
            injection | {"label_source": "Human"},
            {"id": "r", "provider": "a", "cost": 1, "accepted": False},
        ]
    )
    assert result["added_by_kind"] == {"routing": 1, "injection": 2, "outcome": 1}
    assert column("synthetic_or_real", "injection") == ["synthetic", "real"]
    assert column("report", "injection") == ["1", "1"]


def test_any_text_can_be_a_name_or_a_value(gvss):
    text = "a'b\"; -- {} %s [x]/~1.* \\ é v0_"
    gvss.ingest([{"provider": text, text: text, "quality_metrics": {text: 1}}], "--set", f"task_cell={text}")
    row = gvss.json("sql", "FROM routing", "--where", f"{text}={text}")["rows"][0]
    assert (row["provider"], row["task_cell"], row[text], row["quality_metrics"]) == (
        text,
        text,
        text,
        {text: 1},
    )


@pytest.mark.parametrize(
    ("name", "content", "limit"),
    [
        ("deep.jsonl", '{"provider": "a", "x": ' + "[" * 100_000 + "]" * 100_000 + "}\n", "64 levels"),
        ("deep.json", "[" + '{"a":' * 100_000, "64 levels"),
        ("deep.csv", "provider,task_context\na," + "[" * 100 + "]" * 100 + "\n", "64 levels"),
        (
            "wide.jsonl",
            "".join(json.dumps({"provider": "a", f"k{i}": 1}) + "\n" for i in range(2001)),
            "2,000",
        ),
        ("wide.csv", "provider," + ",".join(f"k{i}" for i in range(2001)) + "\n", "2,000"),
        ("cells.csv", "provider,task_cell\n" + "".join(f"a,a cat {i}\n" for i in range(10_001)), "task_cell"),
        ("providers.csv", "provider\n" + "".join(f"p{i}\n" for i in range(10_001)), "10,000"),
    ],
    ids=lambda value: value[:14],
)
def test_input_past_a_limit_is_refused_by_name(gvss, name, content, limit):
    error = gvss.json("ingest", saved(name, content), "--quarantine", code=4)["error"]
    assert error["code"] == "limit_exceeded"
    assert limit in error["message"]


def test_a_line_past_the_limit_is_refused(gvss):
    path = saved("long.jsonl", GOOD + '\n{"provider": "' + "a" * (65 << 20) + '"}\n')
    assert "line 2: the record is longer than the limit of 64 MB" in gvss("ingest", path, code=4).err


def test_the_limit_on_cells_counts_the_whole_store(gvss):
    for start, code in ((0, 0), (6000, 4)):
        cells = "".join(f"a,c{start + i}\n" for i in range(6000))
        gvss("ingest", saved(f"{start}.csv", "provider,task_cell\n" + cells), code=code)


def test_a_placeholder_for_no_value_is_neither_a_failure_nor_a_state(gvss):
    gvss.ingest(
        [{"provider": "a", "failure_status": none} for none in (float("nan"), "NA", "-", "no", {}, 201)]
    )
    assert column("reward") == [None] * 6
    step = {"action": "evaluate", "report": "pass"}
    gvss.ingest([step | {"failure_label": "NA", "next_label": float("nan"), "label_source": "n/a"}])
    assert rows("SELECT failure_label, next_label, label_source FROM injection") == [(None, None, None)]


def test_a_time_in_fourteen_digits_is_a_date_and_not_milliseconds(gvss):
    gvss.ingest([{"provider": "a", "time": 20260301123000}])
    assert column("time") == [datetime(2026, 3, 1, 12, 30)]


def test_quarantined_rows_break_the_quiet_once_and_say_how_to_come_back(gvss):
    path = gvss.write([{"provider": "a", "time": "03/04/2026"}])
    assert "1 quarantined" in gvss("ingest", path, "--quarantine", "--quiet", code=0).out
    assert gvss("ingest", path, "--quarantine", "--quiet", code=0).out == ""
    assert "gvss retract" in gvss("ingest", path, "--dates", "dmy", code=0).out


def test_providers_that_differ_only_in_case_are_pointed_out(gvss):
    gvss.ingest([{"provider": "flux"}])
    assert [w["code"] for w in gvss.ingest([{"provider": "Flux"}])["warnings"]] == ["names_differ_in_case"]
    assert gvss.ingest([{"provider": "sdxl"}])["warnings"] == []


@pytest.mark.parametrize(
    ("line", "extra", "bad"),
    [
        ('{"provider": "a", "0": "x", "more": 1}', {"0": "x", "more": "1"}, 0),
        ('{"provider": "a\\u002c", "more": 1}', {"more": "1"}, 0),
        ('{"more": 1, "provider": "a"}', {"more": "1"}, 0),
        ('{"provider": "a", "provider": "b"}', None, 1),
        ('["a"]', None, 1),
        ("7", None, 1),
    ],
)
@pytest.mark.parametrize("first", ['{"provider": "a,b"}', '{"provider": "a", "0": "x"}'])
def test_a_line_unlike_the_first_is_read_for_itself(gvss, first, line, extra, bad):
    result = gvss.json("ingest", saved("log.jsonl", f"{first}\n{line}\n"), "--quarantine")
    assert fates(result) == (2 - bad, 0, bad, 0) and all(row["field"] is None for row in result["bad_rows"])
    assert column("_extra")[1:] == ([] if bad else [extra])


def test_a_percentage_is_not_scaled_twice(gvss):
    sheet = saved("a.csv", "provider,reward\na,85%\na,40\n")
    assert "needs no scale" in gvss("ingest", sheet, "--reward-scale", "0:50", code=4).err
    gvss("ingest", sheet, "--reward-scale", "0:100", code=0)
    assert column("reward") == [0.85, 0.4]


@pytest.mark.parametrize("time", ['"20260301"', "20260301", "202603011200"])
def test_a_packed_date_is_not_taken_for_unix_time(gvss, time):
    log = saved("a.jsonl", f'{{"provider": "a", "time": {time}}}\n')
    assert "a date saved as a number" in gvss("ingest", log, code=4).err


@pytest.mark.parametrize(
    "text",
    [
        "provider,reward\na,1\na,0\nprovider,reward,cost\nb,1,0.1\n",
        "a,1\nb,0\nc,1\nprovider,reward\nz,1\n",
    ],
    ids=["two exports joined", "sorted with its header"],
)
def test_records_above_the_header_are_not_skipped_as_a_title(gvss, text):
    assert "a table above it, from line 1" in gvss("ingest", saved("a.csv", text), code=4).err


def test_a_title_block_above_the_header_is_skipped(gvss):
    gvss("ingest", saved("a.csv", "Provider,flux\nRun,3\nOwner,qa\n\nprovider,reward\na,1\n"), code=0)
    assert column("reward") == [1]


def test_two_numbers_in_a_cell_are_not_joined_into_one(gvss):
    good = {"1 234": 1234, "1\u202f234,567": 1234.567, "$ 1'234.5": 1234.5, "+$5": 5, "12 €": 12, "5 %": 0.05}
    bad = ["1 2", "1$5", "3 4 5", "0.5 1", "10% 20%"]
    gvss.ingest(({"provider": "a", "cost": cost} for cost in [*good, *bad]), "--quarantine")
    assert column("cost") == list(good.values())
