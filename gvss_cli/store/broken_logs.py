"""Replays a log whose entries may be lost, or come from two copies of the store, and fills its gaps."""

import json
from contextlib import suppress

from gvss_cli.core.errors import InputError
from gvss_cli.core.locations import Location
from gvss_cli.core.results import Json
from gvss_cli.store import log
from gvss_cli.store.snapshot import CHECKPOINT, GAP, Snapshot, from_checkpoint, read_checkpoint
from gvss_cli.store.storage import storage_at
from gvss_cli.store.verification import damage

SET_ASIDE = "set-aside"


class BrokenLog:
    """The entries and their snapshot, as they will be once `mend` has put a marker in each gap."""

    def __init__(self, store: Location) -> None:
        self._store = store
        last, found = log.listed_commits(store)[0], dict[int, Json]()
        with suppress(InputError):
            last = max(last, (read_checkpoint(store) or {}).get("commit", 0))
        commits = range(1, last + 1)
        lost = damage(store, lambda commit: found.setdefault(commit, log.read_entry(store, commit)), commits)
        self.faults = list(lost.values())
        self._markers: dict[int, Json] = {}
        self.entries: list[Json] = []
        self.snapshot = Snapshot(store)
        has_forked = False
        for commit in commits:
            if commit in found and not has_forked and not self.snapshot.is_followed_by(found[commit]):
                has_forked = True
                self.faults.append(f"Commit {commit}, and any after it, come from another copy of the store.")
            if commit in lost or has_forked:
                self._markers[commit] = log.new_entry(
                    commit, {"operation": GAP, "inputs": self._salvaged(commit)}
                )
            self.entries.append(self._markers.get(commit) or found[commit])
            self.snapshot.apply(self.entries[-1])
        if earlier := [gap for gap in self.snapshot.gaps if gap not in self._markers]:
            self.faults.append(f"An earlier repair of commit {earlier[0]} did not finish.")
        self._has_bad_checkpoint = bool(self.snapshot.gaps)
        if not self.snapshot.gaps and damage(store, from_checkpoint, [store]):
            self._has_bad_checkpoint = True
            self.faults.append(f"{store / CHECKPOINT} does not match the log, which it only repeats.")

    def inputs_of(self, gap: int) -> list[str]:
        return list(self.entries[gap - 1]["inputs"])

    def mend(self) -> None:
        """From the last gap to the first, so that a fork can still be seen if this is cut short."""
        storage = storage_at(self._store)
        if self._has_bad_checkpoint:
            storage.delete([CHECKPOINT])
        for commit, marker in reversed(self._markers.items()):
            set_aside(self._store, log.entry_name(commit))
            storage.put(log.entry_name(commit), log.as_stored(marker))

    def _salvaged(self, commit: int) -> list[str]:
        """The files that an entry names, if that much of it can still be read."""
        try:
            entry = json.loads(storage_at(self._store).read(log.entry_name(commit)))
            return [str(source["path"]) for source in entry["sources"]]
        except (FileNotFoundError, ValueError, KeyError, TypeError, RecursionError):
            return []


def set_aside(store: Location, name: str, *, remove: bool = False) -> None:
    """Keep a copy of a damaged file, if there is one, where gvss never reads it."""
    storage = storage_at(store)
    with suppress(FileNotFoundError):
        content = storage.read(name)
        storage.make_folder(SET_ASIDE)
        storage.put(f"{SET_ASIDE}/{name.rpartition('/')[2]}.{log.random_name()[:8]}", content)
        storage.delete([name] if remove else [])
