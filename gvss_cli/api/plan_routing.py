from dataclasses import dataclass
from typing import Annotated, Unpack

from gvss_cli.api.capability import map_options
from gvss_cli.api.operation import Option, operation
from gvss_cli.api.options import Budget, ChoiceOptions
from gvss_cli.api.result import Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.capability.mapping import capability_map
from gvss_cli.core.errors import UsageError
from gvss_cli.planning.calibration import CalibrationPlan, plan_calibration
from gvss_cli.render.pages.routing_plan import calibration_page

_EPSILON = 0.05


class RoutingPlanOptions(ChoiceOptions, total=False):
    epsilon: Annotated[
        float | None,
        Option(
            "The error that the certificate is for; 0.05 by default.", "ERROR", "Routing plans", 1e-6, 1e6
        ),
    ]


@dataclass(frozen=True, kw_only=True, repr=False)
class RoutingPlanResult(Result, CalibrationPlan):
    KIND = "plan-routing"


@operation
def plan_routing(
    store: Workspace, *, budget: Budget, **options: Unpack[RoutingPlanOptions]
) -> RoutingPlanResult:
    """Which providers should the next samples try, and in which cells?"""
    if budget < 1 or budget % 1:
        raise UsageError("bad_option", "--budget is a whole number of samples, such as 500.")
    scoring, inquiry, epsilon = (
        store._scoring(options),
        store._inquiry(options),
        options.get("epsilon") or _EPSILON,
    )
    selection, notes = inquiry.select(scoring), inquiry.notes
    mapped = capability_map(
        selection, inquiry.settings, inquiry.confidence, notes, map_options(options, selection, {})
    )
    found = plan_calibration(mapped, int(budget), epsilon, inquiry.confidence.alpha, selection.reward.scale)
    page = calibration_page(found, mapped.parameters["unit"])
    return RoutingPlanResult.of(
        page, inquiry.commit, mapped.parameters | {"epsilon": epsilon}, notes, **vars(found)
    )
