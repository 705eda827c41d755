"""What limits measure: cost, latency and failures."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from gvss_cli.core.names import Versioned
from gvss_cli.evidence.conditions import EVERY_RECORD, dated_from, of_version
from gvss_cli.evidence.confounding import confounded_cells
from gvss_cli.evidence.selection.reward import FAILED, Reward
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.tally import Tally, tally
from gvss_cli.evidence.units import evidence_units, reweighted_sql
from gvss_cli.store.sql_text import literal

FAILURE_RATE = Reward("failure_rate", f"({FAILED}::INT)", from_evaluator=False)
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
    """Each cell and version's costs, reweighted to stand for all of the cell's requests.

    `since` may give a time before which a version's `cost` or `latency` does not count.
    """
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


def cost_share(dearest: float) -> Reward:
    """A failed call that logged no cost was not billed."""
    share = f"(CASE WHEN cost IS NOT NULL THEN least(cost / {literal(dearest)}, 1) WHEN {FAILED} THEN 0 END)"
    return Reward("cost", share, from_evaluator=False, scale=dearest)


def slow_share(seconds: float) -> Reward:
    slow = f"coalesce((latency > {literal(seconds)})::INT, CASE WHEN {FAILED} THEN 1 END)"
    return Reward("latency", slow, from_evaluator=False)


def dearest_call(selection: Selection) -> float:
    return float(selection.records.rows(f"SELECT coalesce(max(cost), 0) FROM {selection.relation}")[0][0])


def measured_by(measure: Reward, selection: Selection, *, known_only: bool = False) -> Selection:
    """The same calls, with what a limit measures as their score. Every call counts, scored or not."""
    relation = (
        f"(SELECT * REPLACE ({measure.sql}::DOUBLE AS score, 1::DOUBLE AS weight) FROM {selection.relation})"
    )
    return replace(
        selection,
        survey=replace(selection.survey, reward=measure),
        relation=f"(FROM {relation} WHERE score IS NOT NULL)" if known_only else relation,
        is_weighted=False,
        skips_unscored=False,
        has_unknown=not known_only,
    )


def scores_of(selection: Selection, action: Versioned, reweighted_cells: Collection[str]) -> Tally:
    """A version's scores by cell. Under a unit all cells are taken as one, since a unit can be in several."""
    own = selection.where(of_version(action))
    if selection.unit:
        own = replace(own, relation=f"(SELECT * REPLACE ('all' AS task_cell) FROM {own.relation})")
        reweighted_cells = ()
    return tally(selection.records, evidence_units(own, reweighted_cells), ["task_cell"])
