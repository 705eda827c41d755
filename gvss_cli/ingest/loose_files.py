"""Files read as records with no store, for comparing two suite results."""

import os
import shutil
import weakref
from dataclasses import replace

from gvss_cli.core.files import scratch_folder
from gvss_cli.core.results import Notes
from gvss_cli.ingest.addition import Addition
from gvss_cli.ingest.frames import Source
from gvss_cli.ingest.inputs import Input, find_inputs
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.staging import Reading, Staging
from gvss_cli.ingest.tally import bad_rows_error
from gvss_cli.store import data_files, log
from gvss_cli.store.database import Database
from gvss_cli.store.records import Records
from gvss_cli.store.snapshot import Snapshot


def records_from_files(
    baseline: Source, candidate: Source, mapping: Mapping, notes: Notes
) -> tuple[Records, tuple[str, str]]:
    """Their records, with `_commit` 1 for the baseline's and 2 for the candidate's; and a name for each.

    Ids are unique within one of them only. `provider` may be NULL, and `traffic` defaults to suite.
    """
    snapshot = Snapshot(scratch_folder())
    weakref.finalize(snapshot, shutil.rmtree, snapshot.path, ignore_errors=True)
    log.create(snapshot.path)
    host = Database(threads=1)
    for number, (label, source) in enumerate(
        sides := {"baseline": baseline, "candidate": candidate}.items(), 1
    ):
        files = find_inputs([source], snapshot.path, notes, label)
        reading = Reading(replace(mapping, is_loose=True, id_prefix=f"{number}:"))
        _append(snapshot, files, Staging(reading, snapshot.path, notes, host), notes)
    old, new = (str(source) if isinstance(source, str | os.PathLike) else label for label, source in sides)
    records = Records(snapshot, host)
    records.commit = None
    return records, (old, new)


def _append(snapshot: Snapshot, files: list[Input], staging: Staging, notes: Notes) -> None:
    staging.stage(files, known=None)
    # Against an empty store at the same point, so that ids are not matched across paths.
    addition = Addition(staging, Snapshot(snapshot.path, snapshot.commit, next_seq=dict(snapshot.next_seq)))
    if any(tally.bad for tally in addition.tallies):
        raise bad_rows_error(addition.tallies, "the files cannot be compared")
    notes.exclude("duplicate", addition.duplicates.total())
    for tally in addition.tallies:
        for reason, count in tally.skipped.items():
            notes.exclude(reason, count)
    snapshot.try_commit(addition.change([data_files.admit(snapshot.path, d.path) for d in addition.drafts]))
