"""The query that counts each row's labelled steps by what came before them in their episode."""

from gvss_cli.evidence.conditions import Condition
from gvss_cli.evidence.injections.counts import Injections
from gvss_cli.evidence.injections.rows import OBSERVATION, TRANSITION, Row

ATTEMPT, PREVIOUS_REPORT, PREVIOUS_ACTION = "attempt", "previous_report", "previous_action"
# An attempt comes before any repair, after a repair that left the state as it was, or after one that did not.
FIRST, RETRY, MOVED = "first", "retry", "after_change"

# By row, field, the field's value and category. The value is None where nothing came before.
StepCounts = dict[Row, dict[str, dict[str | None, dict[str, float]]]]

_EPISODE = "coalesce('=' || episode_id, CASE WHEN step IS NOT NULL THEN 'fixture ' || fixture_id END)"


def count_steps(injections: Injections, condition: Condition) -> StepCounts:
    """Every visit to a row counts, and a step that two people labelled counts once."""
    if not (injections.has("episode_id") or injections.has("step")):
        return {}
    columns = "action, _probe, _before, _after, _report"
    records = f"(SELECT {_EPISODE} AS episode, step, time, _seq, {columns} FROM {injections.among(condition).relation})"
    found: StepCounts = {}
    for table, action, state, category, *values, count in injections.records.rows(f"""
        SELECT kind, action, CASE WHEN kind = '{OBSERVATION}' THEN _after ELSE _before END AS state,
               CASE WHEN kind = '{OBSERVATION}' THEN _report WHEN NOT _probe THEN _after END AS category,
               CASE WHEN repaired IS NULL THEN '{FIRST}' WHEN repaired NOT IN ('', _before) THEN '{MOVED}'
                    ELSE '{RETRY}' END,
               previous_report, previous_action, count(*)
        FROM (
            SELECT {columns}, lag(_report) OVER earlier AS previous_report,
                   lag(action) OVER earlier AS previous_action,
                   last_value(CASE WHEN NOT _probe THEN coalesce(_before, '') END IGNORE NULLS) OVER earlier
                       AS repaired
            FROM (
                SELECT * FROM {records} WHERE episode IS NOT NULL
                QUALIFY step IS NULL
                        OR row_number() OVER (PARTITION BY episode, step ORDER BY _after IS NULL, _seq) = 1
            )
            WINDOW earlier AS (
                PARTITION BY episode ORDER BY step, time, _seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
            )
            UNION ALL
            SELECT {columns}, NULL, NULL, NULL FROM {records} WHERE episode IS NULL
        ), (VALUES ('{OBSERVATION}'), ('{TRANSITION}')) kinds(kind)
        WHERE state IS NOT NULL AND category IS NOT NULL GROUP BY ALL ORDER BY ALL
    """):
        by_field = found.setdefault(Row(table, action, state), {})
        for field, value in zip((ATTEMPT, PREVIOUS_REPORT, PREVIOUS_ACTION), values, strict=True):
            counts = by_field.setdefault(field, {}).setdefault(value, {})
            counts[category] = counts.get(category, 0) + count
    return found
