from dataclasses import replace
from typing import Unpack

from gvss_cli.api.operation import operation
from gvss_cli.api.options import QuestionOptions
from gvss_cli.api.result import Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.attribution import credit
from gvss_cli.render.pages.attribute import attribution_page


class AttributeResult(Result, credit.Attribution):
    KIND = "attribute"


@operation
def attribute(store: Workspace, **options: Unpack[QuestionOptions]) -> AttributeResult:
    """Which path, and which stage, earned the reward?"""
    scoring, inquiry = store.scoring(options), store.inquiry(options)
    # A utility would charge a path with the cost of its last stage only.
    survey = replace(inquiry, settings=replace(inquiry.settings, utility=None)).survey(scoring)
    found = credit.attribute(survey, inquiry.confidence, inquiry.notes)
    return AttributeResult.of(
        attribution_page(found), inquiry.commit, found.parameters, inquiry.notes, **vars(found)
    )
