"""The real commands and their API, run in this process on a simulated log: ingest, SQL and all."""

import io
import json
import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from datetime import UTC, datetime, timedelta
from functools import cache, cached_property, partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import typer
from numpy.typing import ArrayLike

import gvss
from benchmarks.accuracy.world import generator
from gvss_cli.cli.app import build_app
from gvss_cli.core.errors import GvssError
from gvss_cli.core.results import Json

# Day 0 of every simulated log: a Monday.
START = datetime(2026, 1, 5, tzinfo=UTC)

Outcome = TypeVar("Outcome")


def times(days: ArrayLike) -> np.ndarray:
    """A column of times, from days since the start."""
    return np.datetime64(START.replace(tzinfo=None), "us") + (np.asarray(days) * 86400e6).astype("m8[us]")


def moment(day: float) -> str:
    """For --since and --until."""
    return (START + timedelta(days=float(day))).isoformat()


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.configure("")

    def configure(self, text: str) -> None:
        (self.folder / "gvss.toml").write_text(text)
        self.api = gvss.open(self.folder / "store", config=self.folder / "gvss.toml")
        vars(self).pop("pinned", None)

    @cached_property
    def pinned(self) -> gvss.Store:
        """For many looks at the records so far, which then share one connection."""
        return self.api.pinned()

    def ingest(self, columns: Mapping[str, Any], **options: Any) -> None:
        """A single value fills its column."""
        rows = max(np.size(values) for values in columns.values())
        filled = {
            name: values if np.ndim(values) else pa.repeat(values, rows) for name, values in columns.items()
        }
        self.api.ingest(pa.table(filled), **options)
        vars(self).pop("pinned", None)

    def run(self, *arguments: object) -> Json:
        """The command's JSON with its `exit_code`; for a refusal, `error` is its code."""
        line = [
            *arguments,
            "--format=json",
            "--store",
            self.folder / "store",
            "--config",
            self.folder / "gvss.toml",
        ]
        name = arguments[: 2 if arguments[0] == "models" else 1]
        with redirect_stdout(io.StringIO()) as printed, redirect_stderr(io.StringIO()):
            try:
                code = _command(*name).main(list(map(str, line)), standalone_mode=False)
            except GvssError as error:
                if error.exit_code != 3:
                    raise
                return {"exit_code": 3, "error": error.code}
        return json.loads(printed.getvalue()) | {"exit_code": int(code or 0)}


@cache
def _command(*name: str) -> Any:
    return typer.main.get_command(build_app(name))


@contextmanager
def empty_store() -> Iterator[Store]:
    with TemporaryDirectory(prefix="gvss-accuracy-") as folder:
        yield Store(Path(folder))


def trials(trial: Callable[[Store, np.random.Generator], Outcome], case: object, runs: int) -> list[Outcome]:
    """One outcome for each seed, each from a new store. Fewer runs are the first of more.

    GVSS_BENCH_JOBS processes share the runs; `trial` must then be a module's function, or a partial of one.
    """
    one, jobs = partial(_trial, trial, case), int(os.environ.get("GVSS_BENCH_JOBS", "1"))
    if jobs == 1:
        return list(map(one, range(runs)))
    return list(_pool(jobs).map(one, range(runs)))


@cache
def _pool(jobs: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(jobs, get_context("spawn"))


def _trial(trial: Callable[[Store, np.random.Generator], Outcome], case: object, run: int) -> Outcome:
    with empty_store() as store:
        return trial(store, generator(case, run))
