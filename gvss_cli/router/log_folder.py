"""A folder of JSON Lines, with one file for each process and day."""

import os
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from io import FileIO
from pathlib import Path

from gvss_cli.core.text import counted
from gvss_cli.router.reports import Reports

# A file that was last written longer ago than this was there for the last nightly ingest.
_RECENT_SECONDS = 86_400
_COPIED_BYTES = 1 << 20


class LogFolder:
    """Nothing is buffered, so a kill loses no row and a fork doubles none."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._writers: dict[int, Writer] = {}

    @property
    def writer(self) -> "Writer":
        """By process id, since some servers fork without running Python's hooks.

        A parent's file is never closed here: a daemon may have given its descriptor to something else.
        """
        process = os.getpid()
        return self._writers.get(process) or self._writers.setdefault(process, Writer(self._path))


@dataclass(slots=True)
class _File:
    handle: FileIO
    path: str
    inode: int
    day: str
    size: int = 0
    rows: int = 0

    def is_intact(self) -> bool:
        """Whether it is still under its name, with all that was written."""
        try:
            state = os.stat(self.path)  # noqa: PTH116 (it is on the path of each request)
        except PermissionError:
            # A server that has given up its rights can still write what it opened.
            return True
        except OSError:
            return False
        return state.st_ino == self.inode and state.st_size >= self.size

    def write(self, data: bytes) -> None:
        left = data
        while left:
            left = left[self.handle.write(left) :]
        self.size += len(data)


class Writer:
    """One process's file, and its counts."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._reports = folder, Reports()
        # A signal handler may log while its own thread holds the lock.
        self._lock = threading.RLock()
        self._file: _File | None = None
        self.written = self.lost = 0
        self.error: str | None = None

    def prepare(self, day: str) -> None:
        """Open the file now, so that a wrong path is reported at the start."""
        with self._lock:
            try:
                self._opened(day)
            except OSError as error:
                self._report(error)

    def append(self, line: bytes, day: str) -> None:
        with self._lock:
            try:
                self._write(self._opened(day), line)
            except OSError as error:
                self.lost += 1
                self._report(error)
            else:
                self.written += 1
                self.error = None

    def check(self) -> None:
        """Leave a file that was moved, removed or cut short, and save its rows or count them."""
        with self._lock:
            file = self._file
            if not file or file.is_intact():
                return
            self._file = None
            try:
                with file.handle:
                    self._rescue(file)
            except OSError as error:
                self.lost += file.rows
                self._report(error)

    def close(self) -> None:
        with self._lock:
            self.check()
            file, self._file = self._file, None
            if file:
                try:
                    with file.handle:
                        os.fsync(file.handle.fileno())
                except OSError as error:
                    self._report(error)
            if self.lost:
                self._reports.warn("closed", f"The log in {self._folder} lacks {counted(self.lost, 'row')}.")

    def _opened(self, day: str) -> _File:
        self.check()
        # A thread that read the clock before midnight may come after one that read it later.
        if not self._file or day > self._file.day:
            self._abandon()
            self._file = self._created(day)
        return self._file

    def _created(self, day: str) -> _File:
        self._folder.mkdir(parents=True, exist_ok=True)
        path = str(self._folder / f"{day}-{os.urandom(8).hex()}.jsonl")
        handle = FileIO(path, "a+")
        return _File(handle, path, os.fstat(handle.fileno()).st_ino, day)

    def _rescue(self, file: _File) -> None:
        """Nobody knows how much of a removed file was ingested, so all is written again. Ingest takes an id once."""
        state = os.fstat(file.handle.fileno())
        if state.st_size < file.size:
            raise OSError(f"{file.path} was cut short")
        if state.st_nlink or not file.rows or time.time() - state.st_mtime > _RECENT_SECONDS:
            return
        copy = self._created(file.day)
        try:
            file.handle.seek(0)
            while data := file.handle.read(_COPIED_BYTES):
                copy.write(data)
        except OSError:
            copy.handle.close()
            Path(copy.path).unlink(missing_ok=True)
            raise
        copy.rows, self._file = file.rows, copy
        self._reports.warn(
            "removed",
            f"{file.path} was removed while in use, so its {counted(file.rows, 'row')} went to {copy.path}. "
            "Remove only files that are over a day old.",
        )

    def _write(self, file: _File, line: bytes) -> None:
        try:
            file.write(line)
        except OSError:
            # Half a line would spoil the next one too.
            try:
                file.handle.truncate(file.size)
            except OSError:
                self._abandon()
            raise
        file.rows += 1

    def _abandon(self) -> None:
        file, self._file = self._file, None
        if file:
            with suppress(OSError):
                file.handle.close()

    def _report(self, error: OSError) -> None:
        self.error = f"Cannot write the log in {self._folder}: {error.strerror or error}."
        self._reports.warn(
            "write", f"{self.error} Requests are still served. Rows lost so far: {self.lost:,}."
        )
