"""Numeric evaluator scores as named reports."""

import bisect
import math
from collections.abc import Sequence
from itertools import pairwise

from gvss_cli.store.sql_text import literal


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
