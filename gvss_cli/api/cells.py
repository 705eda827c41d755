from typing import Unpack

from gvss_cli.api.operation import operation
from gvss_cli.api.options import QuestionOptions
from gvss_cli.api.result import Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.core.artifacts import SavedRule
from gvss_cli.core.cell_rules import CellRules
from gvss_cli.evidence.contents import CellContents, cell_contents
from gvss_cli.policy.cell_worth import CellRouting, cell_routing
from gvss_cli.render.pages.cells import cells_page


class CellsResult(Result):
    KIND = "cells"
    # Empty where the cells are the logged ones.
    rules: list[SavedRule]
    cells: list[CellContents]
    routing: CellRouting


@operation
def cells(store: Workspace, **options: Unpack[QuestionOptions]) -> CellsResult:
    """What is in each cell, and is routing by cell worth it?"""
    scoring, inquiry = store.scoring(options), store.inquiry(options)
    selection, rules = inquiry.select(scoring), inquiry.records.cell_rules
    contents = cell_contents(selection)
    routing = cell_routing(inquiry, selection, {cell.task_cell: cell.share for cell in contents if cell.n})
    parameters = inquiry.parameters(selection)
    used = rules if selection.encoder_version == rules.version else CellRules()
    page = cells_page(contents, routing, parameters, used)
    return CellsResult.of(
        page, inquiry.commit, parameters, inquiry.notes, rules=used.saved(), cells=contents, routing=routing
    )
