"""Which cells and versions have a plain mean that the router may have biased."""

from math import sqrt

from gvss_cli.core.names import Versioned
from gvss_cli.routing.ope.periods import Span, live_span
from gvss_cli.store.selection.select import Selection
from gvss_cli.store.sql_text import any_of

# Logs round their propensities.
_SAME_PROPENSITY = 1.02
# A sum of 1/propensity is short once it is this many standard errors, and this share, below its due.
SHORTFALL_ERRORS = 4
SHORTFALL_SHARE = 0.05
# The reason for which a fit leaves out one provider's earlier records.
BEFORE_CHANGE = "before_change"
_BATCH = "CASE WHEN traffic = 'calibration' THEN coalesce(policy_version, '') END"


def pair_summary(selection: Selection) -> str:
    """A small table of counts and sums, by cell, version and router."""
    order, key = selection.order, selection.records.key_sql
    return selection.records.table(f"""
        SELECT task_cell, provider, provider_version, {key("traffic")}, {key("policy_version")},
               count(*) AS records, count(score) AS scored,
               count(failure_status) AS failed, count(propensity) AS with_propensity,
               sum(1 / propensity) AS reach, min(propensity) AS low, max(propensity) AS high,
               count(cost) AS with_cost, sum(cost) AS cost, count(latency) AS with_latency, sum(latency) AS latency,
               min({order.sql})::DOUBLE AS began, max({order.sql})::DOUBLE AS ended, max(time) AS latest
        FROM {selection.relation} GROUP BY ALL
    """)


def confounded_pairs(selection: Selection) -> set[tuple[str, Versioned]]:
    """The cells and versions whose plain mean may be that of the easier requests.

    Either the propensity varies, or the provider's records stand for too few of the cell's requests.
    Routers that followed one another, each with one propensity, chose by the date and not by the request.
    Each batch of calibration probes is a fair sample of its own, and so is judged apart.
    """
    if selection.is_suite or not selection.has_propensities:
        return set()
    rows = selection.records.rows_once(f"""
        WITH pairs AS (
            SELECT task_cell, provider, provider_version, batch, sum(with_propensity) AS n, sum(reach) AS reach,
                   min(low) AS least,
                   bool_or(high > low * {_SAME_PROPENSITY}) OR (
                       max(high) > min(low) * {_SAME_PROPENSITY}
                       AND (sum(ended - began) > 1.1 * (max(ended) - min(began)) OR max(ended) = min(began))
                   ) AS varies
            FROM (SELECT *, {_BATCH} AS batch FROM {pair_summary(selection)}) WHERE low IS NOT NULL GROUP BY ALL
        )
        SELECT task_cell, provider, provider_version, batch, varies,
               sum(n) OVER cell, sum(reach) OVER own, min(least) OVER own FROM pairs
        WINDOW cell AS (PARTITION BY task_cell, batch), own AS (PARTITION BY task_cell, batch, provider)
        QUALIFY min(least) OVER (PARTITION BY task_cell, provider, provider_version) < 1
    """)
    # Where only some of the requests are read, a shortfall means nothing.
    if BEFORE_CHANGE in selection.survey.leaving_out or selection.survey.only != "true":
        rows = [row for row in rows if row[4]]
    short = {row[1] for row in rows if not row[4] and is_short(*row[5:])}
    on_offer = _requests_while_live(selection, short)
    return {
        (cell, Versioned(provider, version))
        for cell, provider, version, batch, varies, requests, reach, least in rows
        if varies or is_short(on_offer.get((cell, batch, provider), requests), reach, least)
    }


def confounded_cells(selection: Selection) -> set[str]:
    return {cell for cell, _ in confounded_pairs(selection)}


def is_short(requests: float, reach: float, least_propensity: float) -> bool:
    """Whether `reach`, a provider's sum of 1/propensity, is too far below the requests to be chance."""
    chance = SHORTFALL_ERRORS * sqrt(requests / least_propensity)
    return requests - reach > max(chance, SHORTFALL_SHARE * requests)


def _requests_while_live(selection: Selection, providers: set[str]) -> dict[tuple[str, str | None, str], int]:
    """By cell, batch and provider, for those that joined or left: that too goes by the date."""
    periods = {}
    for provider in sorted(providers):
        spans = [live_span(selection, action) for action in selection.actions if action.name == provider]
        if Span() not in spans:
            periods[provider] = any_of(span.sql(selection.order.sql) for span in spans)
    if not periods:
        return {}
    counts = ", ".join(f"count(propensity) FILTER ({period})" for period in periods.values())
    query = f"SELECT task_cell, {_BATCH}, {counts} FROM {selection.relation} GROUP BY 1, 2"
    rows = selection.records.rows_once(query)
    return {
        (cell, batch, name): n for cell, batch, *own in rows for name, n in zip(periods, own, strict=True)
    }
