"""The one place where a DuckDB connection is made, and where its failures become messages."""

import os
import shutil
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from gvss_cli.core.errors import InputError, UsageError
from gvss_cli.core.files import scratch_folder
from gvss_cli.store.hashing import define_hash
from gvss_cli.store.sql_text import literal

if TYPE_CHECKING:
    import numpy as np

# Beyond the limit DuckDB spills to disk. Each thread needs some memory that cannot be spilled.
_MOST_THREADS = 8
_MEMORY_MB = 256
_MEMORY_MB_PER_THREAD = 96


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MOST_THREADS)


class Database:
    """A private in-memory database, with a scratch folder that goes when it does.

    Starting one takes as long as a small command's queries, so steps that run in turn may share a `host`'s.
    Each has temporary tables of its own.
    """

    def __init__(self, threads: int | None = None, host: "Database | None" = None) -> None:
        threads = threads or usable_cores()
        self.scratch, self._host = scratch_folder(), host
        self.connection: duckdb.DuckDBPyConnection = (
            host.connection.cursor() if host else _connect(threads, self.scratch)
        )
        self._on_close = ExitStack()
        self._on_close.callback(shutil.rmtree, self.scratch, ignore_errors=True)
        self._on_close.callback(self.connection.close)
        self.close = weakref.finalize(self, self._on_close.close)
        self.connection.execute(
            f"SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false; SET threads = {threads}"
        )
        if not host:
            define_hash(self.connection)
        self._limit_memory(threads)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        self._prepare(sql)
        with self.explained():
            return self.connection.execute(sql).fetchall()

    def arrays(self, sql: str) -> "dict[str, np.ndarray]":
        """A column that has a NULL comes as a masked array."""
        self._prepare(sql)
        with self.explained():
            columns: dict[str, Any] = self.connection.execute(sql).fetchnumpy()
            return columns

    def execute(self, sql: str) -> None:
        self._prepare(sql)
        with self.explained():
            self.connection.execute(sql)

    def relation(self, sql: str) -> duckdb.DuckDBPyRelation:
        """A query that has not run yet. Read it inside `explained`."""
        self._prepare(sql)
        return self.connection.sql(sql)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn the failures that are not bugs into messages."""
        try:
            yield
        except duckdb.OutOfMemoryException:
            raise InputError(
                "out_of_memory",
                "The query ran out of memory, or of temporary space. Raise the limit, as with "
                "GVSS_MEMORY_LIMIT=4GB, or set TMPDIR to a larger disk.",
            ) from None
        except (duckdb.Error, UnicodeDecodeError) as error:
            self._blame_files(error)
            if isinstance(error, duckdb.IOException):
                raise InputError("file_error", str(error)) from None
            raise

    def _prepare(self, sql: str) -> None:
        """Make ready what the query reads."""

    def _blame_files(self, error: Exception) -> None:
        """Raise an InputError if a damaged file is the cause of `error`."""

    def _limit_memory(self, threads: int) -> None:
        limit = os.environ.get("GVSS_MEMORY_LIMIT") or f"{_MEMORY_MB + _MEMORY_MB_PER_THREAD * threads}MB"
        try:
            self.connection.execute(f"SET memory_limit = {literal(limit)}")
        except duckdb.Error:
            raise UsageError(
                "bad_option", f"GVSS_MEMORY_LIMIT: '{limit}' is not a size. Write one like 2GB."
            ) from None


def _connect(threads: int, scratch: Path) -> duckdb.DuckDBPyConnection:
    return duckdb.connect(
        config={
            "threads": threads,
            "temp_directory": str(scratch / "spill"),
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "enable_external_file_cache": False,
        }
    )
