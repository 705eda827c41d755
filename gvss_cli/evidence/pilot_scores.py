"""A pilot suite's prompts whose scores are known, each counted once, or once for each unit."""

from gvss_cli.core.names import Versioned
from gvss_cli.evidence.conditions import of_version
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.tally import Tally, tally
from gvss_cli.evidence.units import prompt_scores
from gvss_cli.stats.histogram import PAIR_EDGES


def shared_prompts(selection: Selection, first: Versioned, last: Versioned) -> Tally:
    """One row, of (first - last + 1) / 2, with the first's score as `baseline`. No row if they share none."""
    pairs = f"""(
        SELECT 0 AS everything, avg(a.worst - b.worst + 1) / 2 AS worst, avg(a.worst - b.worst + 1) / 2 AS best,
               avg(a.worst) AS baseline, 1::DOUBLE AS weight, true AS present
        FROM {_scored(selection, first)} a JOIN {_scored(selection, last)} b USING (task_cell, prompt_id)
        GROUP BY {"a._unit" if selection.unit else "task_cell, prompt_id"}
    )"""
    return tally(selection.records, pairs, ["everything"], PAIR_EDGES, ["baseline"])


def own_prompts(selection: Selection, action: Versioned) -> Tally:
    """A row for each cell, or one for all units."""
    units = _scored(selection, action)
    if selection.unit:
        units = f"""(SELECT '' AS task_cell, avg(worst) AS worst, avg(best) AS best, true AS present
                     FROM {units} GROUP BY _unit)"""
    return tally(selection.records, f"(SELECT *, 1::DOUBLE AS weight FROM {units})", ["task_cell"])


def _scored(selection: Selection, action: Versioned) -> str:
    return f"(FROM {prompt_scores(selection)} WHERE worst = best AND {of_version(action)})"
