"""A baseline whose own scores moved: then only its records from the candidate's period are a fair comparison."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Notes, Verdict
from gvss_cli.core.times import from_micros, iso
from gvss_cli.routing.gate.results import Comparison
from gvss_cli.routing.gate.verdict import WOBBLE
from gvss_cli.store.selection.select import Selection
from gvss_cli.store.selection.survey import action_sql

# In standard errors. A doubtful shift can only withhold a verdict; one beyond doubt can change it.
_DOUBTFUL, _BEYOND_DOUBT = 3, 5


class _Shift(NamedTuple):
    standard_errors: float = 0.0
    other_records: int = 0


def in_same_period(
    found: Comparison,
    selection: Selection,
    pair: tuple[Versioned, Versioned],
    compare: Callable[[Selection], Comparison],
    notes: Notes,
) -> Comparison:
    baseline, candidate = pair
    (first, last), (old_first, old_last) = (
        selection.order.span(selection.strata_of(action)) for action in (candidate, baseline)
    )
    if (
        found.paired
        or selection.is_suite
        or not selection.order.by_time
        or old_last < first
        or old_first > last
    ):
        return found
    during = f"{selection.order.sql} BETWEEN {first} AND {last}"
    shift = _shift(selection, baseline, during, WOBBLE * found.margin / selection.reward.scale)
    if shift.standard_errors < _DOUBTFUL:
        return found
    fair = compare(
        replace(selection, relation=f"(FROM {selection.relation} WHERE {action_sql(candidate)} OR {during})")
    )
    began = iso(from_micros(first))
    if shift.standard_errors >= _BEYOND_DOUBT:
        notes.exclude("other_period", shift.other_records)
        notes.warn(
            "baseline_moved",
            f"{baseline} itself scored differently while {candidate} ran (from {began[:10]}), so only its "
            "records from that period are compared.",
        )
        return fair
    if found.verdict in (fair.verdict, Verdict.INCONCLUSIVE):
        return found
    return replace(
        found,
        verdict=Verdict.INCONCLUSIVE,
        reason=f"cannot be judged yet, since {baseline}'s own scores may have moved while it ran",
        next_step=f"Compare the period in which both ran, with --since {began}.",
    )


def _shift(selection: Selection, baseline: Versioned, during: str, least: float) -> _Shift:
    """The clearest difference of more than `least` between the periods, in all cells together or in one."""
    rows = selection.records.rows(f"""
        SELECT sum(n) FILTER (NOT during), sum(square) / sum(total) - (sum(scores) / sum(total)) ^ 2,
               sum(CASE WHEN during THEN scores ELSE -scores END / total), sum(spread / total ^ 2), count(*)
        FROM (
            SELECT task_cell, {during} AS during, count(*) AS n, sum(weight) AS total, sum(weight * weight) AS spread,
                   sum(weight * score) AS scores, sum(weight * score * score) AS square
            FROM {selection.relation} WHERE {action_sql(baseline)} AND score IS NOT NULL AND weight > 0 GROUP BY ALL
        ) GROUP BY task_cell
    """)
    both = [row[1:4] for row in rows if row[4] == 2]
    if not both:
        return _Shift()
    variance, change, inverse_n = np.array(both).T
    # The last term keeps a few nearly constant scores from seeming exact.
    errors = np.maximum(variance, 0) * inverse_n + inverse_n**2 / 4
    shares = (1 / inverse_n) / (1 / inverse_n).sum()
    changes, errors = np.append(change, shares @ change), np.append(errors, shares**2 @ errors)
    # One of many cells stands out by chance more easily than their mean does.
    allowance = np.append(np.full(len(both), float(len(both) > 1)), 0)
    clearness = np.where(abs(changes) > least, abs(changes) / np.sqrt(errors) - allowance, 0)
    return _Shift(float(clearness.max()), sum(row[0] or 0 for row in rows))
