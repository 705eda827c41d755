"""Ingesting twice adds nothing, and nothing new is ever mistaken for a repeat."""

import gzip
import os
from pathlib import Path

import pytest

from tests.store.helpers import appended, column, fates, requests, rows, saved

LINE = '{"provider": "a", "reward": 1}\n'


def test_the_same_id_and_content_is_a_duplicate_in_any_format(gvss):
    assert fates(gvss.ingest(requests([0, 1, 0], region="eu"))) == (2, 1, 0, 0)
    sheet = saved("a.csv", "region,reward,provider,id,task_cell\neu,0.250,flux,r1,all\neu,0.5,flux,r2,\n")
    assert fates(gvss.json("ingest", sheet)) == (1, 1, 0, 0)
    assert rows("SELECT id, _seq FROM routing ORDER BY _seq") == [("r0", 0), ("r1", 1), ("r2", 2)]


def test_the_same_id_with_other_content_is_a_bad_row(gvss):
    gvss.ingest(requests([0]))
    path = gvss.write([*requests([1]), *requests([0], cost=2), *requests([1], region="eu")])
    error = gvss("ingest", path, code=4).err
    assert "line 2: id 'r0' came before with another cost" in error
    assert "line 3: id 'r1' came before with another extra field" in error
    assert fates(gvss.json("ingest", path, "--quarantine")) == (1, 0, 2, 0)
    assert column("cost") == [None, None]
    assert '"cost":2' in column("text", "quarantine")[0]
    assert gvss.json("ingest", path)["skipped_reasons"] == {"quarantined_before": 2}


def test_equal_rows_without_ids_are_separate_events_but_equal_files_are_one_source(gvss):
    first, copy = saved("a.jsonl", LINE * 3), saved("b.jsonl.gz", gzip.compress(LINE.encode() * 3))
    assert fates(gvss.json("ingest", first, copy)) == (3, 3, 0, 0)
    again = gvss.json("ingest", copy)
    assert (fates(again), again["commit"], again["committed"]) == ((0, 3, 0, 0), 1, False)


def test_the_same_bytes_with_another_mapping_are_new_with_a_warning(gvss):
    gvss("ingest", saved("a.jsonl", LINE), code=0)
    result = gvss("ingest", "a.jsonl", "--set", "task_cell=x", "--format", "json", code=0)
    assert (result.json["added"], result.warnings) == (1, ["mapping_changed"])


def test_a_grown_log_adds_only_the_rest_and_keeps_its_line_numbers(gvss):
    for name, header, line, bad in (
        ("a.jsonl", "", LINE, LINE.replace("1", "7")),
        ("a.csv", "provider,reward\n", "a,1\n", "a,7\n"),
    ):
        gvss("ingest", saved(name, header + line * 2), code=0)
        appended(name, line * 3)
        assert fates(gvss.json("ingest", name)) == (3, 2, 0, 0)
        appended(name, bad)
        assert f"line {6 + bool(header)}:" in gvss("ingest", name, code=4).err


@pytest.mark.parametrize("lines", [1, 100])
def test_a_rotated_log_is_recognised_however_short(gvss, lines):
    gvss("ingest", saved("app.log", LINE * lines), code=0)
    appended("app.log", LINE * 5)
    Path("app.log").rename("app.log.1")
    result = gvss(
        "ingest", saved("app.log", LINE.replace("a", "b", 1)), "app.log.1", "--format", "json", code=0
    )
    assert (fates(result.json), result.warnings) == ((6, lines, 0, 0), [])


def test_another_file_that_happens_to_begin_alike_is_all_new(gvss):
    gvss("ingest", saved("monday.jsonl", LINE * 99), code=0)
    assert fates(gvss.json("ingest", saved("monday-2.jsonl", LINE * 100))) == (100, 0, 0, 0)
    gvss("retract", 2, code=0)
    Path("monday.jsonl").unlink()
    assert fates(gvss.json("ingest", saved("tuesday.jsonl", LINE * 101))) == (101, 0, 0, 0)


def test_dated_rows_are_recognised_under_any_name(gvss):
    lines = [f"2026-03-01T12:00:0{second}Z,a\n" for second in range(4)]
    gvss("ingest", saved("live.csv", "time,provider\n" + "".join(lines[:3])), code=0)
    assert fates(gvss.json("ingest", saved("copy.csv", "time,provider\n" + "".join(lines)))) == (1, 3, 0, 0)


def test_a_shorter_copy_of_a_stored_log_breaks_the_quiet(gvss):
    gvss("ingest", saved("app.log", LINE * 300), code=0)
    assert "now there twice" in gvss("ingest", saved("old.log", LINE * 200), "--quiet", code=0).err


def test_a_sheet_that_was_edited_is_added_again_with_a_warning(gvss):
    gvss("ingest", saved("a.csv", "provider,reward\na,1\nb,1\n"), code=0)
    result = gvss("ingest", saved("a.csv", "provider,reward\na,0\nb,1\n"), "--format", "json", code=0)
    assert (result.json["added"], result.warnings) == (2, ["source_changed"])


def test_a_last_line_that_is_being_written_waits_for_the_next_ingest(gvss):
    result = gvss.json("ingest", saved("a.jsonl", LINE + LINE[:20]))
    assert (fates(result), result["skipped_reasons"]) == ((1, 0, 0, 1), {"unfinished_last_line": 1})
    appended("a.jsonl", LINE[20:])
    assert fates(gvss.json("ingest", "a.jsonl")) == (1, 1, 0, 0)


def test_a_number_cut_short_is_replaced_when_its_line_is_finished(gvss):
    gvss("ingest", saved("a.csv", "id,provider,reward\n1,a,0.5\n2,a,0.8"), code=0)
    appended("a.csv", "5\n3,a,1\n")
    assert fates(gvss.json("ingest", "a.csv", "--dry-run")) == (2, 1, 0, 0)
    assert column("reward") == [0.5, 0.8]
    assert gvss("ingest", "a.csv", "--format", "json", code=0).warnings == ["half_written_line"]
    assert column("reward") == [0.5, 0.85, 1]
    assert gvss.json("retract", 1, 3)["removed"] == 3


def test_a_growing_sheet_gives_only_lines_that_have_ended(gvss):
    assert fates(gvss.json("ingest", saved("a.csv", "provider,reward\na,0.5\na,0.8"), "--growing")) == (
        1,
        0,
        0,
        1,
    )
    appended("a.csv", "5\na,0.2")
    assert fates(gvss.json("ingest", "a.csv")) == (1, 1, 0, 1)
    os.utime("a.csv", (0, 0))
    assert fates(gvss.json("ingest", "a.csv")) == (1, 2, 0, 0)
    appended("a.csv", "\na,1\n")
    assert fates(gvss.json("ingest", "a.csv")) == (1, 3, 0, 0)
    assert column("reward") == [0.5, 0.85, 0.2, 1]


def test_a_refused_ingest_leaves_a_half_written_line_in_place(gvss):
    gvss("ingest", saved("a.csv", "provider,reward\na,0.5\na,0.8"), code=0)
    appended("a.csv", "5\na,7\n")
    gvss("ingest", "a.csv", code=4)
    assert column("reward") == [0.5, 0.8]
