"""The files that a command line names: globs, folders, pipes and standard input; and tables from Python."""

import glob
import os
import shutil
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from gvss_cli.core.errors import InputError
from gvss_cli.core.locations import Location, located
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Notes
from gvss_cli.core.text import counted, listed
from gvss_cli.ingest.bucket_objects import BucketObject, download, objects_at
from gvss_cli.ingest.frames import Source, named_files
from gvss_cli.store import log

STDIN = "-"
_HIDDEN = (".", "_", "~$")
_LOG_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".xls", ".ods", ".log", ".eval")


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


def fetched(files: list[Input]) -> list[Input]:
    download([(file.remote, file.path) for file in files if file.remote])
    return files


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
            found = objects_at(place, partial(_logs_among, notes=notes))
            for item in sorted(found, key=lambda item: _by_name(item.url)):
                copy = scratch / f"{log.random_name()}{Path(item.url.name).suffix[:16]}"
                inputs.setdefault(item.url, Input(str(item.url), copy, str(item.url), item))
    return list(inputs.values())


def _expanded(path: Path, notes: Notes) -> list[Path]:
    if str(path) == STDIN:
        return [path]
    if path.is_dir():
        return _logs_under(path, notes)
    if path.exists():
        return [path]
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
            "no_such_file", f"{folder} holds no logs ({', '.join(_LOG_SUFFIXES)}). Name the files instead."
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
    if name == STDIN:
        return Input("stdin", _spooled(sys.stdin.buffer, scratch), "")
    if path.is_file():
        return Input(name, path, str(path.absolute()))
    with path.open("rb") as pipe:
        return Input(name, _spooled(pipe, scratch), "")


def _spooled(pipe: BinaryIO, scratch: Path) -> Path:
    """A pipe can be read only once, and recognising a source may take two readings."""
    path = scratch / log.random_name()
    with log.writing(path), path.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return path
