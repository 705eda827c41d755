"""Where propensities repeat, like requests are merged first, and the costlier sums see only the merged ones."""

from collections.abc import Iterable, Sequence

from gvss_cli.evidence.periods import Span
from gvss_cli.evidence.selection.reward import FAILED
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.store.records import Records
from gvss_cli.store.scans import parquet_sql, readable_path
from gvss_cli.store.schema import ROUTING

SCORE_BINS = 32
FOLD_AND_BIN = f"(_draw & 1)::TINYINT AS fold, floor(score * {SCORE_BINS}) AS bin"
# A failed call that logged no cost was not billed.
BILLED = f"coalesce(cost, CASE WHEN {FAILED} THEN 0 END)"
_SAMPLED = 50_000
_FEW = 200


def cuts_of(spans: Iterable[Span]) -> list[int]:
    return sorted({end for span in spans for end in span if end is not None})


def segment_sql(selection: Selection, cuts: Sequence[int]) -> str:
    """The number of cuts that a record comes after."""
    return " + ".join(f"({selection.order.sql} > {cut})::INT" for cut in cuts) or "0::INT"


def like_requests(selection: Selection, cuts: Sequence[int], also: str = "") -> str:
    """A table whose rows stand for `n` requests of weight 1, with scores that add up to `known`.

    `also` are more keys and sums. Without any, a table that has them serves too, which saves a scan.
    """
    records = selection.records
    query = f"""
        SELECT task_cell, provider, provider_version, {segment_sql(selection, cuts)} AS segment, {FOLD_AND_BIN},
               propensity, {"probabilities IS NULL" if records.has(ROUTING, "probabilities") else "true"} AS unlisted,
               count(*) AS n, coalesce(sum(score), 0) AS known, {_cost_sums(records)}, {also}
        FROM {selection.relation} GROUP BY ALL
    """
    earliest = records.once(("like", selection.relation, *cuts), lambda: records.table(query))
    records.once(("costs", selection.relation), lambda: earliest)
    return records.table(query) if also else earliest


def cost_totals(selection: Selection) -> str:
    """By cell, version and propensity: `n` requests, `priced` with a cost, and the `spent` of the `billed` ones."""
    sums = (
        f"task_cell, provider, provider_version, propensity, count(*) AS n, {_cost_sums(selection.records)}"
    )
    # Where like requests were merged, that scan has these sums already.
    return selection.once("costs", lambda: f"(SELECT {sums} FROM {selection.relation} GROUP BY ALL)")


def _cost_sums(records: Records) -> str:
    if not records.has(ROUTING, "cost"):
        return "0 AS priced"
    return f"count(cost) AS priced, count({BILLED}) AS billed, coalesce(sum(cost), 0) AS spent"


def has_few_propensities(records: Records) -> bool:
    """A guess from both ends of the log. A wrong one costs time, and changes no result."""
    if records.count(ROUTING) < 4 * _SAMPLED:
        return False
    paths = [readable_path(records.snapshot.path, file) for file in records.snapshot.files_of(ROUTING)]
    last_rows = records.snapshot.files_of(ROUTING)[-1].rows - _SAMPLED
    query = f"""SELECT count(DISTINCT propensity) <= {_FEW} FROM (
        (SELECT propensity FROM {parquet_sql(paths)} LIMIT {_SAMPLED}) UNION ALL
        (SELECT propensity FROM {parquet_sql(paths[::-1])} WHERE file_row_number >= {last_rows} LIMIT {_SAMPLED})
    )"""
    return bool(records.rows_once(query)[0][0])
