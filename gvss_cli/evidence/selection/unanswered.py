"""A router logs its choice, and then what came of the call. Where the second part never came, the call failed."""

from gvss_cli.store.records import Records, Unanswered
from gvss_cli.store.schema import OUTCOME, ROUTING
from gvss_cli.store.sql_text import one_of
from gvss_cli.store.views import stored_view

_SAMPLED_REQUESTS = 200_000
# A call is given this long, and twice as long as nearly all answers have taken.
_PATIENCE_SECONDS, _NEARLY_ALL = 300, 0.99
_USUALLY = 0.9
_HAS_ANSWER = "(cost IS NOT NULL OR latency IS NOT NULL OR failure_status IS NOT NULL)"
_HAS_SCORE = "(reward IS NOT NULL OR accepted IS NOT NULL OR quality_metrics IS NOT NULL)"


def unanswered_calls(records: Records) -> Unanswered | None:
    """Finds the router's choices that never got an answer, which is a cost, a latency or a failure. None if none.

    A missing answer counts as a failure only if the log usually records answers. That needs the provider's scored calls
    to have one, and also some of its unscored calls, or nearly all of another provider's.
    """
    is_timed = records.has(ROUTING, "time") and records.has(OUTCOME, "time")
    if not (is_timed and (records.has(OUTCOME, "cost") or records.has(OUTCOME, "latency"))):
        return None
    requests, every = stored_view(ROUTING), records.count(ROUTING) // _SAMPLED_REQUESTS + 1
    rows = records.rows_once(f"""
        WITH calls AS MATERIALIZED (
            SELECT provider, epoch_us(time) AS sent, answered, {_HAS_ANSWER} OR answered IS NOT NULL AS has_answer,
                   {_HAS_SCORE} OR coalesce(is_scored, false) AS has_score
            FROM {requests} LEFT JOIN (
                SELECT routing_id AS id, min(epoch_us(time)) FILTER ({_HAS_ANSWER}) AS answered,
                       bool_or({_HAS_SCORE}) AS is_scored
                FROM outcome WHERE gvss_hash(routing_id) % {every} = 0 GROUP BY 1
            ) USING (id) WHERE _draw % {every} = 0 AND traffic IS DISTINCT FROM 'suite'
        )
        SELECT provider, min(due), avg(has_answer::INT), coalesce(avg(has_answer::INT) FILTER (has_score), 1),
               avg((has_answer AND NOT has_score)::INT), bool_or(NOT (has_answer OR has_score))
        FROM calls, (
            SELECT max(sent) - 2 * quantile_disc(answered - sent, {_NEARLY_ALL}) - {_PATIENCE_SECONDS * 10**6} AS due
            FROM calls
        ) WHERE sent < due GROUP BY 1
    """)
    is_the_rule = any(answered >= _USUALLY for _, _, answered, *_ in rows)
    silent = [
        provider
        for provider, _, _, when_scored, unscored, has_any in rows
        if has_any and when_scored >= _USUALLY and (is_the_rule or unscored > 1 - _USUALLY)
    ]
    if not silent:
        return None
    condition = f"""({one_of("provider", sorted(silent))} AND traffic <> 'suite' AND id IS NOT NULL
                AND epoch_us(time) < {rows[0][1]} AND NOT {_HAS_ANSWER} AND NOT {_HAS_SCORE})"""
    return Unanswered(sorted(silent), condition)
