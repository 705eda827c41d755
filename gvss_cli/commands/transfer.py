"""gvss transfer"""

from typing import Annotated

import typer

from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.diagnostic_options import ReportBins, report_edges
from gvss_cli.commands.support.margins import MarginOptions
from gvss_cli.commands.support.options import CommonOptions, IntervalOptions, RecordOptions, option, within
from gvss_cli.commands.support.reply import Reply
from gvss_cli.core.errors import Exit
from gvss_cli.core.results import Notes

app = typer.Typer()


@command(app, "transfer", Panel.DIAGNOSIS, example="gvss transfer --loss 10")
def transfer(
    common: CommonOptions,
    selection: RecordOptions,
    intervals: IntervalOptions,
    loss: Annotated[float, option("The largest that a diagnostic loss can be.", "L")] = 1.0,
    tv_margin: Annotated[float | None, option("The gap that does not matter; 0.1 by default.", "TV")] = None,
    report_bins: ReportBins = None,
) -> Reply:
    """Do injected failures look like real ones?

    Bounds the gap between each row's synthetic and real evidence. Exits 3 if no row has both.
    """
    from gvss_cli.lifecycle.contract import Inquiry
    from gvss_cli.lifecycle.diagnostic_transfer import measure_transfer
    from gvss_cli.lifecycle.registry import Registry
    from gvss_cli.render.pages.transfer import transfer_page

    settings = MarginOptions(tv_margin=tv_margin).applied_to(common.settings)
    margin = settings.gate.tv_margin
    loss, bins = within(loss, 1, "--loss", 0, 1e100), report_edges(report_bins)
    records, confidence = common.open_records(selection.as_of), intervals.confidence(settings)
    registry = Registry(common.store_path, selection.as_of)
    inquiry = Inquiry(records, registry, settings, selection.filters, confidence, Notes())
    rows = measure_transfer(inquiry, loss, bins)
    return Reply(
        "transfer",
        {"rows": rows},
        transfer_page(rows, margin, confidence.alpha),
        commit=records.commit,
        parameters=selection.filters.parameters()
        | {
            "alpha": confidence.alpha,
            "method": confidence.method_for(fixed_size=True),
            "tv_margin": margin,
            "loss": loss,
            "report_bins": bins,
        },
        notes=inquiry.notes,
        exit_code=Exit.OK if any(row.gap is not None for row in rows) else Exit.NO_ANSWER,
    )
