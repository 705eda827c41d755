"""The Parquet files under data/: how one enters the store, and how it is checked."""

import hashlib
import os
import shutil
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gvss_cli.store.log import DATA, damaged, random_name, sync, writing

_BLOCK_BYTES = 1 << 20


class Fingerprint(NamedTuple):
    name: str
    size: int
    sha256: str
    crc32: int
    mtime_ns: int


class DataFile(NamedTuple):
    """Unless it was rewritten, a file's rows are all of `first_commit`, and count on from `first_seq`."""

    name: str
    size: int
    sha256: str
    crc32: int
    mtime_ns: int
    kind: str
    rows: int
    first_seq: int
    first_commit: int
    last_commit: int
    rewritten: bool = False


def path_of(store: Path, name: str) -> Path:
    return store / DATA / name


def admit(store: Path, draft: Path) -> Fingerprint:
    """Copy a finished file into data/, durably. No reader sees it until a commit names it."""
    path = path_of(store, f"{random_name()}.parquet")
    with writing(path):
        try:
            shutil.copyfile(draft, path)
            sync(path)
            sync(path.parent)
        except OSError:
            discard(store, [path.name])
            raise
        status = path.stat()
        return Fingerprint(path.name, status.st_size, sha256_of(path), _crc32_of(path), status.st_mtime_ns)


def discard(store: Path, names: Iterable[str]) -> None:
    """Remove files that no commit names. One that stays is an orphan, which `purge` removes."""
    for name in names:
        with suppress(OSError):
            path_of(store, name).unlink()


def check_quickly(store: Path, files: Iterable[DataFile]) -> None:
    """Refuse a missing or changed file. Only one that was touched since its commit has to be read."""
    folder = f"{store / DATA}{os.sep}"
    for file in files:
        try:
            status = os.stat(folder + file.name)  # noqa: PTH116 (three times as fast, over many files)
        except FileNotFoundError:
            raise damaged(path_of(store, file.name), "is missing") from None
        if status.st_size != file.size:
            raise damaged(path_of(store, file.name), f"has {status.st_size:,} bytes, not {file.size:,}")
        if status.st_mtime_ns != file.mtime_ns and _crc32_of(path_of(store, file.name)) != file.crc32:
            raise damaged(path_of(store, file.name), "was altered")


def check_fully(store: Path, file: DataFile) -> None:
    check_quickly(store, [file])
    if sha256_of(path_of(store, file.name)) != file.sha256:
        raise damaged(path_of(store, file.name), "was altered")


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _crc32_of(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum
