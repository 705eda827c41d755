"""A file as people save it gives the clean file's records, or a message that names the cause."""

import errno
import gzip
import io
import json
import os
import shlex
import sys
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from zlib import crc32

import pyarrow as pa
import pytest

from gvss_cli.core.results import Notes
from gvss_cli.ingest.inputs import find_inputs
from gvss_cli.ingest.loose_files import records_from_file
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.readers import stream
from gvss_cli.store.snapshot import read_snapshot
from tests.store.helpers import STORE, appended, column, everything, fates, rows, saved

CSV = """time,task_cell,provider,provider_version,reward,latency
2026-03-04,"café, large",flux,1.10,0.25,1200.5
2026-03-15,#2,sdxl,1.9,1,3
"""
RECORDS = [
    {"time": "2026-03-04", "task_cell": "café, large", "provider": "flux", "provider_version": "1.10"}
    | {"reward": 0.25, "latency": 1200.5},
    {"time": "2026-03-15", "task_cell": "#2", "provider": "sdxl", "provider_version": "1.9"}
    | {"reward": 1, "latency": 3},
]
JSONL = "".join(json.dumps(record) + "\n" for record in RECORDS)
EXPECTED = [
    (datetime(2026, 3, 4), "café, large", "flux", "1.10", 0.25, 1200.5, None),
    (datetime(2026, 3, 15), "#2", "sdxl", "1.9", 1, 3, None),
]
GERMAN = """Time;Task Cell;Provider;Provider Version;Reward;Latency
04.03.2026;café, large;flux;1,10;0,25;1.200,5
15.03.2026;#2;sdxl;1,9;1;3
"""

SAVED_AS = {
    "clean.csv": CSV,
    "bom-crlf.csv": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "no-last-newline.csv": CSV.rstrip(),
    "tabs.tsv": CSV.replace(",", "\t").replace("é\t", "é,"),
    "german.csv": GERMAN,
    "german-no-last-newline.csv": GERMAN.rstrip(),
    "us-dates.csv": CSV.replace("2026-03-04", "3/4/2026").replace("2026-03-15", "3/15/2026 12:00 AM"),
    "headers.csv": CSV.replace("task_cell,provider,provider_version", " Task-Cell ,PROVIDER,providerVersion"),
    "blank-rows.csv": CSV.replace("\n", "\n\n,,,,,\n"),
    "title.csv": "sep=,\nRatings by provider,,\n\n" + CSV,
    "padded.csv": CSV.replace("\n", ",,\n"),
    "spaces.csv": CSV.replace(",", ", ").replace("é,  ", "é, "),
    "csv.gz": gzip.compress(CSV.encode()),
    "utf-16.csv": CSV.encode("utf-16"),
    "utf-16.jsonl.gz": gzip.compress(b"\xfe\xff" + JSONL.encode("utf-16-be")),
    "doubled-returns.csv": CSV.replace("\n", "\r\r\n"),
    "clean.jsonl": JSONL,
    "bom-crlf.jsonl": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "no-last-newline.jsonl": JSONL.rstrip(),
    "log[1].jsonl": JSONL,
    "provider=x/log.jsonl": JSONL,
    "members.jsonl.gz": b"".join(gzip.compress(line.encode()) for line in JSONL.splitlines(keepends=True)),
    "log.jsonl.zst": pa.compress(JSONL.encode(), "zstd", asbytes=True),
    "array.json": json.dumps(RECORDS),
    "indented-array.json": "\ufeff" + json.dumps(RECORDS, indent=2, ensure_ascii=False),
    "back-to-back.json": "".join(json.dumps(record, indent=2) for record in RECORDS),
}


def stored():
    return rows(f"SELECT {', '.join(RECORDS[0])}, _extra FROM routing ORDER BY _seq")


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_records(gvss, name):
    saved("log1.jsonl", '{"provider": "decoy"}\n')
    assert fates(gvss.json("ingest", saved(name, SAVED_AS[name]))) == (2, 0, 0, 0)
    assert stored() == EXPECTED


@pytest.mark.parametrize(
    ("content", "option", "field", "value"),
    [
        ("provider,time\na,03/04/2026\n", "--dates dmy", "time", datetime(2026, 4, 3)),
        ("provider,time\na,03/04/26 13:05\n", "--dates mdy", "time", datetime(2026, 3, 4, 13, 5)),
        ("provider;cost\na;1,234\n", "--decimal comma", "cost", 1.234),
        ('provider,cost\na,"1,234"\n', "--decimal point", "cost", 1234),
    ],
)
def test_an_ambiguous_value_is_refused_until_an_option_settles_it(gvss, content, option, field, value):
    path = saved("sheet.csv", content)
    assert option in gvss("ingest", path, code=4).err
    gvss("ingest", path, *option.split(), code=0)
    assert column(field) == [value]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CSV.encode("utf-16-le"), "--encoding utf-16le"),
        (CSV.encode("utf-16")[:-1], "is not utf-16-le text throughout. Check --encoding"),
        (CSV.encode("cp1252"), "line 2: the line is not UTF-8"),
        (b'{"provider": "a"}\n{"provider": "caf\xe9"}\n', "line 2: the line is not UTF-8"),
        (b"PK\x03\x04 a workbook", "CSV UTF-8"),
        (b"PAR1 and nothing else", "Parquet"),
        (gzip.compress(JSONL.encode())[:-12], "not whole gzip"),
        (json.dumps(RECORDS)[:-1], "ends before it is complete"),
        ('[\n{"provider": "a"},\n{"provider" "b"}\n]', "line 3: this is not valid JSON"),
        ("provider,reward\na,1\nb,0,5\nc,1\n", "line 3: the row has 3 cells and the header 2"),
        ("provider,reward\na\nc,1\n", "line 2: the row has 1 cells"),
        ('provider,reward\n"a,1\nc,1\n', "line 2: a quote is never closed"),
        ('provider,note,reward\na,"two\nlines",1\nb,x,7\n', "line 4: reward"),
        ("provider,time\na,46085\n", "date saved as a number"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_an_unreadable_file_is_refused_with_its_cause(gvss, content, cause):
    error = gvss("ingest", saved("export", content), code=4).err
    assert "export" in error
    assert cause in error


@pytest.mark.slow
def test_a_quoted_line_break_survives_the_edge_of_a_block(gvss, monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_BYTES", 70_001)
    note = "a\n" * 3000 + "z"
    gvss("ingest", saved("a.csv", "provider,note\n" + f'a,"{note}"\n' * 200), code=0)
    assert column("_extra['note']") == [note] * 200


@pytest.mark.parametrize(
    ("codec", "hashed"), [("utf-8-sig", "utf-8-sig"), ("utf-16", "utf-8"), ("utf-8", "utf-8")]
)
def test_a_file_keeps_the_size_and_hashes_by_which_older_stores_know_it(gvss, codec, hashed):
    gvss("ingest", saved("a.csv", CSV.encode(codec)), code=0)
    (source,), data = read_snapshot(STORE).sources, CSV.encode(hashed)
    assert (source.size, source.digest, source.opening) == (len(data), sha256(data).hexdigest(), crc32(data))
    more = CSV + "2026-03-16,x,flux,2,1,1\n"
    assert fates(gvss.json("ingest", saved("a.csv", more.encode(codec)))) == (1, 2, 0, 0)


@pytest.mark.parametrize(
    "text",
    [
        "prompt,model,score\ncat,oak,1\ndog,elm,0\n",
        "Results\n\nprompt,model,score\ncat,oak,1\ndog,elm,0\n",
        ",prompt,model,score\n0,cat,oak,1\n1,dog,elm,0\n",
        "prompt,model,score\ncat,oak,1\ntime,elm,0\n",
        "kind,model,score\naction,oak,yes\naction,elm,no\n",
        "prompt;model;score\na cat, big, red, old;oak;1\na dog, big, red, old;elm;0\n",
    ],
)
def test_a_header_need_not_hold_a_fields_name(gvss, text):
    records, _, is_wide = records_from_file(saved("a.csv", text), ("oak", "elm"), Mapping(), Notes())
    assert not is_wide
    assert records.rows("SELECT _extra['model'] FROM routing ORDER BY _seq") == [("oak",), ("elm",)]


def test_names_inside_a_columns_values_are_pointed_out_and_can_be_taken(gvss):
    scores = {"sd1.5": 0.75, "sd1.5_fast": 0.25, "sd1.55": 0}
    sheet = "".join(f"out/{name}_{n}.png,p{n},{score}\n" for name, score in scores.items() for n in range(20))
    command = [
        "drift-test",
        "sd1.5",
        "sd1.5_fast",
        "--file",
        saved("a.csv", "file,prompt_id,reward\n" + sheet),
    ]
    message = gvss.json(*command, code=2)["error"]["message"]
    assert "only part of the values of 'file'" in message
    assert "0.750 -> 0.250" in gvss(*command, *shlex.split(message)[-2:], code=1).out
    gvss("ingest", "a.csv", "--map", "provider=file~/(.*)_", code=0)
    assert rows("SELECT DISTINCT provider, reward FROM routing ORDER BY 2 DESC") == list(scores.items())
    assert "regular expression" in gvss("ingest", "a.csv", "--map", "provider=file~(", code=2).err


def test_joined_exports_skip_their_repeated_headers(gvss):
    result = gvss.json("ingest", saved("joined.csv", CSV + "\ufeff" + CSV))
    assert (fates(result), result["skipped_reasons"]) == ((4, 0, 0, 1), {"repeated_header": 1})


def test_globs_and_folders_give_their_logs_in_order(gvss):
    for name in ("day-10.jsonl", "day-9.jsonl", ".hidden.jsonl", "_SUCCESS", "notes.txt"):
        saved(f"logs/{name}", json.dumps({"provider": name}) + "\n")
    gvss("ingest", "logs/day-*", "--store", "logs/store", code=0)
    result = gvss("ingest", "logs", "--format", "json", code=0)
    assert column("provider") == column("provider", store="logs/store") == ["day-9.jsonl", "day-10.jsonl"]
    assert result.warnings == ["files_passed_over"]
    assert "no file logs/*.csv" in gvss("ingest", "logs/*.csv", code=4).err


def test_standard_input_is_a_source_like_any_other(gvss, monkeypatch):
    for content, code in ((gzip.compress(CSV.encode()), 0), (CSV.encode(), 0), (JSONL[:-9].encode(), 4)):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        gvss("ingest", "-", code=code)
    assert stored() == EXPECTED


def test_a_sheets_first_rows_settle_how_its_later_ones_are_read(gvss):
    path = saved("log.csv", "provider;provider_version;reward;time\na;1,1;0,5;14/03/2026\na;1,1;1;03/04/2026")
    gvss("ingest", path, code=0)
    appended(path, "\na;1,1;0;05/04/2026\n")
    gvss("ingest", path, code=0)
    assert rows("SELECT provider_version, month(time) FROM routing") == [("1.1", 3), ("1.1", 4), ("1.1", 4)]


def test_an_empty_file_adds_nothing(gvss):
    result = gvss.json("ingest", saved("a.jsonl", ""), saved("b.csv", "provider\n"), saved("c.json", "[]"))
    assert (fates(result), result["commit"]) == ((0, 0, 0, 0), 0)
    assert everything() == []


def test_progress_is_shown_on_a_terminal_only(gvss, monkeypatch):
    path = saved("shown.csv", CSV)
    assert gvss("ingest", path, "--dry-run", code=0).err == ""
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert Path(path).name in gvss("ingest", path, code=0).err


def test_a_file_under_two_names_is_read_once_and_a_link_to_another_folder_is_reported(gvss, tmp_path):
    for folder in ("logs/march", "elsewhere"):
        Path(folder).mkdir(parents=True)
        saved(f"{folder}/a.csv", CSV)
    for link, target in (("now.csv", "march/a.csv"), ("latest", "march"), ("host2", "../elsewhere")):
        Path("logs", link).symlink_to(target)
    found = find_inputs(["logs", Path("logs/march/a.csv").absolute()], tmp_path, Notes())
    assert [file.name for file in found] == ["logs/march/a.csv"]
    said = gvss("ingest", "logs", code=0).err
    assert "logs/host2" in said and "latest" not in said


def test_a_folder_that_cannot_be_listed_is_refused(gvss, monkeypatch):
    def scandir(path, listing=os.scandir):
        # Permissions would not stop root.
        if str(path).endswith(("host2", "lost+found")):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return listing(path)

    Path("logs/lost+found").mkdir(parents=True)
    saved("logs/a.csv", CSV)
    monkeypatch.setattr(os, "scandir", scandir)
    gvss("ingest", "logs", code=0)
    Path("logs/host2").mkdir()
    assert "logs/host2" in gvss("ingest", "logs", code=4).err
