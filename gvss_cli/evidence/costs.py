"""A version's cost and latency on all of a cell's requests, whichever of them the router sent it."""

from typing import NamedTuple

from gvss_cli.core.names import Versioned
from gvss_cli.evidence.confounding import confounded_cells
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.units import reweighted_sql
from gvss_cli.store.sql_text import literal


class Costs(NamedTuple):
    """Counts of the calls that logged each measure, and means over those."""

    priced: int
    cost: float | None
    timed: int
    latency: float | None
    late_share: float | None


def pair_costs(selection: Selection, late_after: float | None = None) -> dict[tuple[str, Versioned], Costs]:
    reach = reweighted_sql("1", confounded_cells(selection))
    rows = selection.records.rows_once(f"""
        SELECT task_cell, provider, provider_version, count(cost), weighted_avg(cost, {reach}),
               count(latency), weighted_avg(latency, {reach}),
               weighted_avg((latency > {literal(late_after)})::INT, {reach})
        FROM {selection.relation} GROUP BY ALL
    """)
    return {(cell, Versioned(provider, version)): Costs(*rest) for cell, provider, version, *rest in rows}
