"""The queries that look for faults in the log of two versions."""

from typing import NamedTuple

from gvss_cli.core.names import Versioned
from gvss_cli.evidence.confounding import SHORTFALL_ERRORS, SHORTFALL_SHARE
from gvss_cli.evidence.selection.reward import FAILED
from gvss_cli.evidence.selection.select import Selection, in_traffic
from gvss_cli.evidence.selection.survey import action_sql
from gvss_cli.store.sql_text import literal


class Calls(NamedTuple):
    failed: int = 0
    total: int = 0


def unversioned_failures(selection: Selection, candidate: Versioned) -> tuple[Calls, Calls]:
    """Where the version comes from the response, a failed call has none. Before the candidate began, and since."""
    survey, unversioned = selection.survey, Versioned(candidate.name)
    unplaced = any(
        s.action == unversioned and s.failed and in_traffic(s, selection.traffic) for s in survey.kept
    )
    if candidate.version is None or not unplaced:
        return Calls(), Calls()
    since = f"{selection.order.sql} >= {selection.order.span(selection.strata_of(candidate))[0]}"
    rows = selection.records.rows(f"""
        SELECT {since}, count_if({FAILED} AND provider_version IS NULL), count(*) FROM {survey.relation}
        WHERE _left_out IS NULL AND provider = {literal(candidate.name)}
              AND (traffic = 'suite') = {selection.is_suite} GROUP BY ALL
    """)
    counts = {is_since: Calls(failed, calls) for is_since, failed, calls in rows}
    return counts.get(False, Calls()), counts[True]


def excess_set_aside_failures(selection: Selection, pair: tuple[Versioned, Versioned]) -> float:
    """A failed call may lack its encoder, or the prompt that rules read, and so be left out with another encoder's.

    Counts the candidate's beyond the rate in its selected records, and beyond what the baseline gains so.
    """

    def hidden(action: Versioned) -> tuple[float, int]:
        every = [s for s in selection.survey.kept if s.action == action and in_traffic(s, selection.traffic)]
        kept = [s for s in every if s.encoder_version == selection.encoder_version] or every
        rates = [sum(s.failed for s in strata) / sum(s.n for s in strata) for strata in (every, kept)]
        return max(rates[0] - rates[1], 0), sum(s.n for s in every)

    if selection.survey.filters.pool_versions:
        return 0.0
    (old, _), (new, calls) = map(hidden, pair)
    return float(round(max(new - old, 0) * calls))


def unshared_cells(selection: Selection, pair: tuple[Versioned, Versioned]) -> list[str]:
    """Two providers on offer for the same requests have the same sum of 1/propensity in each cell."""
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
    return [cell for (cell,) in rows]
