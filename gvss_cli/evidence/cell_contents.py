"""What is in each task cell."""

from dataclasses import dataclass

from gvss_cli.evidence.prompt_text import prompt_sql
from gvss_cli.evidence.selection.select import Selection

_EXAMPLES = 3
# A prompt may be in many records, so more are drawn than are shown.
_DRAWN = 30


@dataclass(frozen=True)
class CellContents:
    task_cell: str
    n: int
    share: float
    examples: list[str]


def cell_contents(selection: Selection) -> list[CellContents]:
    """In the order of the rules, with those that match nothing; else the largest first. Examples are random."""
    records, rules = selection.records, selection.records.cell_rules
    rows = records.rows(f"""
        SELECT task_cell, count(*), arg_min(_prompt, _draw, {_DRAWN}) FILTER (_prompt IS NOT NULL)
        FROM (SELECT *, {prompt_sql(records) or "NULL::VARCHAR"} AS _prompt FROM {selection.relation})
        GROUP BY 1 ORDER BY 2 DESC, 1
    """)
    total = sum(n for _, n, _ in rows)
    names = rules.names if rules and selection.encoder_version == rules.version else []
    cells = {name: CellContents(name, 0, 0.0, []) for name in names}
    for cell, n, prompts in rows:
        cells[cell] = CellContents(cell, n, n / total, list(dict.fromkeys(prompts or ()))[:_EXAMPLES])
    return list(cells.values())
