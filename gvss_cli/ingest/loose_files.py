"""Files read as records with no store, for comparing two suite results."""

import shutil
import weakref
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gvss_cli.core.files import scratch_folder
from gvss_cli.core.results import Notes
from gvss_cli.ingest.addition import Addition
from gvss_cli.ingest.inputs import find_inputs
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.staging import Reading, Staging
from gvss_cli.ingest.tally import bad_rows_error
from gvss_cli.store import data_files, log
from gvss_cli.store.records import Records
from gvss_cli.store.snapshot import Snapshot


def records_from_files(paths: Sequence[Path], mapping: Mapping, notes: Notes) -> Records:
    """Each path's records, with `_commit` 1 for the first, 2 for the second, and so on.

    Ids are unique within a path only. `provider` may be NULL, and `traffic` defaults to suite.
    """
    snapshot = Snapshot(scratch_folder())
    weakref.finalize(snapshot, shutil.rmtree, snapshot.path, ignore_errors=True)
    log.create(snapshot.path)
    for number, path in enumerate(paths, start=1):
        _append(snapshot, path, replace(mapping, is_loose=True, id_prefix=f"{number}:"), notes)
    records = Records(snapshot)
    records.commit = None
    return records


def _append(snapshot: Snapshot, path: Path, mapping: Mapping, notes: Notes) -> None:
    staging = Staging(Reading(mapping), snapshot.path, notes)
    staging.stage(find_inputs([path], snapshot.path, notes), known=None)
    # Against an empty store at the same point, so that ids are not matched across paths.
    addition = Addition(staging, Snapshot(snapshot.path, snapshot.commit, next_seq=dict(snapshot.next_seq)))
    if any(tally.bad for tally in addition.tallies):
        raise bad_rows_error(addition.tallies, "the files cannot be compared")
    notes.exclude("duplicate", addition.duplicates.total())
    for tally in addition.tallies:
        for reason, count in tally.skipped.items():
            notes.exclude(reason, count)
    snapshot.try_commit(addition.change([data_files.admit(snapshot.path, d.path) for d in addition.drafts]))
