from dataclasses import replace
from typing import Annotated

import typer

from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.options import (
    CommonOptions,
    IntervalOptions,
    RecordOptions,
    RewardOptions,
    named_amount,
    option,
)
from gvss_cli.commands.support.policy_options import CandidateOptions, LimitOptions
from gvss_cli.commands.support.reply import Reply
from gvss_cli.core.errors import Exit
from gvss_cli.core.results import Notes

app = typer.Typer()

_GAP_HELP = (
    "Assume that its new version is within GAP of the old, and borrow the old one's records; repeatable."
)


@command(app, "capability", Panel.ROUTING, example="gvss capability --max-cost 0.05")
def capability(
    common: CommonOptions,
    which: RecordOptions,
    reward: RewardOptions,
    intervals: IntervalOptions,
    limits: LimitOptions,
    candidates: CandidateOptions,
    by: Annotated[str | None, option("Cut by this field in place of task_cell.", "FIELD")] = None,
    assume_gap: Annotated[list[str] | None, option(_GAP_HELP, "PROVIDER=GAP")] = None,
) -> Reply:
    """Who is best where?"""
    from gvss_cli.render.pages.capability import capability_page
    from gvss_cli.routing.choice.cuts import survey_by
    from gvss_cli.routing.choice.mapping import MapOptions, capability_map
    from gvss_cli.routing.choice.priors import read_priors
    from gvss_cli.store.selection.select import select, survey_routing

    settings, notes = common.settings, Notes()
    gaps = dict(named_amount(text, "--assume-gap") for text in assume_gap or ())
    confidence, records = (
        intervals.confidence(settings, may_approximate=True),
        common.open_records(which.as_of),
    )
    question = (records, settings, which.filters, reward.scoring)
    selection = select(survey_by(*question, by, notes) if by else survey_routing(*question), notes)
    priors = read_priors(candidates.priors, selection.reward)
    options = MapOptions(limits.max_cost, priors, gaps, candidates.providers)
    result = capability_map(selection, settings, confidence, notes, options)
    result = replace(result, parameters=result.parameters | {"by": by, "priors": candidates.priors})
    exit_code = Exit.OK if any(choice.best for choice in result.choices) else Exit.NO_ANSWER
    page = capability_page(result)
    return Reply("capability", result, page, records.commit, result.parameters, notes, exit_code)
