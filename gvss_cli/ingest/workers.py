"""Converts a file's pieces side by side."""

import queue
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from gvss_cli.ingest.batch import Piece
from gvss_cli.ingest.conversion import Converted, convert
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.store.database import Database, usable_cores

_MOST_WORKERS = 4


class Workers:
    """Each thread has a database to itself, whose one thread keeps rows in order."""

    def __init__(self, mapping: Mapping, host: Database | None = None) -> None:
        self._mapping = mapping
        self._count = min(usable_cores(), _MOST_WORKERS)
        self._pool = ThreadPoolExecutor(self._count)
        self._idle: queue.SimpleQueue[Database] = queue.SimpleQueue()
        if host:
            self._idle.put(Database(threads=1, host=host))

    def converted(self, file: str, pieces: Iterable[Piece]) -> Iterator[Converted]:
        """In order. Few pieces are held at once."""
        running: deque[Future[Converted]] = deque()
        for piece in pieces:
            running.append(self._pool.submit(self._convert, file, piece))
            if len(running) > self._count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        while not self._idle.empty():
            self._idle.get().close()

    def _convert(self, file: str, piece: Piece) -> Converted:
        try:
            database = self._idle.get_nowait()
        except queue.Empty:
            database = Database(threads=1)
        try:
            return convert(database, file, piece(database), self._mapping)
        finally:
            self._idle.put(database)
