"""Deletes the files that no current record is in. The log itself is never deleted."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from pathlib import Path

from gvss_cli.core.errors import InputError
from gvss_cli.core.locations import Location
from gvss_cli.core.times import now
from gvss_cli.store import cache, log
from gvss_cli.store.pictures import PICTURES, delete_pictures, named_pictures, stored_pictures
from gvss_cli.store.runs import RECEIPTS, read_receipts
from gvss_cli.store.snapshot import Snapshot, read_snapshot
from gvss_cli.store.storage import RANDOM_NAME_PATTERN, NoSpace, Stored, storage_at


@dataclass(frozen=True)
class Purge:
    commit: int
    files_deleted: int
    bytes_deleted: int
    # Replaced and orphaned files that a running command might still be using.
    files_waiting: int


def purge(store: Location, grace: timedelta, *, dry_run: bool = False) -> Purge:
    snapshot, storage, cutoff = read_snapshot(store), storage_at(store), now() - grace
    if not dry_run and isinstance(store, Path):
        storage.delete(_old_drafts(store, cutoff))
    # A retracted row may also be in copies of files that another machine purged long ago.
    reread = range(1, snapshot.commit + 1) if snapshot.withdrawn and not isinstance(store, Path) else ()
    freed: dict[str, Stored] = {}
    while True:
        unused = unused_files(snapshot) | freed
        due = _due(snapshot, unused, cutoff)
        # The commit comes first: a writer whose file is on the list then sees that, and gives up.
        if dry_run or not due or _try_commit(snapshot, due, unused, freed):
            break
    if not dry_run:
        storage.delete(f"{log.DATA}/{name}" for name in due)
        if not isinstance(store, Path):
            earlier = [name for entry in log.read_entries(store, reread) for name in entry.get("purged", ())]
            cache.forget([*due, *snapshot.last_purged, *earlier])
    size = sum(unused[name].size for name in due if name in unused)
    pictures, waiting = _purge_pictures(snapshot, cutoff, dry_run=dry_run)
    waiting += len(unused.keys() - set(due))
    return Purge(snapshot.commit, len(due) + len(pictures), size + sum(pictures), waiting)


def _purge_pictures(snapshot: Snapshot, cutoff: datetime, *, dry_run: bool) -> tuple[list[int], int]:
    """The sizes of the pictures that go, and how many wait. A killed run's are paid for, so its receipts keep them."""
    store, storage = snapshot.path, storage_at(snapshot.path)
    stored, receipts = stored_pictures(store), storage.listing(RECEIPTS)
    if not (stored or receipts):
        return [], 0
    # A receipt may hold what has been erased since.
    erased_at = _time_of(store, max(snapshot.erasures, default=0))
    outdated = {name for name, file in receipts.items() if erased_at and _is_older(file, erased_at)}
    ids = [name.removesuffix(".json") for name in receipts.keys() - outdated if name.endswith(".json")]
    # Receipts are read before the log, so that a run which commits them meanwhile is seen in one or the other.
    in_use = {receipt.get("image") for receipt in read_receipts(store, ids)}
    unused = stored.keys() - in_use - named_pictures(read_snapshot(store))
    last_retraction = max([0, *(commit for _, commit in (*snapshot.withdrawn, *snapshot.lost))])
    cutoff = max(cutoff, _time_of(store, last_retraction) or cutoff)
    due = [reference for reference in unused if _is_older(stored[reference], cutoff)]
    if not dry_run:
        storage.delete(f"{RECEIPTS}/{name}" for name in outdated)
        delete_pictures(store, due)
    return [stored[reference].size for reference in due], len(unused) - len(due)


def _time_of(store: Location, commit: int) -> datetime | None:
    return datetime.fromisoformat(log.read_entry(store, commit)["time"]) if commit else None


def unused_files(snapshot: Snapshot) -> dict[str, Stored]:
    """Only files that gvss could have named, in case the folder holds someone's own."""
    return {
        name: file
        for name, file in storage_at(snapshot.path).listing(log.DATA).items()
        if name not in snapshot.files and fnmatchcase(name, f"{RANDOM_NAME_PATTERN}.parquet")
    }


def _try_commit(
    snapshot: Snapshot, due: list[str], unused: dict[str, Stored], freed: dict[str, Stored]
) -> bool:
    """On a full disk, files go one by one until the commit fits. Those that the log has retired go first."""
    withdrawn = {retired.file.name for retired in snapshot.withdrawn}
    spare = sorted(
        (unused.keys() & due) - freed.keys(),
        key=lambda name: (name in snapshot.replaced, name in withdrawn, unused[name].size),
    )
    while True:
        try:
            return snapshot.try_commit({"operation": "purge", "purged": due})
        except NoSpace as error:
            if not spare:
                raise InputError(
                    error.code, f"{error.message} Free a little space, and purge again."
                ) from None
        name = spare.pop()
        # Another writer may have committed it since it was found to be an orphan.
        if log.last_commit(snapshot.path) > snapshot.commit:
            snapshot.catch_up()
            return False
        storage_at(snapshot.path).delete([f"{log.DATA}/{name}"])
        freed[name] = unused[name]


def _due(snapshot: Snapshot, unused: dict[str, Stored], cutoff: datetime) -> list[str]:
    """Retracted rows go at once, and so do the older copies of them. The rest waits out the grace period."""
    last_retraction = max((retired.commit for retired in snapshot.withdrawn), default=0)
    later = {commit for commit in snapshot.replaced.values() if commit > last_retraction}
    young = {
        entry["commit"]
        for entry in log.read_entries(snapshot.path, later)
        if datetime.fromisoformat(entry["time"]) > cutoff
    }
    due = {retired.file.name for retired in snapshot.withdrawn}
    due |= {name for name, commit in snapshot.replaced.items() if commit not in young}
    due |= unused.keys() & snapshot.last_purged
    # An ingest that began before a retraction must write its files again, so its first ones are of no use.
    cutoff = max(cutoff, _time_of(snapshot.path, last_retraction) or cutoff)
    orphans = unused.keys() - snapshot.replaced.keys()
    return sorted(due | {name for name in orphans if _is_older(unused[name], cutoff)})


def _old_drafts(store: Path, cutoff: datetime) -> list[str]:
    """Files that a killed writer never gave their names."""
    return [
        f"{folder}/{name}"
        for folder in (log.LOG, log.MODELS, PICTURES, RECEIPTS)
        for name, file in storage_at(store).listing(folder).items()
        if fnmatchcase(name, f".{RANDOM_NAME_PATTERN}.tmp")
        and _is_older(file, cutoff)
        and (store / folder / name).is_file()
    ]


def _is_older(file: Stored, cutoff: datetime) -> bool:
    return file.mtime_ns <= cutoff.timestamp() * 1e9
