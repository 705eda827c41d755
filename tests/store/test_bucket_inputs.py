"""Ingest from objects in a bucket."""

import gzip
from pathlib import Path

import pytest

from gvss_cli.core.locations import located
from gvss_cli.store.storage import storage_at
from tests.store.helpers import column, fates, saved

NAMES = "a.jsonl", "day=1/b-10.jsonl", "day=1/b-9.jsonl", "day=2/é [c].jsonl.gz", "day=2/_SUCCESS", ".d.jsonl"


def put(bucket, name, text):
    content = gzip.compress(text.encode()) if name.endswith(".gz") else text.encode()
    storage_at(located(f"{bucket.root}/logs")).put(name, content)
    saved(f"logs/{name}", content)


def line(number):
    return f'{{"provider": "a", "cost": {number}}}\n'


def fetched_by(bucket, work):
    return [path for method, path in bucket.requests_of(work) if method == "GET" and "/logs/" in path]


@pytest.mark.parametrize(
    "pattern",
    ["", "/", "/a.jsonl", "/*.jsonl", "/day=?", "/**/*.jsonl*", "/*/b-[0-9].jsonl", "/day=2/é [c].jsonl.gz"],
)
def test_a_url_names_the_objects_that_a_path_would_name_as_files(gvss, bucket, pattern):
    for number, name in enumerate(NAMES):
        put(bucket, name, line(number))
    from_files = gvss.json("ingest", f"logs{pattern}", "--store", "local")
    from_objects = gvss.json("ingest", f"{bucket.root}/logs{pattern}")
    assert [f"{bucket.root}/{file['file']}" for file in from_files["files"]] == [
        file["file"] for file in from_objects["files"]
    ]
    assert column("cost", store=bucket.store) == column("cost", store="local")


def test_an_object_is_fetched_again_only_if_it_changed_or_was_retracted(gvss, bucket):
    def ingest(*options):
        results.append(fates(gvss.json("ingest", f"{bucket.root}/logs", *options)))

    results = []
    put(bucket, "a.jsonl", line(1) * 2)
    put(bucket, "b.jsonl", line(2).strip())
    assert len(fetched_by(bucket, ingest)) == 2
    assert not fetched_by(bucket, ingest)
    put(bucket, "a.jsonl", line(1) * 3)
    assert [Path(path).name for path in fetched_by(bucket, ingest)] == ["a.jsonl"]
    assert not fetched_by(bucket, ingest)
    gvss("retract", "1-2", code=0)
    assert len(fetched_by(bucket, ingest)) == 2
    assert results == [(3, 0, 0, 0), (0, 3, 0, 0), (1, 3, 0, 0), (0, 4, 0, 0), (4, 0, 0, 0)]
    assert len(fetched_by(bucket, lambda: ingest("--set", "traffic=suite"))) == 2


def test_a_line_that_was_held_back_is_not_forgotten(gvss, bucket):
    put(bucket, "a.csv", "provider,cost\na,1\na,2")
    assert gvss.json("ingest", f"{bucket.root}/logs", "--growing")["added"] == 1
    again = gvss("ingest", f"{bucket.root}/logs", "--growing", "--format", "json", code=0)
    assert "unfinished_last_line" in again.warnings


def test_a_store_among_the_logs_is_not_read_as_one(gvss, bucket):
    put(bucket, "a.jsonl", line(1))
    assert [fates(gvss.json("ingest", bucket.root)) for _ in range(2)] == [(1, 0, 0, 0), (0, 1, 0, 0)]


def test_faults_name_the_url(gvss, bucket):
    put(bucket, "a.jsonl", '{"provider": "a", "reward": 7}\n')
    assert f"{bucket.root}/logs/a.jsonl, line 1" in gvss("ingest", f"{bucket.root}/logs", code=4).err
    assert f"no object at {bucket.root}/logs/*.csv" in gvss("ingest", f"{bucket.root}/logs/*.csv", code=4).err


def test_an_object_that_is_still_there_was_not_rotated(gvss, bucket):
    put(bucket, "votes.csv", "provider,reward\nflux,1\n")
    put(bucket, "votes_b.csv", "provider,reward\nflux,1\nflux,0\n")
    gvss("ingest", f"{bucket.root}/logs", code=0)
    assert column("reward", store=bucket.store) == [1, 1, 0]


def test_a_shorter_copy_of_an_object_adds_nothing(gvss, bucket):
    lines = [f'{{"provider": "flux", "time": {1_772_000_000 + n}, "cost": {n}}}\n' for n in range(150)]
    put(bucket, "a.jsonl", "".join(lines))
    put(bucket, "backup.jsonl", "".join(lines[:120]))
    gvss("ingest", f"{bucket.root}/logs", code=0)
    assert column("cost", store=bucket.store) == list(range(150))
