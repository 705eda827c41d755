"""How many records each scored one stands for, when only some were scored.

A record's weight is 1 over the chance that its score would be known. A failure is always known, so it
has weight 1. An unscored record has weight 0 where others stand for it; otherwise it keeps weight 1 and
counts as the worst case for each bound.
"""

from collections import Counter
from collections.abc import Sequence
from math import sqrt

from gvss_cli.core.names import Versioned
from gvss_cli.evidence.selection.reward import FAILED
from gvss_cli.evidence.selection.survey import Order, Stratum, Survey, action_sql
from gvss_cli.evidence.selection.unit import Unit
from gvss_cli.store.sql_text import any_of

_STANDARD_ERRORS_ALLOWED = 4
# A version's excess of blanks is examined from _SUSPECT_ERRORS standard errors, and is proven from _PROOF_ERRORS.
_SUSPECT_ERRORS, _PROOF_ERRORS = 2, 2.6
_LOTS = 2**16


def sampled_actions(strata: Sequence[Stratum], evaluators: Sequence[Versioned]) -> dict[Versioned, bool]:
    """For each provider version that logs `rating_probability`: whether that explains its unscored records.

    It does not when some scored records lack it, or when too few or too many scores came for it.
    """
    explained = {}
    for action in {stratum.action for stratum in strata if stratum.rated and stratum.evaluator in evaluators}:
        own = [stratum for stratum in strata if stratum.action == action]
        scored = [stratum for stratum in own if stratum.evaluator in evaluators]
        worked = sum(stratum.n - stratum.failed for stratum in own)
        if sum(stratum.n for stratum in scored) < worked:
            miss = abs(sum(stratum.rated_weight for stratum in scored) - worked)
            allowed = _STANDARD_ERRORS_ALLOWED * sqrt(sum(stratum.rated_variance for stratum in scored))
            explained[action] = miss <= allowed and all(stratum.rated == stratum.n for stratum in scored)
    return explained


def excess_blanks_sql(
    survey: Survey,
    relation: str,
    strata: Sequence[Stratum],
    evaluators: Sequence[Versioned],
    unit: Unit | None,
) -> str | None:
    """The blank records that stay unknown, since their version is proven to have more than the others have.

    Those may be its broken images, for which its scored ones cannot stand. They are picked by lot.
    """
    worked, scored, cases = Counter[Versioned](), Counter[Versioned](), []
    for stratum in strata:
        worked[stratum.action] += stratum.n - stratum.failed
        scored[stratum.action] += stratum.n * (stratum.evaluator in evaluators)
    order, share = Order.of(strata), scored.total() / max(worked.total(), 1)
    for action, n in sorted(worked.items(), key=lambda item: item[0].sort_key()):
        variance = n * share * (1 - share) * (1 - n / max(worked.total(), 1))
        if n * share - scored[action] <= _SUSPECT_ERRORS * sqrt(variance):
            continue
        # Where the versions ran on the same days, compare them day by day, since the scored share changes over time.
        first, last = order.span(s for s in strata if s.action == action)
        began, ended = order.span(s for s in strata if s.action != action)
        shares_days = order.by_time and min(last, ended) - max(first, began) > (last - first) / 4
        ((lacking, error),) = survey.records.rows_once(f"""
            SELECT -sum(product) / sum(square), sqrt(sum(product ^ 2)) / sum(square) FROM (
                SELECT sum(own * scored) AS product, sum(own ^ 2) AS square FROM (
                    SELECT {unit.sql if unit else "coalesce(prompt_id, _seq::VARCHAR)"} AS unit,
                           {action_sql(action)}::INT - avg({action_sql(action)}::INT) OVER alike AS own,
                           (score IS NOT NULL)::INT - avg((score IS NOT NULL)::INT) OVER alike AS scored
                    FROM {relation} WHERE NOT {FAILED} AND {any_of(map(action_sql, worked))}
                    WINDOW alike AS (PARTITION BY task_cell {", time::DATE" if shares_days else ""})
                ) GROUP BY unit
            )
        """)
        if lacking and lacking > _PROOF_ERRORS * error:
            # The excess is itself an estimate, so its upper end counts.
            rate, most = scored[action] / n, lacking + _SUSPECT_ERRORS * error
            of_blanks = most / (rate + most) / (1 - rate)
            cases.append(f"{action_sql(action)} AND (_draw >> 16) % {_LOTS} < {of_blanks * _LOTS}")
    return any_of(cases) if cases else None


def marks_the_sample(survey: Survey, relation: str) -> bool:
    """Whether only the calls that were drawn for scoring have a `rating_probability`. Their blanks are then unknown."""
    blanks = f"FROM {relation} WHERE score IS NULL AND NOT {FAILED}"
    return bool(survey.records.rows_once(f"SELECT 2 * count(rating_probability) < count(*) {blanks}")[0][0])


def weighted_sql(
    relation: str, sampled: Sequence[Versioned], stand_ins: str | None, *, is_marked: bool = False
) -> str:
    """Adds `weight`. `stand_ins` is a table that holds the result of `stand_in_sql`."""
    cases = []
    if sampled:
        by_design = any_of(map(action_sql, sampled))
        undrawn = "rating_probability IS NULL" if is_marked else "score IS NULL"
        cases.append(f"WHEN {by_design} THEN CASE WHEN {undrawn} THEN 0 ELSE 1 / rating_probability END")
    if stand_ins:
        relation = _joined(relation, stand_ins)
        cases.append(
            "WHEN score IS NOT NULL THEN _stands_for WHEN _stands_for IS NOT NULL AND _stood_for THEN 0"
        )
    weight = f"CASE WHEN {FAILED} THEN 1 {' '.join(cases)} ELSE 1 END::DOUBLE" if cases else "1::DOUBLE"
    return f"(SELECT *, {weight} AS weight FROM {relation})"


def sample_sql(relation: str, sampled: Sequence[Versioned]) -> str:
    """Adds `weight`, where every unscored record is outside a random sample."""
    weight = "CASE WHEN score IS NULL THEN 0 ELSE weight END"
    return f"(SELECT * REPLACE ({weight} AS weight) FROM {weighted_sql(relation, sampled, None)})"


def scored_apart_sql(relation: str, stand_ins: str) -> str:
    """As `weighted_sql`, for when scored records stand for all unscored ones. Here `weight > 0` can skip those."""
    return f"""(
        FROM {weighted_sql(f"(FROM {relation} WHERE score IS NOT NULL)", [], stand_ins)}
        UNION ALL BY NAME SELECT *, 0::DOUBLE AS weight FROM {relation} WHERE score IS NULL
    )"""


def stand_in_sql(relation: str, *, is_summed: bool) -> str:
    """SQL for how many records each scored one stands for, by cell and version.

    That is itself and its share of those marked `_stood_for`. It is NULL where none was scored. If `is_summed`, the
    relation is a survey's totals, and the scored records stand for every unscored one that worked.
    """
    unscored = "count(*) - count(score)"
    skippable = f"count_if(score IS NULL AND _stood_for AND NOT {FAILED})"
    scored = f"count_if(score IS NOT NULL AND NOT {FAILED})"
    if is_summed:
        unscored, scored = "sum(records - scored)", "sum(records * _evaluated::INT)"
        skippable = f"sum(records - failed) - {scored}"
    return f"""
        SELECT task_cell AS _cell, provider AS _provider, provider_version AS _version, {unscored} AS _unscored,
               {skippable} AS _skippable, 1 + _skippable / nullif({scored}, 0) AS _stands_for
        FROM {relation} GROUP BY 1, 2, 3
    """


def stood_for_sql(stand_ins: str) -> str:
    """SQL for two counts of unscored records: those that stay unknown, and those that scored ones stand for."""
    skipped = "CASE WHEN _stands_for IS NULL THEN 0 ELSE _skippable END"
    return f"SELECT sum(_unscored - {skipped}), sum({skipped}) FROM {stand_ins}"


def _joined(relation: str, stand_ins: str) -> str:
    return f"""{relation} LEFT JOIN {stand_ins}
        ON task_cell = _cell AND provider = _provider AND provider_version IS NOT DISTINCT FROM _version"""
