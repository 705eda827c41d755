"""The objects that a bucket's URL names, as a path names files: one object, a folder or a glob."""

import glob
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from gvss_cli.core.errors import InputError
from gvss_cli.core.locations import BucketUrl
from gvss_cli.core.progress import Download
from gvss_cli.store import log
from gvss_cli.store.storage import Stored, for_each, storage_at

# Given a folder and the paths under it, the ones that are logs.
LogsAmong = Callable[[BucketUrl, list[Path]], list[Path]]


class BucketObject(NamedTuple):
    url: BucketUrl
    size: int
    version: str
    mtime_ns: int


def objects_at(url: BucketUrl, logs_among: LogsAmong) -> list[BucketObject]:
    storage, single = storage_at(url), None
    with suppress(FileNotFoundError):
        single = storage.stat("") if url.key else None
    # An empty object may only mark a folder.
    if not (single and single.size) and (inside := storage.listing("")):
        return _logs(url, inside, logs_among)
    if single:
        return [_object(url, single)]
    if glob.has_magic(url.key) and (found := _matching(url, logs_among)):
        return found
    raise InputError("no_such_file", f"There is no object at {url}. Check the URL.")


def copy_of(url: BucketUrl, path: Path) -> Path:
    """Fetches an object to `path`, once. If there is no such object, there is no such file."""
    if not path.exists():
        with suppress(FileNotFoundError):
            download([(_object(url, storage_at(url).stat("")), path)])
    return path


def download(wanted: Sequence[tuple[BucketObject, Path]]) -> None:
    def fetch(item: tuple[BucketObject, Path]) -> None:
        (url, size, _, changed), path = item
        with log.writing(path), path.open("wb") as file:
            try:
                for block in storage_at(url).blocks("") if size else ():
                    file.write(block)
                    progress.advance(len(block))
            except FileNotFoundError:
                raise InputError(
                    "no_such_file", f"{url} was deleted just now. Run the command again."
                ) from None
        # By its age, a line that was left unfinished is told from one that is being written.
        os.utime(path, ns=(changed, changed))

    if wanted:
        with Download("logs", sum(found.size for found, _ in wanted)) as progress:
            for_each(wanted[0][0].url, fetch, wanted)


def _matching(pattern: BucketUrl, logs_among: LogsAmong) -> list[BucketObject]:
    parts = pattern.key.split("/")
    fixed = list(takewhile(lambda part: not glob.has_magic(part), parts))
    root = BucketUrl(pattern.scheme, pattern.bucket, "/".join(fixed))
    found, folders = [], dict[str, dict[str, Stored]]()
    for name, stored in storage_at(root).listing("").items():
        own = name.split("/")
        depth = max((n for n in range(1, len(own) + 1) if _matches(own[:n], parts[len(fixed) :])), default=0)
        if depth == len(own):
            found.append(_object(root / name, stored))
        elif depth:
            folders.setdefault("/".join(own[:depth]), {})["/".join(own[depth:])] = stored
    return found + [
        item for name, inside in folders.items() for item in _logs(root / name, inside, logs_among)
    ]


def _matches(parts: list[str], pattern: list[str]) -> bool:
    """As in a shell: `*` stays within a folder, `**` spans any number, and neither finds a hidden name."""
    if not parts or not pattern:
        return not parts and set(pattern) <= {"**"}
    is_seen = not parts[0].startswith(".") or pattern[0].startswith(".")
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or (is_seen and _matches(parts[1:], pattern))
    return is_seen and fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _logs(folder: BucketUrl, inside: dict[str, Stored], logs_among: LogsAmong) -> list[BucketObject]:
    logs = logs_among(folder, list(map(Path, inside)))
    return [_object(folder / path.as_posix(), inside[path.as_posix()]) for path in logs]


def _object(url: BucketUrl, stored: Stored) -> BucketObject:
    return BucketObject(url, stored.size, stored.version, stored.mtime_ns)
