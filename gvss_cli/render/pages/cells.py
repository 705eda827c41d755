from collections.abc import Sequence

from gvss_cli.core.cell_rules import OTHER, CellRules
from gvss_cli.core.results import Json
from gvss_cli.core.text import counted, listed
from gvss_cli.evidence.contents import CellContents
from gvss_cli.policy.cell_worth import CellRouting, Worth
from gvss_cli.render import figures
from gvss_cli.render.page import Block, Column, Details, Page, Table, Tone, numeric

_EXAMPLE_LENGTH = 60
_TONES = {Worth.BETTER: Tone.GOOD, Worth.UNDECIDED: Tone.UNSURE, Worth.UNIDENTIFIED: Tone.UNSURE}


def cells_page(cells: Sequence[CellContents], routing: CellRouting, asked: Json, rules: CellRules) -> Page:
    has_prompts = any(cell.examples for cell in cells)
    title = f"Cells {'from the rules' if rules else 'as logged'}, in {asked['traffic']} traffic"
    blocks: list[Block] = [_table(cells, routing, title, has_prompts=has_prompts)]
    if has_prompts:
        examples = [[cell.task_cell, prompt] for cell in cells for prompt in cell.examples]
        blocks.append(Details([Table(["Cell", "Prompt"], examples, "Random prompts of each cell")]))
    if routing.interval:
        blocks.append(
            Details([f"The interval is {asked['method']}, on {counted(routing.held_out, 'record')}."])
        )
    answer, steps = _answer(routing, figures.level(asked["alpha"]))
    empty = [cell.task_cell for cell in cells if not cell.n and cell.task_cell != OTHER]
    if empty and rules != CellRules.of_traits():
        steps.append(
            f"No record is in {listed(empty)}. Check those rules; an earlier one may take their records."
        )
    if not rules and len(cells) == 1:
        steps.append(
            'Put cells = "traits" at the top of gvss.toml to cut the records by their prompts, or write [[cells]].'
            if has_prompts
            else "Log `task_cell`, or log `prompt` and write [[cells]] in gvss.toml."
        )
    records = [vars(cell) | {"routed_to": routing.choices.get(cell.task_cell)} for cell in cells]
    return Page(answer, _TONES.get(routing.status, Tone.PLAIN), blocks, steps, records)


def _table(cells: Sequence[CellContents], routing: CellRouting, title: str, *, has_prompts: bool) -> Table:
    columns: list[Column | str] = ["Cell", *numeric("Records", "Share")]
    rows = [[cell.task_cell, figures.count(cell.n), figures.percent(cell.share)] for cell in cells]
    if routing.choices and routing.status is not Worth.UNIDENTIFIED:
        columns.append("Routed to")
        for row, cell in zip(rows, cells, strict=True):
            row.append(routing.choices.get(cell.task_cell, ""))
    if has_prompts:
        columns.append("Example")
        for row, cell in zip(rows, cells, strict=True):
            words = min(cell.examples, key=len, default="").split()
            row.append(figures.shortened(" ".join(words), _EXAMPLE_LENGTH))
    caption = "Half of the records chose the providers, and the other half test that choice."
    return Table(columns, rows, title, caption if routing.interval else "")


def _answer(routing: CellRouting, level: str) -> tuple[str, list[str]]:
    single = f"the best single provider, {routing.best_single}"
    gain = f"{figures.number(routing.gain, signed=True)} a request, {level} interval "
    gain += figures.interval(routing.interval, signed=True)
    if routing.status is Worth.BETTER:
        return f"Routing by these cells beats {single}: {gain}.", ["Fit a router with 'gvss fit policy'."]
    if routing.status is Worth.WORSE:
        return f"Routing by these cells is worse than {single}: {gain}.", ["Try other cells, or fewer."]
    if routing.status is Worth.SAME:
        answer = (
            f"These records show no gain from routing by cell: nothing clearly leads {single}, in any cell."
        )
        return answer, ["Try other cells, or ask again with more records."]
    if routing.status is Worth.UNDECIDED:
        answer = f"It is too close to tell whether routing by these cells beats {single}: {gain}."
        return answer, ["Ask again with more records, or use fewer cells."]
    answer = f"These records cannot tell whether routing by cell is worth it: {routing.reason}."
    return answer, [routing.next_step] if routing.next_step else []
