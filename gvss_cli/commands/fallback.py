from dataclasses import replace
from typing import Annotated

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
from gvss_cli.commands.support.policy_options import at_least_zero
from gvss_cli.commands.support.reply import Reply
from gvss_cli.core.results import Notes

app = typer.Typer()

_LARGEST = 1e12
_THRESHOLD_HELP = "The least score, from 0 to 1, that is a success; by default `accepted`, else 0.5."


@command(app, "fallback", Panel.ROUTING, example="gvss fallback --loss 0.5")
def fallback(
    common: CommonOptions,
    which: RecordOptions,
    reward: RewardOptions,
    intervals: IntervalOptions,
    loss: Annotated[float | None, option("What a failed job costs, in the units of cost.", "COST")] = None,
    cost: Annotated[
        float | None, option("An attempt's cost; by default as logged.", "COST", None, "--cost")
    ] = None,
    threshold: Annotated[float | None, option(_THRESHOLD_HELP, "SCORE")] = None,
) -> Reply:
    """Is B worth trying after A failed?"""
    from gvss_cli.render.pages.fallback import fallback_page
    from gvss_cli.routing.fallback.value import Stakes, fallbacks
    from gvss_cli.store.selection.select import survey_routing

    stakes = Stakes(
        None if loss is None else within(loss, 0, "--loss", 1 / _LARGEST, _LARGEST),
        at_least_zero(cost, "--cost"),
        None if threshold is None else within(threshold, 0, "--threshold", 0, 1),
    )
    # Cost is weighed against the loss, so a utility would count it twice.
    settings, notes = replace(common.settings, utility=None), Notes()
    confidence, records = intervals.confidence(settings), common.open_records(which.as_of)
    result = fallbacks(
        survey_routing(records, settings, which.filters, reward.scoring), stakes, confidence, notes
    )
    return Reply("fallback", result, fallback_page(result), records.commit, result.parameters, notes)
