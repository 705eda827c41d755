"""Copies stored rows into new files, for compaction and retraction."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from gvss_cli.core.errors import GvssError
from gvss_cli.store import data_files, log
from gvss_cli.store.data_files import DataFile
from gvss_cli.store.records import StoreDatabase
from gvss_cli.store.scans import files_sql, parquet_sql
from gvss_cli.store.snapshot import Snapshot
from gvss_cli.store.storage import UncertainWrite

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

_ROW_GROUP_ROWS, _ROW_GROUP_BYTES = 122_880, 48 << 20
_COUNTERS = ("time", "_line", "_seq")


class Rewriter(StoreDatabase):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.written: dict[str, DataFile] = {}

    def write(
        self, files: Sequence[DataFile], keeps: "Callable[[np.ndarray], np.ndarray] | None" = None
    ) -> DataFile:
        """One new file of these files' rows, or of those whose `_seq` it `keeps`.

        The files are in order already. So the rows are streamed and not sorted, and memory does not grow with them.
        """
        import pyarrow.parquet as pq

        kind, draft = files[0].kind, self.scratch / f"{log.random_name()}.parquet"
        self.check(files)
        # More threads would each hold a row group, waiting for its turn.
        self.execute("SET threads = 1")
        with self.explained():
            at_once = min(data_files.ROWS_READ, *(data_files.rows_at_once(f.rows, f.size) for f in files))
            batches = self.relation(f"FROM {files_sql(self.snapshot.path, kind, files)}").to_arrow_reader(
                at_once
            )
            kept = (batch.filter(keeps(batch["_seq"].to_numpy())) for batch in batches) if keeps else batches
            options = data_files.parquet_options(batches.schema.names, _COUNTERS)
            with log.writing(draft), pq.ParquetWriter(draft, batches.schema, **options) as writer:
                for group in _row_groups(kept):
                    data_files.write_rows(writer, group)
        extent = f"SELECT count(*), min(_seq), min(_commit), max(_commit) FROM {parquet_sql([draft])}"
        rows, first_seq, first_commit, last_commit = self.rows(extent)[0]
        fingerprint = data_files.admit(self.snapshot.path, draft)
        draft.unlink()
        file = DataFile(*fingerprint, kind, rows, first_seq, first_commit, last_commit, rewritten=True)
        self.written[file.name] = file
        return file

    def check(self, files: Sequence[DataFile]) -> None:
        """Checks the files' hashes before they are copied, since a copy's fresh hash would hide any damage."""
        if self._lease:
            self._lease.fetch(files)
            self._lease.check(files)
        else:
            for file in files:
                data_files.check_fully(self.snapshot.path, file)

    def _file_named(self, name: str) -> DataFile | None:
        return self.written.get(name) or super()._file_named(name)


@contextmanager
def rewriting(snapshot: Snapshot) -> Iterator[Rewriter]:
    """On leaving, the new files that the snapshot has not taken in are removed."""
    rewriter = Rewriter(snapshot)
    try:
        yield rewriter
    except UncertainWrite:
        raise
    except GvssError:
        _discard_unused(rewriter)
        raise
    _discard_unused(rewriter)


def _discard_unused(rewriter: Rewriter) -> None:
    snapshot = rewriter.snapshot
    used = snapshot.files.keys() | {retired.file.name for retired in snapshot.withdrawn}
    data_files.discard(snapshot.path, rewriter.written.keys() - used)
    rewriter.close()


def _row_groups(batches: "Iterable[pa.RecordBatch]") -> "Iterator[pa.Table]":
    import pyarrow as pa

    waiting, rows, size = [], 0, 0
    for batch in batches:
        waiting.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
        if rows >= _ROW_GROUP_ROWS or size >= _ROW_GROUP_BYTES:
            yield pa.Table.from_batches(waiting)
            waiting, rows, size = [], 0, 0
    if rows:
        yield pa.Table.from_batches(waiting)
