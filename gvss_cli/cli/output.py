"""How a result or an error reaches stdout and stderr."""

import json
import sys
import traceback
from collections.abc import Iterable
from typing import Literal

from gvss_cli.api.operation import IGNORED
from gvss_cli.api.result import ErrorResult, Result, Savable
from gvss_cli.core.errors import Exit, GvssError, file_error
from gvss_cli.core.results import Notice
from gvss_cli.render.left_out import left_out_sentence
from gvss_cli.render.page import printable

Format = Literal["table", "json", "markdown", "csv"]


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
        return result.verbatim
    if form == "csv":
        from gvss_cli.render.spreadsheet import csv_text

        text = csv_text(result.to_rows())
        # A file keeps every character, but a terminal would obey the control ones.
        return "\n".join(map(printable, text.split("\r\n"))) if sys.stdout.isatty() else text
    if form == "markdown":
        from gvss_cli.render.markdown import markdown_text

        return markdown_text(result.page)
    from gvss_cli.render.terminal import terminal_text

    return terminal_text(result.page, sys.stdout)


def _print_json(result: Result) -> None:
    print(json.dumps(result.to_dict(), indent=2, allow_nan=False))
