"""What some commands are given because they run in a terminal: progress, and a limit on rows."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from gvss_cli.cli.output import Format
from gvss_cli.core import progress
from gvss_cli.render.page import printable

_PROGRESS_SECONDS = 2
_ROWS_ON_A_TERMINAL = 200


@contextmanager
def for_the_terminal(command: str, form: Format, *, is_quiet: bool) -> Iterator[dict[str, Any]]:
    """Keywords for the command's function."""
    if command == "ingest" and sys.stderr.isatty():
        with _progress_bar() as bar:
            yield {"progress": bar}
        return
    # Cron mails whatever a quiet job prints.
    line = None if is_quiet and not sys.stderr.isatty() else _ProgressLine()
    extras: dict[str, dict[str, Any]] = {
        "demo": {"aloud": form == "table"},
        "drift-test": {"progress": line},
        "fit": {"progress": line},
        "sql": {"limit": _ROWS_ON_A_TERMINAL if form == "table" else None, "draw_all": form == "markdown"},
    }
    listening = progress.listener.set(line)
    try:
        yield extras.get(command, {})
    finally:
        progress.listener.reset(listening)


@contextmanager
def _progress_bar() -> Iterator[Callable[[str, float], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Reading", total=1)
        # Short of 1, so that the clock runs on while ids are checked.
        yield lambda file, share: bar.update(task, description=printable(file), completed=min(share, 0.99))


class _ProgressLine:
    """One line that is rewritten on a terminal; in a log, a line now and then. A quick fit shows none."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, text: str) -> None:
        if sys.stderr.isatty():
            print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)
        elif text and time.monotonic() - self._last > _PROGRESS_SECONDS:
            print(text, file=sys.stderr, flush=True)
            self._last = time.monotonic()
