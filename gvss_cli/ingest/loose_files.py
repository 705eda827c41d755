"""Files read as records with no store, for comparing two suite results."""

import os
import shutil
import weakref
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from gvss_cli.core.errors import InputError, UsageError, suggest
from gvss_cli.core.files import scratch_folder
from gvss_cli.core.results import Notes
from gvss_cli.ingest.addition import Addition
from gvss_cli.ingest.advice import warn_of_assumptions
from gvss_cli.ingest.frames import Source
from gvss_cli.ingest.inputs import Input, find_inputs
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.readers import formats
from gvss_cli.ingest.readers.stream import Stream
from gvss_cli.ingest.staging import Reading, Staging
from gvss_cli.ingest.tally import bad_rows_error
from gvss_cli.ingest.wide import score_column
from gvss_cli.store import data_files, log
from gvss_cli.store.database import Database
from gvss_cli.store.records import Records
from gvss_cli.store.snapshot import Snapshot


def records_from_files(
    baseline: Source, candidate: Source, mapping: Mapping, notes: Notes
) -> tuple[Records, tuple[str, str]]:
    """Their records, with `_commit` 1 for the baseline's and 2 for the candidate's; and a name for each."""
    records = loose_records({"baseline": baseline, "candidate": candidate}, mapping, notes)
    return records, (_name_of(baseline, "baseline"), _name_of(candidate, "candidate"))


def records_from_file(
    source: Source, names: tuple[str, str], mapping: Mapping, notes: Notes
) -> tuple[Records, str, bool]:
    """One file's records, its name, and whether `names` are its columns, which were then read as providers."""
    (snapshot, folder), host = _empty_store(), Database(threads=1)
    files = find_inputs([source], folder, notes)
    wide = replace(mapping, wide=tuple(dict.fromkeys(names)))
    is_imported = formats.with_importer(replace(mapping, is_loose=True), files).importer
    is_wide = not is_imported and _has_columns(files[0], wide, host)
    if is_wide and (
        mapping.gives("reward") or mapping.gives("provider") or mapping.gives("provider_version")
    ):
        raise UsageError(
            "bad_option",
            f"{names[0]} and {names[1]} are columns of scores, so --map and --set cannot give the reward, the "
            "provider or its version. Leave that out.",
        )
    records = _records(snapshot, folder, [files], wide if is_wide else mapping, notes, host)
    return records, _name_of(source, "table"), is_wide


def loose_records(sources: dict[str, Source], mapping: Mapping, notes: Notes) -> Records:
    """A commit for each source, whose key names it in messages if it is not a file.

    Ids are unique within one of them only. `provider` may be NULL, and `traffic` goes by the columns.
    """
    snapshot, folder = _empty_store()
    sides = (find_inputs([source], folder, notes, label) for label, source in sources.items())
    return _records(snapshot, folder, sides, mapping, notes, Database(threads=1))


def _name_of(source: Source, label: str) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else label


def _empty_store() -> tuple[Snapshot, Path]:
    snapshot = Snapshot(folder := scratch_folder())
    weakref.finalize(snapshot, shutil.rmtree, folder, ignore_errors=True)
    log.create(snapshot.path)
    return snapshot, folder


def _has_columns(file: Input, mapping: Mapping, database: Database) -> bool:
    """Whether the file's first rows have the columns in `mapping.wide`. Having only some is a mistake."""
    with closing(Stream(file, mapping.encoding)) as stream:
        piece = next(filter(None, formats.read(stream, mapping, may_grow=False, notes=Notes())), None)
        if piece is None:
            return False
        batch = piece(database)
    missing = [name for name in mapping.wide if not score_column(batch, name)]
    if 0 < len(missing) < len(mapping.wide):
        raise InputError(
            "unknown_column", f"{file.name} has no column '{missing[0]}'. {suggest(missing[0], batch.names)}"
        )
    return not missing


def _records(
    store: Snapshot, folder: Path, sides: Iterable[list[Input]], mapping: Mapping, notes: Notes, db: Database
) -> Records:
    """With a commit for each side's files."""
    for files in sides:
        reading = Reading(replace(mapping, is_loose=True, id_prefix=f"{store.commit + 1}:"))
        staging = Staging(reading, folder, notes, db)
        staging.stage(files, known=None)
        # Against an empty store at the same point, so that ids are not matched across paths.
        addition = Addition(staging, Snapshot(store.path, store.commit, next_seq=dict(store.next_seq)))
        with closing(addition.database):
            if any(tally.bad for tally in addition.tallies):
                raise bad_rows_error(addition.tallies, "the files cannot be compared")
            warn_of_assumptions(addition, staging, notes)
        notes.exclude("duplicate", addition.duplicates.total())
        for tally in addition.tallies:
            for reason, count in tally.skipped.items():
                notes.exclude(reason, count)
        store.try_commit(addition.change([data_files.admit(store.path, d.path) for d in addition.drafts]))
    records = Records(store, db)
    records.commit = None
    return records
