from dataclasses import replace

import typer

from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.options import CommonOptions, IntervalOptions, RecordOptions, RewardOptions
from gvss_cli.commands.support.reply import Reply
from gvss_cli.core.results import Notes

app = typer.Typer()


@command(app, "attribute", Panel.ROUTING, example="gvss attribute --where task_cell=portrait")
def attribute(
    common: CommonOptions, which: RecordOptions, reward: RewardOptions, intervals: IntervalOptions
) -> Reply:
    """Which path, and which stage, earned the reward?"""
    from gvss_cli.render.pages.attribute import attribution_page
    from gvss_cli.routing.attribution import credit
    from gvss_cli.store.selection.select import survey_routing

    # A utility would charge a path with the cost of its last stage only.
    settings, notes = replace(common.settings, utility=None), Notes()
    confidence, records = intervals.confidence(settings), common.open_records(which.as_of)
    result = credit.attribute(
        survey_routing(records, settings, which.filters, reward.scoring), confidence, notes
    )
    return Reply("attribute", result, attribution_page(result), records.commit, result.parameters, notes)
