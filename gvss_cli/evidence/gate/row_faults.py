"""The queries that look for rows which are not what the gate takes them for."""

from collections.abc import Collection
from dataclasses import dataclass

from gvss_cli.core.names import Pair, Versioned
from gvss_cli.evidence.gate.request_fields import PROMPT_KEY, own_fields
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.selection.survey import action_sql

_SAMPLED_RECORDS = 20_000
_CONTENT = (
    "task_cell, prompt_id, time, reward, quality_metrics, cost, latency, failure_status, task_context, _extra"
)


@dataclass(frozen=True)
class Merged:
    """One version's rows that share a prompt with another, how many prompts they make, and where they differ."""

    rows: int
    prompts: int
    columns: list[str]


def are_the_same_records(selection: Selection, pair: Pair) -> bool:
    """In everything but the provider and the id."""
    if selection.count_of(pair[0]) != selection.count_of(pair[1]):
        return False
    digests = selection.records.rows(
        f"SELECT sum(hash({_CONTENT})) FROM {selection.relation} GROUP BY {action_sql(pair[1])}"
    )
    return len(digests) == 2 and digests[0] == digests[1]


def merged_rows(selection: Selection, action: Versioned, metrics: Collection[str]) -> Merged | None:
    records, own = selection.records, f"(FROM {selection.relation} WHERE {action_sql(action)})"
    ((rows, prompts),) = records.rows(f"""
        SELECT sum(n), count(*) FROM (SELECT count(*) AS n FROM {own} GROUP BY {PROMPT_KEY} HAVING n > 1)
    """)
    if not prompts:
        return None
    fields = own_fields(selection, metrics, with_prompt=True) | {"evaluator": "evaluator"}
    varies = ", ".join(
        f"min({sql}) <> max({sql}) AS field_{index}" for index, sql in enumerate(fields.values())
    )
    (differing,) = records.rows(f"""
        SELECT bool_or(COLUMNS(*)) FROM (
            SELECT {varies} FROM {own} WHERE ({PROMPT_KEY} >> 8) % {prompts // _SAMPLED_RECORDS + 1} = 0
            GROUP BY {PROMPT_KEY}
        )
    """)
    return Merged(rows, prompts, [name for name, differs in zip(fields, differing, strict=True) if differs])


def records_by_cell(selection: Selection, candidate: Versioned) -> dict[str, tuple[int, int]]:
    """The baseline's, and the candidate's."""
    is_new = action_sql(candidate)
    rows = selection.records.rows(
        f"SELECT task_cell, count(*) FILTER (NOT ({is_new})), count(*) FILTER ({is_new}) "
        f"FROM {selection.relation} GROUP BY 1"
    )
    return {cell: (old, new) for cell, old, new in rows}
