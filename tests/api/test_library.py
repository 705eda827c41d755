"""What only Python callers meet: frames, objects as options, threads and the manual's page."""

import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gvss as library
from tests.logs import dated, easy_hard, suite

ROOT = Path(__file__).parents[2]
RECORDS = [
    {
        "time": datetime(2026, 3, day, tzinfo=UTC),
        "provider": "flux",
        "provider_version": version,
        "reward": reward,
    }
    for day, version, reward in ((1, "1.1", 0.5), (2, "1.10", 1.0), (3, "1.10", None))
]
TABLES = {
    "dicts": list,
    "a generator": iter,
    "pandas": pd.DataFrame,
    "pandas, sorted and categorical": lambda rows: (
        pd.DataFrame(rows).iloc[[2, 0, 1]].astype({"provider": "category"})
    ),
    "pandas, indexed by time": lambda rows: pd.DataFrame(rows).set_index("time"),
    "pandas' dicts": lambda rows: pd.DataFrame(rows).to_dict("records"),
    "polars": pl.DataFrame,
    "polars, categorical": lambda rows: pl.DataFrame(rows).cast({"provider": pl.Categorical}),
    "pyarrow": pa.Table.from_pylist,
    "duckdb": lambda rows: duckdb.from_arrow(pa.Table.from_pylist(rows)),
    "numpy scalars": lambda rows: [
        row
        | {
            "time": np.datetime64(row["time"].replace(tzinfo=None), "ns"),
            "reward": np.float32(row["reward"] or "nan"),
        }
        for row in rows
    ],
}
pytestmark = pytest.mark.usefixtures("gvss")


@pytest.mark.parametrize("kind", TABLES)
def test_any_table_is_stored_as_it_is_and_once(kind):
    store = library.open()
    assert [store.ingest(TABLES[kind](RECORDS)).added for _ in range(2)] == [3, 0]
    stored = store.sql("SELECT time, provider, provider_version, reward FROM routing ORDER BY time").rows
    assert stored == [row | {"time": row["time"].replace(tzinfo=None)} for row in RECORDS]
    assert not store.status().tables[0].extra_fields
    assert sorted(store.coverage().to_arrow()["provider_version"].to_pylist()) == ["1.1", "1.10"]


@pytest.mark.parametrize(
    ("source", "error", "words"),
    [
        (7, library.UsageError, "not as int"),
        ([{"provider": "a"}, "log.csv"], library.UsageError, "both"),
        (
            pd.DataFrame({"provider": ["a", "b"], "provider_version": ["1", 2]}),
            library.InputError,
            "provider_version",
        ),
        ([{"provider": "a", "reward": 7}], library.InputError, "reward"),
        ("absent.csv", library.InputError, "no file absent.csv"),
    ],
)
def test_bad_input_is_named_and_stores_nothing(source, error, words):
    with pytest.raises(error, match=words):
        library.open().ingest(source)
    assert not Path(".gvss").exists()


def test_options_may_be_objects_or_the_command_lines_text():
    store = library.open()
    store.ingest(dated([row | {"latency": 3, "region": "eu"} for row in easy_hard(300, 0.5)], days=10))
    typed = store.ope(
        policy="uniform",
        since=date(2026, 3, 2),
        where={"region": ["eu", "us"]},
        metric="latency",
        range=(30, 0),
    )
    text = store.ope(
        policy=["uniform"],
        since="2026-03-02",
        where=["region=eu", "region=us"],
        metric="latency",
        range="30:0",
    )
    assert typed.to_dict() == text.to_dict() and typed.excluded == {"outside_time_range": 30}
    assert store.coverage(settle=timedelta(hours=48), until=None).cells == store.coverage(settle="48h").cells


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"margn": 0.1}, "Did you mean 'margin'"),
        ({"method": "one_look"}, "Did you mean 'one-look'"),
        ({"alpha": "0.1"}, "must be a number"),
        ({"alpha": float("nan")}, "between"),
        ({"margin": 5}, "below 1"),
        ({"as_of": 1.5}, "whole number"),
    ],
)
def test_a_wrong_option_is_a_usage_error(options, words):
    with pytest.raises(library.UsageError, match=words):
        library.open().drift_test("flux@1", "flux@2", **options)


def test_two_frames_are_compared_with_no_store():
    old, new = (pl.DataFrame({"Item": range(100), "Stars": [stars] * 100}) for stars in (5, 3))
    result = library.compare(
        baseline=old, candidate=new, map={"prompt_id": "Item", "reward": "Stars"}, reward_scale=(1, 5)
    )
    assert (result.verdict, result.comparisons[0].candidate) == (library.Verdict.FAIL, "candidate")
    assert result.comparisons[0].overall.estimate == -0.5 and not any(Path().iterdir())
    result.write(junit="junit.xml")
    assert "<failure" in Path("junit.xml").read_text()


def test_a_store_follows_its_commits_unless_it_is_pinned_or_opened_as_of_one():
    store = library.open()
    first = store.ingest(easy_hard(200, 0.5)).commit
    pinned, earlier = store.pinned(), library.open(as_of=first)
    library.open().ingest(easy_hard(100, 0.5, seed=1))
    store.fit("policy")
    assert [each.ope(policy="logged").policies[0].n for each in (store, pinned, earlier)] == [300, 200, 200]
    assert len(store.models.list().models) == 1 and not earlier.models().models
    with pytest.raises(library.UsageError, match="as of commit"):
        earlier.ingest(easy_hard(1, 0.5))


def test_a_query_keeps_its_columns_and_times_in_arrow():
    with library.open() as store:
        store.ingest(RECORDS)
    with store.pinned() as fixed:
        table = fixed.sql("SELECT time, provider_version FROM routing").to_arrow()
        assert fixed.coverage().cells
    assert pa.types.is_timestamp(table["time"].type) and "1.10" in table["provider_version"].to_pylist()
    assert store.sql("SELECT reward FROM routing WHERE false").to_arrow().column_names == ["reward"]


@pytest.mark.slow
def test_threads_may_each_use_a_store():
    shared = library.open("shared")

    def work(seed):
        own, records = library.open(f"own-{seed}"), easy_hard(200 + seed, 0.5, seed)
        shared.ingest(records)
        return own.ingest(records).added, own.ope(policy="logged").policies[0].n

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [(200 + seed, 200 + seed) for seed in range(4)]
    assert shared.status().records["routing"] == 806 and shared.verify().exit_code == 0


def test_names_stay_text_in_a_notebook():
    old, new = (suite(version, [1], "<img src=x>") + suite(version, [1], "text") for version in "12")
    html = library.compare(old, new)._repr_html_()
    assert "<table>" in html and "&lt;img src=x&gt;" in html and "<img" not in html


def test_importing_loads_nothing_heavy():
    script = "import gvss, sys; gvss.UsageError; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True, cwd=ROOT
    )
    assert not {"duckdb", "numpy", "pyarrow", "scipy", "typer", "rich"} & set(loaded.stdout.split())


@pytest.mark.parametrize("frames", ["pandas", "polars"])
@pytest.mark.slow
def test_the_manuals_examples_run(frames):
    shutil.copytree(ROOT / "sample_logs", "sample_logs")
    code = "\n".join(re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/python.md").read_text(), re.M | re.S))
    if frames == "polars":
        code = re.sub(r"pd\.read_json\((.*?), lines.*?\}\)", r"pl.read_ndjson(\1)", code)
        code = code.replace("pandas as pd", "polars as pl").replace("pd.", "pl.")
        code = code.replace("table.to_pandas()", "pl.from_arrow(table)")
    assert code.count("assert") >= 6
    exec(code, {})
