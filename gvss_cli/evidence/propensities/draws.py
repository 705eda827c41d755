"""The check of a selection's propensities, for the commands that hold no finer sums of their own."""

from dataclasses import replace

import numpy as np

from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Notes
from gvss_cli.evidence.confounding import BEFORE_CHANGE, pair_summary
from gvss_cli.evidence.propensities.offers import chances, offered
from gvss_cli.evidence.selection.by_field import is_cut_after_choice
from gvss_cli.evidence.selection.reward import FAILED
from gvss_cli.evidence.selection.select import Selection, select
from gvss_cli.evidence.unit_shares import with_shares
from gvss_cli.stats.propensities import BINS_PER_DOUBLING, Draws, Refutation, refute

_SMALLEST = 1e-30


def is_testable(selection: Selection) -> bool:
    """False where the selection itself, and not the router, upsets the count of each choice."""
    survey = selection.survey
    return not (survey.filters.pool_versions or survey.only != "true" or is_cut_after_choice(survey))


def refutation(selection: Selection, alpha: float) -> Refutation | None:
    """What `audit` finds in these records, in their own cells and before a fit left any of them out.

    The selection must not be narrowed to some of the versions.
    """
    if selection.is_suite or not selection.has_propensities or not is_testable(selection):
        return None
    survey = selection.survey
    if survey.cell != "task_cell" or BEFORE_CHANGE in survey.leaving_out:
        reasons = {reason: sql for reason, sql in survey.leaving_out.items() if reason != BEFORE_CHANGE}
        selection = select(replace(survey, cell="task_cell", leaving_out=reasons).taken(), Notes())
    return refute(draws_of(selection), alpha)


def draws_of(selection: Selection) -> Draws:
    records, table = selection.records, _binned(selection)
    cells = [cell for (cell,) in records.rows(f"SELECT DISTINCT task_cell FROM {table} ORDER BY ALL")]
    actions = records.rows(f"SELECT DISTINCT provider, provider_version FROM {table} ORDER BY ALL")
    columns = records.arrays(f"""
        SELECT dense_rank() OVER (ORDER BY task_cell) - 1 AS cell,
               dense_rank() OVER (ORDER BY provider, provider_version) - 1 AS action,
               draws::DOUBLE AS n, coalesce(reach, 0) AS inverse, unplaced::DOUBLE AS unplaced
        FROM {table}
    """)
    is_listed = records.has("routing", "probabilities")
    found = chances(records, with_shares(selection), weight="_share") if is_listed else []
    return Draws(
        cells,
        [str(Versioned(*action)) for action in actions],
        offered=offered(found, cells),
        **{name: np.asarray(values) for name, values in columns.items()},
    )


def _binned(selection: Selection) -> str:
    """Where each router gave a pair one propensity, the summary that these commands have already will do."""
    summary = pair_summary(selection)
    mixed = f"with_propensity < records OR low < {_SMALLEST} OR {_bin('low')} <> {_bin('high')}"
    if not selection.records.rows(f"SELECT 1 FROM {summary} WHERE {mixed} LIMIT 1"):
        return f"(SELECT *, 0 AS unplaced FROM {summary})"
    return selection.records.table(f"""
        SELECT task_cell, provider, provider_version, {_bin("propensity")} AS bin,
               sum(_share * (propensity IS NOT NULL)::INT) AS draws,
               sum(_share / greatest(propensity, {_SMALLEST})) FILTER (propensity IS NOT NULL) AS reach,
               sum(_share * (propensity IS NULL AND {FAILED})::INT) AS unplaced
        FROM {with_shares(selection)} GROUP BY ALL
    """)


def _bin(propensity: str) -> str:
    return f"floor({BINS_PER_DOUBLING} * log2({propensity}))"
