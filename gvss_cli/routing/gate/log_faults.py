"""Faults in a log that the intervals cannot see."""

from collections.abc import Iterator

from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Verdict
from gvss_cli.core.text import listed
from gvss_cli.routing.confounding import SHORTFALL_ERRORS, SHORTFALL_SHARE
from gvss_cli.routing.coverage import CERTAIN
from gvss_cli.routing.gate.results import Finding
from gvss_cli.store.selection.reward import FAILED
from gvss_cli.store.selection.select import Selection, in_traffic
from gvss_cli.store.selection.survey import action_sql
from gvss_cli.store.sql_text import literal


def unplaced_failures(selection: Selection, candidate: Versioned, room: float) -> Iterator[Finding]:
    """Where the version comes from the response, a failed call has none.

    The overall must have the `room` above its margin to be charged for every such failure above the earlier rate.
    """
    survey, unversioned = selection.survey, Versioned(candidate.name)
    unplaced = any(
        s.action == unversioned and s.failed and in_traffic(s, selection.traffic) for s in survey.kept
    )
    if room <= 0 or candidate.version is None or not unplaced:
        return
    since = f"{selection.order.sql} >= {selection.order.span(selection.strata_of(candidate))[0]}"
    rows = selection.records.rows(f"""
        SELECT {since}, count_if({FAILED} AND provider_version IS NULL), count(*) FROM {survey.relation}
        WHERE _left_out IS NULL AND provider = {literal(candidate.name)}
              AND (traffic = 'suite') = {selection.is_suite} GROUP BY ALL
    """)
    counts = {is_since: (failed, calls) for is_since, failed, calls in rows}
    (failed_before, calls_before), (failed, calls) = counts.get(False, (0, 1)), counts[True]
    excess = max(failed - calls * failed_before / calls_before, 0)
    if excess / (excess + sum(stratum.n for stratum in selection.strata_of(candidate))) >= room:
        yield Finding(
            Verdict.INCONCLUSIVE,
            f"may be the cause of {excess:,.0f} more failed calls, which have no provider_version",
            "Log the version on failed calls too.",
        )


def unshared_requests(selection: Selection, pair: tuple[Versioned, Versioned]) -> Iterator[Finding]:
    """Two providers on offer for the same requests have the same sum of 1/propensity in each cell."""
    is_randomized = any((stratum.least_propensity or 1) < CERTAIN for stratum in selection.strata)
    if pair[0].name == pair[1].name or not is_randomized:
        return
    firsts, lasts = zip(*(selection.order.span(selection.strata_of(action)) for action in pair), strict=True)
    draws = f"""(
        SELECT task_cell, provider, provider_version, {"avg(propensity)" if selection.unit else "propensity"} AS chance
        FROM {selection.relation}
        WHERE propensity IS NOT NULL AND {selection.order.sql} BETWEEN {max(firsts)} AND {min(lasts)}
        {f"GROUP BY 1, 2, 3, {selection.unit.sql}" if selection.unit else ""}
    )"""
    rows = selection.records.rows(f"""
        SELECT task_cell FROM {draws} GROUP BY task_cell
        HAVING count(DISTINCT provider) = 2
           AND abs(sum(CASE WHEN {action_sql(pair[0])} THEN 1 ELSE -1 END / chance))
               > greatest({SHORTFALL_ERRORS} * sqrt(sum(1 / chance ^ 2)), {SHORTFALL_SHARE} * sum(1 / chance) / 2)
        ORDER BY task_cell
    """)
    if rows:
        yield Finding(
            Verdict.INCONCLUSIVE,
            f"was not on offer for the same requests as {pair[0]} in {listed(row[0] for row in rows)}",
            "Keep the requests that both could take, with --where; or run both on one suite.",
        )
