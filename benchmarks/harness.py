"""Whole processes, timed."""

import compileall
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

# A finding and "no answer" are answers too.
_ANSWERED = (0, 1, 3)


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def compile_package() -> None:
    """As an install does. An editable one has no bytecode where Python is told not to write any."""
    compileall.compile_dir(Path(__file__).parents[1] / "gvss_cli", quiet=1)


def timed(*command: str | Path, allowed: tuple[int, ...] = (0,)) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        errors = process.stderr.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in allowed or "No answer:" in errors:
        raise SystemExit(f"{command} exited with {process.returncode}:\n{errors}")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def gvss(*arguments: str | Path) -> Cost:
    return timed(sys.executable, "-m", "gvss_cli", *arguments, allowed=_ANSWERED)


def duckdb(sql: str) -> Cost:
    return timed(sys.executable, "-c", "import duckdb, sys; duckdb.execute(sys.argv[1]).fetchall()", sql)


def in_pairs(subject: Callable[[], Cost], floor: Callable[[], Cost], repeats: int) -> tuple[Cost, Cost]:
    """The two run in turn, so that both meet the same load. Gives the median of each."""
    pairs = [(subject(), floor()) for _ in range(repeats)]
    first, second = (Cost(*map(median, zip(*costs, strict=True))) for costs in zip(*pairs, strict=True))
    return first, second
