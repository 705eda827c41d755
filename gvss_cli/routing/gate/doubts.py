"""Faults in a log that the intervals cannot see, and that withdraw a verdict."""

from dataclasses import replace

from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Verdict
from gvss_cli.core.text import listed
from gvss_cli.routing.confounding import SHORTFALL_ERRORS, SHORTFALL_SHARE
from gvss_cli.routing.coverage import CERTAIN
from gvss_cli.routing.gate.results import Comparison
from gvss_cli.store.selection.reward import FAILED
from gvss_cli.store.selection.select import Selection, in_traffic
from gvss_cli.store.selection.survey import action_sql
from gvss_cli.store.sql_text import literal


def despite_unplaced_failures(
    comparison: Comparison, selection: Selection, candidate: Versioned
) -> Comparison:
    """Where the version comes from the response, a failed call has none.

    A pass stands only if it would with the candidate charged for every such failure above the earlier rate.
    """
    survey, unversioned = selection.survey, Versioned(candidate.name)
    unplaced = any(
        s.action == unversioned and s.failed and in_traffic(s, selection.traffic) for s in survey.kept
    )
    if comparison.verdict is not Verdict.PASS or candidate.version is None or not unplaced:
        return comparison
    since = f"{selection.order.sql} >= {selection.order.span(selection.strata_of(candidate))[0]}"
    rows = selection.records.rows(f"""
        SELECT {since}, count_if({FAILED} AND provider_version IS NULL), count(*) FROM {survey.relation}
        WHERE _left_out IS NULL AND provider = {literal(candidate.name)}
              AND (traffic = 'suite') = {selection.is_suite} GROUP BY ALL
    """)
    counts = {is_since: (failed, calls) for is_since, failed, calls in rows}
    (failed_before, calls_before), (failed, calls) = counts.get(False, (0, 1)), counts[True]
    excess = max(failed - calls * failed_before / calls_before, 0)
    share = excess / (excess + sum(stratum.n for stratum in selection.strata_of(candidate)))
    if comparison.overall.interval[0] - selection.reward.difference(share) > -comparison.margin:
        return comparison
    return replace(
        comparison,
        verdict=Verdict.INCONCLUSIVE,
        reason=f"may be the cause of {excess:,.0f} more failed calls, which have no provider_version",
        next_step="Log the version on failed calls too.",
    )


def on_shared_requests(
    comparison: Comparison, selection: Selection, pair: tuple[Versioned, Versioned]
) -> Comparison:
    """Two providers on offer for the same requests have the same sum of 1/propensity in each cell."""
    is_randomized = any((stratum.least_propensity or 1) < CERTAIN for stratum in selection.strata)
    if pair[0].name == pair[1].name or comparison.paired or not is_randomized:
        return comparison
    firsts, lasts = zip(*(selection.order.span(selection.strata_of(action)) for action in pair), strict=True)
    rows = selection.records.rows(f"""
        SELECT task_cell FROM {selection.relation}
        WHERE propensity IS NOT NULL AND {selection.order.sql} BETWEEN {max(firsts)} AND {min(lasts)}
        GROUP BY task_cell
        HAVING count(DISTINCT provider) = 2
           AND abs(sum(CASE WHEN {action_sql(pair[0])} THEN 1 ELSE -1 END / propensity))
               > greatest({SHORTFALL_ERRORS} * sqrt(sum(1 / propensity ^ 2)),
                          {SHORTFALL_SHARE} * sum(1 / propensity) / 2)
        ORDER BY task_cell
    """)
    if not rows:
        return comparison
    return replace(
        comparison,
        verdict=Verdict.INCONCLUSIVE,
        reason=f"was not on offer for the same requests as {comparison.baseline} in {listed(row[0] for row in rows)}",
        records_needed=None,
        next_step="Keep the requests that both could take, with --where; or run both on one suite.",
    )
