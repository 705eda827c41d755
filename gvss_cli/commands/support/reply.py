"""What a command returns, and how it reaches stdout and stderr."""

import json
import sys
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from gvss_cli.core.errors import Exit, GvssError
from gvss_cli.core.results import Json, Notes, plain
from gvss_cli.render.page import Page, printable
from gvss_cli.render.signals import Signals


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    MARKDOWN = "markdown"
    CSV = "csv"


@dataclass
class Reply:
    """`result` is a dataclass or a mapping, whose keys join the JSON document's own."""

    kind: str
    result: Any
    page: Page
    commit: int | None = None
    parameters: Json = field(default_factory=dict)
    notes: Notes = field(default_factory=Notes)
    exit_code: Exit = Exit.OK
    # Stored values are shown whole; computed ones are rounded.
    exact: bool = False
    # Text in another format, which every format but JSON prints as it is.
    raw: str | None = None
    signals: Signals = field(default_factory=Signals)
    # Shown under --quiet although the exit code is 0.
    needs_attention: bool = False
    # Said on stderr, like the warnings.
    saved_to: Path | None = None

    def document(self) -> Json:
        envelope = {
            "schema": f"gvss.{self.kind}/1",
            "commit": self.commit,
            "parameters": self.parameters,
            "excluded": dict(sorted(self.notes.excluded.items())),
            "warnings": self.notes.warnings,
        }
        document: Json = plain(envelope) | plain(self.result, exact=self.exact)
        return document


def show(reply: Reply, output: Format) -> None:
    if reply.saved_to:
        print(f"Saved {printable(str(reply.saved_to))}.", file=sys.stderr)
    if output is Format.JSON:
        _print_json(reply.document())
        return
    for notice in reply.notes.warnings:
        print(f"warning: {printable(notice.message)}", file=sys.stderr)
    if reply.notes.excluded:
        counts = (f"{count:,} {reason}" for reason, count in sorted(reply.notes.excluded.items()))
        print(f"Records left out: {printable(', '.join(counts))}.", file=sys.stderr)
    sys.stdout.write(_page_text(reply, output))


def show_error(error: GvssError, *, as_json: bool) -> None:
    lines = (printable(line) for line in error.message.split("\n"))
    label = "No answer" if error.exit_code is Exit.NO_ANSWER else "error"
    print(f"{label}: " + "\n".join(lines), file=sys.stderr)
    if as_json:
        fault = {"code": error.code, "message": error.message, **error.details}
        _print_json(Reply("error", {"error": fault}, Page(error.message)).document())


def _page_text(reply: Reply, output: Format) -> str:
    if reply.raw is not None:
        return reply.raw
    if output is Format.CSV:
        from gvss_cli.render.spreadsheet import csv_text

        text = csv_text(plain(reply.page.records, exact=reply.exact))
        # A file keeps every character, but a terminal would obey the control ones.
        return "\n".join(map(printable, text.split("\r\n"))) if sys.stdout.isatty() else text
    if output is Format.MARKDOWN:
        from gvss_cli.render.markdown import markdown_text

        return markdown_text(reply.page)
    from gvss_cli.render.terminal import terminal_text

    return terminal_text(reply.page, sys.stdout)


def _print_json(document: Json) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))
