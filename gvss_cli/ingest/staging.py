"""Reads and checks files side by side, and writes their rows to drafts. The store is not touched."""

import queue
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gvss_cli.core.errors import InputError, suggest
from gvss_cli.core.results import Notes
from gvss_cli.core.text import counted
from gvss_cli.ingest import limits, sources
from gvss_cli.ingest.batch import BadRow, Batch, Piece, Records, numbered, ready
from gvss_cli.ingest.conversion import Converted, convert
from gvss_cli.ingest.drafts import Draft, quarantined
from gvss_cli.ingest.inputs import Input
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.readers import formats
from gvss_cli.ingest.readers.stream import Stream
from gvss_cli.ingest.tally import FileTally
from gvss_cli.store import log
from gvss_cli.store.database import Database, usable_cores
from gvss_cli.store.schema import QUARANTINE, ROUTING, TABLES
from gvss_cli.store.snapshot import Source

_MOST_WORKERS = 4
_JOINED_BYTES = 8 << 20
_PARTS = 8
# While pieces of several files are joined, each source's line numbers are offset by a multiple of this.
_LINES = 1 << 36
OVERDUE = "lines_held_back"
# Called with the file that is being read, and the share of it that is done.
Progress = Callable[[str, float], None]
_TORN = (
    "the last line was never finished, as when its writer is killed. If it is whole, close any open quote and end "
    "it with a newline"
)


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
        # Sources whose rows are still with the workers, and so are not counted yet.
        self._unsettled: list[Source] = []
        self._columns: dict[str, None] = {}
        self._paths_found: set[str] = set()
        self._recoded: set[str] = set()
        self._must_find_paths = False
        self.distinct: dict[str, set[str]] = defaultdict(set)

    def stage(self, files: Sequence[Input], known: Sequence[Source] | None) -> None:
        """With `known` None, files are whole and separate: none is recognised, and none may end early."""
        self.reading = replace(self.reading, mapping=formats.with_importer(self.reading.mapping, files))
        self._workers = _Workers(self.reading.mapping, self._keep, self.host)
        self._known = list(known or ())
        with closing(self._workers):
            for file in files:
                self._stage_file(file, is_whole=known is None)
            self._settle()
        self._check_paths_found(files[-1].name if files else "")
        for draft in self.drafts.values():
            draft.close()

    def _stage_file(self, file: Input, *, is_whole: bool) -> None:
        mapping, growing = self.reading.mapping, self.reading.growing
        stream, earlier = Stream(file, mapping.encoding), None
        if not is_whole:
            if sources.Opening.of(stream).matches(self._unsettled):
                self._settle()
            try:
                stream, earlier = sources.resume(stream, mapping, self._known, growing=growing)
            except sources.ShorterCopy as copy:
                self.tallies.append(FileTally(file, sources.Opening(b"")))
                self.notes.warn(
                    "shorter_copy",
                    f"{file.name} is a copy of the beginning of {copy.source.path}, whose rows were taken, so "
                    "it adds nothing.",
                )
                return
        may_grow = not is_whole and (growing or bool(file.home))
        stream.holds_last_line = may_grow and growing and not stream.codec
        with closing(stream):
            self._stage_stream(stream, earlier, may_grow)

    def _stage_stream(self, stream: Stream, earlier: Source | None, may_grow: bool) -> None:
        pieces = formats.read(stream, self.reading.mapping, may_grow, self.notes)
        opening = sources.Opening.of(stream)
        tally = FileTally(stream.file, opening, earlier, quarantines=self.reading.quarantine)
        self._stage_source(tally, stream, iter(pieces.__next__, None))
        last_row = next(pieces, None)
        # Under --growing, a row with no newline is as likely torn as a row that is plainly cut short.
        quarantines = self.reading.quarantine or self.reading.growing or not last_row
        if stream.pending.strip() and stream.is_at_rest:
            line, data = stream.take(len(stream.pending))
            torn = BadRow(line, None, _TORN, data.decode(errors="backslashreplace").rstrip())
            last_row = ready(Batch(numbered(pa.array([], pa.int64()), []), [], unreadable=[torn]))
        # A last row with no newline is a source by itself, which can be withdrawn if the row grows.
        if last_row:
            self._settle()
            last = FileTally(tally.file, tally.opening, tally.source or earlier, True, quarantines)
            self._stage_source(last, stream, [last_row])
        elif stream.pending.strip():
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
        else:
            self.notes.warn(
                "unfinished_last_line",
                f"{place} seems to be still being written, so it waits for the next ingest. If the file is "
                "complete, end the line with a newline.",
            )

    def _stage_source(self, tally: FileTally, stream: Stream, pieces: Iterable[Piece]) -> None:
        number = len(self.tallies)
        self.tallies.append(tally)
        for piece in pieces:
            self._workers.add(_Job(number, tally.file.name, piece))
            if self.reading.progress:
                self.reading.progress(tally.file.name, stream.share_read)
        tally.taken = Source(
            id=log.random_name(),
            commit=0,
            number=number,
            path=tally.file.home,
            size=stream.size,
            digest=stream.digest,
            opening=tally.opening.checksum(stream.size),
            mapping=self.reading.mapping.fingerprint(),
            is_open_line=tally.is_open_line,
            records=tally.earlier.records if tally.earlier else 0,
            quarantined=tally.earlier.quarantined if tally.earlier else 0,
            skipped=tally.earlier.skipped if tally.earlier else 0,
        )
        self._unsettled.append(tally.taken)

    def _settle(self) -> None:
        """Wait for the workers, and record each source that brought a row."""
        self._workers.finish()
        self._known += filter(None, (self.tallies[source.number].source for source in self._unsettled))
        self._unsettled = []

    def _keep(self, source: int, converted: Converted) -> None:
        """Adds converted rows to the drafts.

        Good rows may also be from later sources; bad ones are all from `source`.
        """
        tally = self.tallies[source]
        self._check_columns(tally, converted)
        for kind, rows in converted.rows.items():
            if kind == ROUTING:
                self._check_distinct(tally.file.name, rows)
            self.drafts[kind].add(rows)
            numbers = rows["_source"].to_numpy() - source
            nans = np.bincount(numbers, pc.fill_null(rows["_is_nan"], False).to_numpy())
            for owner, good, nan in zip(self.tallies[source:], np.bincount(numbers), nans, strict=False):
                owner.good, owner.nan_rewards = owner.good + int(good), owner.nan_rewards + int(nan)
        tally.skipped += converted.skipped
        for notice in converted.notices:
            self.notes.warn(notice.code, notice.message)
        tally.count_bad(converted.bad)
        if tally.quarantines and converted.bad:
            self.drafts[QUARANTINE].add(quarantined(tally.file.name, converted.bad, source))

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
            self._check_paths_found(tally.file.name)
            raise converted.missing

    def _check_distinct(self, file: str, rows: pa.Table) -> None:
        for name in {"task_cell", "provider", "provider_version"} & set(rows.column_names):
            self.distinct[name].update(rows[name].unique().drop_null().to_pylist())
            limits.check_distinct(file, name, len(self.distinct[name]))

    def _check_paths_found(self, file: str) -> None:
        mapping = self.reading.mapping
        wanted = {path: f"--map {name}" for name, path in mapping.columns.items()}
        wanted |= dict.fromkeys(mapping.wide, "--wide")
        wanted |= {} if mapping.is_saved else dict.fromkeys(mapping.dropped, "--drop")
        for path, option in wanted.items():
            if self._columns and path not in self._paths_found:
                message = f"{option}: no record has a column '{path}'. {suggest(path, self._columns)}"
                if self._must_find_paths and option != "--drop":
                    raise InputError("unknown_column", f"{file}: {message}")
                self.notes.warn("unknown_column", message)
        for name in mapping.recodes.keys() - self._recoded if self._columns and not mapping.is_saved else ():
            message = f"--recode: no record has a field '{name}'. Name a field, and not its column."
            self.notes.warn("unknown_column", message)


class _Job(NamedTuple):
    source: int
    file: str
    piece: Piece


class _Workers:
    """Converts pieces side by side, and those of small files together, since each conversion has a fixed cost.

    Each thread has its own database, whose one thread keeps row order. Few pieces are held at once.
    `keep` is given the results in order, each with the number of its first source. Rows have `_source`.
    """

    def __init__(
        self, mapping: Mapping, keep: Callable[[int, Converted], None], host: Database | None
    ) -> None:
        self._mapping, self._keep = mapping, keep
        self._count = min(usable_cores(), _MOST_WORKERS)
        self._pool = ThreadPoolExecutor(self._count)
        self._running: deque[Future[list[tuple[int, Converted]]]] = deque()
        self._waiting: list[_Job] = []
        self._form: object = None
        self._size = 0
        self._idle: queue.SimpleQueue[Database] = queue.SimpleQueue()
        if host:
            self._idle.put(Database(threads=1, host=host))

    def add(self, job: _Job) -> None:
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

    def _run(self, jobs: list[_Job]) -> list[tuple[int, Converted]]:
        try:
            database = self._idle.get_nowait()
        except queue.Empty:
            database = Database(threads=1)
        try:
            return self._converted(database, jobs)
        finally:
            self._idle.put(database)

    def _converted(self, database: Database, jobs: list[_Job]) -> list[tuple[int, Converted]]:
        """Converts the jobs together. If that gives any fault or notice, it splits them until one file can be named."""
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
