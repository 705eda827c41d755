from dataclasses import replace
from pathlib import Path
from typing import Annotated, Unpack

from gvss_cli.api import values
from gvss_cli.api.operation import Option, operation
from gvss_cli.api.options import ChoiceOptions
from gvss_cli.api.result import Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.capability.mapping import MapOptions, capability_map
from gvss_cli.capability.priors import read_priors
from gvss_cli.capability.results import CapabilityMap
from gvss_cli.core.errors import Exit
from gvss_cli.evidence.selection.by_field import survey_by
from gvss_cli.evidence.selection.select import Selection, select
from gvss_cli.render.pages.capability import capability_page

_GAP_HELP = (
    "Assume that its new version is within GAP of the old, and borrow the old one's records; repeatable."
)


class CapabilityResult(Result, CapabilityMap):
    KIND = "capability"


@operation
def capability(
    store: Workspace,
    *,
    by: Annotated[str | None, Option("Cut by this field in place of task_cell.", "FIELD")] = None,
    assume_gap: Annotated[values.Assignments | None, Option(_GAP_HELP, "PROVIDER=GAP")] = None,
    **options: Unpack[ChoiceOptions],
) -> CapabilityResult:
    """Who is best where?"""
    gaps, scoring = dict(values.amounts(assume_gap, "--assume-gap")), store.scoring(options)
    inquiry = store.inquiry({**options, "newest_pictures": True}, may_approximate=True)
    settings, notes = inquiry.settings, inquiry.notes
    if by:
        selection = select(survey_by(inquiry.records, settings, inquiry.filters, scoring, by, notes), notes)
    else:
        selection = inquiry.select(scoring)
    found = capability_map(
        selection, settings, inquiry.confidence, notes, map_options(options, selection, gaps)
    ).in_own_units()
    found = replace(found, parameters=found.parameters | {"by": by, "priors": options.get("priors")})
    exit_code = Exit.OK if any(choice.best for choice in found.choices) else Exit.NO_ANSWER
    page = capability_page(found)
    return CapabilityResult.of(
        page, inquiry.commit, found.parameters, notes, exit_code=exit_code, **vars(found)
    )


def map_options(options: ChoiceOptions, selection: Selection, gaps: dict[str, float]) -> MapOptions:
    file = options.get("priors")
    priors = read_priors(Path(file) if file else None, selection.reward)
    return MapOptions(options.get("max_cost"), priors, gaps, values.providers(options.get("provider")))
