"""Each request's share of its unit, so that a unit counts once over all of its cells and providers.

A bet on a unit's mean earns at least the mean of the bets on its requests, since the logarithm is concave.
So a bound that counts each request by its share stays valid, however alike a unit's requests are.
"""

from dataclasses import replace

from gvss_cli.evidence.selection.select import Selection


def with_shares(selection: Selection, *, within_cells: bool = False) -> str:
    """The records with `_share`. Under a unit they also have its hash `_unit`, and a `_unit_draw`."""
    if not selection.unit:
        return f"(SELECT *, 1 AS _share FROM {selection.relation})"
    key = _key(selection, within_cells)
    return f"""(
        SELECT *, 1 / _size AS _share FROM {selection.relation}
        JOIN {_sizes(selection, within_cells)} ON {key} = _unit
    )"""


def units_per_request(selection: Selection) -> float:
    if not selection.unit:
        return 1.0
    query = f"SELECT coalesce(count(*) / sum(_size), 1) FROM {_sizes(selection, within_cells=False)}"
    return float(selection.records.rows_once(query)[0][0])


def split_among_versions(selection: Selection) -> Selection:
    """A unit that saw several versions in a cell counts for each by the share of its requests that went there.

    Counted in full for each, heavy users would make up most of a version that is seldom chosen.
    """
    if not selection.unit or selection.is_suite:
        return selection
    part = f"hash({selection.unit.sql}, task_cell, provider, provider_version)"
    shares = selection.records.table(f"""
        SELECT _part, n / sum(n) OVER (PARTITION BY unit) AS _part_share FROM (
            SELECT {_key(selection, within_cells=True)} AS unit, {part} AS _part, count(*) AS n
            FROM {selection.relation} GROUP BY ALL
        ) QUALIFY _part_share < 1
    """)
    if not selection.records.rows_once(f"SELECT 1 FROM {shares} LIMIT 1"):
        return selection
    relation = f"""(
        SELECT * EXCLUDE (_part, _part_share) REPLACE (weight * coalesce(_part_share, 1) AS weight)
        FROM {selection.relation} LEFT JOIN {shares} ON {part} = _part
    )"""
    return replace(selection, relation=relation, is_weighted=True)


def _key(selection: Selection, within_cells: bool) -> str:
    assert selection.unit
    return f"hash({selection.unit.sql}{', task_cell' if within_cells else ''})"


def _sizes(selection: Selection, within_cells: bool) -> str:
    return selection.records.table(f"""
        SELECT {_key(selection, within_cells)} AS _unit, count(*) AS _size, arg_min(_draw, _seq) AS _unit_draw
        FROM {selection.relation} GROUP BY 1
    """)
