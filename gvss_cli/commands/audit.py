from enum import StrEnum
from typing import Annotated

import typer

from gvss_cli.commands.support.ci_files import CiOptions
from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.options import (
    CommonOptions,
    IntervalOptions,
    RecordOptions,
    RewardOptions,
    option,
)
from gvss_cli.commands.support.reply import Reply
from gvss_cli.core.errors import Exit
from gvss_cli.core.results import Notes

app = typer.Typer()


class FailOn(StrEnum):
    ERROR = "error"
    WARNING = "warning"


@command(app, "audit", Panel.ROUTING, example="gvss audit --since 30d --fail-on warning")
def audit(
    common: CommonOptions,
    which: RecordOptions,
    reward: RewardOptions,
    intervals: IntervalOptions,
    ci: CiOptions,
    fail_on: Annotated[FailOn, option("Exit 1 on an error, or on a warning too.", "SEVERITY")] = FailOn.ERROR,
) -> Reply:
    """Can these logs be trusted for comparing providers?"""
    from gvss_cli.render.monitors.audit import audit_signals
    from gvss_cli.render.pages.audit import audit_page
    from gvss_cli.routing.audit import run
    from gvss_cli.routing.audit.instruments import label_findings
    from gvss_cli.routing.audit.results import Audit, Severity
    from gvss_cli.store.selection.select import select, survey_routing

    settings, notes = common.settings, Notes()
    confidence, records = intervals.confidence(settings), common.open_records(which.as_of)
    if records.count("injection") and not records.count("routing"):
        result = Audit(label_findings(records, which.filters), parameters=which.filters.parameters())
    else:
        selection = select(survey_routing(records, settings, which.filters, reward.scoring), notes)
        result = run.audit(selection, settings, confidence, notes)
    exit_code = Exit.FINDING if result.fails(Severity(fail_on)) else Exit.OK
    parameters = result.parameters | {"fail_on": fail_on}
    page, signals = audit_page(result), audit_signals(result, Severity(fail_on))
    return Reply("audit", result, page, records.commit, parameters, notes, exit_code, signals=signals)
