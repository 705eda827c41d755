"""Who rated each record."""

from dataclasses import replace

from gvss_cli.evidence.selection.instruments import evaluator_sql
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.store.fields import keys_of
from gvss_cli.store.schema import EXTRA, OUTCOME, ROUTING, spelled_like
from gvss_cli.store.sql_text import literal

# The others' ways are as much chance as any other part of a score.
_MOST_RATERS, _FEWEST_RATINGS = 40, 5
_SCORED = "_evaluated AND score IS NOT NULL"


def with_raters(selection: Selection) -> tuple[Selection, list[str]]:
    """Adds a column for each of the busiest raters: how much more of the record's score is theirs than usual.

    A rater is named on an outcome, or in a field of the request. A failed or unscored call has none.
    """
    records, rated = selection.records, []
    if not selection.reward.from_evaluator:
        return selection, []
    scored = f"(FROM {selection.relation} WHERE {_SCORED})"
    if records.has(OUTCOME, "rater"):
        # An outcome that names no evaluator fills in for its request's.
        own = f"{evaluator_sql([selection.evaluator])} OR" if selection.evaluator else "true OR"
        rated.append(f"""SELECT _seq, rater FROM (SELECT id, _seq FROM {scored}) JOIN (
            SELECT routing_id, rater FROM outcome
            WHERE ({own} coalesce(evaluator, evaluator_version) IS NULL)
                  AND (reward IS NOT NULL OR accepted IS NOT NULL OR quality_metrics IS NOT NULL)
        ) ON id = routing_id""")
    if spelled_like("rater", keys_of(records.snapshot, ROUTING, EXTRA)):
        field = records.field_sql(ROUTING, "rater")
        rated.append(f"SELECT _seq, {field} AS rater FROM {scored} WHERE {field} IS NOT NULL")
    if not rated:
        return selection, []
    ratings = records.table(f"""
        SELECT *, 1 / count(*) OVER (PARTITION BY _seq) AS share
        FROM (SELECT DISTINCT * FROM ({" UNION ALL ".join(rated)}))
    """)
    busiest = records.rows(f"""
        SELECT rater, sum(share) / (SELECT count(*) FROM {scored}) FROM {ratings} WHERE rater IS NOT NULL
        GROUP BY rater HAVING count(*) >= {_FEWEST_RATINGS} ORDER BY count(*) DESC, rater LIMIT {_MOST_RATERS}
    """)
    if not busiest:
        return selection, []
    names = [f"_rater_{index}" for index in range(len(busiest))]
    shares = ", ".join(
        f"sum(share) FILTER (rater = {literal(rater)}) AS {name}_share"
        for name, (rater, _) in zip(names, busiest, strict=True)
    )
    columns = ", ".join(
        f"CASE WHEN {_SCORED} THEN coalesce({name}_share, 0) - {literal(usual)} ELSE 0 END AS {name}"
        for name, (_, usual) in zip(names, busiest, strict=True)
    )
    relation = f"""(
        SELECT *, {columns} FROM {selection.relation}
        LEFT JOIN (SELECT _seq, {shares} FROM {ratings} GROUP BY _seq) USING (_seq)
    )"""
    return replace(selection, relation=relation), names
