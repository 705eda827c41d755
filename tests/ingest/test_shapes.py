"""Workbooks, sheets with a column for each provider, rows inside JSON documents, and other encodings."""

import json
from datetime import datetime

import openpyxl
import pandas as pd
import pytest

from gvss_cli.core.results import Notes
from gvss_cli.ingest.loose_files import records_from_file
from gvss_cli.ingest.mapping import Mapping
from tests.store.helpers import column, fates, rows, saved

SCORES = [["provider", "reward"], ["flux", 0.25], ["sdxl", 1]]
RECORDS = [{"provider": "flux", "reward": 0.25}, {"provider": "sdxl", "reward": 1}]
EXPECTED = [("flux", 0.25), ("sdxl", 1)]


def workbook(name="a.xlsx", merged=(), hidden=(), corner=(1, 1), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, table in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row, cells in enumerate(table, corner[0]):
            for place, value in enumerate(cells, corner[1]):
                sheet.cell(row, place, value)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(name)
    return name


def scores():
    return rows("SELECT provider, reward FROM routing ORDER BY _seq")


def test_a_workbooks_cells_are_read_as_their_values(gvss):
    noon = datetime(2026, 3, 1, 12)
    table = [
        ["Ratings, March"],
        [],
        ["Provider", "Provider Version", "Time", "Reward", "Cost", "Accepted", "Prompt ID"],
        ["flux", "1.10", noon, 0.1, 1.234, True, 7],
        [],
        [None, 2, noon.date(), "0,5", "1,5", False, "007"],
    ]
    path = workbook(Data=table, corner=(2, 3), merged=["C5:C7"])
    assert fates(gvss.json("ingest", path)) == (2, 0, 0, 0)
    assert rows(
        "SELECT provider, provider_version, time, reward, cost, accepted, prompt_id FROM routing"
    ) == [
        ("flux", "1.10", noon, 0.1, 1.234, True, "7"),
        ("flux", "2", datetime(2026, 3, 1), 0.5, 1.5, False, "007"),
    ]
    assert fates(gvss.json("ingest", path)) == (0, 2, 0, 0)


def test_a_workbooks_numbers_are_not_touched_by_its_decimal_mark(gvss):
    gvss(
        "ingest",
        workbook(Data=[["provider", "cost"], ["a", 1.234], ["a", "1,234"]]),
        "--decimal",
        "comma",
        code=0,
    )
    assert column("cost") == [1.234, 1.234]


def test_a_workbooks_bad_row_is_named_by_its_number(gvss):
    path = workbook(Data=[*SCORES, ["flux", 7]], corner=(4, 2))
    assert "a.xlsx, line 7: reward '7'" in gvss("ingest", path, code=4).err


def test_the_only_sheet_of_records_is_found_and_several_need_a_name(gvss):
    notes, other = [["Scored in March"]], [["provider", "reward"], ["dalle", 0]]
    gvss("ingest", workbook(Notes=notes, Empty=[], Old=other, Data=SCORES, hidden=["Old"]), code=0)
    assert scores() == EXPECTED
    path = workbook("b.xlsx", March=SCORES, April=other)
    assert "March, April. Choose one with --sheet" in gvss("ingest", path, code=4).err
    assert "Did you mean 'April'" in gvss("ingest", path, "--sheet", "Apirl", code=4).err
    for sheet, added, warnings in (("april", 1, []), ("March", 2, []), ("April", 0, [])):
        result = gvss("ingest", path, "--sheet", sheet, "--format", "json", code=0)
        assert (result.json["added"], result.warnings) == (added, warnings)


WIDE = [["Prompt", "flux@1.0", "flux@1.1", "SD 1.5"], ["a cat", 1, 5, 3], ["a dog", 2, None, 4]]


@pytest.mark.parametrize("form", ["csv", "xlsx", "json", "parquet"])
def test_a_wide_sheet_gives_a_record_for_each_row_and_column(gvss, form):
    frame, path = pd.DataFrame(WIDE[1:], columns=WIDE[0]), f"wide.{form}"
    getattr(frame, f"to_{form.replace('xlsx', 'excel')}")(path)
    gvss("ingest", path, "--wide", "flux@1.0", "--wide", "flux@1.1", "--reward-scale", "1:5", code=0)
    assert rows("SELECT provider, provider_version, reward, traffic, _extra['Prompt'] FROM routing") == [
        ("flux", "1.0", 0, "suite", "a cat"),
        ("flux", "1.1", 1, "suite", "a cat"),
        ("flux", "1.0", 0.25, "suite", "a dog"),
        ("flux", "1.1", None, "suite", "a dog"),
    ]
    first, same, second, also = column("prompt_id")
    assert first == same != second == also


def test_a_wide_sheets_prompts_come_from_its_ids_and_are_never_another_sheets_rows(gvss):
    wide = ["--wide", "v1", "--wide", "v2", "--set", "provider=flux"]
    gvss("ingest", saved("a.csv", "id,v1,v2\np7,0,1\n"), saved("b.csv", "v1,v2\n0,1\n"), *wide, code=0)
    gvss("ingest", saved("c.csv", "v1,v2\n1,1\n"), *wide, code=0)
    assert rows("SELECT DISTINCT provider, provider_version FROM routing ORDER BY ALL") == [
        ("flux", "v1"),
        ("flux", "v2"),
    ]
    assert column("prompt_id")[:2] == ["p7", "p7"]
    assert len(set(column("prompt_id"))) == 3


def test_mistakes_with_a_wide_sheet_are_named(gvss):
    path = saved("a.csv", "Prompt,atlas,brush\ncat,0,1\ncat,1,7\n")
    assert "--wide COLUMN" in gvss("ingest", path, code=4).err
    assert "Did you mean 'brush'" in gvss("ingest", path, "--wide", "brash", code=4).err
    assert "line 3: reward '7'" in gvss("ingest", path, "--wide", "atlas", "--wide", "brush", code=4).err
    gvss("ingest", path, "--wide", "atlas", "--map", "reward=brush", code=2)
    assert gvss("ingest", path, "--wide", "atlas", "--format", "json", code=0).warnings == [
        "repeated_prompts"
    ]


@pytest.mark.parametrize(
    ("text", "is_wide"), [("a,b\n0,1\n", True), ("provider,reward\na,0\nb,1\n", False)], ids=["wide", "long"]
)
def test_two_names_are_a_files_columns_or_else_its_providers(gvss, text, is_wide):
    records, name, found = records_from_file(saved("a.csv", text), ("a", "b"), Mapping(), Notes())
    assert (name, found) == ("a.csv", is_wide)
    assert records.rows("SELECT provider, reward FROM routing ORDER BY ALL") == [("a", 0), ("b", 1)]


DOCUMENTS = {
    "listed": {"next": None, "data": RECORDS},
    "deep": {"id": "run-1", "run": {"n": 2, "tags": [{"name": "x"}], "results": RECORDS}},
    "keyed": {"a.png": RECORDS[0], "b.png": RECORDS[1]},
    "keyed inside": {"images": {"a.png": RECORDS[0], "b.png": RECORDS[1]}},
    "lists": {"provider": ["flux", "sdxl"], "reward": [0.25, 1]},
    "header first": {"range": "A1:B3", "values": SCORES},
} | {
    f"pandas {orient}": json.loads(pd.DataFrame(RECORDS).to_json(orient=orient))
    for orient in ("split", "index", "columns", "table")
}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("name", DOCUMENTS)
def test_rows_are_found_inside_a_document(gvss, name, indent):
    path = saved("a.json", json.dumps(DOCUMENTS[name], indent=indent))
    assert fates(gvss.json("ingest", path)) == (2, 0, 0, 0)
    assert scores() == EXPECTED
    assert column("_extra['key']") == ["a.png", "b.png"] or "keyed" not in name
    assert fates(gvss.json("ingest", path)) == (0, 2, 0, 0)


def test_rows_in_a_document_keep_their_lines_their_numbers_and_what_it_says_of_all(gvss):
    text = '{"provider": "café", "provider_version": 1.10, "id": "run", "rows": [\n{"reward": 1},\n{"reward": 7}]}'
    assert gvss.json("ingest", saved("a.json", text), "--quarantine")["bad_rows"][0]["line"] == 3
    assert rows("SELECT provider, provider_version, id, reward FROM routing") == [("café", "1.10", None, 1)]


def test_a_record_that_holds_a_list_is_still_one_record(gvss):
    record = {"provider": "flux", "images": [{"url": "a", "cost": 1}, {"url": "b", "cost": 2}]}
    assert gvss.json("ingest", saved("a.json", json.dumps(record)))["added"] == 1
    assert gvss.ingest([record | {"images": RECORDS}])["added"] == 1


def test_a_choice_of_rows_needs_a_path(gvss):
    path = saved("a.json", json.dumps({"flux": [{"reward": 0.25}], "sdxl": [{"reward": 1}]}))
    assert "flux, sdxl. Choose one with --records" in gvss("ingest", path, code=4).err
    assert "no 'flox' here, only flux, sdxl" in gvss("ingest", path, "--records", "flox", code=4).err
    gvss("ingest", path, "--records", "*", "--map", "provider=key", code=0)
    assert scores() == EXPECTED


def test_a_summary_beside_its_rows_is_a_choice(gvss):
    path = saved("a.json", json.dumps({"score": 0.5, "rows": [{"score": 0}, {"score": 1}]}))
    options = ["--map", "reward=score", "--set", "provider=a"]
    assert "--records" in gvss("ingest", path, *options, code=4).err
    for records in ("rows", "."):
        gvss("ingest", path, *options, "--records", records, code=0)
    assert column("reward") == [0, 1, 0.5]


def test_a_path_reads_every_page_of_a_log(gvss):
    path = gvss.write([{"data": RECORDS[:1]}, {"data": []}, {"data": RECORDS[1:]}])
    assert "--records data" in gvss("ingest", path, code=4).err
    gvss("ingest", path, "--records", "data", code=0)
    assert scores() == EXPECTED


def test_scores_keyed_by_name_are_a_key_and_a_value(gvss):
    path = saved("a.json", '{"flux": 0.25, "sdxl": 1}')
    gvss("ingest", path, "--map", "provider=key", "--map", "reward=value", code=0)
    assert scores() == EXPECTED


@pytest.mark.parametrize("encoding", ["windows-1252", "latin-1", "utf-16le", "macintosh"])
def test_an_encoding_is_named_and_never_guessed(gvss, encoding):
    path = saved("a.csv", "provider\ncafé\n".encode(encoding))
    assert "--encoding" in gvss("ingest", path, code=4).err
    gvss("ingest", path, "--encoding", encoding, code=0)
    gvss("ingest", saved("b.csv", "\ufeffprovider\nthé\n"), "--encoding", encoding, code=0)
    assert column("provider") == ["café", "thé"]
    gvss("ingest", path, "--encoding", "klingon", code=2)


def test_the_options_can_be_saved_and_work_on_two_files(gvss):
    gvss.configure("""
        [sources.book]
        sheet = "Data"
        wide = ["flux", "sdxl"]
        recode = { reward = { good = 1, "so-so" = 0.25 } }
        [sources.reply]
        records = "old"
        encoding = "windows-1252"
    """)
    gvss(
        "ingest",
        workbook(Other=SCORES, Data=[["flux", "sdxl"], ["so-so", "good"]]),
        "--source",
        "book",
        code=0,
    )
    assert scores() == EXPECTED
    for name, grade in (("old.json", "très bien"), ("new.json", "mal")):
        graded = [{"prompt_id": number, "reward": grade} for number in range(40)]
        saved(name, json.dumps({"old": graded, "other": RECORDS}, ensure_ascii=False).encode("cp1252"))
    recodes = ["--recode", "reward=très bien:1", "--recode", "reward=mal:0"]
    gvss(
        "drift-test",
        "--baseline",
        "old.json",
        "--candidate",
        "new.json",
        "--source",
        "reply",
        *recodes,
        code=1,
    )
