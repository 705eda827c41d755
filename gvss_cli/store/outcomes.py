"""SQL that applies outcome records to their requests."""

from collections.abc import Set

from gvss_cli.core.names import Versioned
from gvss_cli.store.sql_text import equals

_FACTS = ("cost", "latency", "failure_status", "human_review")
_SCORER = "routing_id, evaluator, evaluator_version"
_IS_SCORED = "reward IS NOT NULL OR accepted IS NOT NULL OR quality_metrics IS NOT NULL"
# A join on the id's stored hash is a third quicker. IS TRUE keeps the text a check, and out of the join's key.
_SAME_ID = "r._draw = gvss_hash(o.routing_id) AND (r.id = o.routing_id) IS TRUE"

# Whether the outcome and the request name different evaluators, whose scores must not be mixed.
# An outcome that names none fills in for the request's evaluator, unless both give a reward.
_IS_RIVAL = """coalesce(r.evaluator, r.evaluator_version) IS NOT NULL
    AND (r.evaluator IS DISTINCT FROM o.evaluator OR r.evaluator_version IS DISTINCT FROM o.evaluator_version)
    AND (coalesce(o.evaluator, o.evaluator_version) IS NOT NULL OR o.reward + r.reward IS NOT NULL)"""
# Hash aggregates over one number are many times as fast as sorting. So an outcome's turn packs its time, which
# counts only where all of its request's outcomes have one, above its place in ingest order; and an
# evaluator's rank packs what it gave above its last turn.
_TURN_BY_TIME = f"CASE WHEN is_timed THEN epoch_us(time)::HUGEINT * {2**48} ELSE 0 END + _seq"
_RANK_STEP = 2**112

_METRICS = f"""
SELECT {_SCORER}, map_from_entries(list_sort(list({{'key': name, 'value': value}}))) AS quality_metrics
FROM (
    SELECT {_SCORER}, name, avg(value) AS value
    FROM (
        SELECT {_SCORER}, rater, score.key AS name, arg_max(score.value, turn) AS value
        FROM (SELECT *, unnest(map_entries(quality_metrics)) AS score FROM repeated) GROUP BY ALL
    ) GROUP BY ALL
) GROUP BY ALL"""


def matched_sql(requests: str, outcomes: str, given: Set[str], evaluator: Versioned | None) -> str:
    """One outcome for each request that has any, under the request's `_seq`, which is quick to join on."""
    return f"""SELECT r._seq, o.* EXCLUDE (routing_id)
               FROM {requests} r JOIN ({_one_per_request(outcomes, given, evaluator)}) o ON {_SAME_ID}"""


def with_outcomes_sql(
    requests: str,
    outcomes: str,
    given: Set[str],
    evaluator: Versioned | None,
    matched: str | None = None,
    *,
    keeps_others: bool = True,
) -> str:
    """The stored requests with their outcomes applied, and `acceptance`: the share of raters who accepted.

    `given` are the columns that some outcome has. `evaluator` is preferred wherever it gave a score.
    `matched` is a table that holds the result of `matched_sql`.
    Without `keeps_others`, requests that have no outcome are left out.
    """
    outcome_wins = "o.reward IS NOT NULL OR r.reward IS NULL"
    if evaluator is not None:
        outcome_wins = f"{_is(evaluator, 'o.')} OR (NOT {_is(evaluator, 'r.')} AND ({outcome_wins}))"

    def score(name: str, merged: str) -> str:
        return (
            f"CASE WHEN NOT ({_IS_RIVAL}) THEN {merged} WHEN {outcome_wins} THEN o.{name} ELSE r.{name} END"
        )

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
    own = "r.accepted::INTEGER"
    acceptance = (
        f"coalesce(CASE WHEN ({_IS_RIVAL}) AND NOT ({outcome_wins}) THEN {own} END, o.acceptance, {own})"
    )
    changed["accepted"] = f"{acceptance} > 0.5"
    by_id = f"({_one_per_request(outcomes, given, evaluator)}) o ON {_SAME_ID}"
    join = "LEFT JOIN" if keeps_others else "JOIN"
    return f"""(
        SELECT r.* REPLACE ({", ".join(f"{sql} AS {name}" for name, sql in changed.items())}),
            {acceptance} AS acceptance
        FROM {requests} r {join} {f"{matched} o ON r._seq = o._seq" if matched else by_id}
    )"""


def _is(evaluator: Versioned, table: str = "") -> str:
    name = equals(f"{table}evaluator", evaluator.name or None)
    return f"({name} AND {equals(f'{table}evaluator_version', evaluator.version)})"


def _one_per_request(outcomes: str, given: Set[str], evaluator: Versioned | None) -> str:
    """Most requests have one outcome, which is taken as it is. Only the others are merged."""
    facts = [name for name in _FACTS if name in given]
    merged = f"SELECT *, NULL AS quality_metrics FROM ({_merged(facts, evaluator)})"
    if "quality_metrics" in given:
        merged = f"""
            SELECT o.*, m.quality_metrics FROM ({_merged(facts, evaluator)}) o LEFT JOIN ({_METRICS}) m
            ON o.routing_id = m.routing_id AND o.evaluator IS NOT DISTINCT FROM m.evaluator
                AND o.evaluator_version IS NOT DISTINCT FROM m.evaluator_version"""
    return f"""
        WITH repeated_ids AS MATERIALIZED (
            SELECT routing_id, count(time) = count(*) AS is_timed FROM {outcomes}
            GROUP BY routing_id HAVING count(*) > 1
        ), repeated AS NOT MATERIALIZED (
            SELECT *, {_TURN_BY_TIME if "time" in given else "_seq"} AS turn
            FROM {outcomes} JOIN repeated_ids USING (routing_id)
        )
        SELECT routing_id, reward, accepted::INTEGER::DOUBLE AS acceptance, quality_metrics,
            CASE WHEN {_IS_SCORED} THEN evaluator END AS evaluator,
            CASE WHEN {_IS_SCORED} THEN evaluator_version END AS evaluator_version, {", ".join(facts)}
        FROM {outcomes} ANTI JOIN repeated_ids USING (routing_id)
        UNION ALL BY NAME {merged}"""


def _merged(facts: list[str], evaluator: Versioned | None) -> str:
    """Each rater's latest values; their mean for each evaluator; then one evaluator for each request.

    That is the last to give a reward, else the last to give metrics, else the last to accept or reject.
    """
    carried = [*facts, "accepted"]
    first = ", ".join(
        f"arg_max({n}, turn) AS {n}, max(turn) FILTER ({n} IS NOT NULL) AS {n}_turn" for n in carried
    )
    again = ", ".join(f"arg_max({n}, {n}_turn) AS {n}, max({n}_turn) AS {n}_turn" for n in carried)
    preferred = f"CASE WHEN {_is(evaluator)} THEN {4 * _RANK_STEP} ELSE 0 END" if evaluator else "0"
    gave = f"CASE WHEN reward IS NOT NULL THEN {2 * _RANK_STEP} WHEN has_metrics THEN {_RANK_STEP} ELSE 0 END"
    chosen = ", ".join(
        f"arg_max_null({n}, rank) AS {n}" for n in ("reward", "evaluator", "evaluator_version")
    )
    return f"""
        SELECT routing_id, {chosen},
            coalesce(arg_max_null(share, rank), arg_max(accepted, accepted_turn)::INTEGER) AS acceptance,
            {", ".join(f"arg_max({name}, {name}_turn) AS {name}" for name in facts)}
        FROM (
            SELECT *, scored + {preferred} + {gave} AS rank
            FROM (
                SELECT {_SCORER}, avg(reward) AS reward, avg(accepted::INTEGER) AS share,
                    bool_or(has_metrics) AS has_metrics, max(scored) AS scored, {again}
                FROM (
                    SELECT {_SCORER}, arg_max(reward, turn) AS reward, count(quality_metrics) > 0 AS has_metrics,
                        max(turn) FILTER ({_IS_SCORED}) AS scored, {first}
                    FROM repeated GROUP BY {_SCORER}, rater
                ) GROUP BY {_SCORER}
            )
        ) GROUP BY routing_id"""
