"""Faults in a log that the intervals cannot see."""

from collections.abc import Iterator

from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Verdict
from gvss_cli.core.text import listed
from gvss_cli.evidence.gate.log_faults import excess_unversioned_failures, unshared_cells
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.gate.results import Finding


def unplaced_failures(selection: Selection, candidate: Versioned, room: float) -> Iterator[Finding]:
    """The overall must have the `room` above its margin to be charged for every failure that may be the candidate's."""
    excess = excess_unversioned_failures(selection, candidate) if room > 0 else 0
    if excess and excess / (excess + sum(stratum.n for stratum in selection.strata_of(candidate))) >= room:
        yield Finding(
            Verdict.INCONCLUSIVE,
            f"may be the cause of {excess:,.0f} more failed calls, which have no provider_version",
            "Log the version on failed calls too.",
        )


def unshared_requests(selection: Selection, pair: tuple[Versioned, Versioned]) -> Iterator[Finding]:
    if (
        pair[0].name != pair[1].name
        and selection.is_randomized
        and (cells := unshared_cells(selection, pair))
    ):
        yield Finding(
            Verdict.INCONCLUSIVE,
            f"was not on offer for the same requests as {pair[0]} in {listed(cells)}",
            "Keep the requests that both could take, with --where; or run both on one suite.",
        )
