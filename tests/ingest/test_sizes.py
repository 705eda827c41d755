"""A small file that stands for gigabytes is refused by name, under a cap on memory and processor time."""

import gzip
import json
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.store.helpers import column, saved

MEGABYTE = 1 << 20
CAPPED = """
import resource, sys
from gvss_cli.cli.main import run
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
sys.exit(run(sys.argv[1:]))
"""


def stray(cell, title="Data"):
    book = openpyxl.Workbook()
    book.active.title = "Data"
    for row in (["provider", "reward"], ["a", 1]):
        book.active.append(row)
    (book.active if title == "Data" else book.create_sheet(title))["A1"] = "provider"
    book[title][cell] = "x"
    book.save("a.xlsx")
    return "a.xlsx"


def archive(name, member):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as zipped, zipped.open(member, "w") as file:
        for _ in range(40):
            file.write(b" " * MEGABYTE)
    return name


def open_document():
    cell = '<t:table-cell t:number-columns-repeated="1000" office:value-type="float" office:value="1"/>'
    row = f'<t:table-row t:number-rows-repeated="90000">{cell}</t:table-row>'.replace("t:", "table:")
    with zipfile.ZipFile("a.ods", "w") as zipped:
        zipped.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        zipped.writestr("META-INF/manifest.xml", "<manifest/>")
        zipped.writestr("content.xml", f'<table:table table:name="Data">{row}</table:table>')
    return "a.ods"


def repeated_text(nest):
    texts = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["x" * 100_000])
    notes = pa.ListArray.from_arrays(np.arange(100_001), texts) if nest else texts
    pq.write_table(pa.table({"provider": ["a"] * 100_000, "note": notes}), "a.parquet", store_schema=False)
    return "a.parquet"


SMALL = {
    "far corner": (lambda: stray("XFD5000"), "sheet 'Data' takes more memory to open"),
    "far down": (lambda: stray("Z1048576"), "stray cell"),
    "far right": (lambda: stray("XFD3"), "sheet 'Data' reaches to column 16,384"),
    "ods": (open_document, "takes more memory to open"),
    "xlsx": (lambda: archive("a.xlsx", "xl/sharedStrings.xml"), "500 times its size"),
    "eval": (lambda: archive("a.eval", "header.json"), "500 times its size"),
    "gzip": (lambda: saved("a.csv.gz", gzip.compress(b"a\n" * (4 * MEGABYTE)) * 500), "500 times its size"),
    "zstd": (
        lambda: saved("a.jsonl", pa.compress(b"\n" * MEGABYTE, "zstd", asbytes=True) * 4000),
        "500 times",
    ),
    "parquet": (lambda: repeated_text(nest=False), "10,000 times its size"),
    "parquet list": (lambda: repeated_text(nest=True), "10,000 times its size"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL)
def test_a_small_file_that_stands_for_gigabytes_is_refused_by_name(gvss, name):
    write, cause = SMALL[name]
    command = [sys.executable, "-c", CAPPED, "ingest", write(), "--quarantine", "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 4, done.stderr
    error = json.loads(done.stdout)["error"]
    assert error["code"] == "limit_exceeded" and cause in error["message"]


@pytest.mark.slow
def test_a_stray_cell_within_the_limits_costs_only_its_row(gvss):
    command = [sys.executable, "-c", CAPPED, "ingest", stray("BXX3000"), "--quarantine"]
    assert subprocess.run(command, capture_output=True).returncode == 0
    assert (column("reward"), column("line", "quarantine")) == ([1], [3000])


def test_a_stray_cell_in_another_sheet_does_no_harm(gvss):
    gvss("ingest", stray("XFD5000", "Notes"), "--sheet", "data", code=0)
    assert column("reward") == [1]
