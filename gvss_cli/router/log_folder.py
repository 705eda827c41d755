"""A folder of JSON Lines, with one file for each process and day."""

import os
import threading
from contextlib import suppress
from io import FileIO
from pathlib import Path

from gvss_cli.core.text import counted
from gvss_cli.router.reports import Reports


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


class Writer:
    """One process's file, and its counts."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._reports = folder, Reports()
        # A signal handler may log while its own thread holds the lock.
        self._lock = threading.RLock()
        self._file: FileIO | None = None
        self._day = ""
        self.written = self.lost = 0
        self.error: str | None = None

    def prepare(self, day: str) -> None:
        """Open the file now, so that a wrong path is reported at the start."""
        with self._lock:
            try:
                self._opened(day)
            except OSError as error:
                self._report(error)

    def append(self, line: str, day: str) -> None:
        data = line.encode(errors="replace")
        with self._lock:
            try:
                self._write(data, *self._opened(day))
            except OSError as error:
                self.lost += 1
                self._report(error)
            else:
                self.written += 1
                self.error = None

    def close(self) -> None:
        with self._lock:
            file, self._file = self._file, None
            if file:
                try:
                    with file:
                        os.fsync(file.fileno())
                except OSError as error:
                    self._report(error)
            if self.lost:
                self._reports.warn("closed", f"The log in {self._folder} lacks {counted(self.lost, 'row')}.")

    def _opened(self, day: str) -> tuple[FileIO, int]:
        """The file and its size. One that was deleted, as by a clean-up after an ingest, is replaced."""
        if file := self._file:
            try:
                state = os.fstat(file.fileno())
                # A thread that read the clock before midnight may come after one that read it later.
                if state.st_nlink and day <= self._day:
                    return file, state.st_size
            except OSError:
                pass
            self._abandon(file)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._file, self._day = FileIO(self._folder / f"{day}-{os.urandom(8).hex()}.jsonl", "a"), day
        return self._file, 0

    def _write(self, data: bytes, file: FileIO, size: int) -> None:
        try:
            while data:
                data = data[file.write(data) :]
        except OSError:
            # Half a line would spoil the next one too.
            try:
                file.truncate(size)
            except OSError:
                self._abandon(file)
            raise

    def _abandon(self, file: FileIO) -> None:
        self._file = None
        with suppress(OSError):
            file.close()

    def _report(self, error: OSError) -> None:
        self.error = f"Cannot write the log in {self._folder}: {error.strerror or error}."
        self._reports.warn(
            "write", f"{self.error} Requests are still routed. Rows lost so far: {self.lost:,}."
        )
