"""Undoes ingests. A row stays as long as some ingest that brought it stands."""

from dataclasses import dataclass, field

from gvss_cli.core.errors import UsageError
from gvss_cli.core.locations import Location
from gvss_cli.core.results import Json
from gvss_cli.store import spans
from gvss_cli.store.contents import survey
from gvss_cli.store.data_files import DataFile
from gvss_cli.store.ingests import Ingests
from gvss_cli.store.rewriting import Rewriter, rewriting
from gvss_cli.store.scans import files_sql
from gvss_cli.store.schema import TABLES
from gvss_cli.store.snapshot import Snapshot, Source, read_snapshot
from gvss_cli.store.spans import Span


@dataclass(frozen=True)
class Retraction:
    commit: int
    retracted: list[int]
    already_retracted: list[int]
    removed: int = 0
    removed_by_kind: dict[str, int] = field(default_factory=dict)
    # Rows that these commits brought and that stay, and the commits that also brought them.
    kept: int = 0
    kept_by: list[int] = field(default_factory=list)
    # After an erasure, the files that gvss knows to hold what was erased, and cannot clean.
    also_in: list[str] = field(default_factory=list)


def retract(store: Location, wanted: list[range], *, dry_run: bool = False) -> Retraction:
    snapshot = read_snapshot(store)
    while True:
        ingests = Ingests(snapshot)
        named = _ingests_named(wanted, ingests, snapshot.commit)
        commits, already = sorted(named - snapshot.retracted), sorted(named & snapshot.retracted)
        if not commits:
            return Retraction(snapshot.commit, [], already)
        standing = ingests.entries.keys() - snapshot.retracted - named
        going, staying = ingests.sources_of(commits), ingests.sources_of(standing)
        rows = _only_from(snapshot, ingests, going - staying)
        if dry_run or _try_removal(snapshot, commits, going - staying, rows):
            brought = {kind: ingests.rows_of(going, kind) for kind in TABLES}
            removed = {kind: spans.size(own) for kind, own in rows.items()}
            total = sum(removed.values())
            kept = sum(map(spans.size, brought.values())) - total
            return Retraction(
                snapshot.commit, commits, already, total, removed, kept, ingests.holding(standing, brought)
            )


def retract_source(snapshot: Snapshot, source: Source) -> None:
    """Take out one source's own rows, and leave the rest of its commit."""
    while source in snapshot.sources:
        _try_removal(snapshot, [], {source.id}, _only_from(snapshot, Ingests(snapshot), {source.id}))


def _only_from(snapshot: Snapshot, ingests: Ingests, going: set[str]) -> dict[str, list[Span]]:
    """The rows that only these sources brought, by kind."""
    staying = {source.id for source in snapshot.sources} - going
    return {
        kind: spans.without(ingests.rows_of(going, kind), ingests.rows_of(staying, kind)) for kind in TABLES
    }


def _try_removal(
    snapshot: Snapshot, commits: list[int], going: set[str], rows: dict[str, list[Span]]
) -> bool:
    change = {"operation": "retract", "commits": commits, "forgotten": sorted(going)}
    with rewriting(snapshot) as rewriter:
        return snapshot.try_commit(
            change | removal(rewriter, {kind: own for kind, own in rows.items() if own})
        )


def _ingests_named(wanted: list[range], ingests: Ingests, last: int) -> set[int]:
    named: set[int] = set()
    for numbers in wanted:
        if numbers[0] < 1 or numbers[-1] > last:
            unknown = numbers[0] if numbers[0] < 1 else numbers[-1]
            raise UsageError("unknown_commit", f"There is no commit {unknown}: the last is {last}.")
        if not (found := ingests.entries.keys() & numbers):
            raise UsageError(
                "not_an_ingest",
                f"Commit {numbers[0]} is not an ingest, and only an ingest can be retracted. To undo a "
                "retraction, ingest the files again. 'gvss status' lists the commits.",
            )
        named |= found
    return named


def removal(rewriter: Rewriter, removed: dict[str, list[Span]]) -> Json:
    """The part of a commit that removes these rows: the files to swap, and what each table then holds.

    A file that loses only some rows is split in two.
    """
    snapshot = rewriter.snapshot
    change: Json = {"replaced": [], "added": [], "withdrawn": [], "contents": {}}
    for kind in removed:
        files, left = snapshot.files_of(kind), []
        stops = [*(file.first_seq for file in files[1:]), snapshot.next_seq[kind]]
        for file, stop in zip(files, stops[: len(files)], strict=True):
            lost = spans.within(removed[kind], file.first_seq, stop)
            if not lost:
                left.append(file)
            elif spans.size(lost) == file.rows:
                change["withdrawn"].append(file._asdict())
            else:
                kept, gone = _split(rewriter, file, lost)
                left.append(kept)
                change["replaced"].append(file.name)
                change["added"].append(kept._asdict())
                change["withdrawn"].append(gone._asdict())
        change["contents"][kind] = survey(rewriter, kind, files_sql(snapshot.path, kind, left)).as_json()
    return change


def _split(rewriter: Rewriter, file: DataFile, lost: list[Span]) -> tuple[DataFile, DataFile]:
    import numpy as np

    # A row is in a span if an odd number of the spans' ends come at or before it.
    ends = np.ravel(lost)
    return (
        rewriter.write([file], lambda seq: np.searchsorted(ends, seq, "right") % 2 == 0),
        rewriter.write([file], lambda seq: np.searchsorted(ends, seq, "right") % 2 == 1),
    )
