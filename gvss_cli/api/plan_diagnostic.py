from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypedDict, Unpack

from gvss_cli.api import values
from gvss_cli.api.diagnostic_options import Evidence
from gvss_cli.api.operation import Option, ignore, operation
from gvss_cli.api.options import Budget, IntervalOptions, RecordOptions
from gvss_cli.api.result import Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.core.errors import InputError, UsageError
from gvss_cli.core.table_files import read_table_file
from gvss_cli.diagnostics.allocation import DiagnosticPlan
from gvss_cli.diagnostics.plan import PlanRequest, plan_injections
from gvss_cli.render.pages.diagnostic_plan import plan_page

_PANEL = "Diagnostic plans"
_RULES = ("equal", "frequency", "sensitivity")
_MOST_SAMPLES = 1e9


class InjectionOptions(TypedDict, total=False):
    weights: Annotated[
        str | None,
        Option("equal (the default), frequency, sensitivity, or a JSON or TOML file.", "RULE", _PANEL),
    ]
    cost: Annotated[
        values.Assignments | None,
        Option("A sample's cost, 1 by default; repeatable.", "ACTION[:STATE]=COST", _PANEL),
    ]
    forbid: Annotated[
        values.Names | None,
        Option("An experiment not to run; * is any; repeatable.", "ACTION[:STATE]", _PANEL),
    ]
    evidence: Annotated[Evidence | None, Option("The kind to gather: synthetic or real.", "KIND", _PANEL)]
    horizon: Annotated[int | None, Option("For sensitivity; 3 by default.", "H", _PANEL, 1)]


class DiagnosticPlanOptions(InjectionOptions, RecordOptions, IntervalOptions):
    pass


@dataclass(frozen=True, kw_only=True, repr=False)
class DiagnosticPlanResult(Result, DiagnosticPlan):
    KIND = "plan-diagnostic"


@operation
def plan_diagnostic(
    store: Workspace, *, budget: Budget, **options: Unpack[DiagnosticPlanOptions]
) -> DiagnosticPlanResult:
    """Which failures should be injected next, and which actions tried on them?"""
    costs = [(*_experiment(name), cost) for name, cost in values.amounts(options.get("cost"), "--cost")]
    if any(cost * _MOST_SAMPLES <= budget for *_, cost in costs):
        raise UsageError("bad_option", "--cost must be above 0, and above a billionth of the budget.")
    rule = str(options.get("weights") or _RULES[0])
    request = PlanRequest(
        budget=budget,
        weights=() if rule == _RULES[0] else rule if rule in _RULES else _read_weights(Path(rule)),
        costs=sorted(costs, key=_specificity),
        forbidden=[(*_experiment(text), 1.0) for text in values.names(options.get("forbid"))],
        evidence=options.get("evidence"),
        horizon=options.get("horizon"),
    )
    inquiry = store._inquiry(options)
    if rule != "sensitivity":
        ignore(inquiry.notes, options, "horizon", when="without --weights sensitivity")
    found = plan_injections(inquiry, request)
    parameters = inquiry.filters.parameters() | {
        name: options.get(name) for name in InjectionOptions.__annotations__
    }
    parameters |= {"alpha": inquiry.confidence.alpha, "weights": rule}
    return DiagnosticPlanResult.of(plan_page(found), inquiry.commit, parameters, inquiry.notes, **vars(found))


def _experiment(text: str) -> tuple[str, str]:
    action, _, state = text.partition(":")
    return action.strip(), state.strip() or "*"


def _specificity(rule: tuple[str, str, float]) -> tuple[bool, bool]:
    return rule[1] != "*", rule[0] != "*"


def _read_weights(path: Path) -> list[tuple[str, str, float]]:
    """A table from each action, or `*`, to a weight or to a table of weights by state."""
    if not path.exists():
        raise InputError(
            "cannot_read", f"--weights is {', '.join(_RULES)} or a file, and there is no {path}."
        )
    table = read_table_file(path, "weights")
    if not isinstance(table, dict) or not table:
        shape = '{"resample": {"sampling": 3}, "evaluate": 2, "*": 1}'
        raise InputError("bad_weights", f"{path} must give weights by action, like {shape}.")
    rules = [
        (action, state, weight)
        for action, given in table.items()
        for state, weight in (given if isinstance(given, dict) else {"*": given}).items()
    ]
    for action, state, weight in rules:
        if type(weight) not in (int, float) or not 0 <= weight < 1e100:
            raise InputError(
                "bad_weights",
                f"{path}: the weight of {action} in {state} must be a number, 0 or more, unquoted.",
            )
    return sorted(rules, key=_specificity)
