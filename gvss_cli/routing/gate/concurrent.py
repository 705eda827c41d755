"""When the baseline's own scores move over time, the versions must be compared over the same times."""

from dataclasses import replace

import numpy as np

from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Confidence
from gvss_cli.core.results import Notes, Verdict
from gvss_cli.routing.gate.compare import Rules, compare
from gvss_cli.routing.gate.results import Comparison
from gvss_cli.routing.gate.verdict import WOBBLE
from gvss_cli.stats.histogram import Floats, ratio
from gvss_cli.store.selection.select import Selection
from gvss_cli.store.selection.survey import action_sql

_PERIODS = 16
# In standard errors. A doubtful shift can only withhold a verdict; one beyond doubt can change it.
_DOUBTFUL, _BEYOND_DOUBT = 3, 5
_LOTS = 2**20


def compare_over_same_times(
    selection: Selection,
    pair: tuple[Versioned, Versioned],
    rules: Rules,
    confidence: Confidence,
    notes: Notes,
) -> Comparison:
    found_notes, fair_notes = Notes(), Notes()
    found = compare(selection, *pair, rules, confidence, found_notes)
    clearness, balanced = _evened_out(selection, pair, rules.margin) if found.mix else (0, None)
    if found.mix is None or balanced is None:
        notes.absorb(found_notes)
        return found

    # The mix stays, so that a cell which the candidate never saw still counts against it.
    # Matched in time order, the rarer version's records would meet the other's from another period.
    fair_rules = replace(rules, mix=found.mix.shares, shuffle=True)
    fair = compare(balanced, *pair, fair_rules, confidence, fair_notes)
    notes.absorb(fair_notes if clearness >= _BEYOND_DOUBT else found_notes)
    if clearness >= _BEYOND_DOUBT:
        notes.exclude("other_period", _units(found) - _units(fair))
        notes.warn(
            "baseline_moved",
            f"{pair[0]}'s own scores moved over time, so it is compared with {pair[1]} only while both ran, "
            "at a steady share of the traffic.",
        )
        return replace(fair, mix=fair.mix and replace(fair.mix, source=found.mix.source))
    if found.verdict in (fair.verdict, Verdict.INCONCLUSIVE):
        return found
    return replace(
        found,
        verdict=Verdict.INCONCLUSIVE,
        reason=f"cannot be judged yet, since {pair[0]}'s own scores may have moved over time",
        next_step="Keep both versions running; or compare a period with a steady share of each, using --since.",
    )


def _evened_out(
    selection: Selection, pair: tuple[Versioned, Versioned], margin: float
) -> tuple[float, Selection | None]:
    """How clearly the baseline moved and, if it may have, the records on which a comparison is fair."""
    baseline, candidate = pair
    (first, last), (old_first, old_last) = (
        selection.order.span(selection.strata_of(action)) for action in (candidate, baseline)
    )
    if selection.is_suite or not selection.order.by_time or old_last < first or old_first > last:
        return 0, None
    # Period 0 is all the time outside the candidate's.
    time, length = selection.order.sql, (last - first) // _PERIODS + 1
    period = f"CASE WHEN {time} BETWEEN {first} AND {last} THEN 1 + ({time} - {first}) // {length} ELSE 0 END"
    sums = selection.records.table(f"""
        SELECT task_cell AS _cell, {period} AS _period, count_if({action_sql(candidate)}) AS new, count(*) - new AS old,
               sum(own) AS total, sum(own * own) AS spread,
               sum(own * score) AS scores, sum(own * score * score) AS square
        FROM (
            SELECT *, CASE WHEN score IS NOT NULL AND {action_sql(baseline)} THEN weight END AS own
            FROM {selection.relation} WHERE weight > 0
        ) GROUP BY 1, 2
    """)
    clearness = _shift(selection, sums, WOBBLE * margin / selection.reward.scale)
    if clearness < _DOUBTFUL:
        return clearness, None
    return clearness, replace(selection, relation=_balanced(selection, sums, period, candidate))


def _shift(selection: Selection, sums: str, least: float) -> float:
    """The baseline's mean at the times when both ran, against its whole mean, in standard errors.

    It is the clearest difference of more than `least`, in all cells together or in one.
    """
    rows = selection.records.rows(f"""
        SELECT sum(square) / sum(total) - (sum(scores) / sum(total)) ^ 2, sum(tilt * scores / total),
               sum(tilt ^ 2 * spread / total ^ 2), sum(shared)
        FROM (
            SELECT *, new * old / (new + old) AS shared,
                   shared / sum(shared) OVER cell - total / sum(total) OVER cell AS tilt
            FROM {sums} WHERE total > 0 WINDOW cell AS (PARTITION BY _cell)
        ) GROUP BY _cell HAVING sum(shared) > 0
    """)
    if not rows:
        return 0.0
    variance, change, inverse_n, shared = np.array(rows, dtype=float).T
    # The last term keeps a few nearly constant scores from seeming exact.
    errors, shares = np.maximum(variance, 0) * inverse_n + inverse_n**2 / 4, shared / shared.sum()
    changes: Floats = abs(np.append(change, shares @ change))
    clearness = ratio(changes, np.sqrt(np.append(errors, shares**2 @ errors)))
    # One of many cells stands out by chance more easily than their mean does.
    clearness[:-1] -= len(rows) > 1
    return float(clearness[changes > least].max(initial=0))


def _balanced(selection: Selection, sums: str, period: str, candidate: Versioned) -> str:
    """The records thinned by lot, so that in each cell the versions keep one ratio: the most informative."""
    kept = selection.records.table(f"""
        WITH both_ran AS (FROM {sums} WHERE new > 0 AND old > 0), best AS (
            SELECT _cell, arg_max(ratio, (information, ratio)) AS ratio FROM (
                SELECT _cell, ratio, sum(least(new, old / ratio)) * ratio / (1 + ratio) AS information
                FROM both_ran JOIN (SELECT DISTINCT _cell, old / new AS ratio FROM both_ran) USING (_cell)
                GROUP BY _cell, ratio
            ) GROUP BY _cell
        )
        SELECT _cell AS _kept_cell, _period, old / ratio / new AS _new_share, new * ratio / old AS _old_share
        FROM both_ran JOIN best USING (_cell)
    """)
    share = f"CASE WHEN {action_sql(candidate)} THEN _new_share ELSE _old_share END"
    return f"""(
        SELECT * FROM {selection.relation} JOIN {kept} ON task_cell = _kept_cell AND {period} = _period
        WHERE (_draw >> 32) % {_LOTS} < {_LOTS} * {share}
    )"""


def _units(comparison: Comparison) -> int:
    return comparison.overall.n_baseline + comparison.overall.n_candidate
