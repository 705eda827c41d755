"""The files that CI servers and monitors read."""

import io
import time
from functools import partial
from pathlib import Path

from gvss_cli.api.options import FileOption
from gvss_cli.api.result import Result
from gvss_cli.core.errors import InputError
from gvss_cli.core.files import append_whole, write_atomically
from gvss_cli.render.signals import Gauge


def write_ci_files(
    command: str,
    result: Result,
    junit: FileOption | None,
    summary: FileOption | None,
    prometheus: FileOption | None,
) -> list[InputError]:
    """Each file is tried, whatever became of the others."""
    faults = []
    for path, text, save in (
        (junit, _junit, write_atomically),
        (summary, _summary, append_whole),
        (prometheus, partial(_prometheus, file=Path(prometheus or "").name), write_atomically),
    ):
        try:
            if path:
                save(Path(path), text(command, result))
        except InputError as fault:
            faults.append(fault)
    return faults


def _junit(command: str, result: Result) -> str:
    from gvss_cli.render.ci import junit_text
    from gvss_cli.render.terminal import terminal_text

    details = terminal_text(result.page, io.StringIO(), colour=False)
    return junit_text(command, result.page.answer, result.exit_code, result.signals.checks, details)


def _summary(command: str, result: Result) -> str:
    from gvss_cli.render.markdown import escaped, markdown_text

    warnings = "".join(f"> Warning: {escaped(notice.message)}\n\n" for notice in result.warnings)
    return f"\n## gvss {command}\n\n{markdown_text(result.page)}\n{warnings}"


def _prometheus(command: str, result: Result, file: str) -> str:
    from gvss_cli.render.ci import prometheus_text

    labels = {"command": command}
    run = [
        Gauge("last_run_timestamp_seconds", "When the command last finished.", int(time.time()), labels),
        Gauge(
            "exit_code",
            "Its exit code: 0 done, 1 a finding, 3 no answer, else an error.",
            result.exit_code,
            labels,
        ),
    ]
    return prometheus_text([*run, *result.signals.gauges], file)
