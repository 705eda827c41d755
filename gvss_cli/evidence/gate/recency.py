"""What an average over the settled records hides: a loss in the youngest ones, or a baseline that was not itself."""

from collections.abc import Iterator
from math import sqrt

import numpy as np

from gvss_cli.core.names import Pair, Versioned
from gvss_cli.core.results import Cause
from gvss_cli.core.votes import VOTES
from gvss_cli.evidence.conditions import Condition
from gvss_cli.evidence.gate.doubts import Doubt
from gvss_cli.evidence.gate.table import Stretch
from gvss_cli.evidence.selection.instruments import evaluator_sql
from gvss_cli.evidence.selection.reward import FAILED
from gvss_cli.evidence.selection.select import Selection, traffic_sql
from gvss_cli.evidence.selection.survey import DAY_MICROS, action_sql
from gvss_cli.stats.histogram import ratio
from gvss_cli.store.sql_text import literal

_ERRORS = 3
# A baseline that fell more recently than this may only be having an outage.
_SHORT_DIP, _USUAL_DAYS = 3 * DAY_MICROS, 28 * DAY_MICROS


def young_loss(selection: Selection, action: Versioned) -> float:
    """The least by which a version scores lower in the requests that the default of --settle left out.

    A failure is known at once. Scores are set against those that the older requests had at the same age.
    """
    survey = selection.survey
    if not survey.scoring.is_settle_default or selection.is_suite:
        return 0.0
    judged = evaluator_sql([selection.evaluator]) if selection.evaluator else "true"
    calls = survey.records.table(f"""
        SELECT provider, provider_version, is_young, {FAILED} AS has_failed, count(*) AS n, count(own) AS known,
               coalesce(sum(own), 0) AS total, coalesce(sum(own * own), 0) AS squares,
               if(wait IS NULL, -1, ceil(4 * log2(greatest(epoch(wait), 1)))) AS step
        FROM (
            SELECT *, CASE WHEN {judged} AND NOT {FAILED} THEN score END AS own, _left_out IS NOT NULL AS is_young,
                   if(is_young, greatest(max(time) OVER (), max(scored) OVER ()), scored) - time AS wait
            FROM {survey.relation} LEFT JOIN (SELECT routing_id AS id, max(time) AS scored FROM outcome GROUP BY 1)
            USING (id) WHERE coalesce(_left_out = 'unsettled', true) AND {traffic_sql(selection.traffic)}
        ) GROUP BY ALL
    """)
    is_young, has_failed, step, n, known, total, squares = survey.records.arrays(f"""
        SELECT is_young, has_failed, step, n, known, total, squares FROM {calls}
        WHERE {action_sql(action)} OR {action_sql(Versioned(action.name))} AND has_failed
    """).values()
    young, old = is_young & ~has_failed, ~is_young & ~has_failed
    if is_young.all() or not is_young.any():
        return 0.0
    # Until its outcome comes, a request looks like one that never got any: unscored, or as it was logged.
    never, has_come = old & (step < 0), old & (step >= 0) & (step <= step[young, None])
    waiting = n[old].sum() - has_come @ n
    due_known, due_total = (
        n[young] @ (has_come @ sums + waiting * ratio(sums[never].sum(), n[never].sum()))
        for sums in (known, total)
    )
    level, seen = float(ratio(total[old].sum(), known[old].sum(), 1.0)), known[young].sum()
    lost = float(ratio(due_total, due_known) - ratio(total[young].sum(), seen)) if seen and due_known else 0.0
    calls_of = np.array([n[is_young].sum(), n[~is_young].sum()])
    failed = np.array([n[has_failed & is_young].sum(), n[has_failed & ~is_young].sum()]) / calls_of
    spread = max(float(ratio(squares[old].sum(), known[old].sum())) - level**2, 0.0)
    variance = spread * (ratio(1, seen) + ratio(1, known[old].sum()))
    variance += level**2 * np.average(failed, weights=calls_of) * (1 / calls_of).sum()
    loss = level * (failed[0] - failed[1]) + lost * (1 - failed[0])
    return float(max(loss - _ERRORS * sqrt(variance), 0.0))


def low_baseline(selection: Selection, pair: Pair, used: Stretch | None) -> Iterator[Doubt]:
    """A baseline is too low if its usual day, or a suite's latest run, is clearly above the records that are used.

    `used` is a cut-over's stretch of the baseline, and None for a suite. A day that lifted both versions cancels.
    """
    baseline, is_old = pair[0], action_sql(pair[0])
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
        SELECT count(own), avg(own) - coalesce(avg(above) FILTER (own IS NULL), 0), var_pop(own),
               count(own) FILTER (is_used)::DOUBLE, coalesce(sum(own) FILTER (is_used), 0)
        FROM (
            SELECT ({end} - epoch_us(time)) // {day} AS age, epoch_us(time) >= {start} AS is_used,
                   score - avg(score) OVER (PARTITION BY {is_old}, {alike}) AS above, if({is_old}, above, NULL) AS own
            FROM {selection.relation} WHERE score IS NOT NULL AND epoch_us(time) BETWEEN {since} AND {end + day // 4}
        ) GROUP BY age HAVING count(own) > 0 ORDER BY age DESC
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


def latest_run(selection: Selection, candidate: Versioned) -> tuple[Condition, int | None] | None:
    """Where a suite has several runs of the candidate: what keeps only the last of those, and when that began.

    With no times, each ingest is a run.
    """
    own, is_dated = action_sql(candidate), selection.order.by_time
    first, last = selection.order.span(selection.strata_of(candidate))
    if (
        not selection.is_suite
        or selection.reward.name == VOTES
        or (is_dated and last - first < DAY_MICROS / 2)
    ):
        return None
    if not is_dated and (selection.records.commit or 0) < 2:
        return None
    is_latest = f"epoch_us(time) > {last - DAY_MICROS // 2}" if is_dated else "_commit = max(_commit) OVER ()"
    ((is_rerun, began, commit),) = selection.records.rows(f"""
        SELECT count(DISTINCT prompt_id) FILTER (is_latest) + count(DISTINCT prompt_id) FILTER (NOT is_latest)
               > count(DISTINCT prompt_id), min(epoch_us(time)) FILTER (is_latest), max(_commit)
        FROM (SELECT prompt_id, time, _commit, {is_latest} AS is_latest FROM {selection.relation} WHERE {own})
    """)
    kept = Condition(f"NOT {own} OR {is_latest if is_dated else f'_commit = {commit}'}")
    return (kept, began) if is_rerun else None


def unplaced_loss(selection: Selection, provider: str, later: Condition) -> float:
    """The least by which a provider's later calls fail more often where the selection cannot see it."""
    has_versions = any(action.version for action in selection.actions if action.name == provider)
    is_unseen = f"""{FAILED} AND (provider_version IS NULL AND {has_versions}
                    OR encoder_version IS DISTINCT FROM {literal(selection.encoder_version)})"""
    if selection.survey.filters.pool_versions or not any(s.failed for s in selection.survey.kept):
        return 0.0
    n, failed = selection.records.arrays(f"""
        SELECT count(*), count_if({is_unseen})::DOUBLE FROM {selection.survey.relation}
        WHERE _left_out IS NULL AND {traffic_sql(selection.traffic)} AND provider = {literal(provider)}
        GROUP BY {later} ORDER BY {later}
    """).values()
    if len(n) < 2:
        return 0.0
    return float(np.diff(failed / n)[0] - _ERRORS * sqrt(failed.sum() / n.sum() * (1 / n).sum()))
