"""The units of evidence, as SQL for `tally`: requests in live traffic, prompts in a suite."""

from collections.abc import Collection
from math import sqrt

from gvss_cli.core.names import Versioned
from gvss_cli.routing.ope.periods import Span, live_span
from gvss_cli.stats.histogram import SCORE_EDGES
from gvss_cli.store.selection.reward import FAILED
from gvss_cli.store.selection.select import Selection
from gvss_cli.store.sql_text import any_of, literal

PAIR_KEYS = ("task_cell", "provider", "provider_version")
DAY = "(time::DATE - DATE '1970-01-01')::INT"
# Logs round their propensities.
_SAME_PROPENSITY = 1.02
# A sum of 1/propensity is short once it is this many standard errors, and this share, below its due.
SHORTFALL_ERRORS = 4
SHORTFALL_SHARE = 0.05
# The reason for which a fit leaves out one provider's earlier records.
BEFORE_CHANGE = "before_change"
_BATCH = "CASE WHEN traffic = 'calibration' THEN coalesce(policy_version, '') END"


def _request_units(selection: Selection, reweighted_cells: Collection[str], period: str | None) -> str:
    """In `reweighted_cells` a request also stands for those that the router sent elsewhere."""
    relation, weight = f"(SELECT *, {period or 'NULL'} AS period FROM {selection.relation})", "weight"
    if period and selection.assumes_random:
        # The scored share changes from day to day, so failures are thinned to each period's own.
        relation = f"""(
            SELECT * REPLACE (CASE WHEN {FAILED} THEN _share ELSE 1 END AS weight) FROM {relation} JOIN (
                SELECT provider, provider_version AS _served, period,
                       coalesce(avg((score IS NOT NULL)::INT) FILTER (NOT {FAILED}), 1) AS _share
                FROM {relation} GROUP BY ALL
            ) USING (provider, period) WHERE provider_version IS NOT DISTINCT FROM _served AND score IS NOT NULL
        )"""
    if reweighted_cells:
        cells = ", ".join(map(literal, sorted(reweighted_cells)))
        weight = f"CASE WHEN task_cell IN ({cells}) THEN weight / coalesce(propensity, 1) ELSE weight END"
    worst, best = (
        ("coalesce(score, 0)", "coalesce(score, 1)") if selection.has_unknown else ("score", "score")
    )
    return f"""(
        SELECT * REPLACE ({weight} AS weight), {worst} AS worst, {best} AS best, true AS present
        FROM {relation} WHERE weight > 0
    )"""


def prompt_scores(selection: Selection, period: str | None = None) -> str:
    """One row for each prompt and version, since repeated scores of a prompt are not independent.

    Its scored calls stand for the rest that worked. With none, it is `skipped` if other prompts may.
    """
    mean = f"""(coalesce(sum(coalesce(score, {{0}})) FILTER ({FAILED}), 0) + count_if(NOT {FAILED}) * coalesce(
        sum(weight * coalesce(score, {{0}})) FILTER (NOT {FAILED}) / nullif(sum(weight) FILTER (NOT {FAILED}), 0),
        {{0}})) / count(*)"""
    skipped = f"max(weight) FILTER (NOT {FAILED}) = 0" if selection.skips_unscored else "false"
    is_plain = not (selection.has_unknown or selection.is_weighted)
    return f"""(
        SELECT task_cell, provider, provider_version, prompt_id, {period or "NULL"} AS period,
               {"avg(score)" if is_plain else mean.format(0)} AS worst,
               {"avg(score)" if is_plain else mean.format(1)} AS best,
               bool_and({FAILED}) AS kind, coalesce({skipped}, false) AS skipped,
               greatest(max(weight), 1) AS relative_weight, true AS present, arg_min(_draw, _seq) AS _draw
        FROM {selection.relation}
        GROUP BY 1, 2, 3, 4, 5, CASE WHEN prompt_id IS NULL THEN _seq END
    )"""


def with_prompt_weights(selection: Selection, prompts: str, keys: str) -> str:
    """Adds `weight`. Scored prompts stand for skipped ones of their `kind`, since failures are always known."""
    if not selection.skips_unscored:
        return f"(SELECT *, 1::DOUBLE AS weight FROM {prompts})"
    scored = "sum(CASE WHEN NOT skipped THEN relative_weight END) OVER alike"
    return f"""(
        SELECT *, coalesce(relative_weight * count(*) OVER alike / {scored}, 1) AS weight FROM {prompts}
        WINDOW alike AS (PARTITION BY {keys}, kind) QUALIFY NOT skipped OR {scored} IS NULL
    )"""


def evidence_units(
    selection: Selection, reweighted_cells: Collection[str] = (), period: str | None = None
) -> str:
    """With `period`, an expression, a prompt is a unit once in each period."""
    if selection.is_suite:
        return with_prompt_weights(
            selection, prompt_scores(selection, period), ", ".join([*PAIR_KEYS, "period"])
        )
    return _request_units(selection, reweighted_cells, period)


def merged_units(
    selection: Selection, reweighted_cells: Collection[str] = (), period: str | None = None
) -> str:
    """As `evidence_units`, but a row stands for `copies` units whose scores share a bin.

    Only requests with known scores and equal weights are merged. Their period is the day by default, so
    that one scan serves both an average and a search for changes.
    """
    if selection.is_suite or selection.is_weighted or selection.has_unknown or reweighted_cells:
        return f"(SELECT *, 1 AS copies FROM {evidence_units(selection, reweighted_cells, period)})"
    table = selection.records.table(f"""
        SELECT task_cell, provider, provider_version, {period or DAY} AS period,
               floor(score * {len(SCORE_EDGES) - 1}) AS bin, count(*) AS copies, sum(score) AS total
        FROM {selection.relation} GROUP BY ALL
    """)
    return f"(SELECT *, total / copies AS worst, worst AS best, 1::DOUBLE AS weight, true AS present FROM {table})"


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
    if selection.is_suite or not any(stratum.with_propensity for stratum in selection.strata):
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
