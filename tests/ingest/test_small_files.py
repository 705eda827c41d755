"""Small files are converted together, and each gives what it would alone."""

import json

import pytest

from gvss_cli.ingest import staging
from tests.store.helpers import column, fates, requests, rows, saved

LOGS = {
    "jsonl": lambda number: "".join(json.dumps(row) + "\n" for row in requests([2 * number, 2 * number + 1])),
    "json": lambda number: json.dumps(requests([2 * number, 2 * number + 1])),
    "csv": lambda number: f"id,provider\nr{2 * number},a\nr{2 * number + 1},a\n",
}


@pytest.mark.parametrize("form", LOGS)
def test_many_small_files_take_one_conversion_and_stay_separate_sources(gvss, monkeypatch, form):
    calls, convert = [], staging.convert
    monkeypatch.setattr(staging, "convert", lambda *given: calls.append(1) or convert(*given))
    for number in range(40):
        saved(f"logs/{number}.{form}", LOGS[form](number))
    assert [file["added"] for file in gvss.json("ingest", "logs")["files"]] == [2] * 40
    assert (len(calls), column("id")) == (1, [f"r{number}" for number in range(80)])
    gvss("ingest", f"logs/7.{form}", saved(f"new.{form}", LOGS[form](40)), code=0)
    gvss("retract", 1, code=0)
    assert column("id") == ["r14", "r15", "r80", "r81"]


def test_faults_among_small_files_name_their_own_file_and_line(gvss):
    last = {3: {"reward": 7}, 11: {"reward": "nan"}, 17: {"id": "r0"}}
    for number in range(20):
        gvss.write([*requests([number]), {"provider": "a"} | last.get(number, {})], f"{number}.jsonl")
    result = gvss.json("ingest", "*.jsonl", "--quarantine")
    assert fates(result) == (38, 0, 2, 0)
    assert rows("SELECT file, line, field FROM quarantine") == [
        ("3.jsonl", 2, "reward"),
        ("17.jsonl", 2, "id"),
    ]
    assert result["warnings"][0]["message"].startswith("11.jsonl: 1 reward is NaN")
    gvss.write([{"model": "a"}], "5.jsonl")
    error = gvss("ingest", "*.jsonl", "--quarantine", "--store", "other", code=4).err
    assert "5.jsonl: no column gives 'provider'" in error


def test_one_sheets_locale_is_not_anothers(gvss):
    sheets = ["a;0,5\na;1.200\n", "b;0.5\nb;1.200\n"]
    gvss("ingest", *(saved(f"{n}.csv", "provider;cost\n" + text) for n, text in enumerate(sheets)), code=0)
    assert column("cost") == [0.5, 1200, 0.5, 1.2]
    dates = (saved(f"{day}.csv", f"provider,time\na,{day}/04/2026\n") for day in ("13", "03"))
    assert "03.csv, line 2" in gvss("ingest", *dates, code=4).err
