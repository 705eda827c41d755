"""The plans for routing, for injections and for a suite, and `plan`, which picks one of them."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, TypedDict, Unpack

from gvss_cli.api import values
from gvss_cli.api.capability import map_options
from gvss_cli.api.diagnostic_options import Evidence
from gvss_cli.api.operation import Option, flag, given, ignore, only, operation
from gvss_cli.api.options import (
    MARGIN_HELP,
    Budget,
    CandidateOptions,
    ChoiceOptions,
    IntervalOptions,
    LimitOptions,
    QuestionOptions,
    RecordOptions,
    RewardOptions,
)
from gvss_cli.api.result import Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.capability.mapping import capability_map
from gvss_cli.core.errors import Exit, InputError, NoEvidenceError, UsageError
from gvss_cli.core.question import Scoring, Traffic
from gvss_cli.core.results import Notes, Notice
from gvss_cli.core.table_files import read_table_file
from gvss_cli.core.votes import EVEN
from gvss_cli.diagnostics.plan import DiagnosticPlan, plan_injections
from gvss_cli.evidence.coverage import cell_coverage
from gvss_cli.evidence.selection.select import Selection, select
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.gate.results import EVERY_CELL
from gvss_cli.models.contract import Inquiry
from gvss_cli.planning.calibration import CalibrationPlan, plan_calibration
from gvss_cli.planning.suite_size import (
    Pilot,
    SuitePlan,
    SuiteQuestion,
    declared_pilot,
    default_pilot,
    pilot_of,
    plan_suite_size,
    plan_votes,
)
from gvss_cli.render.pages.plan import calibration_page, injections_page, suite_page, votes_page

_EPSILON = 0.05
_DIAGNOSTIC = "Diagnostic plans"
_RULES = ("equal", "frequency", "sensitivity")
_MOST_SAMPLES = 1e9
_SUITE = "Suite plans"
_POWER = 0.9
_SMALL_PILOT = 50
# The options that matter only where a plan reads records.
_READING = (RecordOptions, RewardOptions, "unit")


class RoutingPlanOptions(ChoiceOptions, total=False):
    epsilon: Annotated[
        float | None,
        Option(
            "The error that the certificate is for; 0.05 by default.", "ERROR", "Routing plans", 1e-6, 1e6
        ),
    ]


class RoutingPlanResult(Result, CalibrationPlan):
    KIND = "plan-routing"


@operation
def plan_routing(
    store: Workspace, *, budget: Budget, **options: Unpack[RoutingPlanOptions]
) -> RoutingPlanResult:
    """Which providers should the next samples try, and in which cells?"""
    if budget < 1 or budget % 1:
        raise UsageError("bad_option", "--budget is a whole number of samples, such as 500.")
    scoring = store.scoring(options)
    inquiry = store.inquiry(options)
    epsilon = options.get("epsilon") or _EPSILON
    selection, notes = inquiry.select(scoring), inquiry.notes
    mapped = capability_map(
        selection, inquiry.settings, inquiry.confidence, notes, map_options(options, selection, {})
    )
    found = plan_calibration(mapped, int(budget), epsilon, inquiry.confidence.alpha, selection.reward.scale)
    page = calibration_page(found, mapped.parameters["unit"])
    return RoutingPlanResult.of(
        page, inquiry.commit, mapped.parameters | {"epsilon": epsilon}, notes, **vars(found)
    )


class InjectionOptions(TypedDict, total=False):
    weights: Annotated[
        str | None,
        Option("equal (the default), frequency, sensitivity, or a JSON or TOML file.", "RULE", _DIAGNOSTIC),
    ]
    cost: Annotated[
        values.Assignments | None,
        Option("A sample's cost, 1 by default; repeatable.", "ACTION[:STATE]=COST", _DIAGNOSTIC),
    ]
    forbid: Annotated[
        values.Names | None,
        Option("An experiment not to run; * is any; repeatable.", "ACTION[:STATE]", _DIAGNOSTIC),
    ]
    evidence: Annotated[
        Evidence | None, Option("The kind to gather: synthetic or real.", "KIND", _DIAGNOSTIC)
    ]
    horizon: Annotated[int | None, Option("For sensitivity; 3 by default.", "H", _DIAGNOSTIC, 1)]


class DiagnosticPlanOptions(InjectionOptions, RecordOptions, IntervalOptions):
    pass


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
    costs.sort(key=_specificity)
    rule = str(options.get("weights") or _RULES[0])
    weights = () if rule == _RULES[0] else rule if rule in _RULES else _read_weights(Path(rule))
    forbidden = [(*_experiment(text), 1.0) for text in values.names(options.get("forbid"))]
    inquiry = store.inquiry(options)
    if rule != "sensitivity":
        ignore(inquiry.notes, options, "horizon", when="without --weights sensitivity")
    found = plan_injections(
        inquiry, budget, weights, costs, forbidden, options.get("evidence"), options.get("horizon")
    )
    parameters = inquiry.filters.parameters() | {
        name: options.get(name) for name in InjectionOptions.__annotations__
    }
    parameters |= {"alpha": inquiry.confidence.alpha, "weights": rule}
    return DiagnosticPlanResult.of(
        injections_page(found), inquiry.commit, parameters, inquiry.notes, **vars(found)
    )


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


class PilotOptions(TypedDict, total=False):
    power: Annotated[
        float | None,
        Option("The chance that an equal version passes; 0.9 by default.", "P", _SUITE, 0.01, 0.99),
    ]
    margin: Annotated[str | float | None, Option(MARGIN_HELP, "LOSS", _SUITE)]
    critical: Annotated[
        values.Names | None, Option("A cell that must pass by itself, or all; repeatable.", "CELL", _SUITE)
    ]
    pilot: Annotated[
        values.Names | None,
        Option("A version of the pilot suite; give it once or twice.", "NAME@VERSION", _SUITE),
    ]
    spread: Annotated[
        float | None,
        Option("With no pilot: the standard deviation of a prompt's difference.", "SD", _SUITE, 0, 1),
    ]
    votes: Annotated[bool, Option("Plan side-by-side votes alone; needs no pilot.", "", _SUITE)]
    ties: Annotated[
        float | None, Option("The share of votes that will be ties; 0 by default.", "SHARE", _SUITE, 0, 0.99)
    ]


class SuitePlanOptions(PilotOptions, QuestionOptions):
    pass


class SuitePlanResult(Result, SuitePlan):
    KIND = "plan-suite"


@operation
def plan_suite(store: Workspace, **options: Unpack[SuitePlanOptions]) -> SuitePlanResult:
    """How many prompts, or votes, does the gate need to pass an equal version?"""
    gate, confidence = store.settings_with(options).gate, store.confidence(options, may_approximate=True)
    critical = set(values.names(options.get("critical")) or gate.critical)
    power = options.get("power") or _POWER
    pilot, scale, commit, notes = None, 1.0, None, Notes()
    if options.get("votes"):
        if EVERY_CELL in critical:
            raise UsageError("bad_option", "--votes reads no records: name each --critical cell.")
        ignore(notes, options, *_READING, "pilot", "spread", when="on a plan for votes")
    elif (spread := options.get("spread")) is not None:
        if options.get("pilot") or EVERY_CELL in critical:
            raise UsageError(
                "bad_option", "--spread reads no records: drop --pilot, and name each --critical cell."
            )
        if gate.margin.fixed is None:
            raise UsageError(
                "bad_option",
                f"A margin of {gate.margin} needs a pilot's mean. With --spread, give an amount such as 0.05.",
            )
        pilot = declared_pilot(spread)
        ignore(notes, options, *_READING, when="with --spread, which reads no records")
    else:
        scoring = store.scoring(options)
        inquiry = store.inquiry({**options, "newest_pictures": True}, may_approximate=True)
        selection, commit, notes = _suite(inquiry, scoring), inquiry.commit, inquiry.notes
        pilot, scale = _pilot(inquiry, selection, options.get("pilot")), selection.reward.scale
        if options.get("traffic") != "suite":
            ignore(notes, options, "traffic", when="on a plan for a suite")
        if EVERY_CELL in critical:
            critical = {covered.task_cell for covered in cell_coverage(selection)}
    method, ties = confidence.method_for(fixed_size=True), options.get("ties") or 0.0
    question = SuiteQuestion(gate.margin.at(EVEN), power, len(critical), confidence.alpha, method)
    found = plan_votes(ties, question)
    if pilot:
        question = replace(question, margin=gate.margin.at(pilot.mean, scale))
        found = replace(plan_suite_size(pilot, question, scale), votes=found.votes)
    parameters = store.filters(options).parameters() | {"margin": question.margin * scale, "power": power}
    parameters |= {
        "critical": sorted(critical),
        "alpha": confidence.alpha,
        "method": method,
        "unit": pilot and pilot.unit,
        "ties": ties,
        "votes_margin": gate.margin.at(EVEN),
    }
    exit_code = Exit.OK if found.prompts else Exit.NO_ANSWER
    page = suite_page(found, parameters) if pilot else votes_page(found, parameters)
    return SuitePlanResult.of(page, commit, parameters, notes, exit_code=exit_code, **vars(found))


def _suite(inquiry: Inquiry, scoring: Scoring) -> Selection:
    survey = inquiry.survey(replace(scoring, traffic=Traffic.SUITE))
    if not any(stratum.traffic == Traffic.SUITE for stratum in survey.kept):
        raise NoEvidenceError(
            "no_pilot",
            "There is no suite to take the spread from. Ingest a pilot of 50 prompts or more with "
            "--set traffic=suite, or give --spread: 0.45 if a fifth of pass-or-fail prompts flip.",
        )
    return select(survey, inquiry.notes)


def _pilot(inquiry: Inquiry, selection: Selection, names: values.Names | None) -> Pilot:
    versions = Versions(selection.survey, inquiry.settings.current)
    named = list(dict.fromkeys(map(versions.require, values.providers(names))))
    if len(named) > 2:
        raise UsageError("bad_option", "A pilot has one version or two. Give --pilot at most twice.")
    pilot = pilot_of(selection, named or default_pilot(selection, versions))
    if pilot.prompts < _SMALL_PILOT:
        inquiry.notes.warn(
            "small_pilot", f"A pilot of {pilot.prompts} prompts may miss rare, large differences."
        )
    return pilot


class PlanOptions(RoutingPlanOptions, DiagnosticPlanOptions, SuitePlanOptions):
    pass


# The options that only one kind of plan takes.
_OWN = {
    "routing": (LimitOptions, CandidateOptions, "epsilon"),
    "diagnostic": (InjectionOptions,),
    "suite": (PilotOptions,),
}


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
        held = [name for name, kind in kinds.items() if store.records({}).count(kind)]
    if held[:1] == ["diagnostic"]:
        for name in given(options, RewardOptions):
            raise UsageError(
                "bad_option", f"{flag(name)} is about routing records. Drop it from a diagnostic plan."
            )
        return plan_diagnostic(
            store, budget=budget, **only(options, InjectionOptions, RecordOptions, IntervalOptions)
        )
    other = Notice("other_plan", "This plans routing. For injections, run 'gvss plan diagnostic'.")
    result = plan_routing(store, budget=budget, **only(options, RoutingPlanOptions))
    return result.warned(other) if len(held) > 1 else result
