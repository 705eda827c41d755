"""The commit log: numbered JSON files, each claimed with a hard link and never changed."""

import errno
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gvss_cli import __version__
from gvss_cli.core.errors import InputError
from gvss_cli.core.results import Json
from gvss_cli.core.times import iso, now

FORMAT_VERSION = 1
LOG, DATA, MODELS = "log", "data", "models"
RANDOM_NAME_PATTERN = "[0-9a-f]" * 24
DAMAGED = "The store is damaged: "
RESTORE = "Restore it from a backup; 'gvss verify' checks the whole store."

_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)


def damaged(path: Path, fault: str, fix: str = RESTORE) -> InputError:
    return InputError("damaged_store", f"{DAMAGED}{path} {fault}. {fix}", file=str(path))


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name `path` in a failed write, which the system's error often does not."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise InputError(
            "cannot_write", f"Cannot write {path}: {cause}. Nothing was committed.", file=str(path)
        ) from None


def sync(path: Path) -> None:
    """Flush a file, or a folder's entries, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def random_name() -> str:
    return os.urandom(12).hex()


def exists(store: Path) -> bool:
    return (store / LOG).is_dir()


def create(store: Path) -> None:
    # In this order, because a racing writer makes log/ before its first data file.
    if next((store / DATA).glob("*.parquet"), None) and not exists(store):
        raise InputError(
            "not_a_store",
            f"{store} has Parquet files under {DATA}/ but no {LOG}/. If it was a store, restore "
            f"{store / LOG} from a backup; if not, choose another folder with --store.",
        )
    with writing(store):
        for folder in (LOG, DATA):
            if not (store / folder).is_dir():
                (store / folder).mkdir(parents=True, exist_ok=True)
                sync(store)


def entry_path(store: Path, commit: int) -> Path:
    return store / LOG / f"{commit:08d}.json"


def last_commit(store: Path) -> int:
    """The newest commit's number, after checking that none before it is missing."""
    if not exists(store):
        raise InputError(
            "no_store",
            f"There is no store at {store}. 'gvss ingest FILE' creates one, and --store names another.",
        )
    names = [name for name in os.listdir(store / LOG) if name[:8].isdecimal()]  # noqa: PTH208 (faster)
    present = {int(name[:8]) for name in names if name[8:] == ".json"}
    last = max([0, *present, *(int(name[:8]) for name in names if name[8:] == ".head")])
    for commit in range(1, last + 1):
        # A listing can miss a commit that is made while it runs.
        if commit not in present and not entry_path(store, commit).exists():
            raise damaged(entry_path(store, commit), "is missing")
    return last


def read_entry(store: Path, commit: int) -> Json:
    path = entry_path(store, commit)
    try:
        entry: Json = json.loads(path.read_bytes())
        require_known_format(entry["format_version"], path)
        is_intact = entry.pop("sha256") == _checksum(entry) and entry["commit"] == commit
    except FileNotFoundError:
        raise damaged(path, "is missing") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        is_intact = False
    if not is_intact:
        raise damaged(path, "was altered or cut short")
    return entry


def require_known_format(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            "newer_format",
            f"{path} has store format version {version}; this gvss reads up to {FORMAT_VERSION}. "
            "Upgrade gvss.",
        )


def append(store: Path, commit: int, change: Json) -> Json | None:
    """Write `change` as this commit and return its entry, or None if another writer took the number."""
    stamp = {"format_version": FORMAT_VERSION, "commit": commit, "time": iso(now()), "gvss": __version__}
    entry: Json = json.loads(json.dumps(stamp | change, allow_nan=False))
    path = entry_path(store, commit)
    draft = path.with_name(f".{random_name()}.tmp")
    with writing(path):
        try:
            draft.write_text(json.dumps(entry | {"sha256": _checksum(entry)}) + "\n", encoding="ascii")
            sync(draft)
            if not link(draft, path):
                return None
        finally:
            with suppress(OSError):
                draft.unlink()
    sync(path.parent)
    _move_head(store, commit)
    return entry


def link(draft: Path, path: Path) -> bool:
    """Give `draft` the name `path`, unless that is taken."""
    try:
        os.link(draft, path)
    except FileExistsError:
        return False
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        raise InputError(
            "no_hard_links",
            f"The file system of {path.parent} has no hard links, which commits need. "
            "Put the store on a local disk or NFS, with --store.",
        ) from None
    return True


def _move_head(store: Path, commit: int) -> None:
    """An empty marker, without which the loss of the newest entry would leave no gap to see."""
    with suppress(OSError):
        entry_path(store, commit).with_suffix(".head").touch()
        entry_path(store, commit - 1).with_suffix(".head").unlink()


def _checksum(entry: Json) -> str:
    return hashlib.sha256(json.dumps(entry, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
