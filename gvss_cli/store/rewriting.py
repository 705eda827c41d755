"""Copies stored rows into new files, for compaction and retraction."""

from collections.abc import Iterator
from contextlib import contextmanager

from gvss_cli.core.errors import GvssError
from gvss_cli.store import data_files, log
from gvss_cli.store.data_files import DataFile
from gvss_cli.store.records import StoreDatabase
from gvss_cli.store.scans import parquet_sql
from gvss_cli.store.snapshot import Snapshot
from gvss_cli.store.sql_text import literal


class Rewriter(StoreDatabase):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.written: list[str] = []

    def write(self, kind: str, query: str) -> DataFile:
        """A new file of these rows, which keep their `_commit` and `_seq`."""
        draft = self.scratch / f"{log.random_name()}.parquet"
        self.execute(f"COPY ({query} ORDER BY _seq) TO {literal(str(draft))} (FORMAT parquet)")
        extent = self.rows(
            f"SELECT count(*), min(_seq), min(_commit), max(_commit) FROM {parquet_sql([draft])}"
        )
        rows, first_seq, first_commit, last_commit = extent[0]
        fingerprint = data_files.admit(self.snapshot.path, draft)
        self.written.append(fingerprint.name)
        draft.unlink()
        return DataFile(*fingerprint, kind, rows, first_seq, first_commit, last_commit, rewritten=True)

    def check(self, files: list[DataFile]) -> None:
        """A copy gets a fresh hash, which would hide any damage in its original."""
        for file in files:
            data_files.check_fully(self.snapshot.path, file)


@contextmanager
def rewriting(snapshot: Snapshot) -> Iterator[Rewriter]:
    """On leaving, the new files that the snapshot has not taken in are removed."""
    rewriter = Rewriter(snapshot)
    try:
        yield rewriter
    except GvssError:
        _discard_unused(rewriter)
        raise
    _discard_unused(rewriter)


def _discard_unused(rewriter: Rewriter) -> None:
    snapshot = rewriter.snapshot
    used = snapshot.files.keys() | {retired.file.name for retired in snapshot.withdrawn}
    data_files.discard(snapshot.path, set(rewriter.written) - used)
    rewriter.close()
