from typing import Annotated, Unpack

from gvss_cli.api.diagnostic_options import ReportBins, report_edges
from gvss_cli.api.operation import Option, operation
from gvss_cli.api.options import LARGEST_TV_MARGIN, IntervalOptions, RecordOptions
from gvss_cli.api.result import Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.core.errors import Exit
from gvss_cli.diagnostics.transfer import TransferRow, measure_transfer
from gvss_cli.render.pages.transfer import transfer_page


class TransferOptions(RecordOptions, IntervalOptions, total=False):
    tv_margin: Annotated[
        float | None,
        Option("The gap that does not matter; 0.1 by default.", "TV", None, 0, LARGEST_TV_MARGIN),
    ]


class TransferResult(Result):
    KIND = "transfer"
    rows: list[TransferRow]


@operation
def transfer(
    store: Workspace,
    *,
    loss: Annotated[
        float, Option("The largest that a diagnostic loss can be.", "L", least=0, most=1e100)
    ] = 1.0,
    report_bins: ReportBins = None,
    **options: Unpack[TransferOptions],
) -> TransferResult:
    """Do injected failures look like real ones?

    Bounds the gap between each row's synthetic and real evidence. Exits 3 if no row has both.
    """
    bins, inquiry = report_edges(report_bins), store.inquiry(options)
    rows = measure_transfer(inquiry, loss, bins)
    margin = inquiry.settings.gate.tv_margin
    confidence = inquiry.confidence
    parameters = inquiry.filters.parameters() | {
        "alpha": confidence.alpha,
        "method": confidence.method_for(fixed_size=True),
    }
    return TransferResult.of(
        transfer_page(rows, margin, confidence.alpha),
        inquiry.commit,
        parameters | {"tv_margin": margin, "loss": loss, "report_bins": bins},
        inquiry.notes,
        exit_code=Exit.OK if any(row.gap is not None for row in rows) else Exit.NO_ANSWER,
        rows=rows,
    )
