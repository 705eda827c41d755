"""gvss plan"""

from enum import StrEnum
from typing import Annotated

import typer

from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.options import CommonOptions, IntervalOptions, RecordOptions, option, within
from gvss_cli.commands.support.plan_diagnostic import DiagnosticPlanOptions, plan_diagnostic
from gvss_cli.commands.support.reply import Reply
from gvss_cli.core.errors import UsageError

app = typer.Typer()

_LARGEST_BUDGET = 1e9


class Subject(StrEnum):
    DIAGNOSTIC = "diagnostic"


@command(app, "plan", Panel.MODELS, example="gvss plan diagnostic --budget 500")
def plan(
    common: CommonOptions,
    selection: RecordOptions,
    intervals: IntervalOptions,
    diagnostic: DiagnosticPlanOptions,
    subject: Annotated[Subject | None, typer.Argument(help="What to plan.", metavar="[diagnostic]")] = None,
    budget: Annotated[float | None, option("How many samples, or how much cost, to spend.", "N")] = None,
) -> Reply:
    """Where should the next samples go?"""
    if budget is None:
        raise UsageError("bad_option", "Say how much there is to spend, as with --budget 500.")
    return plan_diagnostic(
        common, selection, intervals, diagnostic, within(budget, 0, "--budget", 0, _LARGEST_BUDGET)
    )
