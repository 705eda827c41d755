"""Converts pieces side by side, and those of small files together, since each conversion has a fixed cost."""

import queue
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gvss_cli.core.errors import InputError
from gvss_cli.ingest.batch import Piece, Records
from gvss_cli.ingest.conversion import Converted, convert
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.store.database import Database, usable_cores

_MOST_WORKERS = 4
_JOINED_BYTES = 8 << 20
_PARTS = 8
# While pieces are joined, a line's number is counted from its source's number times this.
_LINES = 1 << 36


class Job(NamedTuple):
    source: int
    file: str
    piece: Piece


class Workers:
    """Each thread has its own database, whose one thread keeps row order. Few pieces are held at once.

    `keep` is given the results in order, each with the number of its first source. Rows have `_source`.
    """

    def __init__(
        self, mapping: Mapping, keep: Callable[[int, Converted], None], host: Database | None
    ) -> None:
        self._mapping, self._keep = mapping, keep
        self._count = min(usable_cores(), _MOST_WORKERS)
        self._pool = ThreadPoolExecutor(self._count)
        self._running: deque[Future[list[tuple[int, Converted]]]] = deque()
        self._waiting: list[Job] = []
        self._form: object = None
        self._size = 0
        self._idle: queue.SimpleQueue[Database] = queue.SimpleQueue()
        if host:
            self._idle.put(Database(threads=1, host=host))

    def add(self, job: Job) -> None:
        # A wide sheet's prompts are named by all of its rows.
        records = job.piece if isinstance(job.piece, Records) and not self._mapping.wide else None
        form, size = (records.form, records.size) if records else (None, 0)
        if form != self._form or (self._waiting and self._waiting[-1].source == job.source):
            self._start(self._count)
        self._waiting.append(job)
        self._form, self._size = form, self._size + size
        if form is None or self._size >= _JOINED_BYTES:
            self._start(self._count)

    def finish(self) -> None:
        self._start(0)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        while not self._idle.empty():
            self._idle.get().close()

    def _start(self, most_running: int) -> None:
        if self._waiting:
            self._running.append(self._pool.submit(self._run, self._waiting))
        self._waiting, self._size = [], 0
        while len(self._running) > most_running:
            for source, converted in self._running.popleft().result():
                self._keep(source, converted)

    def _run(self, jobs: list[Job]) -> list[tuple[int, Converted]]:
        try:
            database = self._idle.get_nowait()
        except queue.Empty:
            database = Database(threads=1)
        try:
            return self._converted(database, jobs)
        finally:
            self._idle.put(database)

    def _converted(self, database: Database, jobs: list[Job]) -> list[tuple[int, Converted]]:
        """Whatever there is to say of a file is found by converting it alone."""
        source, file, piece = jobs[0]
        if len(jobs) == 1:
            return [(source, _numbered(convert(database, file, piece(database), self._mapping), source))]
        pieces = [job.piece for job in jobs if isinstance(job.piece, Records)]
        lines, raw = zip(*(piece.cut() for piece in pieces), strict=True)
        numbers = [own + (job.source - source) * _LINES for job, own in zip(jobs, lines, strict=True)]
        with suppress(InputError):
            batch = pieces[0].read(np.concatenate(numbers), pa.concat_arrays(raw), database)
            found = convert(database, file, batch, self._mapping)
            if not (found.bad or found.skipped or found.notices or found.missing or found.needs_locale):
                return [(source, _numbered(found, source))]
        step = -(-len(jobs) // _PARTS)
        return [
            each
            for at in range(0, len(jobs), step)
            for each in self._converted(database, jobs[at : at + step])
        ]


def _numbered(converted: Converted, first: int) -> Converted:
    for kind, rows in converted.rows.items():
        sources, lines = np.divmod(rows["_line"].to_numpy(), _LINES)
        rows = rows.drop_columns("_line").append_column("_line", pa.array(lines))
        converted.rows[kind] = rows.append_column("_source", pa.array((sources + first).astype(np.int32)))
    return converted
