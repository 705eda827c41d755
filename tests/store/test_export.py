"""A query's result, written to a file."""

import csv
import importlib
import io
import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gvss_cli.core.errors import InputError, UsageError
from gvss_cli.core.question import Filters
from gvss_cli.store.records import open_records
from gvss_cli.store.user_sql import Exported, export_query
from tests.store.helpers import STORE, file_bytes, requests, saved

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
NOTES = ["=1+1", "+1", "-x", "@a", 'a,"b"\nc', "排版"]
both_formats = pytest.mark.parametrize("name", ["out.parquet", "out.csv"])


@pytest.fixture(autouse=True)
def store(gvss):
    records = requests(range(6), provider_version="1.10", time="2026-03-01T14:00:00+02:00")
    gvss.ingest([record | {"note": note} for record, note in zip(records, NOTES, strict=True)])
    gvss.ingest([{"routing_id": "r0", "reward": 0.875, "accepted": True, "quality_metrics": {"clip": 0.3}}])


def export(query, out, where=()):
    return export_query(open_records(STORE), query, Filters(where=where), Path(out))


def csv_rows(text):
    return list(csv.reader(io.StringIO(text)))


def test_parquet_has_real_types_and_the_outcomes():
    exported = export("FROM routing ORDER BY id", "new/folder/out.parquet")
    table = pq.read_table("new/folder/out.parquet")
    assert exported == Exported(table.column_names, 6)
    assert table.schema.field("time").type == pa.timestamp("us", "UTC")
    expected = {"time": NOON, "provider_version": "1.10", "reward": 0.875, "accepted": True, "cost": None}
    assert table.to_pylist()[0].items() >= (expected | {"quality_metrics": [("clip", 0.3)]}).items()
    assert table["note"].to_pylist() == NOTES


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_data_frames_read_the_parquet(library):
    others = "sum(1) OVER () AS n, time - time AS age, uuid() AS key, to_json([1]) AS list, NULL AS nothing"
    export(f"SELECT *, {others} FROM routing", "out.parquet")
    frame = importlib.import_module(library).read_parquet("out.parquet")
    assert [frame[name][0] for name in ("provider_version", "time", "n", "age")] == [
        "1.10",
        NOON,
        6,
        "00:00:00",
    ]


def test_a_sum_of_integers_is_never_rounded():
    export("SELECT sum(9007199254740993) AS n", "out.parquet")
    assert pq.read_table("out.parquet").to_pylist() == [{"n": 2**53 + 1}]
    with pytest.raises(UsageError, match="out of range"):
        export("SELECT sum(9223372036854775807) FROM routing", "out.parquet")


def test_csv_has_the_cells_of_format_csv(gvss):
    query = """
        SELECT id, time, time + INTERVAL 1500 MILLISECOND AS later, provider_version, -reward AS "-reward", accepted,
               cost, note, chr(9) || id AS tabbed, _commit FROM routing ORDER BY id DESC"""
    exported = export(query, "out.CSV")
    written = csv_rows(Path("out.CSV").read_text())
    assert written == csv_rows(gvss("sql", query, "--format", "csv", code=0).out)
    assert exported == Exported(written[0], 6)
    assert (written[0][4], written[-1][7]) == ("'-reward", "'=1+1")


def test_csv_has_a_nested_value_as_json():
    export("SELECT quality_metrics FROM routing WHERE id = 'r0'", "out.csv")
    assert csv_rows(Path("out.csv").read_text()) == [["quality_metrics"], ['{"clip":0.3}']]


def read(name):
    if name.endswith(".csv"):
        return csv_rows(Path(name).read_text())
    table = pq.read_table(pa.BufferReader(Path(name).read_bytes()))
    return [table.column_names, *([str(value) for value in row.values()] for row in table.to_pylist())]


@both_formats
@pytest.mark.slow
def test_filters_order_names_and_empty_results(name):
    assert export("SELECT id FROM routing;", name, (("note", "排版"),)) == Exported(["id"], 1)
    assert read(name) == [["id"], ["r5"]]
    assert export("SELECT id FROM routing WHERE false", name) == Exported(["id"], 0)
    assert read(name) == [["id"]]
    assert export('SELECT 1 AS n, 2 AS N, 3 AS n, 4 AS "a""b"', name).columns == ["n", "N_2", "n_3", 'a"b']
    assert read(name) == [["n", "N_2", "n_3", 'a"b'], ["1", "2", "3", "4"]]
    export("SELECT range AS n FROM range(130000) ORDER BY n DESC", name)
    assert [int(n) for (n,) in read(name)[1:]] == list(range(130000))[::-1]
    assert export("DESCRIBE routing", f"it's [a]*/{name}").rows_written > 20


@both_formats
@pytest.mark.parametrize(
    ("query", "code"),
    [
        ("SELECT CASE WHEN range < 200000 THEN range ELSE error('late') END FROM range(200001)", "bad_query"),
        ("SELECT nothing FROM routing", "bad_query"),
        ("FROM 'other.csv'", "not_allowed"),
        ("FROM read_blob('{name}')", "not_allowed"),
        ("FROM glob('*')", "not_allowed"),
        ("COPY routing TO 'copy.csv'", "not_allowed"),
        ("SELECT 1; COPY routing TO 'copy.csv'", "not_allowed"),
    ],
)
def test_a_failed_or_refused_query_changes_no_file(name, query, code):
    saved("other.csv", "a\n1\n")
    saved(name, "older")
    before = file_bytes(".")
    with pytest.raises(UsageError) as refusal:
        export(query.format(name=name), name)
    assert refusal.value.code == code
    assert file_bytes(".") == before


def test_wrong_places_are_refused():
    Path("linked").symlink_to(STORE)
    Path("data.parquet").symlink_to(next(STORE.glob("data/*.parquet")))
    Path("folder.csv").mkdir()
    saved("file", "")
    before = file_bytes()
    for out, message in [
        ("out.json", r"\.parquet or \.csv"),
        ("out", r"\.parquet or \.csv"),
        (".gvss/new/out.csv", "inside the store"),
        ("linked/out.csv", "inside the store"),
        ("data.parquet", "inside the store"),
        ("folder.csv", "is a folder"),
    ]:
        with pytest.raises(UsageError, match=message):
            export("FROM routing", out)
    with pytest.raises(InputError, match=r"Cannot write file/out\.csv"):
        export("FROM routing", "file/out.csv")
    assert file_bytes() == before


@both_formats
@pytest.mark.slow
def test_a_write_that_fails_midway_names_the_file_and_leaves_nothing(name):
    script = f"""
import resource
from tests.store.test_export import export
resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))
export("SELECT random() FROM range(100000)", "{name}")"""
    before = file_bytes(".")
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    failed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment)
    assert f"InputError: Cannot write {name}: File too large" in failed.stderr
    assert file_bytes(".") == before
