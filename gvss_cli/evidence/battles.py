"""Votes among any number of models, as arrays."""

from collections.abc import Sequence

import numpy as np

from gvss_cli.core.errors import NoEvidenceError
from gvss_cli.core.question import Filters
from gvss_cli.core.results import Notes
from gvss_cli.evidence.gate.votes import VoteFiles
from gvss_cli.stats.bradley_terry import Battles
from gvss_cli.store.schema import ROUTING


def read_battles(
    votes: VoteFiles, names: Sequence[str], filters: Filters, by: str | None, notes: Notes
) -> tuple[list[str], dict[str | None, Battles], int]:
    """The models; their votes for each value of the field `by`, or else under None; and how many voters are named."""
    records, (models, table) = votes.records, votes.among(names, notes)
    group = f"coalesce({records.field_sql(ROUTING, by)}::VARCHAR, '(none)')" if by else "NULL::VARCHAR"
    kept = f"(SELECT *, {group} AS _group FROM {table} WHERE {records.filter_sql(ROUTING, filters)})"
    sizes = records.rows(f"SELECT _group, count(*) FROM {kept} GROUP BY 1 ORDER BY 1")
    if not sizes:
        raise NoEvidenceError("no_votes", "No vote is selected. Loosen --where, --since or --until.")
    columns = records.arrays(f"""
        SELECT _first, _second, _share::DOUBLE, dense_rank() OVER (ORDER BY task_cell, prompt_id),
               dense_rank() OVER (ORDER BY _voter, CASE WHEN _voter IS NULL THEN _seq END)
        FROM {kept} ORDER BY _group
    """).values()
    ends = np.cumsum([size for _, size in sizes])
    left_out = records.rows(f"SELECT count(*) FROM {table}")[0][0] - int(ends[-1])
    notes.exclude("where" if filters.where else "outside_time_range", left_out)
    parts = zip(*(np.split(column, ends[:-1]) for column in columns), strict=True)
    ((voters,),) = records.rows(f"SELECT count(DISTINCT _voter) FROM {kept}")
    return models, {name: Battles(*part) for (name, _), part in zip(sizes, parts, strict=True)}, voters
