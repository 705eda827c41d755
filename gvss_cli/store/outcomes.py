"""SQL that applies outcome records to their requests."""

from collections.abc import Set

from gvss_cli.core.names import Versioned
from gvss_cli.store.sql_text import equals

_FACTS = ("cost", "latency", "failure_status", "human_review")
_SCORER = "routing_id, evaluator, evaluator_version"

# Later means by time where all of a request's outcomes have one, else by ingest.
_REPEATED = """
SELECT *, row_number() OVER (PARTITION BY routing_id ORDER BY moment, _seq) AS turn
FROM (
    SELECT *, CASE WHEN bool_and(time IS NOT NULL) OVER (PARTITION BY routing_id) THEN time END AS moment
    FROM {outcomes} WHERE routing_id IN (FROM repeated_ids)
)"""

_METRICS = f"""
SELECT {_SCORER}, map_from_entries(list((name, value) ORDER BY name)) AS quality_metrics
FROM (
    SELECT {_SCORER}, name, avg(value ORDER BY value) AS value
    FROM (
        SELECT {_SCORER}, rater, score.key AS name, arg_max(score.value, turn) AS value
        FROM (SELECT *, unnest(map_entries(quality_metrics)) AS score FROM repeated) GROUP BY ALL
    ) GROUP BY ALL
) GROUP BY ALL"""

_SCORES = f"""
SELECT {_SCORER}, avg(reward) AS reward, avg(accepted::INTEGER) AS acceptance,
    bool_or(has_metrics) AS has_metrics, max(turn) AS turn
FROM (
    SELECT {_SCORER}, rater, arg_max(reward, turn) AS reward, arg_max(accepted, turn) AS accepted,
        count(quality_metrics) > 0 AS has_metrics, max(turn) AS turn
    FROM repeated WHERE reward IS NOT NULL OR accepted IS NOT NULL OR quality_metrics IS NOT NULL
    GROUP BY ALL
) GROUP BY ALL"""


def with_outcomes_sql(requests: str, outcomes: str, given: Set[str], evaluator: Versioned | None) -> str:
    """The stored requests with their outcomes applied, and `acceptance`: the share of raters who accepted.

    `given` are the columns that some outcome has. `evaluator` is preferred wherever it gave a score.
    """
    rival = _is_rival()
    outcome_wins = "o.reward IS NOT NULL OR r.reward IS NULL"
    if evaluator is not None:
        outcome_wins = f"{_is(evaluator, 'o.')} OR (NOT {_is(evaluator, 'r.')} AND ({outcome_wins}))"

    def score(name: str, merged: str) -> str:
        return f"CASE WHEN NOT ({rival}) THEN {merged} WHEN {outcome_wins} THEN o.{name} ELSE r.{name} END"

    changed = {name: f"coalesce(o.{name}, r.{name})" for name in _FACTS if name in given}
    if "failure_status" in given:
        changed["failure_status"] = f"nullif({changed['failure_status']}, 'ok')"
    for name in ("reward", "evaluator", "evaluator_version"):
        changed[name] = score(name, f"coalesce(o.{name}, r.{name})")
    changed["quality_metrics"] = score(
        "quality_metrics",
        "CASE WHEN r.quality_metrics IS NULL OR o.quality_metrics IS NULL "
        "THEN coalesce(o.quality_metrics, r.quality_metrics) "
        "ELSE map_concat(r.quality_metrics, o.quality_metrics) END",
    )
    changed["accepted"] = "coalesce(o.acceptance > 0.5, r.accepted)"
    return f"""(
        SELECT r.* REPLACE ({", ".join(f"{sql} AS {name}" for name, sql in changed.items())}),
            coalesce(o.acceptance, r.accepted::INTEGER) AS acceptance
        FROM {requests} r LEFT JOIN ({_one_per_request(outcomes, given, evaluator)}) o ON r.id = o.routing_id
    )"""


def _is(evaluator: Versioned, table: str = "") -> str:
    name = equals(f"{table}evaluator", evaluator.name or None)
    return f"({name} AND {equals(f'{table}evaluator_version', evaluator.version)})"


def _is_rival() -> str:
    """Whether the outcome and the request name different evaluators, whose scores must not be mixed.

    An outcome that names none fills in for the request's evaluator, unless both give a reward.
    """
    return """coalesce(r.evaluator, r.evaluator_version) IS NOT NULL
        AND (r.evaluator IS DISTINCT FROM o.evaluator
            OR r.evaluator_version IS DISTINCT FROM o.evaluator_version)
        AND (coalesce(o.evaluator, o.evaluator_version) IS NOT NULL OR o.reward + r.reward IS NOT NULL)"""


def _one_per_request(outcomes: str, given: Set[str], evaluator: Versioned | None) -> str:
    """Most requests have one outcome, which is taken as it is. Only the others are sorted and merged."""
    facts = [name for name in _FACTS if name in given]
    preferred = f"{_is(evaluator)} DESC, " if evaluator else ""
    scored = "reward IS NOT NULL OR accepted IS NOT NULL OR quality_metrics IS NOT NULL"
    metrics = _METRICS
    if "quality_metrics" not in given:
        metrics = f"SELECT {_SCORER}, quality_metrics FROM repeated WHERE false"
    return f"""
        WITH repeated_ids AS MATERIALIZED (SELECT routing_id FROM {outcomes} GROUP BY ALL HAVING count(*) > 1),
        repeated AS MATERIALIZED ({_REPEATED.format(outcomes=outcomes)}),
        chosen AS (
            FROM ({_SCORES}) QUALIFY 1 = row_number() OVER (
                PARTITION BY routing_id ORDER BY {preferred}reward IS NULL, NOT has_metrics, turn DESC
            )
        ),
        latest AS (
            SELECT routing_id, {"".join(f"arg_max({name}, turn) AS {name}, " for name in facts)}
                arg_max(accepted, turn)::INTEGER AS acceptance
            FROM repeated GROUP BY ALL
        )
        SELECT routing_id, {"".join(f"{name}, " for name in facts)}
            reward, quality_metrics, accepted::INTEGER::DOUBLE AS acceptance,
            CASE WHEN {scored} THEN evaluator END AS evaluator,
            CASE WHEN {scored} THEN evaluator_version END AS evaluator_version
        FROM {outcomes} ANTI JOIN repeated_ids USING (routing_id)
        UNION ALL
        SELECT l.routing_id, {"".join(f"l.{name}, " for name in facts)}
            c.reward, m.quality_metrics, coalesce(c.acceptance, l.acceptance), c.evaluator, c.evaluator_version
        FROM latest l LEFT JOIN chosen c ON l.routing_id = c.routing_id
        LEFT JOIN ({metrics}) m ON c.routing_id = m.routing_id
            AND c.evaluator IS NOT DISTINCT FROM m.evaluator
            AND c.evaluator_version IS NOT DISTINCT FROM m.evaluator_version"""
