"""The files that CI servers and monitors read."""

import io
from pathlib import Path

from gvss_cli.api.options import FileOption
from gvss_cli.api.result import Result
from gvss_cli.core.errors import InputError
from gvss_cli.core.files import append_whole, write_atomically
from gvss_cli.render.ci import junit_text, prometheus_text
from gvss_cli.render.markdown import escaped, markdown_text


def write_ci_files(
    command: str,
    result: Result,
    junit: FileOption | None,
    summary: FileOption | None,
    prometheus: FileOption | None,
) -> list[InputError]:
    """Writes each file even if another fails, and returns the failures."""
    files = []
    if junit:
        from gvss_cli.render.terminal import terminal_text

        details = terminal_text(result.page, io.StringIO(), colour=False)
        text = junit_text(command, result.page.answer, result.exit_code, result.signals.checks, details)
        files.append((write_atomically, junit, text))
    if summary:
        warnings = "".join(f"> Warning: {escaped(notice.message)}\n\n" for notice in result.warnings)
        files.append(
            (append_whole, summary, f"\n## gvss {command}\n\n{markdown_text(result.page)}\n{warnings}")
        )
    if prometheus:
        text = prometheus_text(command, result.exit_code, result.signals.gauges, Path(prometheus).name)
        files.append((write_atomically, prometheus, text))
    faults = []
    for save, path, text in files:
        try:
            save(Path(path), text)
        except InputError as fault:
            faults.append(fault)
    return faults
