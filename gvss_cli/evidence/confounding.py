"""Which cells and versions have a plain mean that the router may have biased."""

import numpy as np

from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Confidence
from gvss_cli.evidence.periods import Span, live_span
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.selection.survey import totals_sql
from gvss_cli.evidence.unit_shares import with_shares
from gvss_cli.stats.propensities import ROUNDING, shortfalls
from gvss_cli.store.sql_text import any_of

# The reason for which a fit leaves out one provider's earlier records.
BEFORE_CHANGE = "before_change"
_BATCH = "CASE WHEN traffic = 'calibration' THEN coalesce(policy_version, '') END"


def pair_summary(selection: Selection) -> str:
    """A small table of counts and sums, by cell, version and router. In `draws` and `reach` a unit counts once."""
    records, (began, ended) = selection.records, selection.order.ends_sql
    relation, share = selection.relation, None
    if selection.unit and selection.has_propensities:
        relation, share = with_shares(selection), "_share"
    scan = f"(SELECT {totals_sql(records, share=share)} FROM {relation} GROUP BY ALL)"
    counts = ("records", "scored", "failed", "with_propensity", "with_cost", "with_latency")
    return records.table(f"""
        SELECT task_cell, provider, provider_version, traffic, policy_version,
               {", ".join(f"sum({name})::BIGINT AS {name}" for name in counts)}, sum(draws)::DOUBLE AS draws,
               sum(reach) AS reach, min(low) AS low, max(high) AS high, sum(total_cost) AS cost,
               sum(total_latency) AS latency, {began}::DOUBLE AS began, {ended}::DOUBLE AS ended, max(latest) AS latest
        FROM {selection.totals.get(relation, scan)} GROUP BY 1, 2, 3, 4, 5
    """)


def confounded_pairs(selection: Selection, alpha: float = Confidence.alpha) -> set[tuple[str, Versioned]]:
    """The cells and versions whose plain mean may be that of the easier requests.

    Either the propensity varies, or the provider's records stand for too few of the cell's requests.
    Routers that followed one another, each with one propensity, chose by the date and not by the request.
    """
    if selection.is_suite or not selection.has_propensities:
        return set()
    rows = selection.records.rows_once(f"""
        SELECT task_cell, provider, provider_version, bool_or(varies) FROM (
            SELECT task_cell, provider, provider_version, min(low) AS least,
                   bool_or(high > low * {ROUNDING}) OR (
                       max(high) > min(low) * {ROUNDING}
                       AND (sum(ended - began) > 1.1 * (max(ended) - min(began)) OR max(ended) = min(began))
                   ) AS varies
            FROM {pair_summary(selection)} WHERE low IS NOT NULL GROUP BY 1, 2, 3, {_BATCH}
        ) GROUP BY ALL HAVING min(least) < 1
    """)
    short = {} if all(varies for *_, varies in rows) else short_providers(selection, alpha)
    return {
        (cell, Versioned(provider, version))
        for cell, provider, version, varies in rows
        if varies or (cell, provider) in short
    }


def confounded_cells(selection: Selection) -> set[str]:
    if not selection.has_propensities:
        return set()
    # This is asked once for each version and reads every version, so the answer is cached.
    pairs = selection.records.once(("confounded", selection.relation), lambda: confounded_pairs(selection))
    return {cell for cell, _ in pairs}


def short_providers(selection: Selection, alpha: float) -> dict[tuple[str, str], float]:
    """By cell and provider, the share of the requests that its records stand for, where that is proven short.

    Only requests from while it was live count. A batch of calibration probes is a fair sample of its own.
    """
    # Where only some of the requests are read, a shortfall means nothing.
    if BEFORE_CHANGE in selection.survey.leaving_out or selection.survey.only != "true":
        return {}
    rows = selection.records.rows_once(f"""
        SELECT task_cell, batch, provider, sum(sum(draws)) OVER (PARTITION BY task_cell, batch), sum(reach), min(low)
        FROM (SELECT *, {_BATCH} AS batch FROM {pair_summary(selection)}) WHERE low IS NOT NULL GROUP BY 1, 2, 3
    """)
    row_of = {place: index for index, place in enumerate(dict.fromkeys(row[:2] for row in rows))}
    column_of = {name: index for index, name in enumerate(dict.fromkeys(row[2] for row in rows))}
    slots = [row_of[row[:2]] for row in rows], [column_of[row[2]] for row in rows]
    requests, reach, least = table = np.zeros((3, len(row_of), len(column_of)))
    table[:, *slots] = np.array([row[3:] for row in rows], dtype=float).T
    is_short = shortfalls(reach, requests, least, alpha)[slots]
    if on_offer := _requests_while_live(selection, {rows[index][2] for index in np.flatnonzero(is_short)}):
        requests[slots] = [on_offer.get(row[:3], row[3]) for row in rows]
        is_short = shortfalls(reach, requests, least, alpha)[slots]
    return {
        (cell, provider): float(own / due)
        for (cell, _, provider, _, own, _), due, short in zip(rows, requests[slots], is_short, strict=True)
        if short
    }


def _requests_while_live(selection: Selection, providers: set[str]) -> dict[tuple[str | None, ...], float]:
    """By cell, batch and provider, the requests made while the provider was live.

    It covers only providers that joined or left during the log.
    """
    periods = {}
    for provider in sorted(providers):
        spans = [live_span(selection, action) for action in selection.actions if action.name == provider]
        if Span() not in spans:
            periods[provider] = any_of(span.sql(selection.order.sql) for span in spans)
    if not periods:
        return {}
    counts = ", ".join(f"coalesce(sum(_share) FILTER ({period}), 0)" for period in periods.values())
    rows = selection.records.rows_once(f"""
        SELECT task_cell, {_BATCH}, {counts} FROM {with_shares(selection)} WHERE propensity IS NOT NULL GROUP BY 1, 2
    """)
    return {
        (cell, batch, name): n for cell, batch, *own in rows for name, n in zip(periods, own, strict=True)
    }
