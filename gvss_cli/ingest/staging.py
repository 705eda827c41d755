"""Reads and checks files, and writes their rows to drafts. The store is not touched."""

import queue
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from gvss_cli.core.errors import InputError, suggest
from gvss_cli.core.results import Notes
from gvss_cli.core.text import counted
from gvss_cli.ingest import limits, sources
from gvss_cli.ingest.batch import Piece
from gvss_cli.ingest.conversion import Converted, convert
from gvss_cli.ingest.drafts import Draft, quarantined
from gvss_cli.ingest.importers import recognition
from gvss_cli.ingest.inputs import Input
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.readers import formats
from gvss_cli.ingest.readers.stream import Stream
from gvss_cli.ingest.tally import FileTally
from gvss_cli.store import log
from gvss_cli.store.database import Database, usable_cores
from gvss_cli.store.schema import QUARANTINE, ROUTING, TABLES
from gvss_cli.store.snapshot import Source

OVERDUE = "lines_held_back"
# Told the file being read, and the share of it that is done.
Progress = Callable[[str, float], None]
_MOST_WORKERS = 4


@dataclass(frozen=True)
class Reading:
    """`growing` says that files are being written, so that a last line without a newline always waits."""

    mapping: Mapping
    quarantine: bool = False
    growing: bool = False
    progress: Progress | None = None


class Staging:
    def __init__(self, reading: Reading, scratch: Path, notes: Notes, host: Database | None = None) -> None:
        self.reading, self.notes, self.host = reading, notes, host
        self.drafts = {kind: Draft(kind, scratch) for kind in TABLES}
        self.tallies: list[FileTally] = []
        # Stored sources whose rows are treated as gone.
        self.superseded: list[Source] = []
        self._columns: dict[str, None] = {}
        self._paths_found: set[str] = set()
        self._recoded: set[str] = set()
        self._must_find_paths = False
        self.distinct: dict[str, set[str]] = defaultdict(set)

    def stage(self, files: Sequence[Input], known: Sequence[Source] | None) -> None:
        """With `known` None, files are whole and separate: none is recognised, and none may end early."""
        self.reading = replace(self.reading, mapping=recognition.settled(self.reading.mapping, files))
        self._workers = Workers(self.reading.mapping, self.host)
        with closing(self._workers):
            for file in files:
                seen = [] if known is None else [*known, *(t.source for t in self.tallies if t.source)]
                try:
                    stream, earlier = sources.resume(
                        file, self.reading.mapping, seen, growing=self.reading.growing
                    )
                except sources.ShorterCopy as copy:
                    self._pass_over(file, copy.source)
                    continue
                may_grow = (
                    known is not None and not stream.codec and (self.reading.growing or bool(file.home))
                )
                stream.holds_last_line = may_grow and self.reading.growing
                with closing(stream):
                    self._stage_file(stream, earlier, may_grow)
        self._check_paths_found()
        for draft in self.drafts.values():
            draft.close()

    def _pass_over(self, file: Input, original: Source) -> None:
        self.tallies.append(FileTally(file, sources.Opening(b"")))
        self.notes.warn(
            "shorter_copy",
            f"{file.name} is a copy of the beginning of {original.path}, whose rows were taken, so it adds nothing.",
        )

    def _stage_file(self, stream: Stream, earlier: Source | None, may_grow: bool) -> None:
        pieces = formats.read(stream, self.reading.mapping, may_grow, self.notes)
        tally = FileTally(stream.file, sources.Opening.of(stream), earlier)
        self._stage_source(tally, stream, iter(pieces.__next__, None))
        # A last row with no newline is a source by itself, which can be withdrawn if the row grows.
        if last_row := next(pieces, None):
            last = FileTally(tally.file, tally.opening, tally.source or earlier, is_open_line=True)
            self._stage_source(last, stream, [last_row])
        if stream.pending.strip():
            tally.skipped["unfinished_last_line"] += 1
            self._warn_of_held_lines(stream)

    def _warn_of_held_lines(self, stream: Stream) -> None:
        place, count = f"{stream.file.name}, line {stream.line}", len(stream.pending.splitlines())
        if stream.has_moved_on:
            self.notes.warn(
                OVERDUE,
                f"{place} has a quote that is not closed, which holds back {counted(count, 'line')}. Close it, "
                "or wait: once more rows follow, or the file rests for an hour, it costs only its own line.",
            )
        elif stream.is_idle:
            self.notes.warn(
                OVERDUE,
                f"{place} has been unfinished for over an hour, which holds back {counted(count, 'line')}. If "
                "the file is complete, close any open quote and end the line with a newline.",
            )
        else:
            self.notes.warn(
                "unfinished_last_line",
                f"{place} seems to be still being written, so it waits for the next ingest. If the file is "
                "complete, end the line with a newline.",
            )

    def _stage_source(self, tally: FileTally, stream: Stream, pieces: Iterable[Piece]) -> None:
        self.tallies.append(tally)
        for converted in self._workers.converted(tally.file.name, pieces):
            self._check_columns(tally, converted)
            self._keep(tally, converted)
            if self.reading.progress:
                self.reading.progress(tally.file.name, stream.share_read)
        if tally.good or tally.bad or tally.skipped:
            earlier = tally.earlier
            tally.source = Source(
                id=log.random_name(),
                commit=0,
                number=len(self.tallies) - 1,
                path=tally.file.home,
                size=stream.size,
                digest=stream.digest,
                opening=tally.opening.checksum(stream.size),
                mapping=self.reading.mapping.fingerprint(),
                is_open_line=tally.is_open_line,
                records=tally.good + (earlier.records if earlier else 0),
                quarantined=tally.bad + (earlier.quarantined if earlier else 0),
                skipped=tally.skipped.total() + (earlier.skipped if earlier else 0),
            )

    def _keep(self, tally: FileTally, converted: Converted) -> None:
        source = len(self.tallies) - 1
        for kind, rows in converted.rows.items():
            if kind == ROUTING:
                self._check_distinct(tally.file.name, rows)
            self.drafts[kind].add(rows, source)
            tally.good += len(rows)
            tally.nan_rewards += rows["_is_nan"].combine_chunks().true_count
        tally.skipped += converted.skipped
        for notice in converted.notices:
            self.notes.warn(notice.code, notice.message)
        tally.count_bad(converted.bad)
        if self.reading.quarantine and converted.bad:
            self.drafts[QUARANTINE].add(quarantined(tally.file.name, converted.bad), source)

    def _check_columns(self, tally: FileTally, converted: Converted) -> None:
        self._columns |= dict.fromkeys(converted.batch_columns)
        limits.check_columns(tally.file.name, len(self._columns))
        self._paths_found |= converted.found
        self._recoded |= converted.recoded
        if converted.batch_columns:
            is_tried = self.reading.mapping.is_saved or tally.earlier
            self._must_find_paths |= converted.has_fixed_columns or not is_tried
        # Further on in a file, a missing field is the fault of those rows, and not of the mapping.
        if converted.missing and not (tally.good or tally.earlier):
            self._check_paths_found()
            raise converted.missing

    def _check_distinct(self, file: str, rows: pa.Table) -> None:
        for name in {"task_cell", "provider", "provider_version"} & set(rows.column_names):
            self.distinct[name].update(rows[name].unique().drop_null().to_pylist())
            limits.check_distinct(file, name, len(self.distinct[name]))

    def _check_paths_found(self) -> None:
        mapping = self.reading.mapping
        wanted = {path: f"--map {name}" for name, path in mapping.columns.items()}
        wanted |= dict.fromkeys(mapping.wide, "--wide")
        wanted |= {} if mapping.is_saved else dict.fromkeys(mapping.dropped, "--drop")
        for path, option in wanted.items():
            if self._columns and path not in self._paths_found:
                message = f"{option}: no record has a column '{path}'. {suggest(path, self._columns)}"
                if self._must_find_paths and option != "--drop":
                    raise InputError("unknown_column", f"{self.tallies[-1].file.name}: {message}")
                self.notes.warn("unknown_column", message)
        for name in mapping.recodes.keys() - self._recoded if self._columns and not mapping.is_saved else ():
            message = f"--recode: no record has a field '{name}'. Name a field, and not its column."
            self.notes.warn("unknown_column", message)


class Workers:
    """Converts a file's pieces side by side. Each thread has its own database, whose one thread keeps row order."""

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
