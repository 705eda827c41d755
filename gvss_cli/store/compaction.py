"""Merges runs of small files. Rows keep their commit and order, so no result changes."""

from collections.abc import Iterator
from dataclasses import dataclass

from gvss_cli.core.locations import Location
from gvss_cli.store.data_files import DataFile
from gvss_cli.store.rewriting import rewriting
from gvss_cli.store.schema import TABLES
from gvss_cli.store.snapshot import read_snapshot

_TARGET_ROWS = 1_000_000


@dataclass(frozen=True)
class Compaction:
    commit: int
    files_replaced: int
    files_written: int
    files: int


def compact(store: Location) -> Compaction:
    snapshot = read_snapshot(store)
    while runs := [run for kind in TABLES for run in _runs(snapshot.files_of(kind)) if len(run) > 1]:
        replaced = [file.name for run in runs for file in run]
        with rewriting(snapshot) as rewriter:
            merged = [rewriter.write(run) for run in runs]
            change = {
                "operation": "compact",
                "replaced": replaced,
                "added": [file._asdict() for file in merged],
            }
            # Ingests in the meantime do no harm. A retraction or another compaction means starting again.
            while snapshot.files.keys() >= set(replaced):
                if snapshot.try_commit(change):
                    return Compaction(snapshot.commit, len(replaced), len(merged), len(snapshot.files))
    return Compaction(snapshot.commit, 0, 0, len(snapshot.files))


def _runs(files: list[DataFile]) -> Iterator[list[DataFile]]:
    """Neighbours only, so that files stay in ingest order."""
    run: list[DataFile] = []
    rows = 0
    for file in files:
        if rows + file.rows > _TARGET_ROWS:
            yield run
            run, rows = [], 0
        run.append(file)
        rows += file.rows
    yield run
