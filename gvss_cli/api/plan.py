from typing import Annotated, Literal, Unpack

from gvss_cli.api.operation import Option, flag, given, only, operation
from gvss_cli.api.options import CandidateOptions, IntervalOptions, LimitOptions, RecordOptions, RewardOptions
from gvss_cli.api.plan_diagnostic import (
    DiagnosticPlanOptions,
    DiagnosticPlanResult,
    InjectionOptions,
    plan_diagnostic,
)
from gvss_cli.api.plan_routing import RoutingPlanOptions, RoutingPlanResult, plan_routing
from gvss_cli.api.plan_suite import PilotOptions, SuitePlanOptions, SuitePlanResult, plan_suite
from gvss_cli.api.workspace import Workspace
from gvss_cli.core.errors import UsageError
from gvss_cli.core.results import Notice

_OWN = {
    "routing": (LimitOptions, CandidateOptions, "epsilon"),
    "diagnostic": (InjectionOptions,),
    "suite": (PilotOptions,),
}


class PlanOptions(RoutingPlanOptions, DiagnosticPlanOptions, SuitePlanOptions):
    pass


@operation
def plan(
    store: Workspace,
    subject: Annotated[
        Literal["routing", "diagnostic", "suite"] | None,
        Option("routing, diagnostic or suite; by default as the store suggests.", "WHAT"),
    ] = None,
    *,
    budget: Annotated[float | None, Option("How many samples, or how much cost, to spend.", "N")] = None,
    **options: Unpack[PlanOptions],
) -> RoutingPlanResult | DiagnosticPlanResult | SuitePlanResult:
    """Where should the next samples go, and how many prompts does the gate need?

    In Python, `plan_routing`, `plan_diagnostic` and `plan_suite` each have one type of result.
    """
    flags = {owner: flag(names[0]) for owner, groups in _OWN.items() if (names := given(options, *groups))}
    chosen: str | None = subject if subject or not flags else min(flags, key=list(_OWN).index)
    for owner in sorted(flags.keys() - {chosen}):
        raise UsageError("bad_option", f"{flags[owner]} belongs to 'gvss plan {owner}', and not to {chosen}.")
    if chosen == "suite":
        if budget is not None:
            raise UsageError("bad_option", "'gvss plan suite' finds the size itself. Drop --budget.")
        return plan_suite(store, **only(options, SuitePlanOptions))
    if budget is None:
        raise UsageError("bad_option", "Say how much there is to spend, as with --budget 500.")

    held: list[str | None] = [chosen]
    if not chosen:
        store, kinds = store.pinned(options.get("as_of")), {"routing": "routing", "diagnostic": "injection"}
        held = [name for name, kind in kinds.items() if store._records({}).count(kind)]
    if held[:1] == ["diagnostic"]:
        for name in given(options, RewardOptions):
            raise UsageError(
                "bad_option", f"{flag(name)} is about routing records. Drop it from a diagnostic plan."
            )
        return plan_diagnostic(
            store, budget=budget, **only(options, InjectionOptions, RecordOptions, IntervalOptions)
        )
    other = Notice("other_plan", "This plans routing. For injections, run 'gvss plan diagnostic'.")
    return plan_routing(store, budget=budget, **only(options, RoutingPlanOptions)).warned(
        *[other] * (len(held) > 1)
    )
