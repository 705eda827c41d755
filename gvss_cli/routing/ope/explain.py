"""Why a policy has no estimate, and what would give it one."""

from collections.abc import Sequence
from dataclasses import dataclass

from gvss_cli.core.errors import suggest
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Traffic
from gvss_cli.core.results import Notes
from gvss_cli.core.text import listed
from gvss_cli.routing.coverage import CERTAIN
from gvss_cli.routing.ope.policies import Policy
from gvss_cli.routing.ope.results import Gap
from gvss_cli.routing.table_files import ANY_CELL
from gvss_cli.store.selection.select import Selection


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
    if absent := sorted(set(policy.table) - {*cells, ANY_CELL}):
        notes.warn(
            "unknown_cell", f"{policy.name}: no record is in {listed(absent)}. {suggest(absent[0], cells)}"
        )


def unsupported(selection: Selection, policy: Policy, gaps: Sequence[Gap]) -> Problem:
    places = listed(
        (
            f"{Versioned(g.provider, g.provider_version)} in {g.task_cell}" if g.provider else g.task_cell
            for g in gaps
        ),
        most=4,
    )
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
    probes = [
        s
        for s in selection.strata
        if s.traffic == Traffic.CALIBRATION and (s.least_propensity or 1) < CERTAIN
    ]
    if probes and selection.traffic is Traffic.LIVE:
        step = "Try --traffic calibration, to use only the randomised probes."
    else:
        step = "Give every provider a small chance on every request, and log it as `propensity`."
    return Problem(f"the router gave no chance to {places}", step)


def partly_available(mean_weight: float) -> Problem:
    return Problem(
        f"its providers were not all on offer for the same requests (mean weight {mean_weight:.2f})",
        "Use --since, --until or --where to keep the requests on which they were, or name other versions.",
    )


def inconsistent(mean_weight: float) -> Problem:
    return Problem(
        f"the logged propensities contradict the logged choices (mean weight {mean_weight:.2f}, not 1)",
        "Log the probability that the router really used, and do not filter on anything that follows its choice.",
        is_inconsistent=True,
    )


def unknown_rewards(selection: Selection, share: float) -> Problem:
    return Problem(f"the reward is unknown on {share:.0%} of its traffic", selection.unknown_advice)
