"""The speed of ingest and of the commit log, on simulated records, as ratios between whole processes.

Run it as `python -m benchmarks.ingest [--records N] [--commits N] [--formats jsonl csv parquet]`.
"""

import argparse
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import Cost, compile_package, duckdb, gvss, in_pairs
from gvss_cli.store import data_files, log
from gvss_cli.store.snapshot import read_snapshot

_RECORDS = """
SELECT 'req-' || i AS id,
    strftime(TIMESTAMP '2026-01-01' + to_seconds(i), '%Y-%m-%dT%H:%M:%SZ') AS time,
    'cell-' || hash(i, 1) % 24 AS task_cell, 'provider-' || hash(i, 2) % 8 AS provider,
    '1.1' AS provider_version, 0.125 AS propensity, hash(i, 3) % 1000 / 1000 AS reward,
    hash(i, 4) % 100 / 1000 AS cost, hash(i, 5) % 20000 / 1000 AS latency
FROM range({start}, {stop}) AS numbers(i)"""


def write_records(path: Path, start: int, count: int, columns: str = "*") -> Path:
    duckdb(f"COPY (SELECT {columns} FROM ({_RECORDS.format(start=start, stop=start + count)})) TO '{path}'")
    return path


def compare(
    case: str, target: float, runs: int, subject: Callable[[], Cost], floor: Callable[[], Cost]
) -> None:
    ours, base = in_pairs(subject, floor, runs)
    print(
        f"{case}: {ours.wall:.2f} s against {base.wall:.2f} s, {ours.wall / base.wall:.2f} times "
        f"(CPU {ours.cpu / base.cpu:.2f} times; target {target:g}), {ours.megabytes:,.0f} MB",
        flush=True,
    )


def bulk_ingest(folder: Path, store: Path, records: int, form: str, runs: int) -> None:
    path = write_records(folder / f"records.{form}", 0, records)

    def ingest() -> Cost:
        shutil.rmtree(store, ignore_errors=True)
        return gvss("ingest", path, "--store", store)

    copy = f"COPY (FROM '{path}') TO '{folder / 'copy.parquet'}'"
    compare(
        f"ingest {records:,} records from {form}, against DuckDB's copy",
        3,
        runs,
        ingest,
        lambda: duckdb(copy),
    )
    path.unlink()


def small_append(folder: Path, store: Path, records: int) -> None:
    files = [write_records(folder / f"more-{n}.jsonl", records + 1000 * n, 1000) for n in range(5)]
    to_full, to_empty = iter(files), iter(files)
    compare(
        f"add 1,000 records to {records:,}, against to none",
        3,
        len(files),
        lambda: gvss("ingest", next(to_full), "--store", store),
        lambda: gvss("ingest", next(to_empty), "--store", folder / log.random_name()),
    )


def small_files(folder: Path, form: str, files: int = 1000, each: int = 100) -> None:
    """As the router writes them: one for each process and day."""
    whole, parts = write_records(folder / f"whole.{form}", 0, files * each), folder / f"parts-{form}"
    lines = whole.read_text().splitlines(keepends=True)
    header = lines.pop(0) if form == "csv" else ""
    parts.mkdir()
    for number in range(files):
        (parts / f"{number}.{form}").write_text(header + "".join(lines[number * each : (number + 1) * each]))
    compare(
        f"ingest {files:,} {form} files of {each} records, against the same in one",
        5,
        3,
        lambda: gvss("ingest", parts, "--store", folder / log.random_name()),
        lambda: gvss("ingest", whole, "--store", folder / log.random_name()),
    )


def store_with_commits(folder: Path, commits: int) -> Path:
    """One real ingest, committed again and again with a fresh copy of its file."""
    store = folder / f"commits-{commits}"
    gvss("ingest", write_records(folder / "few.jsonl", 0, 10, "* EXCLUDE (id)"), "--store", store)
    snapshot, entry = read_snapshot(store), log.read_entry(store, 1)
    (file,), (source,) = entry["added"], entry["sources"]
    for commit in range(2, commits + 1):
        start = snapshot.next_seq["routing"]
        copy = data_files.admit(store, data_files.path_of(store, file["name"]))._asdict()
        added = file | copy | {"first_seq": start, "first_commit": commit, "last_commit": commit}
        repeat = source | {"id": log.random_name(), "rows": {"routing": [[start, start + file["rows"]]]}}
        change = {key: entry[key] for key in ("operation", "contents", "repeated")}
        snapshot.try_commit(change | {"added": [added], "sources": [repeat]})
    return store


def long_log(folder: Path, commits: int) -> None:
    # One short of a checkpoint, which is the worst case.
    short, long = store_with_commits(folder, 10), store_with_commits(folder, commits + 99)
    compare(
        f"status after {commits + 99:,} commits, against 10",
        2,
        9,
        lambda: gvss("status", "--store", long),
        lambda: gvss("status", "--store", short),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=10_000_000)
    parser.add_argument("--commits", type=int, default=10_000)
    parser.add_argument("--formats", nargs="*", default=["jsonl", "csv", "parquet"])
    parser.add_argument("--runs", type=int, default=2, help="of each large ingest")
    options = parser.parse_args()
    compile_package()
    with tempfile.TemporaryDirectory() as name:
        folder, store = Path(name), Path(name) / "store"
        for form in options.formats:
            bulk_ingest(folder, store, options.records, form, options.runs)
        if options.formats:
            small_append(folder, store, options.records)
        for form in ("jsonl", "csv"):
            small_files(folder, form)
        if options.commits:
            long_log(folder, options.commits)


if __name__ == "__main__":
    main()
