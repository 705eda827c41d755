"""A result for machines: checks as JUnit XML, gauges in Prometheus's text format, and a Slack webhook's message."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape
from xml.etree import ElementTree

from gvss_cli.core.errors import Exit
from gvss_cli.core.privacy import without_folders
from gvss_cli.core.results import Json, Verdict
from gvss_cli.render.figures import shortened
from gvss_cli.render.page import Page, Tone, Toned, printable
from gvss_cli.render.signals import CheckOutcome, Gauge

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_LINES_OF_A_KIND = 5
# Slack's limit for the text of one block.
_MOST_CHARACTERS = 3000


def junit_text(
    command: str, answer: str, exit_code: Exit, checks: Sequence[CheckOutcome], details: str
) -> str:
    """The first test is the command itself, and is red exactly when its exit code is not 0.

    An undecided check is skipped, and so is a failed one that the exit code lets through.
    """
    suite = ElementTree.Element("testsuite", name=f"gvss {command}")
    whole = _case(suite, f"gvss.{command}", "verdict")
    if exit_code is not Exit.OK:
        tag = "failure" if exit_code in (Exit.FINDING, Exit.NO_ANSWER) else "error"
        ElementTree.SubElement(
            whole, tag, message=printable(answer), type=exit_code.name.lower()
        ).text = details
    else:
        ElementTree.SubElement(whole, "system-out").text = details
    seen = Counter[str]()
    for check in checks:
        # CI servers keep one test of each name, and GitLab shows a test's text but not its message.
        seen[key := printable(f"{check.group}.{check.name}")] += 1
        case = _case(suite, check.group, f"{check.name} ({seen[key]})" if seen[key] > 1 else check.name)
        if check.verdict is not Verdict.PASS:
            is_red = check.verdict is Verdict.FAIL and exit_code is not Exit.OK
            reason = printable(check.message)
            ElementTree.SubElement(case, "failure" if is_red else "skipped", message=reason).text = reason
    counts = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    totals = {name: str(len(suite.findall(path))) for name, path in counts.items()}
    suite.attrib |= totals
    root = ElementTree.Element("testsuites", totals)
    root.append(suite)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _case(suite: ElementTree.Element, group: str, name: str) -> ElementTree.Element:
    return ElementTree.SubElement(
        suite, "testcase", classname=printable(group), name=printable(name), time="0"
    )


def prometheus_text(command: str, exit_code: Exit, gauges: Iterable[Gauge], file: str) -> str:
    """The gauges as text. Each series has a `file` label, since the collector drops a series that two files hold."""
    run, codes = {"command": command}, "0 done, 1 a finding, 3 no answer, else an error"
    finished = Gauge("last_run_timestamp_seconds", "When the command last finished.", int(time.time()), run)
    exited = Gauge("exit_code", f"Its exit code: {codes}.", exit_code, run)
    # The collector refuses a whole file over one repeated series, or over a family in two places.
    families: dict[str, tuple[str, dict[str, float]]] = {}
    for gauge in (finished, exited, *gauges):
        if gauge.value is not None:
            named = {**gauge.labels, "file": file}
            labels = ",".join(f'{name}="{_label(value)}"' for name, value in named.items())
            _, series = families.setdefault(f"gvss_{gauge.name}", (gauge.meaning, {}))
            series[f"{{{labels}}}"] = gauge.value
    lines = []
    for name, (meaning, series) in families.items():
        lines += [f"# HELP {name} {meaning}", f"# TYPE {name} gauge"]
        lines += [f"{name}{labels} {value:.10g}" for labels, value in series.items()]
    return "\n".join(lines) + "\n"


def _label(value: object) -> str:
    return "\n".join(map(printable, ("" if value is None else str(value)).split("\n"))).translate(_ESCAPES)


def slack_message(command: str, exit_code: int, page: Page, warnings: Sequence[str]) -> Json:
    """Slack shows the block, in which nothing is markup. Its notifications, and other chats, show `text`."""
    faults = [block.text for block in page.shown if isinstance(block, Toned) and block.tone is Tone.BAD]
    lines = [
        f"gvss {command} (exit {exit_code:d}): {page.answer}",
        *faults[:_LINES_OF_A_KIND],
        *(f"Warning: {warning}" for warning in warnings[:_LINES_OF_A_KIND]),
        *(f"Next: {step}" for step in page.next_steps[:_LINES_OF_A_KIND]),
    ]
    text = shortened(
        escape("\n".join(without_folders(printable(line)) for line in lines), quote=False), _MOST_CHARACTERS
    )
    block = {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}
    return {"text": text, "mrkdwn": False, "blocks": [block]}
