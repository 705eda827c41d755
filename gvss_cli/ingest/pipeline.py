"""Ingest: stage the files, take out what the store has, and commit the rest, all or nothing."""

import shutil
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from gvss_cli.core.errors import GvssError
from gvss_cli.core.files import scratch_folder
from gvss_cli.core.locations import Location
from gvss_cli.core.results import Json, Notes
from gvss_cli.ingest import frames
from gvss_cli.ingest.addition import Addition
from gvss_cli.ingest.advice import warn_of_mistakes
from gvss_cli.ingest.inputs import Input, fetched, named_inputs
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.result import IngestResult, result_of
from gvss_cli.ingest.sources import HalfWrittenLine, Opening
from gvss_cli.ingest.staging import Progress, Reading, Staging
from gvss_cli.ingest.tally import FileTally, bad_rows_error
from gvss_cli.store import data_files, log
from gvss_cli.store.retraction import retract_source
from gvss_cli.store.snapshot import Snapshot, Source, read_snapshot
from gvss_cli.store.storage import UncertainWrite

_QUARANTINE = "Correct them, or use --quarantine to add the good rows and set these aside."


def ingest_files(
    store: Location,
    sources: Sequence[frames.Source],
    mapping: Mapping,
    notes: Notes,
    *,
    quarantine: bool = False,
    growing: bool = False,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> IngestResult:
    """Append the files' records to the store, which is created if need be."""
    reading = Reading(mapping, quarantine, growing, progress)
    folder = scratch_folder()
    try:
        named = named_inputs(sources, folder, notes)
        snapshot = read_snapshot(store) if log.exists(store) else Snapshot(store)
        objects = TakenObjects(named, snapshot, mapping)
        staging, known = None, list(snapshot.sources)
        # The loop repeats only after a commit: another process's, or this one's retraction of a half-written line.
        while True:
            if staging is None or _was_overtaken(staging, known, snapshot.sources):
                staging = _staged(objects.to_read, reading, folder, snapshot, notes)
                staging.tallies += objects.tallies
                known = list(snapshot.sources)
            addition = Addition(staging, snapshot)
            with closing(addition.database):
                if refused := [tally for tally in addition.tallies if tally.bad and not tally.quarantines]:
                    raise bad_rows_error(refused, "nothing was added", _QUARANTINE)
                # Work out the warnings now, since nothing may fail after the commit. They are shown only on the last
                # turn.
                warn_of_mistakes(addition, staging, known, advice := Notes())
            if staging.superseded and not dry_run:
                # Only now that the rows are known to be good.
                for source in staging.superseded:
                    retract_source(snapshot, source)
                staging = None
                continue
            commits = not dry_run and any(tally.source for tally in addition.tallies)
            if not dry_run:
                log.create(store)
            if not commits or _try_commit(addition, objects):
                notes.absorb(advice)
                return result_of(addition, commits, staging.drafts if dry_run else None)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


class TakenObjects:
    """Remembers which version of each bucket object was ingested, so that it is not fetched again.

    It divides the inputs into those `to_read`, which it fetches, and the `tallies` of the rest.
    """

    def __init__(self, files: Sequence[Input], snapshot: Snapshot, mapping: Mapping) -> None:
        self._snapshot, self._mapping = snapshot, mapping.fingerprint()
        # A source that was retracted is gone, and one that lost rows has no mapping.
        standing = {source.id: source for source in snapshot.sources if source.mapping}
        self.tallies, unread = list[FileTally](), []
        for file in files:
            version, read_with, source = snapshot.objects.get(file.home, ("", "", ""))
            is_same = file.remote and (version, read_with) == (file.remote.stored.version, self._mapping)
            if is_same and source in standing:
                self.tallies.append(FileTally(file, Opening(b""), earlier=standing[source]))
            else:
                unread.append(file)
        self.to_read = fetched(unread)

    def change(self, tallies: Sequence[FileTally]) -> Json:
        """The objects for this commit to record as ingested. One whose last line was held back is left out."""
        held_back = {tally.file for tally in tallies if tally.skipped["unfinished_last_line"]}
        taken = {
            tally.file.home: [tally.file.remote.stored.version, self._mapping, source.id]
            for tally in tallies
            if tally.file.remote and tally.file not in held_back and (source := tally.source or tally.earlier)
        }
        new = {url: known for url, known in taken.items() if self._snapshot.objects.get(url) != known}
        return {"objects": new} if new else {}


def _staged(files: list[Input], reading: Reading, scratch: Path, snapshot: Snapshot, notes: Notes) -> Staging:
    superseded: list[Source] = []
    while True:
        staging = Staging(reading, scratch, notes)
        staging.superseded = superseded
        try:
            staging.stage(files, [source for source in snapshot.sources if source not in superseded])
            return staging
        except HalfWrittenLine as line:
            notes.warn(
                "half_written_line",
                f"Commit {line.source.commit} took the last line of {line.source.path or 'the input'} while it "
                "was being written, so the finished line replaces it. --growing waits for such lines.",
            )
            superseded.append(line.source)


def _was_overtaken(staging: Staging, known: list[Source], sources: list[Source]) -> bool:
    """Whether another process has since ingested or retracted a part of one of these files."""
    changed = set(known) ^ set(sources)
    return any(tally.opening.matches(changed) for tally in staging.tallies)


def _try_commit(addition: Addition, objects: TakenObjects) -> bool:
    store, admitted = addition.snapshot.path, []
    try:
        for draft in addition.drafts:
            admitted.append(data_files.admit(store, draft.path))
        if addition.snapshot.try_commit(addition.change(admitted) | objects.change(addition.tallies)):
            return True
    except UncertainWrite:
        raise
    except GvssError:
        data_files.discard(store, (file.name for file in admitted))
        raise
    data_files.discard(store, (file.name for file in admitted))
    return False
