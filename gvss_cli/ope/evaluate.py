"""The value of each policy on the selected records."""

from collections.abc import Sequence

from gvss_cli.core.question import Confidence
from gvss_cli.core.results import Notes
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.ope.live import LiveEvaluation
from gvss_cli.ope.policies import Policy
from gvss_cli.ope.results import PolicyValue
from gvss_cli.ope.suite import SuiteEvaluation
from gvss_cli.stats.propensities import Draws


def evaluate(
    selection: Selection,
    policies: Sequence[Policy],
    confidence: Confidence,
    floor: float | None,
    notes: Notes,
    draws: Draws | None = None,
) -> list[PolicyValue]:
    """Each interval has the whole alpha to itself. `floor` is the logging router's declared least probability."""
    method = confidence.method_for(fixed_size=selection.is_suite)
    if selection.is_suite:
        return SuiteEvaluation(selection, confidence.alpha, method, notes).values(policies)
    return LiveEvaluation(selection, confidence.alpha, method, floor, notes).values(policies, draws)
