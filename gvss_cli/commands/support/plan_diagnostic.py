"""The options and the body of `gvss plan diagnostic`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from gvss_cli.commands.support.diagnostic_options import Evidence
from gvss_cli.commands.support.options import (
    CommonOptions,
    IntervalOptions,
    RecordOptions,
    named_amount,
    option,
)
from gvss_cli.commands.support.reply import Reply
from gvss_cli.core.errors import InputError, UsageError
from gvss_cli.core.results import Notes
from gvss_cli.routing.table_files import read_table_file

_PANEL = "Diagnostic plans"
_RULES = ("equal", "frequency", "sensitivity")
_MOST_SAMPLES = 1e9


@dataclass
class DiagnosticPlanOptions:
    weights: Annotated[
        str | None,
        option("equal (the default), frequency, sensitivity, or a JSON or TOML file.", "RULE", _PANEL),
    ] = None
    cost: Annotated[
        list[str] | None, option("A sample's cost, 1 by default; repeatable.", "ACTION[:STATE]=COST", _PANEL)
    ] = None
    forbid: Annotated[
        list[str] | None, option("An experiment not to run; * is any; repeatable.", "ACTION[:STATE]", _PANEL)
    ] = None
    evidence: Annotated[Evidence | None, option("The kind to gather: synthetic or real.", "KIND", _PANEL)] = (
        None
    )
    horizon: Annotated[int | None, option("For sensitivity; 3 by default.", "H", _PANEL, min=1)] = None


def plan_diagnostic(
    common: CommonOptions,
    selection: RecordOptions,
    intervals: IntervalOptions,
    options: DiagnosticPlanOptions,
    budget: float,
) -> Reply:
    from gvss_cli.lifecycle.contract import Inquiry
    from gvss_cli.lifecycle.diagnostic_plan import PlanRequest, plan_injections
    from gvss_cli.lifecycle.registry import Registry
    from gvss_cli.render.pages.diagnostic_plan import plan_page

    costs = [
        (*_experiment(name), cost) for name, cost in (named_amount(t, "--cost") for t in options.cost or ())
    ]
    if any(cost * _MOST_SAMPLES <= budget for *_, cost in costs):
        raise UsageError("bad_option", "--cost must be above 0, and above a billionth of the budget.")
    rule = options.weights or _RULES[0]
    request = PlanRequest(
        budget=budget,
        weights=() if rule == _RULES[0] else rule if rule in _RULES else _read_weights(Path(rule)),
        costs=sorted(costs, key=_specificity),
        forbidden=[(*_experiment(text), 1.0) for text in options.forbid or ()],
        evidence=options.evidence.value if options.evidence else None,
        horizon=options.horizon,
    )
    records, confidence = common.open_records(selection.as_of), intervals.confidence(common.settings)
    registry = Registry(common.store_path, selection.as_of)
    inquiry = Inquiry(records, registry, common.settings, selection.filters, confidence, Notes())
    result = plan_injections(inquiry, request)
    parameters = selection.filters.parameters() | vars(options) | {"alpha": confidence.alpha, "weights": rule}
    return Reply("plan-diagnostic", result, plan_page(result), records.commit, parameters, inquiry.notes)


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
