from dataclasses import replace

import typer

from gvss_cli.commands.support.both_kinds import from_both_kinds
from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.options import CommonOptions, RecordOptions, RewardOptions, UnitOption
from gvss_cli.commands.support.reply import Reply
from gvss_cli.core.results import Notes

app = typer.Typer()


@command(app, "coverage", Panel.ROUTING, example="gvss coverage --since 7d")
def coverage(
    common: CommonOptions, which: RecordOptions, reward: RewardOptions, unit: UnitOption = None
) -> Reply:
    """Where is there evidence, and where none?"""
    from gvss_cli.diagnostics.coverage import row_coverage
    from gvss_cli.render.pages.coverage import coverage_page
    from gvss_cli.routing.coverage import CellCoverage, cell_coverage
    from gvss_cli.store.selection.select import select, survey_routing

    records, settings, filters = common.open_records(which.as_of), common.settings, which.filters
    settings = replace(settings, unit=unit or settings.unit)
    notes, parameters = Notes(), filters.parameters()

    def routing() -> list[CellCoverage]:
        selection = select(survey_routing(records, settings, filters, reward.scoring), notes)
        parameters.update(selection.parameters())
        return cell_coverage(selection)

    cells, rows = from_both_kinds(
        records, filters, notes, routing, lambda: row_coverage(records, settings, filters, notes)
    )
    page = coverage_page(cells, rows, parameters)
    return Reply("coverage", {"cells": cells, "rows": rows}, page, records.commit, parameters, notes)
