"""What an average over the settled records hides: a loss in the youngest ones, or a baseline that was not itself."""

from collections.abc import Iterator
from math import sqrt

import numpy as np

from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Cause
from gvss_cli.evidence.gate.doubts import Doubt
from gvss_cli.evidence.gate.table import Stretch
from gvss_cli.evidence.selection.instruments import evaluator_sql
from gvss_cli.evidence.selection.reward import FAILED
from gvss_cli.evidence.selection.select import Selection, traffic_sql
from gvss_cli.evidence.selection.survey import DAY_MICROS, action_sql

_ERRORS = 3
# A baseline that fell more recently than this may only be having an outage.
_SHORT_DIP, _USUAL_DAYS = 3 * DAY_MICROS, 28 * DAY_MICROS


def young_loss(selection: Selection, action: Versioned) -> float:
    """The least by which a version scores lower in the requests that the default of --settle left out.

    A failure is known at once. A score is set against the older requests' that took as long to come.
    """
    survey = selection.survey
    if not survey.scoring.is_settle_default or selection.is_suite:
        return 0.0
    judged = evaluator_sql([selection.evaluator]) if selection.evaluator else "true"
    calls = survey.records.table(f"""
        SELECT provider, provider_version, _left_out IS NOT NULL AS is_young, {FAILED} AS has_failed, task_cell,
               floor(log2(greatest(epoch(scored - time), 60))) AS delay, count(*) AS n, count(own) AS known,
               avg(own) AS mean, var_pop(own) AS spread
        FROM (SELECT *, CASE WHEN {judged} AND NOT {FAILED} THEN score END AS own FROM {survey.relation})
        LEFT JOIN (SELECT routing_id AS id, max(time) AS scored FROM outcome GROUP BY 1) USING (id)
        WHERE coalesce(_left_out = 'unsettled', true) AND {traffic_sql(selection.traffic)} GROUP BY ALL
    """)
    own = f"(FROM {calls} WHERE {action_sql(action)} OR {action_sql(Versioned(action.name))} AND has_failed)"
    ((young, old, young_failed, old_failed, level, lost, variance),) = survey.records.rows_once(f"""
        SELECT sum(n * is_young::INT), sum(n * (NOT is_young)::INT), sum(n * (is_young AND has_failed)::INT),
               sum(n * (NOT is_young AND has_failed)::INT), weighted_avg(mean, known * (NOT is_young)::INT),
               any_value(lost), any_value(variance)
        FROM {own}, (
            SELECT weighted_avg(old.mean - new.mean, new.known) AS lost,
                   sum(old.spread * new.known * (1 + new.known / old.known)) / sum(new.known) ^ 2 AS variance
            FROM {own} new JOIN {own} old USING (task_cell, delay)
            WHERE new.is_young AND NOT old.is_young AND new.known * old.known > 0
        )
    """)
    if not (young and old):
        return 0.0
    level = float(np.nan_to_num(level or 1.0, nan=1.0))
    variance = (variance or 0) + level**2 * (young_failed + old_failed) / (young + old) * (
        1 / young + 1 / old
    )
    loss = level * (young_failed / young - old_failed / old) + (lost or 0) * (1 - young_failed / young)
    return float(max(loss - _ERRORS * sqrt(variance), 0.0))


def low_baseline(selection: Selection, baseline: Versioned, used: Stretch | None) -> Iterator[Doubt]:
    """A baseline is too low if its usual day, or a suite's latest run, is clearly above the records that are used.

    `used` is a cut-over's stretch of the baseline, and None for a suite.
    """
    first, last = selection.order.span(selection.strata_of(baseline))
    start, end = used or (first, last)
    if (
        not selection.order.by_time
        or end - first < DAY_MICROS / 2
        or (used and (start == first or end - start > _SHORT_DIP))
    ):
        return
    alike, since = ("task_cell", end - _USUAL_DAYS) if used else ("task_cell, prompt_id", first)
    # A suite may be run twice a day.
    day = DAY_MICROS if used else DAY_MICROS // 2
    n, mean, spread, in_use, used_sum = selection.records.arrays(f"""
        SELECT count(*), avg(above), var_pop(above), sum(is_used)::DOUBLE, sum(above * is_used) FROM (
            SELECT ({end} - epoch_us(time)) // {day} AS age, (epoch_us(time) >= {start})::INT AS is_used,
                   score - avg(score) OVER (PARTITION BY {alike}) AS above
            FROM {selection.relation}
            WHERE {action_sql(baseline)} AND score IS NOT NULL AND epoch_us(time) BETWEEN {since} AND {end}
        ) GROUP BY age ORDER BY age DESC
    """).values()
    if not in_use.sum():
        return
    by_mean = np.argsort(mean)
    usual = by_mean[np.searchsorted(np.cumsum(n[by_mean]), n.sum() / 2)]
    days = [usual] if used else [usual, -1]
    gaps, errors = (
        mean[days] - used_sum.sum() / in_use.sum(),
        np.sqrt(n @ spread / n.sum() * (1 / n[days] + 1 / in_use.sum())),
    )
    if gap := float((gaps * (gaps > _ERRORS * errors)).max()):
        more = selection.reward.difference(gap)
        reason = (
            f"{baseline} scores {more:.2g} higher on its usual or its latest day than in the records used"
        )
        yield Doubt(
            Cause.CHANGED,
            reason,
            "Leave out its bad or outdated runs, with --since or --where, or run both at once.",
            bias=(gap, 0.0),
        )
