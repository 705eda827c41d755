"""Deletes the files that no current record is in. The log itself is never deleted."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from gvss_cli.core.times import now
from gvss_cli.store import log
from gvss_cli.store.data_files import path_of
from gvss_cli.store.snapshot import Snapshot, read_snapshot


@dataclass(frozen=True)
class Purge:
    commit: int
    files_deleted: int
    bytes_deleted: int
    # Replaced and orphaned files that a running command might still be using.
    files_waiting: int


def purge(store: Path, grace: timedelta, *, dry_run: bool = False) -> Purge:
    snapshot, cutoff = read_snapshot(store), now() - grace
    while True:
        unused = unused_files(snapshot)
        due = _due(snapshot, unused, cutoff)
        size = sum(unused[name].size for name in due if name in unused)
        # The commit comes first: a writer whose file is on the list then sees that, and gives up.
        if dry_run or not due or snapshot.try_commit({"operation": "purge", "purged": due}):
            break
    if not dry_run:
        for path in [*(path_of(store, name) for name in due), *_old_drafts(store, cutoff)]:
            path.unlink(missing_ok=True)
    return Purge(snapshot.commit, len(due), size, len(unused.keys() - set(due)))


@dataclass(frozen=True)
class UnusedFile:
    size: int
    modified: float


def unused_files(snapshot: Snapshot) -> dict[str, UnusedFile]:
    """Only files that gvss could have named, in case the folder holds someone's own."""
    found = {}
    for path in (snapshot.path / log.DATA).glob(f"{log.RANDOM_NAME_PATTERN}.parquet"):
        if path.name not in snapshot.files:
            with suppress(FileNotFoundError):
                found[path.name] = UnusedFile(path.stat().st_size, path.stat().st_mtime)
    return found


def _due(snapshot: Snapshot, unused: dict[str, UnusedFile], cutoff: datetime) -> list[str]:
    """Retracted rows go at once, and so do the older copies of them. The rest waits out the grace period."""
    last_retraction = max((retired.commit for retired in snapshot.withdrawn), default=0)
    old_commits = {
        commit
        for commit in set(snapshot.replaced.values())
        if commit <= last_retraction
        or datetime.fromisoformat(log.read_entry(snapshot.path, commit)["time"]) <= cutoff
    }
    due = {retired.file.name for retired in snapshot.withdrawn}
    due |= {name for name, commit in snapshot.replaced.items() if commit in old_commits}
    due |= unused.keys() & snapshot.last_purged
    orphans = unused.keys() - snapshot.replaced.keys()
    return sorted(due | {name for name in orphans if unused[name].modified <= cutoff.timestamp()})


def _old_drafts(store: Path, cutoff: datetime) -> list[Path]:
    """Entries that a killed writer never linked."""
    old = []
    for path in (store / log.LOG).glob(f".{log.RANDOM_NAME_PATTERN}.tmp"):
        with suppress(FileNotFoundError):
            old += [path] if path.stat().st_mtime <= cutoff.timestamp() else []
    return old
