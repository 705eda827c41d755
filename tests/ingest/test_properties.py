"""Seeded properties: splitting, format and compaction change nothing, and no bytes crash a reader."""

import csv
import gzip
import io
import json
import os
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.ingest.test_importers import call, decision, otel_exports
from tests.store.helpers import everything, fates, saved

# Raise this for a longer search.
SEEDS = int(os.environ.get("PROPERTY_SEEDS", 3))


def some_records(rng, count):
    records = []
    for number in range(count):
        share = rng.choice([0.1, 0.5, 1 / 3])
        optional = {
            "id": f"r{number}",
            "time": f"2026-03-{rng.randint(1, 28):02}T12:00:00.{rng.randint(0, 999):03}Z",
            "task_cell": rng.choice(["a, b", 'say "hi"', "two\nlines", "naïve"]),
            "task_context": {"size": rng.randint(1, 3)},
            "provider_version": rng.choice(["1.10", "1.1", "007"]),
            "probabilities": {"flux": share, "sdxl": 1 - share},
            "reward": rng.random(),
            "quality_metrics": {"clip": rng.gauss(0, 1e-6)},
            "accepted": rng.random() < 0.5,
            "attempt": rng.randint(1, 3),
            "region": rng.choice(["eu", "us"]),
        }
        # The cost makes each file different, as equal files are one source.
        record = {"provider": rng.choice(["flux", "sdxl"]), "cost": number + 0.5}
        records.append(record | {name: value for name, value in optional.items() if rng.random() < 0.7})
    return records


def as_jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def as_array(records):
    return json.dumps(records, indent=1).encode()


def as_csv(records):
    text = io.StringIO()
    writer = csv.DictWriter(text, sorted({name for record in records for name in record}))
    writer.writeheader()
    writer.writerows({k: json.dumps(v) if isinstance(v, dict) else v for k, v in r.items()} for r in records)
    return text.getvalue().encode()


def as_parquet(records):
    sink = io.BytesIO()
    pq.write_table(pa.Table.from_struct_array(pa.array(records)), sink)
    return sink.getvalue()


def as_gzip(records):
    return gzip.compress(as_csv(records), mtime=0)


FORMATS = [as_jsonl, as_array, as_csv, as_parquet, as_gzip]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEEDS))
def test_splitting_format_and_compaction_change_no_record(gvss, seed):
    rng = random.Random(seed)
    records = some_records(rng, 60)
    gvss.ingest(records, "--store", "whole")
    cuts = [0, *sorted(rng.sample(range(1, 60), len(FORMATS) - 1)), 60]
    for number, write in enumerate(rng.sample(FORMATS, len(FORMATS))):
        repeated = [record for record in records[: cuts[number]] if "id" in record][-3:]
        part = repeated + records[cuts[number] : cuts[number + 1]]
        gvss("ingest", saved(f"part-{number}", write(part)), code=0)
        if number == 2:
            gvss("compact", code=0)
    assert everything() == everything(store="whole")
    gvss("compact", code=0)
    assert everything() == everything(store="whole")


TOKENS = [
    b'"',
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"{",
    b"}",
    b"[",
    b"]",
    b",",
    b"\\",
    b"\\ud800",
    b"1e999",
    b"null",
    b"-",
]
TOKENS += [b"9" * 30, b'""', b":", b"\\u0000", b"true", b"\xef\xbb\xbf", b"."]


def mutated(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 2, 5, 20])):
        place = rng.randrange(len(data))
        data[place : place + rng.choice([0, 0, 1, 8])] = rng.choice(TOKENS)
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.1 else data)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_bytes_crash_a_reader_or_go_uncounted(gvss, seed):
    rng = random.Random(seed)
    prediction = {
        "id": "p",
        "model": "a/b",
        "status": "failed",
        "created_at": "2026-03-01",
        "completed_at": "2026-03-02",
    }
    samples = [(write(some_records(rng, 8)), []) for write in FORMATS for _ in range(2)]
    samples += [
        (as_jsonl([call(0), call(1)]), ["--from", "litellm"]),
        (as_array(otel_exports()), ["--from", "otel"]),
        (as_jsonl([decision(0), decision(1)]), ["--from", "dsjson"]),
        (as_jsonl([{"results": [prediction]}]), ["--from", "replicate"]),
        (rng.randbytes(200), []),
    ]
    for number, (data, options) in enumerate(samples):
        path = saved(f"sample-{number}", mutated(rng, data))
        result = gvss("ingest", path, *options, "--quarantine", "--store", number, "--format", "json")
        assert result.code in (0, 4)
        if result.code == 0:
            added, _, quarantined, _ = fates(result.json)
            query = " UNION ALL BY NAME ".join(
                f"FROM {table}" for table in ("routing", "outcome", "quarantine")
            )
            assert len(gvss.json("sql", query, "--store", number)["rows"]) == added + quarantined
