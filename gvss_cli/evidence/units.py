"""The units of evidence, as SQL for `tally`: requests, a suite's prompts, or the groups of `--unit`."""

from collections.abc import Collection, Sequence

from gvss_cli.evidence.selection.reward import FAILED
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.stats.histogram import SCORE_EDGES
from gvss_cli.store.sql_text import literal

PAIR_KEYS = ("task_cell", "provider", "provider_version")
DAY = "(time::DATE - DATE '1970-01-01')::INT"


def reweighted_sql(weight: str, cells: Collection[str]) -> str:
    """In these cells a request also stands for those that the router sent elsewhere."""
    if not cells:
        return weight
    names = ", ".join(map(literal, sorted(cells)))
    return f"CASE WHEN task_cell IN ({names}) THEN {weight} / coalesce(propensity, 1) ELSE {weight} END"


def _request_units(selection: Selection, reweighted_cells: Collection[str], period: str | None) -> str:
    relation = f"(SELECT *, {period or 'NULL'} AS period FROM {selection.relation})"
    weight = reweighted_sql("weight", reweighted_cells)
    if period and selection.assumes_random:
        # The scored share changes from day to day, so a failure is weighted by its own period's share.
        relation = f"""(
            SELECT * REPLACE (CASE WHEN {FAILED} THEN _share ELSE 1 END AS weight) FROM {relation} JOIN (
                SELECT provider, provider_version AS _served, period,
                       coalesce(count(CASE WHEN NOT {FAILED} THEN score END)
                                / nullif(count(*) - count(failure_status), 0), 1) AS _share
                FROM {relation} GROUP BY ALL
            ) USING (provider, period) WHERE provider_version IS NOT DISTINCT FROM _served AND score IS NOT NULL
        )"""
    worst = "coalesce(score, 0)" if selection.has_unknown else "score"
    best = "coalesce(score, 1)" if selection.has_unknown else "score"
    return f"""(
        SELECT * REPLACE ({weight} AS weight), {worst} AS worst, {best} AS best, true AS present
        FROM {relation} WHERE {"true" if selection.unit else "weight > 0"}
    )"""


def _grouped(parts: str, unit: str, also: Sequence[str]) -> str:
    """One row for each unit in each cell, version and period. Its weight is the mean of its parts'."""
    means = ", ".join(
        f"sum(part.weight * part.{end}) / sum(part.weight) AS {end}" for end in ("worst", "best", *also)
    )
    return f"""(
        SELECT task_cell, provider, provider_version, period, {unit} AS _unit, {means},
               avg(part.weight) AS weight, count(*) AS parts, true AS present, min(_draw) AS _draw
        FROM {parts} part GROUP BY 1, 2, 3, 4, 5 HAVING sum(part.weight) > 0
    )"""


def prompt_scores(selection: Selection, period: str | None = None, also: Sequence[str] = ()) -> str:
    """One row for each prompt and version, since repeated scores of a prompt are not independent.

    A prompt's scored calls stand for its other calls that worked. If it has none, and scores are taken to be a random
    sample, it is marked `skipped`. The columns in `also` are averaged.
    """
    mean = f"""(coalesce(sum(coalesce(score, {{0}})) FILTER ({FAILED}), 0) + count_if(NOT {FAILED}) * coalesce(
        sum(weight * coalesce(score, {{0}})) FILTER (NOT {FAILED}) / nullif(sum(weight) FILTER (NOT {FAILED}), 0),
        {{0}})) / count(*)"""
    skipped = f"max(weight) FILTER (NOT {FAILED}) = 0" if selection.skips_unscored else "false"
    is_plain = not (selection.has_unknown or selection.is_weighted)
    more = [f"avg({name}) AS {name}, " for name in also]
    more += [f"min({selection.unit.sql}) AS _unit, "] if selection.unit else []
    by_unit = selection.unit.sql if selection.unit and selection.unit.splits_prompts else ""
    return f"""(
        SELECT task_cell, provider, provider_version, prompt_id, {period or "NULL"} AS period, {"".join(more)}
               {"avg(score)" if is_plain else mean.format(0)} AS worst,
               {"avg(score)" if is_plain else mean.format(1)} AS best,
               bool_and({FAILED}) AS kind, coalesce({skipped}, false) AS skipped,
               greatest(max(weight), 1) AS relative_weight, true AS present, arg_min(_draw, _seq) AS _draw
        FROM {selection.relation}
        GROUP BY 1, 2, 3, 4, 5, CASE WHEN prompt_id IS NULL THEN _seq END, {by_unit}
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
    selection: Selection,
    reweighted_cells: Collection[str] = (),
    period: str | None = None,
    also: Sequence[str] = (),
) -> str:
    """With `period`, an expression, a prompt or a group is a unit once in each period.

    A group is also a unit in each of its cells, so rows of several cells or periods are not independent.
    """
    if selection.is_suite:
        keys = ", ".join([*PAIR_KEYS, "period"])
        prompts = with_prompt_weights(selection, prompt_scores(selection, period, also), keys)
        return _grouped(prompts, "_unit", also) if selection.unit else prompts
    requests = _request_units(selection, reweighted_cells, period)
    return _grouped(requests, selection.unit.sql, also) if selection.unit else requests


def merged_units(
    selection: Selection, reweighted_cells: Collection[str] = (), period: str | None = None
) -> str:
    """As `evidence_units`, but a row stands for `copies` units whose scores share a bin.

    Only requests with known scores and equal weights are merged. With no `period`, rows may still be split by
    one, so that one scan serves both an average and a search for changes.
    """
    is_plain = not (selection.is_suite or selection.unit or selection.is_weighted or selection.has_unknown)
    if reweighted_cells or not is_plain:
        return f"(SELECT *, 1 AS copies FROM {evidence_units(selection, reweighted_cells, period)})"
    records = selection.records
    query = f"""
        SELECT task_cell, provider, provider_version, {period or DAY} AS period,
               floor(score * {len(SCORE_EDGES) - 1}) AS bin, count(*) AS copies, sum(score) AS total
        FROM {selection.relation} GROUP BY ALL
    """
    earliest = records.once(("merged", selection.relation), lambda: records.table(query))
    table = records.table(query) if period else earliest
    return f"(SELECT *, total / copies AS worst, worst AS best, 1::DOUBLE AS weight, true AS present FROM {table})"
