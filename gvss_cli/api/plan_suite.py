from dataclasses import dataclass, replace
from typing import Annotated, TypedDict, Unpack

from gvss_cli.api import values
from gvss_cli.api.operation import Option, ignore, operation
from gvss_cli.api.options import MARGIN_HELP, QuestionOptions, RecordOptions, RewardOptions
from gvss_cli.api.result import Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.core.errors import Exit, NoEvidenceError, UsageError
from gvss_cli.core.question import Scoring, Traffic
from gvss_cli.core.results import Notes
from gvss_cli.core.votes import EVEN
from gvss_cli.evidence.coverage import cell_coverage
from gvss_cli.evidence.selection.select import Selection, select
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.gate.results import EVERY_CELL
from gvss_cli.models.contract import Inquiry
from gvss_cli.planning.pilot import Pilot, declared_pilot, default_pilot, pilot_of
from gvss_cli.planning.suite_size import SuitePlan, SuiteQuestion, plan_suite_size, plan_votes
from gvss_cli.render.pages.routing_plan import suite_page, votes_page

_PANEL = "Suite plans"
_POWER = 0.9
_SMALL_PILOT = 50


class PilotOptions(TypedDict, total=False):
    power: Annotated[
        float | None,
        Option("The chance that an equal version passes; 0.9 by default.", "P", _PANEL, 0.01, 0.99),
    ]
    margin: Annotated[str | float | None, Option(MARGIN_HELP, "LOSS", _PANEL)]
    critical: Annotated[
        values.Names | None, Option("A cell that must pass by itself, or all; repeatable.", "CELL", _PANEL)
    ]
    pilot: Annotated[
        values.Names | None,
        Option("A version of the pilot suite; give it once or twice.", "NAME@VERSION", _PANEL),
    ]
    spread: Annotated[
        float | None,
        Option("With no pilot: the standard deviation of a prompt's difference.", "SD", _PANEL, 0, 1),
    ]
    votes: Annotated[bool, Option("Plan side-by-side votes alone; needs no pilot.", "", _PANEL)]
    ties: Annotated[
        float | None, Option("The share of votes that will be ties; 0 by default.", "SHARE", _PANEL, 0, 0.99)
    ]


class SuitePlanOptions(PilotOptions, QuestionOptions):
    pass


@dataclass(frozen=True, kw_only=True, repr=False)
class SuitePlanResult(Result, SuitePlan):
    KIND = "plan-suite"


@operation
def plan_suite(store: Workspace, **options: Unpack[SuitePlanOptions]) -> SuitePlanResult:
    """How many prompts, or votes, does the gate need to pass an equal version?"""
    gate, confidence = store._settings(options).gate, store._confidence(options, may_approximate=True)
    critical, power = (
        set(values.names(options.get("critical")) or gate.critical),
        options.get("power") or _POWER,
    )
    if options.get("votes"):
        if EVERY_CELL in critical:
            raise UsageError("bad_option", "--votes reads no records: name each --critical cell.")
        pilot, scale, commit, notes = None, 1.0, None, Notes()
        ignore(
            notes,
            options,
            RecordOptions,
            RewardOptions,
            "unit",
            "pilot",
            "spread",
            when="on a plan for votes",
        )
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
        pilot, scale, commit, notes = declared_pilot(spread), 1.0, None, Notes()
        ignore(
            notes, options, RecordOptions, RewardOptions, "unit", when="with --spread, which reads no records"
        )
    else:
        scoring, inquiry = store._scoring(options), store._inquiry(options, may_approximate=True)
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
    parameters = store._filters(options).parameters() | {"margin": question.margin * scale, "power": power}
    parameters |= {
        "critical": sorted(critical),
        "alpha": confidence.alpha,
        "method": method,
        "unit": pilot and pilot.unit,
        "ties": ties,
        "votes_margin": gate.margin.at(EVEN),
    }
    exit_code = Exit.OK if found.prompts else Exit.NO_ANSWER
    return SuitePlanResult.of(
        (suite_page if pilot else votes_page)(found, parameters),
        commit,
        parameters,
        notes,
        exit_code=exit_code,
        **vars(found),
    )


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
