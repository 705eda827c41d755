"""The queries behind the limits on a candidate's cost, latency and failure rate."""

from collections.abc import Collection
from dataclasses import replace

from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Notes
from gvss_cli.evidence.conditions import of_version
from gvss_cli.evidence.selection.reward import FAILED, Reward
from gvss_cli.evidence.selection.select import Selection, select
from gvss_cli.evidence.tally import Tally, tally
from gvss_cli.evidence.units import evidence_units
from gvss_cli.store.sql_text import literal

FAILURE_RATE = Reward("failure_rate", f"({FAILED}::INT)", from_evaluator=False)


def cost_share(dearest: float) -> Reward:
    """A failed call that logged no cost was not billed."""
    share = f"(CASE WHEN cost IS NOT NULL THEN least(cost / {literal(dearest)}, 1) WHEN {FAILED} THEN 0 END)"
    return Reward("cost", share, from_evaluator=False, scale=dearest)


def slow_share(seconds: float) -> Reward:
    slow = f"coalesce((latency > {literal(seconds)})::INT, CASE WHEN {FAILED} THEN 1 END)"
    return Reward("latency", slow, from_evaluator=False)


def dearest_call(selection: Selection, action: Versioned) -> float:
    query = f"SELECT coalesce(max(cost), 0) FROM {selection.relation} WHERE {of_version(action)}"
    return float(selection.records.rows(query)[0][0])


def scores_of(selection: Selection, action: Versioned, reweighted_cells: Collection[str]) -> Tally:
    """By cell; with a unit, which can be in several, in one."""
    own = selection.where(of_version(action))
    if selection.unit:
        own = replace(own, relation=f"(SELECT * REPLACE ('all' AS task_cell) FROM {own.relation})")
    return tally(
        selection.records, evidence_units(own, () if selection.unit else reweighted_cells), ["task_cell"]
    )


def measured_by(
    measure: Reward, selection: Selection, action: Versioned, reweighted_cells: Collection[str]
) -> Tally:
    # One cell, so that a unit counts once; and the comparison's unit, which one version alone cannot show.
    unit, cell = (selection.unit.name, "'all'") if selection.unit else ("request", selection.survey.cell)
    # People rate a sample, but a blank cost is unknown. Live calls count whatever put them in a cell.
    scoring = replace(selection.survey.scoring, is_sample=False)
    survey = replace(selection.survey, scoring=scoring, reward=measure, cell=cell, unit=unit).taken()
    own = select(survey, Notes(), [action], any_encoder=not selection.is_suite)
    return scores_of(own, action, reweighted_cells)
