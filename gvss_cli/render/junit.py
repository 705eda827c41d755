"""Checks as JUnit XML, which CI servers show as tests."""

from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree

from gvss_cli.core.errors import Exit
from gvss_cli.core.results import Verdict
from gvss_cli.render.page import printable
from gvss_cli.render.signals import CheckOutcome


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
        case = _case(suite, check.group, check.name + f" ({seen[key]})" * (seen[key] > 1))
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
