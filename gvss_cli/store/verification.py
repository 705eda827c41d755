"""Checks every hash in a store."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from gvss_cli.core.errors import InputError
from gvss_cli.core.locations import Location
from gvss_cli.core.results import Json
from gvss_cli.store import log
from gvss_cli.store.data_files import check_fully
from gvss_cli.store.models import check_model
from gvss_cli.store.pictures import lost_pictures, named_pictures, read_picture
from gvss_cli.store.purging import unused_files
from gvss_cli.store.snapshot import Snapshot, read_snapshot, require_repaired
from gvss_cli.store.storage import for_each

Item = TypeVar("Item")

_FAULTS_SHOWN = 20


@dataclass(frozen=True)
class Verification:
    commit: int
    commits: int
    files: int
    bytes: int
    models: int
    pictures: int
    unused_files: int


def verify(store: Location) -> Verification:
    """Raises an InputError that names every damaged file."""
    entries: dict[int, Json] = {}
    commits = range(1, log.listed_commits(store)[0] + 1)
    _refuse(damage(store, lambda commit: entries.setdefault(commit, log.read_entry(store, commit)), commits))
    snapshot = Snapshot(store)
    for commit in commits:
        snapshot.apply(entries.pop(commit))
    require_repaired(snapshot)
    read_snapshot(store)
    files = [*snapshot.files.values(), *(retired.file for retired in snapshot.withdrawn)]
    _refuse(damage(store, partial(check_fully, store), files), damage(store, check_model, snapshot.models))
    pictures = kept_pictures(snapshot)
    _refuse(damage(store, partial(read_picture, store), pictures))
    size, commit, unused = sum(file.size for file in files), snapshot.commit, len(unused_files(snapshot))
    return Verification(commit, commit, len(files), size, len(snapshot.models), len(pictures), unused)


def kept_pictures(snapshot: Snapshot) -> list[str]:
    """A store that has made no run may hold another store's exported records, and never had their pictures."""
    return sorted(named_pictures(snapshot) - lost_pictures(snapshot)) if snapshot.plans else []


def damage(store: Location, check: Callable[[Item], object], items: Iterable[Item]) -> dict[Item, str]:
    """What is wrong with each item that fails its check. A file that is merely out of reach is an error."""

    def fault(item: Item) -> tuple[Item, str]:
        try:
            check(item)
        except InputError as error:
            if error.code != "damaged_store":
                raise
            return item, error.message.removeprefix(log.DAMAGED).removesuffix(f" {log.RESTORE}")
        return item, ""

    return {item: text for item, text in for_each(store, fault, items) if text}


def _refuse(*found: dict[Any, str]) -> None:
    if faults := [fault for some in found for fault in some.values()]:
        lines = [f"  {fault}" for fault in faults[:_FAULTS_SHOWN]]
        lines += [f"  ... and {len(faults) - len(lines):,} more."] if len(faults) > len(lines) else []
        fix = "Restore these files from a backup. Without one, 'gvss repair' sets aside what is lost."
        raise InputError("damaged_store", "\n".join([log.DAMAGED.strip(), *lines, fix]), faults=faults)
