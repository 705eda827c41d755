"""A version's cost and latency on all of a cell's requests, whichever of them the router sent it."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from gvss_cli.core.names import Versioned
from gvss_cli.evidence.conditions import EVERY_RECORD, dated_from, of_version
from gvss_cli.evidence.confounding import confounded_cells
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.units import reweighted_sql
from gvss_cli.store.sql_text import literal

_MEASURES = ("cost", "latency")


class Costs(NamedTuple):
    """Counts of the calls that logged each measure, and means over those."""

    priced: int
    cost: float | None
    timed: int
    latency: float | None
    late_share: float | None


def pair_costs(
    selection: Selection,
    late_after: float | None = None,
    since: Mapping[tuple[str, Versioned], datetime] | None = None,
) -> dict[tuple[str, Versioned], Costs]:
    """`since` gives the time from which a version's `cost` or `latency` counts, where not all of it does."""
    reach, counts = reweighted_sql("1", confounded_cells(selection)), dict.fromkeys(_MEASURES, EVERY_RECORD)
    for (column, action), time in (since or {}).items():
        counts[column] &= ~of_version(action) | dated_from(time)
    current = ", ".join(f"CASE WHEN {counts[column]} THEN {column} END AS {column}" for column in _MEASURES)
    rows = selection.records.rows_once(f"""
        SELECT task_cell, provider, provider_version, count(cost), weighted_avg(cost, {reach}),
               count(latency), weighted_avg(latency, {reach}),
               weighted_avg((latency > {literal(late_after)})::INT, {reach})
        FROM (SELECT * REPLACE ({current}) FROM {selection.relation}) GROUP BY ALL
    """)
    return {(cell, Versioned(provider, version)): Costs(*rest) for cell, provider, version, *rest in rows}


def scored_against_limit(selection: Selection, column: str, limit: float) -> Selection:
    """The calls that logged a `cost` or `latency`, with what the limit asks about as their score."""
    score = f"({column} > {literal(limit)})::DOUBLE"
    if column == "cost" and limit:
        # The cap is on the mean. Dividing by twice the cap puts it in the middle of a score's range.
        score = f"least(cost / {literal(2 * limit)}, 1)"
    return replace(
        selection,
        relation=f"""(
            SELECT * REPLACE ({score} AS score, 1.0::DOUBLE AS weight) FROM {selection.relation}
            WHERE {column} IS NOT NULL
        )""",
        is_weighted=False,
        skips_unscored=False,
        has_unknown=False,
    )
