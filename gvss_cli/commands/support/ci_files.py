"""The files that CI servers and monitors read. They are written whatever the verdict, and after an error too."""

import io
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from gvss_cli.commands.support.options import option
from gvss_cli.commands.support.reply import Reply
from gvss_cli.core.errors import InputError
from gvss_cli.core.files import append_whole, write_atomically
from gvss_cli.render.signals import Gauge

_PANEL = "CI and cron"


@dataclass
class CiOptions:
    junit: Annotated[Path | None, option("Write the checks as JUnit XML.", "FILE", _PANEL)] = None
    summary: Annotated[Path | None, option("Append the result as Markdown.", "FILE", _PANEL)] = None
    prometheus: Annotated[Path | None, option("Write gauges for the textfile collector.", "FILE", _PANEL)] = (
        None
    )

    def write(self, command: str, reply: Reply) -> list[InputError]:
        """Each file is tried, whatever became of the others."""
        faults = []
        for path, text, save in (
            (self.junit, _junit, write_atomically),
            (self.summary, _summary, append_whole),
            (self.prometheus, _prometheus, write_atomically),
        ):
            try:
                if path:
                    save(path, text(command, reply))
            except InputError as fault:
                faults.append(fault)
        return faults


def _junit(command: str, reply: Reply) -> str:
    from gvss_cli.render.junit import junit_text
    from gvss_cli.render.terminal import terminal_text

    details = terminal_text(reply.page, io.StringIO(), colour=False)
    return junit_text(command, reply.page.answer, reply.exit_code, reply.signals.checks, details)


def _summary(command: str, reply: Reply) -> str:
    from gvss_cli.render.markdown import escaped, markdown_text

    warnings = "".join(f"> Warning: {escaped(notice.message)}\n\n" for notice in reply.notes.warnings)
    return f"\n## gvss {command}\n\n{markdown_text(reply.page)}\n{warnings}"


def _prometheus(command: str, reply: Reply) -> str:
    from gvss_cli.render.prometheus import prometheus_text

    labels = {"command": command}
    run = [
        Gauge("last_run_timestamp_seconds", "When the command last finished.", int(time.time()), labels),
        Gauge(
            "exit_code",
            "Its exit code: 0 done, 1 a finding, 3 no answer, else an error.",
            reply.exit_code,
            labels,
        ),
    ]
    return prometheus_text([*run, *reply.signals.gauges])
