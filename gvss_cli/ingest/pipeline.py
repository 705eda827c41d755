"""Ingest: stage the files, take out what the store has, and commit the rest, all or nothing."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gvss_cli.core.errors import GvssError
from gvss_cli.core.results import Notes
from gvss_cli.ingest.addition import Addition
from gvss_cli.ingest.advice import warn_of_mistakes
from gvss_cli.ingest.inputs import Input, find_inputs
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.preview import Preview, preview
from gvss_cli.ingest.staging import Progress, Reading, Staging
from gvss_cli.ingest.tally import Fault, bad_rows_error, first_faults
from gvss_cli.store import data_files, log
from gvss_cli.store.schema import RECORD_KINDS
from gvss_cli.store.snapshot import Snapshot, Source, read_snapshot


@dataclass(frozen=True)
class FileResult:
    file: str
    read: int
    added: int
    duplicates: int
    quarantined: int
    skipped: int


@dataclass(frozen=True)
class IngestResult:
    """`read` is always `added` + `duplicates` + `quarantined` + `skipped`."""

    commit: int | None
    committed: bool
    read: int
    added: int
    duplicates: int
    quarantined: int
    skipped: int
    skipped_reasons: dict[str, int]
    added_by_kind: dict[str, int]
    files: list[FileResult]
    bad_rows: list[Fault]
    preview: list[Preview] | None


def ingest_files(
    store: Path,
    paths: Sequence[Path],
    mapping: Mapping | None = None,
    notes: Notes | None = None,
    *,
    quarantine: bool = False,
    growing: bool = False,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> IngestResult:
    """Append the files' records to the store, which is created if need be."""
    notes = notes or Notes()
    reading = Reading(mapping or Mapping(), quarantine, growing, progress)
    with tempfile.TemporaryDirectory(prefix="gvss-") as folder:
        files = find_inputs(paths, Path(folder), notes)
        snapshot = read_snapshot(store) if log.exists(store) else Snapshot(store)
        staging, known = None, list(snapshot.sources)
        while True:
            if staging is None or _was_overtaken(staging, known, snapshot.sources):
                staging, known = (
                    _staged(files, reading, Path(folder), snapshot, notes),
                    list(snapshot.sources),
                )
            addition = Addition(staging, snapshot)
            if not quarantine and any(tally.bad for tally in addition.tallies):
                advice = "Correct them, or use --quarantine to add the good rows and set these aside."
                raise bad_rows_error(addition.tallies, "nothing was added", advice)
            is_new = any(tally.source for tally in addition.tallies)
            if not dry_run:
                log.create(store)
            if dry_run or not is_new or _try_commit(addition):
                warn_of_mistakes(addition, staging, known, notes)
                return _result(addition, is_new and not dry_run, preview(staging) if dry_run else None)


def _staged(files: list[Input], reading: Reading, scratch: Path, snapshot: Snapshot, notes: Notes) -> Staging:
    staging = Staging(reading, scratch, notes)
    staging.stage(files, snapshot.sources)
    return staging


def _was_overtaken(staging: Staging, known: list[Source], sources: list[Source]) -> bool:
    """Whether another process has since ingested one of these files, or retracted a part of one."""
    changed = set(known) ^ set(sources)
    return any(tally.earlier in changed or tally.opening.matches(changed) for tally in staging.tallies)


def _try_commit(addition: Addition) -> bool:
    store, admitted = addition.snapshot.path, []
    try:
        for draft in addition.drafts:
            admitted.append(data_files.admit(store, draft.path))
        if addition.snapshot.try_commit(addition.change(admitted)):
            return True
    except GvssError:
        data_files.discard(store, (file.name for file in admitted))
        raise
    data_files.discard(store, (file.name for file in admitted))
    return False


def _result(addition: Addition, committed: bool, previews: list[Preview] | None) -> IngestResult:
    files, reasons = [], Counter[str]()
    for number, tally in enumerate(addition.tallies):
        skipped, earlier = tally.skipped.copy(), tally.earlier
        if earlier:
            skipped += Counter(quarantined_before=earlier.quarantined, skipped_before=earlier.skipped)
        repeated = addition.duplicates[number]
        counts = (
            tally.good - repeated,
            repeated + (earlier.records if earlier else 0),
            tally.bad,
            skipped.total(),
        )
        files.append(FileResult(tally.file.name, sum(counts), *counts))
        reasons += skipped
    return IngestResult(
        commit=addition.snapshot.commit if log.exists(addition.snapshot.path) else None,
        committed=committed,
        read=sum(file.read for file in files),
        added=sum(file.added for file in files),
        duplicates=sum(file.duplicates for file in files),
        quarantined=sum(file.quarantined for file in files),
        skipped=reasons.total(),
        skipped_reasons=dict(sorted(reasons.items())),
        added_by_kind={kind: sum(d.rows for d in addition.drafts if d.kind == kind) for kind in RECORD_KINDS},
        files=files,
        bad_rows=first_faults(addition.tallies),
        preview=previews,
    )
