"""How a result, an error or progress reaches stdout and stderr."""

import json
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from gvss_cli.api.operation import IGNORED
from gvss_cli.api.result import ErrorResult, Result, Savable
from gvss_cli.core import progress
from gvss_cli.core.errors import Exit, GvssError, file_error
from gvss_cli.core.results import Notice
from gvss_cli.render.left_out import left_out_sentence
from gvss_cli.render.page import printable

Format = Literal["table", "json", "markdown", "csv"]
_PROGRESS_SECONDS = 2
_ROWS_ON_A_TERMINAL = 200


def show(result: Result, form: Format, *, is_quiet: bool) -> None:
    is_silent = is_quiet and not (result.exit_code or result.needs_attention)
    if isinstance(result, Savable) and result.saved_to and not is_silent:
        print(f"Saved {printable(str(result.saved_to))}.", file=sys.stderr)
    if form == "json" and not is_silent:
        _print_json(result)
        return
    # An option that did nothing is a mistake in the script, which even a quiet run reports.
    show_warnings(notice for notice in result.warnings if notice.code == IGNORED or not is_silent)
    if is_silent:
        return
    if sentence := left_out_sentence(result.excluded, has_details=result.page.has_details):
        print(printable(sentence), file=sys.stderr)
    sys.stdout.write(_text(result, form))


def show_warnings(notices: Iterable[Notice]) -> None:
    for notice in notices:
        print(f"warning: {printable(notice.message)}", file=sys.stderr)


def as_fault(error: Exception) -> GvssError:
    """Any exception as an error that has a message and an exit code."""
    if isinstance(error, GvssError):
        return error
    if isinstance(error, OSError):
        return file_error(error)
    traceback.print_exception(error)
    return GvssError("bug", f"This is a bug in gvss ({type(error).__name__}: {error}). Please report it.")


def show_error(error: GvssError, *, as_json: bool) -> None:
    lines = (printable(line) for line in error.message.split("\n"))
    label = "No answer" if error.exit_code is Exit.NO_ANSWER else "error"
    print(f"{label}: " + "\n".join(lines), file=sys.stderr)
    if as_json:
        _print_json(ErrorResult.from_error(error))


def _text(result: Result, form: Format) -> str:
    # A routing record is a row too, so it has a CSV form.
    if result.verbatim is not None and (result.KIND, form) != ("route", "csv"):
        return _harmless(result.verbatim, "\n")
    if form == "csv":
        from gvss_cli.render.spreadsheet import csv_text

        return _harmless(csv_text(result.to_rows()), "\r\n")
    if form == "markdown":
        from gvss_cli.render.markdown import markdown_text

        return markdown_text(result.page)
    from gvss_cli.render.terminal import terminal_text

    return terminal_text(result.page, sys.stdout)


def _harmless(text: str, newline: str) -> str:
    """A file keeps every character, but a terminal would obey the control ones."""
    return "\n".join(map(printable, text.split(newline))) if sys.stdout.isatty() else text


def _print_json(result: Result) -> None:
    print(json.dumps(result.to_dict(), indent=2, allow_nan=False))


@contextmanager
def for_the_terminal(command: str, form: Format, *, is_quiet: bool) -> Iterator[dict[str, Any]]:
    """Keywords that a command's function gets because it runs in a terminal: progress, and a limit on rows."""
    if command in ("ingest", "run", "inject") and sys.stderr.isatty():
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
        task = bar.add_task("Starting", total=1)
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
