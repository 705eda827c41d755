from dataclasses import fields
from enum import StrEnum
from typing import Annotated, Any

import typer

from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.options import (
    CommonOptions,
    IntervalOptions,
    RecordOptions,
    RewardOptions,
    option,
    within,
)
from gvss_cli.commands.support.plan_diagnostic import DiagnosticPlanOptions, plan_diagnostic
from gvss_cli.commands.support.plan_routing import RoutingPlanOptions, plan_routing
from gvss_cli.commands.support.plan_suite import SuitePlanOptions, plan_suite
from gvss_cli.commands.support.reply import Reply
from gvss_cli.core.errors import UsageError

app = typer.Typer()

_LARGEST_BUDGET = 1e9


class Subject(StrEnum):
    ROUTING = "routing"
    DIAGNOSTIC = "diagnostic"
    SUITE = "suite"


@command(app, "plan", Panel.MODELS, example="gvss plan routing --budget 500")
def plan(
    common: CommonOptions,
    which: RecordOptions,
    reward: RewardOptions,
    intervals: IntervalOptions,
    routing: RoutingPlanOptions,
    diagnostic: DiagnosticPlanOptions,
    suite: SuitePlanOptions,
    subject: Annotated[
        Subject | None,
        typer.Argument(
            help="routing, diagnostic or suite; by default as the store suggests.", metavar="WHAT"
        ),
    ] = None,
    budget: Annotated[float | None, option("How many samples, or how much cost, to spend.", "N")] = None,
) -> Reply:
    """Where should the next samples go, and how many prompts does the gate need?"""
    groups = {Subject.ROUTING: routing, Subject.DIAGNOSTIC: diagnostic, Subject.SUITE: suite}
    flags = {owner: flag for owner, group in groups.items() if (flag := _first_given(group))}
    subject = subject or next(iter(flags), None)
    for owner in sorted(flags.keys() - {subject}):
        raise UsageError(
            "bad_option", f"{flags[owner]} belongs to 'gvss plan {owner}', and not to {subject}."
        )
    if subject is Subject.SUITE:
        if budget is not None:
            raise UsageError("bad_option", "'gvss plan suite' finds the size itself. Drop --budget.")
        return plan_suite(common, which, reward, intervals, suite)
    if budget is None:
        raise UsageError("bad_option", "Say how much there is to spend, as with --budget 500.")
    within(budget, 0, "--budget", 0, _LARGEST_BUDGET)

    held = [subject] if subject else _subjects_in_store(common, which.as_of)
    if held[0] is Subject.DIAGNOSTIC:
        if flag := _first_given(reward):
            raise UsageError(
                "bad_option", f"{flag} is about routing records. Drop it from a diagnostic plan."
            )
        return plan_diagnostic(common, which, intervals, diagnostic, budget)
    if budget < 1 or budget % 1:
        raise UsageError("bad_option", "--budget is a whole number of samples, such as 500.")
    reply = plan_routing(common, which, reward, intervals, routing, int(budget))
    if len(held) > 1:
        reply.notes.warn("other_plan", "This plans routing. For injections, run 'gvss plan diagnostic'.")
    return reply


def _first_given(group: Any) -> str | None:
    given = (item.name for item in fields(group) if getattr(group, item.name) != item.default)
    return next((f"--{name.replace('_', '-')}" for name in given), None)


def _subjects_in_store(common: CommonOptions, as_of: int | None) -> list[Subject]:
    records, kinds = common.open_records(as_of), {Subject.ROUTING: "routing", Subject.DIAGNOSTIC: "injection"}
    return [subject for subject, kind in kinds.items() if records.count(kind)] or [Subject.ROUTING]
