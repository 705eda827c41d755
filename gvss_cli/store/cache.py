"""Local copies of a bucket's data files, named by their hashes, within a limit on their size."""

import fcntl
import hashlib
import os
import re
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from gvss_cli.core.errors import InputError, UsageError
from gvss_cli.core.locations import BucketUrl
from gvss_cli.core.progress import Download
from gvss_cli.store.data_files import DataFile, checked_blocks
from gvss_cli.store.storage import for_each, random_name

# The first group is the file's name in its store.
COPY_NAME = re.compile(r"([0-9a-f]{24})-[0-9a-f]{64}\.parquet")
_LIMIT = "10GB"
_UNITS = {"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 2**10, "mib": 2**20, "gib": 2**30, "tib": 2**40}
# A checked copy gets this modification time, so a later change shows. Its access time is its last use.
_CHECKED_NS = 1_000_000_000 * 10**9
_HAS_LEASE = re.compile(r"([0-9a-f]{24})\.(lease|[0-9a-f]{24}\.part)")


def cache_folder() -> Path:
    named, shared = os.environ.get("GVSS_CACHE"), os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(named or f"{shared}/gvss")).absolute()  # noqa: PTH111 (never raises)


def copy_path(file: DataFile) -> Path:
    return cache_folder() / _copy_name(file)


def forget(names: Iterable[str]) -> None:
    """Delete this machine's copies of these files of a store."""
    stems = {name.removesuffix(".parquet") for name in names}
    for path in cache_folder().glob("*.parquet"):
        if (match := COPY_NAME.fullmatch(path.name)) and match[1] in stems:
            path.unlink(missing_ok=True)


class Lease:
    """The copies that one reader uses. They are listed in a locked file, and no one evicts them meanwhile."""

    def __init__(self, store: BucketUrl) -> None:
        self._store, self._folder, self._name = store, cache_folder(), random_name()
        self._held: dict[str, DataFile] = {}
        self._list: TextIO | None = None

    def fetch(self, files: Iterable[DataFile]) -> None:
        wanted = {_copy_name(file): file for file in files if _copy_name(file) not in self._held}
        if not wanted:
            return
        with _explained(self._folder):
            self._reserve(wanted)
            absent = [file for name, file in wanted.items() if not _is_usable(self._folder / name, file)]
            with Download(str(self._store), sum(file.size for file in absent)) as download:
                for_each(self._store, lambda file: self._download(file, download), absent)
        self._held |= wanted

    def check(self, files: Iterable[DataFile] | None = None) -> None:
        """Find a copy that was changed though it kept its size and time, and drop it."""
        for file in list(self._held.values()) if files is None else files:
            self.fetch([file])
            path = self._folder / _copy_name(file)
            if not path.exists() or _sha256_of(path) != file.sha256:
                path.unlink(missing_ok=True)
                raise InputError(
                    "damaged_cache", f"The cached copy {path} was changed or removed. Run the command again."
                )

    def release(self) -> None:
        if self._list:
            with suppress(OSError):
                Path(self._list.name).unlink()
            self._list.close()

    def _reserve(self, wanted: dict[str, DataFile]) -> None:
        limit, needed = _limit(), sum(file.size for file in (self._held | wanted).values())
        if needed > limit:
            raise InputError(
                "cache_too_small",
                f"This needs at least {needed / 1e6:,.1f} MB of {self._store} on this machine, and the cache is "
                f"limited to {limit / 1e6:,.1f} MB. Raise GVSS_CACHE_LIMIT; GVSS_CACHE names another folder.",
            )
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self._folder / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self._list is None:
                self._list = (self._folder / f"{self._name}.lease").open("w")
                fcntl.flock(self._list, fcntl.LOCK_EX)
            self._list.writelines(f"{name} {file.size}\n" for name, file in wanted.items())
            self._list.flush()
            _evict(self._folder, limit)

    def _download(self, file: DataFile, download: Download) -> None:
        part = self._folder / f"{self._name}.{random_name()}.part"
        try:
            with part.open("wb") as copy:
                for block in checked_blocks(self._store, file):
                    copy.write(block)
                    download.advance(len(block))
                copy.flush()
                os.fsync(copy.fileno())
            _mark_used(part)
            part.replace(self._folder / _copy_name(file))
        finally:
            part.unlink(missing_ok=True)


def _evict(folder: Path, limit: float) -> None:
    """Make room for all that is leased, by deleting the other copies that were used longest ago."""
    names = os.listdir(folder)  # noqa: PTH208 (faster)
    leased = _leased(folder, names)
    idle = []
    for name in names:
        if name not in leased and COPY_NAME.fullmatch(name):
            with suppress(FileNotFoundError):
                status = (folder / name).stat()
                idle.append((status.st_atime_ns, status.st_size, name))
    excess = sum(leased.values()) + sum(size for _, size, _ in idle) - limit
    for _, size, name in sorted(idle):
        if excess <= 0:
            return
        (folder / name).unlink(missing_ok=True)
        excess -= size


def _leased(folder: Path, names: Collection[str]) -> dict[str, int]:
    """The size of each copy that a living process holds. What a dead one left is removed."""
    sizes: dict[str, int] = {}
    for name in names:
        if match := _HAS_LEASE.fullmatch(name):
            try:
                with (folder / f"{match[1]}.lease").open() as listed:
                    try:
                        fcntl.flock(listed, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    except BlockingIOError:
                        sizes |= {copy: int(size) for copy, size in map(str.split, listed)}
                        continue
            except FileNotFoundError:
                pass
            (folder / name).unlink(missing_ok=True)
    return sizes


def _is_usable(path: Path, file: DataFile) -> bool:
    try:
        status = path.stat()
    except FileNotFoundError:
        return False
    if status.st_size != file.size or (status.st_mtime_ns != _CHECKED_NS and _sha256_of(path) != file.sha256):
        return False
    _mark_used(path)
    return True


def _mark_used(path: Path) -> None:
    os.utime(path, ns=(time.time_ns(), _CHECKED_NS))


def _copy_name(file: DataFile) -> str:
    return f"{file.name.removesuffix('.parquet')}-{file.sha256}.parquet"


def _sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _limit() -> float:
    text = os.environ.get("GVSS_CACHE_LIMIT") or _LIMIT
    if match := re.fullmatch(rf"(\d+(?:\.\d+)?) ?({'|'.join(_UNITS)})", text.strip().lower()):
        return float(match[1]) * _UNITS[match[2]]
    raise UsageError("bad_option", f"GVSS_CACHE_LIMIT: '{text}' is not a size. Write one like 20GB.")


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            "cannot_write",
            f"Cannot use the cache {folder}: {error.strerror}. Name another folder in GVSS_CACHE.",
        ) from None
