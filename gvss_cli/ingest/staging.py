"""Reads and checks files, and writes their rows to drafts. The store is not touched."""

import queue
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from gvss_cli.core.errors import InputError, suggest
from gvss_cli.core.results import Notes
from gvss_cli.ingest import limits, sources
from gvss_cli.ingest.batch import Piece
from gvss_cli.ingest.conversion import Converted, convert
from gvss_cli.ingest.drafts import Draft, quarantined
from gvss_cli.ingest.importers import open_bandit
from gvss_cli.ingest.inputs import Input
from gvss_cli.ingest.mapping import Mapping, Origin
from gvss_cli.ingest.readers import formats
from gvss_cli.ingest.readers.stream import Stream
from gvss_cli.ingest.tally import FileTally
from gvss_cli.store import log
from gvss_cli.store.database import Database, usable_cores
from gvss_cli.store.schema import QUARANTINE, ROUTING, TABLES
from gvss_cli.store.snapshot import Source

_MOST_WORKERS = 4

# Told the file being read, and the share of it that is done.
Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class Reading:
    """`growing` says that files are being written, so that a last line without a newline always waits."""

    mapping: Mapping
    quarantine: bool = False
    growing: bool = False
    progress: Progress | None = None


class Staging:
    def __init__(self, reading: Reading, scratch: Path, notes: Notes) -> None:
        if reading.mapping.origin is Origin.OBD:
            reading = replace(reading, mapping=open_bandit.with_columns(reading.mapping))
        self.reading, self.notes = reading, notes
        self.drafts = {kind: Draft(kind, scratch) for kind in TABLES}
        self.tallies: list[FileTally] = []
        self.columns: dict[str, None] = {}
        self._found: set[str] = set()
        self._distinct: dict[str, set[str]] = {
            "task_cell": set(),
            "provider": set(),
            "provider_version": set(),
        }
        self._idle: queue.SimpleQueue[Database] = queue.SimpleQueue()
        self._must_find_columns = False

    def stage(self, files: Sequence[Input], known: Sequence[Source] | None) -> None:
        """With `known` None, files are whole and separate: none is recognised, and none may end early."""
        workers = min(usable_cores(), _MOST_WORKERS)
        with ThreadPoolExecutor(workers) as pool:
            for file in files:
                seen = [] if known is None else [*known, *(t.source for t in self.tallies if t.source)]
                stream, earlier = sources.resume(file, self.reading.mapping.fingerprint(), seen)
                self.tallies.append(tally := FileTally(file, sources.Opening.of(stream), earlier))
                with closing(stream):
                    pieces = self._pieces(stream, may_grow=known is not None and not stream.codec)
                    for converted in self._converted(pool, workers, file.name, pieces):
                        self._keep(tally, converted)
                        self._report_progress(stream)
                    self._finish(tally, stream)
        self._check_paths_found()
        for draft in self.drafts.values():
            draft.close()

    def _pieces(self, stream: Stream, may_grow: bool) -> Iterator[Piece]:
        stream.holds_last_line = self.reading.growing and may_grow
        return formats.read(stream, self.reading.mapping, may_grow)

    def _converted(
        self, pool: ThreadPoolExecutor, workers: int, file: str, pieces: Iterator[Piece]
    ) -> Iterator[Converted]:
        """Convert pieces side by side, and give them in order. Few are held at once."""
        running: deque[Future[Converted]] = deque()
        for piece in pieces:
            running.append(pool.submit(self._convert, file, piece))
            if len(running) > workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def _convert(self, file: str, piece: Piece) -> Converted:
        try:
            database = self._idle.get_nowait()
        except queue.Empty:
            database = Database(threads=1)
        try:
            return convert(database, file, piece(database), self.reading.mapping)
        finally:
            self._idle.put(database)

    def _keep(self, tally: FileTally, converted: Converted) -> None:
        mapping, source = self.reading.mapping, len(self.tallies) - 1
        self.columns |= dict.fromkeys(converted.batch_columns)
        limits.check_columns(tally.file.name, len(self.columns))
        self._found |= converted.found
        if converted.rows:
            is_tried = not converted.has_fixed_columns and (mapping.is_saved or tally.earlier)
            self._must_find_columns |= not is_tried
        if converted.missing and not (tally.good or tally.earlier):
            self._check_paths_found()
            raise converted.missing
        for kind, rows in converted.rows.items():
            if kind == ROUTING:
                self._check_distinct(tally.file.name, rows)
            self.drafts[kind].add(rows, source)
            tally.good += len(rows)
        tally.skipped += converted.skipped
        tally.count_bad(converted.bad)
        if self.reading.quarantine and converted.bad:
            self.drafts[QUARANTINE].add(quarantined(tally.file.name, converted.bad), source)

    def _check_distinct(self, file: str, rows: pa.Table) -> None:
        for name in self._distinct.keys() & rows.column_names:
            self._distinct[name].update(rows[name].unique().drop_null().to_pylist())
            limits.check_distinct(file, name, len(self._distinct[name]))

    def _report_progress(self, stream: Stream) -> None:
        if self.reading.progress:
            self.reading.progress(stream.file.name, stream.share_read)

    def _finish(self, tally: FileTally, stream: Stream) -> None:
        earlier, name = tally.earlier, tally.file.name
        if tally.good or tally.bad or tally.skipped:
            tally.source = Source(
                id=log.random_name(),
                commit=0,
                path=tally.file.home,
                size=stream.size,
                digest=stream.digest,
                opening=tally.opening.checksum(stream.size),
                mapping=self.reading.mapping.fingerprint(),
                records=tally.good + (earlier.records if earlier else 0),
                quarantined=tally.bad + (earlier.quarantined if earlier else 0),
                skipped=tally.skipped.total() + (earlier.skipped if earlier else 0),
            )
        if stream.pending.strip():
            tally.skipped["unfinished_last_line"] += 1
            self.notes.warn(
                "unfinished_last_line",
                f"{name}, line {stream.line} seems to be still being written, so it waits for the next ingest. "
                "If the file is complete, end the line with a newline.",
            )

    def _check_paths_found(self) -> None:
        mapping = self.reading.mapping
        if not self.columns:
            return
        for path in mapping.dropped:
            if path not in self._found and not mapping.is_saved:
                self.notes.warn(
                    "unknown_column", f"--drop: no record has '{path}'. {suggest(path, self.columns)}"
                )
        for name, path in mapping.columns.items():
            if path in self._found:
                continue
            message = f"--map {name}: no record has a column '{path}'. {suggest(path, self.columns)}"
            if self._must_find_columns:
                raise InputError("unknown_column", f"{self.tallies[-1].file.name}: {message}", field=name)
            self.notes.warn("unknown_column", message)
