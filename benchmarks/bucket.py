"""A store in a bucket against the same store in a folder, on simulated records and a MinIO on this machine.

Run it as `python -m benchmarks.bucket [--records N] [--commits N] [--ingests N]`,
with `minio` on the PATH or named in MINIO.
"""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

from benchmarks.harness import Cost, compile_package, gvss, in_pairs
from benchmarks.ingest import store_with_commits
from benchmarks.logs import Traffic, ingest
from gvss import open as open_store
from gvss_cli.core.locations import located
from gvss_cli.store.snapshot import CHECKPOINT_EVERY_IN_A_BUCKET, read_snapshot
from gvss_cli.store.storage import for_each, storage_at
from tests.store import servers

BUCKET = "gvss-benchmark"


def upload(folder: Path) -> str:
    url = located(f"s3://{BUCKET}/{folder.name}")
    names = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
    for_each(url, lambda name: storage_at(url).copy_in(name, folder / name), names)
    return str(url)


def ope(folder: Path, records: int, runs: int) -> None:
    ingest(Traffic(records).requests(), store := folder / "records")
    url, size = upload(store), sum(file.size for file in read_snapshot(store).files.values())

    def cold() -> Cost:
        shutil.rmtree(os.environ["GVSS_CACHE"], ignore_errors=True)
        return warm()

    def warm() -> Cost:
        return gvss("ope", "--store", url)

    for name, subject, target in (("an empty", cold, "none"), ("a warm", warm, "1.5")):
        ours, local = in_pairs(subject, lambda: gvss("ope", "--store", store), runs)
        print(
            f"ope on {records:,} records ({size / 1e6:,.0f} MB) with {name} cache, against a folder: "
            f"{ours.wall:.2f} s against {local.wall:.2f} s, {ours.wall / local.wall:.2f} times "
            f"(CPU {ours.cpu / local.cpu:.2f} times; target {target}), {ours.megabytes:,.0f} MB",
            flush=True,
        )


def opening(folder: Path, commits: int, port: int) -> None:
    """The log is made in a folder, which is quicker. Its last commits are made in the bucket, and each is tried."""
    url = upload(store_with_commits(folder, commits))
    writer, counts = read_snapshot(located(url)), []
    with servers.Proxy(port) as proxy:
        os.environ.update(servers.settings(proxy.port))
        for _ in range(CHECKPOINT_EVERY_IN_A_BUCKET):
            writer.try_commit({"operation": "purge", "purged": []})
            proxy.requests.clear()
            gvss("status", "--store", url)
            counts.append(len(proxy.requests))
    print(f"status after {writer.commit:,} commits: {min(counts)} to {max(counts)} requests (target 10)")


def after_a_night(folder: Path, commits: int, port: int) -> None:
    """The requests of `ope` with an empty cache, before and after the nightly job's upkeep."""
    store = folder / "nights"
    for seed in range(commits):
        rows = [
            {"provider": "ab"[i % 2], "propensity": 0.5, "reward": (i + seed) % 3 / 2, "n": seed}
            for i in range(20)
        ]
        open_store(store).ingest(rows)
    url, counts = upload(store), []
    with servers.Proxy(port) as proxy:
        os.environ.update(servers.settings(proxy.port))
        for upkeep in ((), ("compact", "purge")):
            for command in upkeep:
                gvss(command, "--store", url)
            shutil.rmtree(os.environ["GVSS_CACHE"], ignore_errors=True)
            proxy.requests.clear()
            gvss("ope", "--store", url)
            counts.append(len(proxy.requests))
    os.environ.update(servers.settings(port))
    print(
        f"ope after {commits:,} ingests: {counts[0]:,} requests, and {counts[1]} after a night (target 100)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=10_000_000)
    parser.add_argument("--commits", type=int, default=10_000)
    parser.add_argument("--ingests", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    if not servers.minio_program():
        print("Skipped: this needs `minio` on the PATH, or named in MINIO.")
        return
    compile_package()
    for name in servers.inherited_settings():
        del os.environ[name]
    with tempfile.TemporaryDirectory() as name, servers.minio(Path(name), BUCKET) as port:
        os.environ.update(servers.settings(port), GVSS_CACHE=f"{name}/cache")
        if options.records:
            ope(Path(name), options.records, options.runs)
        if options.ingests:
            after_a_night(Path(name), options.ingests, port)
        if options.commits:
            opening(Path(name), options.commits, port)


if __name__ == "__main__":
    main()
