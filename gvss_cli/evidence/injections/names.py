"""The actions, labels and reports that injection records name, and numeric scores as named reports."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from gvss_cli.core.question import Filters
from gvss_cli.evidence.conditions import passing
from gvss_cli.store.fields import known_field_sql
from gvss_cli.store.records import Records
from gvss_cli.store.schema import INJECTION, TRUE_WORDS
from gvss_cli.store.sql_text import literal

# Of each sort, in one model.
MOST_NAMES = 100


@dataclass(frozen=True)
class Names:
    """`actions` and `labels` are those of the chosen records. The others come from all records."""

    actions: set[str]
    labels: set[str]
    every_action: set[str]
    # The actions that have a next_label, or that a record declares to be no probe.
    repairs: set[str]
    # The actions that a record declares to be a probe.
    probes: set[str]


def is_probe_sql(records: Records) -> str:
    """The record's field `probe`, which `gvss inject` and a repair loop write. NULL if it has none."""
    field = known_field_sql(records.snapshot, INJECTION, "probe")
    return f"(lower({field}) IN {TRUE_WORDS})" if field else "NULL::BOOLEAN"


def read_names(records: Records, where: Sequence[tuple[str, str]] = ()) -> Names:
    passes = passing(records, INJECTION, Filters(where=tuple(where)))
    rows = records.rows_once(f"""
        SELECT action, failure_label, next_label, bool_or({passes}), bool_or({is_probe_sql(records)})
        FROM injection GROUP BY 1, 2, 3
    """)
    return Names(
        {action for action, _, _, chosen, _ in rows if chosen},
        {label for _, *pair, chosen, _ in rows if chosen for label in pair if label is not None},
        {action for action, *_ in rows},
        {action for action, _, after, _, is_probe in rows if after is not None or is_probe is False},
        {action for action, *_, is_probe in rows if is_probe},
    )


def few_reports(records: Records) -> list[str]:
    """Empty where there are more than a model can hold."""
    rows = records.rows(
        f"SELECT DISTINCT report FROM injection WHERE report IS NOT NULL ORDER BY 1 LIMIT {MOST_NAMES + 1}"
    )
    return [name for (name,) in rows] if len(rows) <= MOST_NAMES else []


def bin_names(edges: Sequence[float]) -> list[str]:
    """A bin holds its lower edge, and not its upper one."""
    if not edges:
        return []
    texts = [f"{edge:.10g}" for edge in edges]
    return [f"below-{texts[0]}", *(f"{low}-to-{high}" for low, high in pairwise(texts)), f"from-{texts[-1]}"]


def binned(report: str, edges: Sequence[float]) -> str:
    """A report that is not a number stays as it is. A comma is a decimal mark."""
    try:
        score = float(report.replace(",", "."))
    except ValueError:
        return report
    return bin_names(edges)[bisect.bisect_right(edges, score)] if edges and math.isfinite(score) else report


def report_sql(edges: Sequence[float]) -> str:
    if not edges:
        return "report"
    score, names = "TRY_CAST(replace(report, ',', '.') AS DOUBLE)", bin_names(edges)
    below = (
        f"WHEN {score} < {literal(edge)} THEN {literal(names[place])}" for place, edge in enumerate(edges)
    )
    return f"""(CASE WHEN NOT coalesce(isfinite({score}), false) THEN report
                     {" ".join(below)} ELSE {literal(names[-1])} END)"""
