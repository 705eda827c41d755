"""The options and the body of `gvss plan routing`."""

from dataclasses import dataclass
from typing import Annotated

from gvss_cli.commands.support.options import (
    CommonOptions,
    IntervalOptions,
    RecordOptions,
    RewardOptions,
    option,
    within,
)
from gvss_cli.commands.support.policy_options import CandidateOptions, LimitOptions
from gvss_cli.commands.support.reply import Reply
from gvss_cli.core.results import Notes

_EPSILON = 0.05


@dataclass
class RoutingPlanOptions(CandidateOptions, LimitOptions):
    epsilon: Annotated[
        float | None,
        option("The error that the certificate is for; 0.05 by default.", "ERROR", "Routing plans"),
    ] = None


def plan_routing(
    common: CommonOptions,
    which: RecordOptions,
    reward: RewardOptions,
    intervals: IntervalOptions,
    options: RoutingPlanOptions,
    budget: int,
) -> Reply:
    from gvss_cli.render.pages.routing_plan import calibration_page
    from gvss_cli.routing.choice.mapping import MapOptions, capability_map
    from gvss_cli.routing.choice.priors import read_priors
    from gvss_cli.routing.planning.calibration import plan_calibration
    from gvss_cli.store.selection.select import select, survey_routing

    settings, notes = common.settings, Notes()
    epsilon = within(options.epsilon, _EPSILON, "--epsilon", 1e-6, 1e6)
    confidence, records = intervals.confidence(settings), common.open_records(which.as_of)
    selection = select(survey_routing(records, settings, which.filters, reward.scoring), notes)
    choices = MapOptions(
        options.max_cost, read_priors(options.priors, selection.reward), {}, options.providers
    )
    mapped = capability_map(selection, settings, confidence, notes, choices)
    result = plan_calibration(mapped, budget, epsilon, confidence.alpha, selection.reward.scale)
    parameters = mapped.parameters | {"epsilon": epsilon}
    page = calibration_page(result, mapped.parameters["unit"])
    return Reply("plan-routing", result, page, records.commit, parameters, notes)
