from typing import Unpack

from gvss_cli.api.operation import ignore, operation
from gvss_cli.api.options import RecordOptions, RewardOptions, UnitOptions
from gvss_cli.api.record_kinds import from_both_kinds
from gvss_cli.api.result import Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.diagnostics.coverage import CoverageRow, row_coverage
from gvss_cli.evidence.coverage import CellCoverage, cell_coverage
from gvss_cli.render.pages.coverage import coverage_page


class CoverageOptions(RecordOptions, RewardOptions, UnitOptions):
    pass


class CoverageResult(Result):
    KIND = "coverage"
    cells: list[CellCoverage]
    rows: list[CoverageRow]


@operation
def coverage(store: Workspace, **options: Unpack[CoverageOptions]) -> CoverageResult:
    """Where is there evidence, and where none?"""
    scoring, inquiry = store.scoring(options), store.inquiry(options)
    parameters, notes = inquiry.filters.parameters(), inquiry.notes

    def routing() -> list[CellCoverage]:
        selection = inquiry.select(scoring)
        parameters.update(selection.parameters())
        return cell_coverage(selection)

    cells, rows = from_both_kinds(inquiry, routing, lambda: row_coverage(inquiry))
    if not inquiry.records.count("routing"):
        ignore(notes, options, RewardOptions, when="on injection records")
    page = coverage_page(cells, rows, parameters)
    return CoverageResult.of(page, inquiry.commit, parameters, notes, cells=cells, rows=rows)
