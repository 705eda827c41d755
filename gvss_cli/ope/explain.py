"""Why a policy has no estimate, and what would give it one."""

from collections.abc import Sequence
from dataclasses import dataclass

from gvss_cli.core.errors import suggest
from gvss_cli.core.names import Versioned
from gvss_cli.core.own_units import OwnUnits
from gvss_cli.core.question import Method, Traffic
from gvss_cli.core.results import Notes
from gvss_cli.core.table_files import ANY_CELL
from gvss_cli.core.text import listed
from gvss_cli.evidence.propensities.draws import is_testable
from gvss_cli.evidence.propensities.outages import Outage
from gvss_cli.evidence.selection.select import CERTAIN, Selection
from gvss_cli.ope.policies import Policy
from gvss_cli.ope.results import Gap, PolicyValue
from gvss_cli.stats.bounds import FEWEST_UNITS
from gvss_cli.stats.propensities import FIX, REFUTED, Refutation


@dataclass(frozen=True)
class Problem:
    reason: str
    next_step: str
    is_inconsistent: bool = False


NEVER_CHOSEN = Problem(
    "its choices had a chance, and none was made yet", "Ingest more traffic, or explore more."
)


def check_cells(policy: Policy, cells: Sequence[str], notes: Notes) -> None:
    policy.require_cells(cells)
    if absent := sorted(set(policy.table) - {*cells, *policy.parts, ANY_CELL}):
        notes.warn(
            "unknown_cell", f"{policy.name}: no record is in {listed(absent)}. {suggest(absent[0], cells)}"
        )


def _places(gaps: Sequence[Gap]) -> str:
    names = (
        f"{Versioned(g.provider, g.provider_version)} in {g.task_cell}" if g.provider else g.task_cell
        for g in gaps
    )
    return listed(names, most=4)


def unsupported(selection: Selection, policy: Policy, gaps: Sequence[Gap], has_hole: bool = True) -> Problem:
    places = _places(gaps)
    if absent := [action for action in policy.actions if action not in selection.actions]:
        known = suggest(str(absent[0]), map(str, selection.actions))
        return Problem(f"no selected record has {listed(absent)}", f"Send {absent[0]} some traffic. {known}")
    if selection.is_suite:
        return Problem(
            f"the suite lacks prompts for {places}", "Run every prompt on each of the policy's providers."
        )
    if not selection.has_propensities:
        return Problem(
            "the log has no propensities",
            "Log `propensity`, the probability with which the router chose each request's provider, and route a "
            "few percent of requests at random; or run one suite on every provider.",
        )
    probes = [s for s in selection.strata if s.traffic == Traffic.CALIBRATION]
    are_drawn = any((s.least_propensity or 1) < CERTAIN for s in probes)
    if are_drawn and selection.traffic is Traffic.LIVE:
        step = "Try --traffic calibration, to use only the randomised probes."
    else:
        step = "Give every provider a small chance on every request, and log it as `propensity`."
    mass = sum(gap.mass for gap in gaps)
    part = "" if has_hole else f" on some requests ({mass:.1%} of the policy's traffic)"
    return Problem(f"the router gave no chance to {places}{part}", step)


def interrupted(outages: Sequence[Outage], mass: float) -> Problem:
    longest = max(outages, key=lambda outage: outage.requests)
    return Problem(
        f"{longest}. The bounds take the worst case for the {mass:.1%} of its traffic that had no chance",
        "For an estimate, keep to the time before or after the outage, with --until or --since.",
    )


def failures_lost(providers: Sequence[str]) -> Problem:
    return Problem(
        f"failed calls to {listed(providers)} lack a propensity or a version, and leaving them out would flatter it",
        "Log `propensity` and `provider_version` on failed calls too.",
    )


def falls_short(gaps: Sequence[Gap]) -> Problem:
    return Problem(
        f"the weights of {_places(gaps)} stand for too few of the requests, so its choices were not always on "
        "offer, or their propensities are too large",
        "Keep the requests on which they were on offer, with --since, --until or --where; and log `probabilities`.",
    )


def partly_available(mean_weight: float) -> Problem:
    return Problem(
        f"its providers were not all on offer for the same requests (mean weight {mean_weight:.2f})",
        "Use --since, --until or --where to keep the requests on which they were, or name other versions.",
    )


def refuted(selection: Selection, refutation: Refutation, notes: Notes) -> Problem:
    notes.warn("inconsistent_propensities", f"{refutation}. No policy can be valued from such propensities.")
    if is_testable(selection):
        return Problem(REFUTED, FIX, is_inconsistent=True)
    step = "Leave out --pool-versions, and any --where on what follows the router's choice."
    return Problem(REFUTED, step, is_inconsistent=True)


def overweight(policy: Policy, mean_weight: float, notes: Notes) -> Problem:
    reason = f"{REFUTED} (mean weight {mean_weight:.2f}, not 1)"
    notes.warn("inconsistent_propensities", f"{policy.name}: {reason}.")
    check = f"Check that {policy.column} is the target's probability of the logged choice. "
    return Problem(reason, check + FIX if policy.column else FIX, is_inconsistent=True)


def crossed(policy: Policy, notes: Notes) -> Problem:
    reason = "its lower bound is above its upper bound, so the propensities or [routing] floor are wrong"
    notes.warn("inconsistent_propensities", f"{policy.name}: {reason}.")
    return Problem(reason, FIX, is_inconsistent=True)


def warn_of_width(selection: Selection, values: Sequence[PolicyValue], notes: Notes) -> None:
    if wide := [value for value in values if value.width_with_floor]:
        units = OwnUnits.of(selection.reward.definition)
        widest = max(wide, key=lambda value: value.interval[1] - value.interval[0])
        width = units.gain(widest.interval[1] - widest.interval[0])
        least = min(stratum.least_propensity or 1 for stratum in selection.strata)
        notes.warn(
            "no_probabilities_or_floor",
            f"The interval of {widest.policy} is {width:.2g} wide, because it "
            f"must allow for choices that the router makes too rarely for the log to show. It would be about "
            f"{units.gain(widest.width_with_floor or 0):.2g} with `probabilities` in the log, or with "
            f"[routing] floor in gvss.toml if the router has one (the least propensity here is {least:.2g}).",
        )


def warn_if_exact(values: Sequence[PolicyValue], method: Method, notes: Notes) -> None:
    if method.is_normal and (exact := [value.policy for value in values if not value.approximate]):
        notes.warn(
            "normal_refused",
            f"The exact bounds are shown for {listed(exact)}. --method normal needs {FEWEST_UNITS} effective "
            "units, and a log that covers all that a policy would choose.",
        )


def unknown_rewards(selection: Selection, share: float) -> Problem:
    return Problem(f"the reward is unknown on {share:.0%} of its traffic", selection.unknown_advice)
