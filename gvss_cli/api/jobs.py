"""The commands about jobs that take several attempts or stages."""

from dataclasses import replace
from typing import Annotated, Unpack

from gvss_cli.api.operation import Option, operation
from gvss_cli.api.options import QuestionOptions
from gvss_cli.api.result import Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.attribution import credit
from gvss_cli.fallback.value import Fallbacks, Stakes, fallbacks
from gvss_cli.render.pages.jobs import attribution_page, fallback_page

_THRESHOLD_HELP = "The least score, from 0 to 1, that is a success; by default `accepted`, else 0.5."


class FallbackResult(Result, Fallbacks):
    KIND = "fallback"


@operation
def fallback(
    store: Workspace,
    *,
    loss: Annotated[
        float | None, Option("What a failed job costs, in the units of cost.", "COST", least=1e-12, most=1e12)
    ] = None,
    cost: Annotated[
        float | None, Option("An attempt's cost; by default as logged.", "COST", least=0, most=1e300)
    ] = None,
    threshold: Annotated[float | None, Option(_THRESHOLD_HELP, "SCORE", least=0, most=1)] = None,
    **options: Unpack[QuestionOptions],
) -> FallbackResult:
    """Is B worth trying after A failed?"""
    scoring, inquiry = store.scoring(options), store.inquiry(options)
    # Cost is weighed against the loss, so a utility would count it twice.
    survey = replace(inquiry, settings=replace(inquiry.settings, utility=None)).survey(scoring)
    found = fallbacks(survey, Stakes(loss, cost, threshold), inquiry.confidence, inquiry.notes)
    return FallbackResult.of(
        fallback_page(found), inquiry.commit, found.parameters, inquiry.notes, **vars(found)
    )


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
