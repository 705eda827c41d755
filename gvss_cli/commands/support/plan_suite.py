"""The options and the body of `gvss plan suite`."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

from gvss_cli.commands.support.margins import MARGIN_HELP, margin_of
from gvss_cli.commands.support.options import (
    CommonOptions,
    IntervalOptions,
    RecordOptions,
    RewardOptions,
    option,
    within,
)
from gvss_cli.commands.support.reply import Reply
from gvss_cli.core.errors import Exit, NoEvidenceError, UsageError
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Traffic
from gvss_cli.core.results import Notes

if TYPE_CHECKING:
    from gvss_cli.routing.planning.pilot import Pilot
    from gvss_cli.store.selection.select import Selection

_PANEL = "Suite plans"
_POWER = 0.9
_SMALL_PILOT = 50


@dataclass
class SuitePlanOptions:
    power: Annotated[
        float | None, option("The chance that an equal version passes; 0.9 by default.", "P", _PANEL)
    ] = None
    margin: Annotated[str | None, option(MARGIN_HELP, "LOSS", _PANEL)] = None
    critical: Annotated[
        list[str] | None, option("A cell that must pass by itself, or all; repeatable.", "CELL", _PANEL)
    ] = None
    pilot: Annotated[
        list[str] | None,
        option("A version of the pilot suite; give it once or twice.", "NAME@VERSION", _PANEL),
    ] = None
    spread: Annotated[
        float | None, option("With no pilot: the standard deviation of a prompt's difference.", "SD", _PANEL)
    ] = None


def plan_suite(
    common: CommonOptions,
    which: RecordOptions,
    reward: RewardOptions,
    intervals: IntervalOptions,
    options: SuitePlanOptions,
) -> Reply:
    from gvss_cli.render.pages.routing_plan import suite_page
    from gvss_cli.routing.gate.results import EVERY_CELL
    from gvss_cli.routing.planning.pilot import declared_pilot
    from gvss_cli.routing.planning.suite_size import SuiteQuestion, plan_suite_size

    settings, notes = common.settings, Notes()
    confidence, critical = (
        intervals.confidence(settings, may_approximate=True),
        set(options.critical or settings.gate.critical),
    )
    margin = margin_of(options.margin, settings)
    power = within(options.power, _POWER, "--power", 0.01, 0.99)
    if options.spread is not None:
        if options.pilot or EVERY_CELL in critical:
            raise UsageError(
                "bad_option", "--spread reads no records: drop --pilot, and name each --critical cell."
            )
        if margin.fixed is None:
            raise UsageError(
                "bad_option",
                f"A margin of {margin} needs a pilot's mean. With --spread, give an amount such as 0.05.",
            )
        pilot, scale, commit = declared_pilot(within(options.spread, 0, "--spread", 0, 1)), 1.0, None
    else:
        selection = _suite(common, which, reward, notes)
        pilot, scale, commit = (
            _pilot(selection, common, options, notes),
            selection.reward.scale,
            selection.records.commit,
        )
        if EVERY_CELL in critical:
            critical = {
                cell
                for (cell,) in selection.records.rows(f"SELECT DISTINCT task_cell FROM {selection.relation}")
            }
    method = confidence.method_for(fixed_size=True)
    loss = margin.at(pilot.mean, scale)
    result = plan_suite_size(
        pilot, SuiteQuestion(loss, power, len(critical), confidence.alpha, method), scale
    )
    parameters = which.filters.parameters() | {
        "margin": loss * scale,
        "power": power,
        "critical": sorted(critical),
    }
    parameters |= {"alpha": confidence.alpha, "method": method, "unit": pilot.unit}
    exit_code = Exit.OK if result.prompts else Exit.NO_ANSWER
    return Reply("plan-suite", result, suite_page(result, parameters), commit, parameters, notes, exit_code)


def _suite(common: CommonOptions, which: RecordOptions, reward: RewardOptions, notes: Notes) -> "Selection":
    from gvss_cli.store.selection.select import select, survey_routing

    scoring = replace(reward.scoring, traffic=Traffic.SUITE)
    survey = survey_routing(common.open_records(which.as_of), common.settings, which.filters, scoring)
    if not any(stratum.traffic == Traffic.SUITE for stratum in survey.kept):
        raise NoEvidenceError(
            "no_pilot",
            "There is no suite to take the spread from. Ingest a pilot of 50 prompts or more with "
            "--set traffic=suite, or give --spread: 0.45 if a fifth of pass-or-fail prompts flip.",
        )
    return select(survey, notes)


def _pilot(selection: "Selection", common: CommonOptions, options: SuitePlanOptions, notes: Notes) -> "Pilot":
    from gvss_cli.routing.planning.pilot import default_pilot, pilot_of
    from gvss_cli.store.selection.versions import Versions

    versions = Versions(selection.survey, common.settings.current)
    named = list(dict.fromkeys(versions.require(Versioned.parse(name)) for name in options.pilot or ()))
    if len(named) > 2:
        raise UsageError("bad_option", "A pilot has one version or two. Give --pilot at most twice.")
    pilot = pilot_of(selection, named or default_pilot(selection, versions))
    if pilot.prompts < _SMALL_PILOT:
        notes.warn("small_pilot", f"A pilot of {pilot.prompts} prompts may miss rare, large differences.")
    return pilot
