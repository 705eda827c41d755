"""The files that a command line names: globs, folders, pipes, objects in buckets, and tables from Python."""

import glob
import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from gvss_cli.core.errors import InputError
from gvss_cli.core.locations import BucketUrl, Location, located
from gvss_cli.core.names import Versioned
from gvss_cli.core.progress import Download
from gvss_cli.core.results import Notes
from gvss_cli.core.text import counted, listed
from gvss_cli.ingest.frames import Source, named_files
from gvss_cli.store import log
from gvss_cli.store.storage import Stored, for_each, storage_at

STDIN = "-"
_HIDDEN = (".", "_", "~$")
_LOG_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".xls", ".ods", ".log", ".eval")


class BucketObject(NamedTuple):
    url: BucketUrl
    stored: Stored


class Input(NamedTuple):
    name: str
    path: Path
    # Where the file lives, by which it is known when it has grown; empty for a pipe.
    home: str
    # The object in a bucket, of which `path` is a copy once it is `fetched`.
    remote: BucketObject | None = None


def find_inputs(sources: Sequence[Source], scratch: Path, notes: Notes, label: str = "table") -> list[Input]:
    """Records that come from Python are named by `label` in messages."""
    return fetched(named_inputs(sources, scratch, notes, label))


def named_inputs(sources: Sequence[Source], scratch: Path, notes: Notes, label: str = "table") -> list[Input]:
    """As `find_inputs`, but objects in buckets are only listed."""
    inputs: dict[Location, Input] = {}
    for source in sources:
        written = scratch / log.random_name()
        with log.writing(written):
            paths = named_files(source, written)
        if paths is None:
            inputs[written] = Input(label, written, "")
        for place in map(located, paths or ()):
            if isinstance(place, Path):
                for file in _expanded(place, notes):
                    # A link and its target are one file.
                    real = file.resolve()
                    inputs[real] = inputs.get(real) or _input(file, scratch)
                continue
            for item in sorted(_objects_at(place, notes), key=lambda item: _by_name(item.url)):
                copy = scratch / f"{log.random_name()}{Path(item.url.name).suffix[:16]}"
                inputs.setdefault(item.url, Input(str(item.url), copy, str(item.url), item))
    return list(inputs.values())


def _expanded(path: Path, notes: Notes) -> list[Path]:
    if str(path) == STDIN:
        return [path]
    if path.exists():
        return _logs_under(path, notes) if path.is_dir() else [path]
    matches = glob.glob(str(path), recursive=True)  # noqa: PTH207 (the pattern may be absolute)
    if not matches:
        raise InputError("no_such_file", f"There is no file {path}. Check the path.")
    ordered = sorted(map(Path, matches), key=_by_name)
    return [file for match in ordered for file in _expanded(match, notes)]


def _logs_under(folder: Path, notes: Notes) -> list[Path]:
    def refuse(error: OSError) -> None:
        # One that was deleted just now holds nothing.
        if not isinstance(error, FileNotFoundError):
            raise InputError(
                "cannot_read",
                f"Cannot read {error.filename}: {error.strerror}. Allow it, or name the files instead.",
            )

    inside, links = list[Path](), list[Path]()
    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(_HIDDEN) and name != "lost+found"]
        inside += [file.relative_to(folder) for name in files if (file := Path(parent, name)).is_file()]
        links += [link for name in folders if (link := Path(parent, name)).is_symlink()]
    if outside := sorted(link for link in links if not link.resolve().is_relative_to(folder.resolve())):
        notes.warn(
            "links_passed_over",
            f"Links to other folders are not followed: {listed(outside)}. Name them too, to read their logs.",
        )
    return sorted((folder / file for file in _logs_among(folder, inside, notes)), key=_by_name)


def _logs_among(folder: Location, inside: list[Path], notes: Notes) -> list[Path]:
    """Hidden files, markers (`_SUCCESS`, Excel's `~$`) and gvss stores are not logs."""
    stores = {entry.parents[1] for entry in inside if entry.match(f"{log.LOG}/*.head")}
    files = [
        file
        for file in inside
        if not any(part.startswith(_HIDDEN) for part in file.parts) and stores.isdisjoint(file.parents)
    ]
    logs = [file for file in files if any(suffix in file.name.lower() for suffix in _LOG_SUFFIXES)]
    if not logs:
        raise InputError(
            "no_such_file",
            f"{folder} holds no logs ({', '.join(_LOG_SUFFIXES)}). Name the files instead. To compare folders of "
            "pictures, use 'gvss review' or 'gvss run'.",
        )
    if others := [folder / str(file) for file in sorted(set(files) - set(logs))]:
        notes.warn(
            "files_passed_over",
            f"Passed over {counted(len(others), 'file')} not named like a log: {listed(others)}.",
        )
    return logs


def _by_name(file: Location) -> tuple[Any, ...]:
    """part-9 comes before part-10."""
    return Versioned("", str(file)).sort_key()


def _input(path: Path, scratch: Path) -> Input:
    name = str(path).encode(errors="replace").decode()
    if name != STDIN and path.is_file():
        return Input(name, path, str(path.absolute()))
    # A pipe can be read only once, and recognising a source may take two readings.
    copy = scratch / log.random_name()
    source = nullcontext(sys.stdin.buffer) if name == STDIN else path.open("rb")
    with source as pipe, log.writing(copy), copy.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return Input("stdin" if name == STDIN else name, copy, "")


def _objects_at(url: BucketUrl, notes: Notes) -> list[BucketObject]:
    """As a path names files: one object, a folder or a glob."""
    storage, single = storage_at(url), None
    with suppress(FileNotFoundError):
        single = storage.stat("") if url.key else None
    # An empty object may only mark a folder.
    if not (single and single.size) and (inside := storage.listing("")):
        return _log_objects(url, inside, notes)
    if single:
        return [BucketObject(url, single)]
    if glob.has_magic(url.key) and (found := _matching(url, notes)):
        return found
    raise InputError("no_such_file", f"There is no object at {url}. Check the URL.")


def copy_of(url: BucketUrl, path: Path) -> Path:
    """Fetches an object to `path`, once. If there is no such object, there is no such file."""
    if not path.exists():
        with suppress(FileNotFoundError):
            fetched([Input(str(url), path, str(url), BucketObject(url, storage_at(url).stat("")))])
    return path


def fetched(files: list[Input]) -> list[Input]:
    """With a copy of each object in a bucket at its `path`."""

    def fetch(item: tuple[BucketObject, Path]) -> None:
        (url, stored), path = item
        with log.writing(path), path.open("wb") as file:
            try:
                for block in storage_at(url).blocks("") if stored.size else ():
                    file.write(block)
                    progress.advance(len(block))
            except FileNotFoundError:
                message = f"{url} was deleted just now. Run the command again."
                raise InputError("no_such_file", message) from None
        # Keep the object's time, because a file's age tells an abandoned last line from one that is being written.
        os.utime(path, ns=(stored.mtime_ns, stored.mtime_ns))

    if wanted := [(file.remote, file.path) for file in files if file.remote]:
        with Download("logs", sum(found.stored.size for found, _ in wanted)) as progress:
            for_each(wanted[0][0].url, fetch, wanted)
    return files


def _matching(pattern: BucketUrl, notes: Notes) -> list[BucketObject]:
    parts = pattern.key.split("/")
    fixed = list(takewhile(lambda part: not glob.has_magic(part), parts))
    root = BucketUrl(pattern.scheme, pattern.bucket, "/".join(fixed))
    found, folders = [], dict[str, dict[str, Stored]]()
    for name, stored in storage_at(root).listing("").items():
        own = name.split("/")
        depth = max((n for n in range(1, len(own) + 1) if _matches(own[:n], parts[len(fixed) :])), default=0)
        if depth == len(own):
            found.append(BucketObject(root / name, stored))
        elif depth:
            folders.setdefault("/".join(own[:depth]), {})["/".join(own[depth:])] = stored
    return found + [
        item for name, inside in folders.items() for item in _log_objects(root / name, inside, notes)
    ]


def _matches(parts: list[str], pattern: list[str]) -> bool:
    """As in a shell: `*` stays within a folder, `**` spans any number, and neither finds a hidden name."""
    if not parts or not pattern:
        return not parts and set(pattern) <= {"**"}
    is_seen = not parts[0].startswith(".") or pattern[0].startswith(".")
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or (is_seen and _matches(parts[1:], pattern))
    return is_seen and fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _log_objects(folder: BucketUrl, inside: dict[str, Stored], notes: Notes) -> list[BucketObject]:
    logs = _logs_among(folder, list(map(Path, inside)), notes)
    return [BucketObject(folder / path.as_posix(), inside[path.as_posix()]) for path in logs]
