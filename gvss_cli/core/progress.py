"""Who is told how a download is going. The command line listens; by default no one does."""

from collections.abc import Callable
from contextvars import ContextVar
from threading import Lock

# Given a line of text, and then an empty one when the download has ended.
listener: ContextVar[Callable[[str], None] | None] = ContextVar("download_listener", default=None)


class Download:
    def __init__(self, source: str, size: int) -> None:
        self._source, self._size, self._done = source, size, 0
        self._tell, self._lock = listener.get(), Lock()

    def __enter__(self) -> "Download":
        return self

    def __exit__(self, *_: object) -> None:
        if self._tell and self._done:
            self._tell("")

    def advance(self, size: int) -> None:
        with self._lock:
            self._done += size
            if self._tell:
                self._tell(f"Fetching {self._source}: {self._done / 1e6:,.0f} of {self._size / 1e6:,.0f} MB")
