"""The commit log: numbered JSON files, each claimed by one writer and never changed."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gvss_cli import __version__
from gvss_cli.core.errors import InputError
from gvss_cli.core.locations import Location
from gvss_cli.core.results import Json
from gvss_cli.core.times import iso, now
from gvss_cli.store.folder import writing as writing
from gvss_cli.store.storage import for_each, storage_at
from gvss_cli.store.storage import random_name as random_name

FORMAT_VERSION = 1
LOG, DATA, MODELS = "log", "data", "models"
DAMAGED = "The store is damaged: "
RESTORE = "Restore it from a backup. Without one, 'gvss repair' sets aside what is lost."


def damaged(path: Location, fault: str, fix: str = RESTORE) -> InputError:
    return InputError("damaged_store", f"{DAMAGED}{path} {fault}. {fix}", file=str(path))


def exists(store: Location) -> bool:
    return storage_at(store).has_folder(LOG)


def create(store: Location) -> None:
    storage = storage_at(store)
    # The log is looked for again, because a racing writer makes log/ before its first data file.
    if not exists(store) and any(n.endswith(".parquet") for n in storage.names(DATA)) and not exists(store):
        raise InputError(
            "not_a_store",
            f"{store} has Parquet files under {DATA}/ but no {LOG}/. If it was a store, restore "
            f"{store / LOG} from a backup; if not, choose another folder with --store.",
        )
    for folder in (LOG, DATA):
        storage.make_folder(folder)


def entry_name(commit: int, suffix: str = "json") -> str:
    return f"{LOG}/{commit:08d}.{suffix}"


def entry_path(store: Location, commit: int) -> Location:
    return store / entry_name(commit)


def listed_commits(store: Location, since: int = 0) -> tuple[int, set[int]]:
    """The newest commit's number, and those from `since` on that have an entry."""
    names = [name for name in storage_at(store).names(LOG, f"{since:08d}") if name[:8].isdecimal()]
    if not names and not exists(store):
        raise InputError(
            "no_store",
            f"There is no store at {store}. 'gvss run' or 'gvss ingest FILE' creates one, and --store names another.",
        )
    present = {int(name[:8]) for name in names if name[8:] == ".json"}
    return max([since, *present, *(int(name[:8]) for name in names if name[8:] == ".head")]), present


def last_commit(store: Location, known: int = 0) -> int:
    """The newest commit's number, after checking that none before it is missing.

    A bucket is listed a thousand names at a time, so there the check starts at the commit that is `known`.
    """
    since = 0 if isinstance(store, Path) else known
    last, present = listed_commits(store, since)
    for commit in range(since + 1, last + 1):
        # A listing can miss a commit that is made while it runs.
        if commit not in present:
            read_entry(store, commit)
    return last


def read_entry(store: Location, commit: int) -> Json:
    try:
        entry: Json = json.loads(storage_at(store).read(entry_name(commit)))
        require_known_format(entry["format_version"], entry_path(store, commit))
        is_intact = entry == _sealed(entry) and entry["commit"] == commit
    except FileNotFoundError:
        raise damaged(entry_path(store, commit), "is missing") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        is_intact = False
    if not is_intact:
        raise damaged(entry_path(store, commit), "was altered or cut short")
    return entry


def read_entries(store: Location, commits: Iterable[int]) -> Iterable[Json]:
    return for_each(store, lambda commit: read_entry(store, commit), commits)


def require_known_format(version: int, path: Location) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            "newer_format",
            f"{path} has store format version {version}; this gvss reads up to {FORMAT_VERSION}. "
            "Upgrade gvss.",
        )


def new_entry(commit: int, change: Json) -> Json:
    # `writer` lets a writer that lost a reply tell its own entry from a rival's with the same change.
    stamp = {"format_version": FORMAT_VERSION, "commit": commit, "time": iso(now()), "gvss": __version__}
    return _sealed(json.loads(json.dumps(stamp | {"writer": random_name()} | change, allow_nan=False)))


def as_stored(entry: Json) -> bytes:
    return f"{json.dumps(entry)}\n".encode("ascii")


def append(store: Location, commit: int, change: Json) -> Json | None:
    """Write `change` as this commit and return its entry, or None if another writer took the number."""
    entry, storage = new_entry(commit, change), storage_at(store)
    if not storage.put_new(entry_name(commit), as_stored(entry)):
        return None
    # An empty marker, without which the loss of the newest entry would leave no gap to see.
    with suppress(OSError, InputError):
        storage.put(entry_name(commit, "head"), b"")
        storage.delete([entry_name(commit - 1, "head")])
    return entry


def _sealed(entry: Json) -> Json:
    content = {key: value for key, value in entry.items() if key != "sha256"}
    canonical = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return content | {"sha256": hashlib.sha256(canonical.encode()).hexdigest()}
