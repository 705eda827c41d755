"""Faults in a log that the intervals cannot see."""

from collections.abc import Iterator

from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Verdict
from gvss_cli.core.text import listed
from gvss_cli.evidence.gate.log_faults import (
    excess_set_aside_failures,
    unshared_cells,
    unversioned_failures,
)
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.gate.results import Finding
from gvss_cli.gate.statuses import Standard
from gvss_cli.stats.bounds import lower_bound, upper_bound
from gvss_cli.stats.histogram import Histogram


def unplaced_failures(
    selection: Selection, pair: tuple[Versioned, Versioned], room: float, standard: Standard
) -> Iterator[Finding]:
    """The overall must have the `room` above its margin to be charged for every failure that may be the candidate's.

    Their share is itself an estimate, so its upper bound is charged.
    """
    if room <= 0:
        return
    before, since = unversioned_failures(selection, pair[1])
    # Only the rate that the earlier calls prove is excused: there may have been very few.
    earlier = Histogram.binary([before.failed], before.total)
    usual = lower_bound(earlier, standard.alpha / 2, standard.method.exact)[0] if before.failed else 0.0
    unversioned = float(max(since.failed - since.total * usual, 0))
    set_aside = excess_set_aside_failures(selection, pair)
    excess = unversioned + set_aside
    calls = Histogram.binary([excess], excess + selection.count_of(pair[1]))
    if excess and upper_bound(calls, standard.alpha / 2, standard.method.exact)[0] >= room:
        lack, step = "no provider_version", "Log the version on failed calls too."
        if set_aside > unversioned:
            read = "the prompt" if selection.records.cell_rules.reads_prompt else "encoder_version"
            lack, step = "no cell from the same encoder", f"Log {read} on failed calls too."
        reason = f"may be the cause of {excess:,.0f} more failed calls, which have {lack}"
        yield Finding(Verdict.INCONCLUSIVE, reason, step, is_fault=True)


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
            is_fault=True,
        )
