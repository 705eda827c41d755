from collections.abc import Sequence

from gvss_cli.core.question import Traffic
from gvss_cli.core.results import Json
from gvss_cli.core.text import counted, listed
from gvss_cli.diagnostics.coverage import CoverageRow
from gvss_cli.evidence.coverage import CellCoverage, Support
from gvss_cli.render import figures
from gvss_cli.render.grid import grid
from gvss_cli.render.page import Block, Cell, Details, Page, Table, Tone, Toned, numeric
from gvss_cli.render.pages.diagnostic_coverage import coverage_blocks


def coverage_page(cells: Sequence[CellCoverage], rows: list[CoverageRow], asked: Json) -> Page:
    blocks: list[Block] = []
    sentences, steps = [], []
    holes = [cell for cell in cells if not cell.n]
    if cells:
        blocks += [*_map(cells, asked), Details([_thinnest(cells)])]
        places = listed((f"{hole.action} in {hole.task_cell}" for hole in holes), most=3)
        pairs = counted(len(cells), "pair")
        sentences.append(
            f"No evidence for {len(holes):,} of {pairs} of cell and version: {places}."
            if holes
            else f"Every cell has evidence for every provider version ({pairs})."
        )
        if holes:
            steps.append("Send those pairs some randomised traffic, or run a suite that covers them.")
        if any(cell.support is Support.OBSERVED_NONRANDOM for cell in cells):
            steps.append(
                "Explore a little and log `propensity`, so that the pairs marked * can be reweighted."
            )
    if rows:
        row_blocks, sentence = coverage_blocks(rows)
        blocks += row_blocks
        sentences.append(sentence)
    has_holes = holes or any(not row.n for row in rows if row.version == rows[-1].version)
    return Page(" ".join(sentences), Tone.UNSURE if has_holes else Tone.GOOD, blocks, steps, [*cells, *rows])


def what_is_counted(asked: Json) -> str:
    if asked["unit"]:
        return f"Values of {asked['unit']} in {asked['traffic']} traffic"
    return "Suite prompts" if asked["traffic"] is Traffic.SUITE else f"Requests in {asked['traffic']} traffic"


def _map(cells: Sequence[CellCoverage], asked: Json) -> list[Block]:
    entries = {(cell.task_cell, str(cell.action)): _entry(cell) for cell in cells}
    with_holes = {cell.task_cell for cell in cells if not cell.n}
    legend = ["NONE means no evidence."] * bool(with_holes)
    legend += ["* marks a pair that the router did not choose at random."] * any(
        c.support is Support.OBSERVED_NONRANDOM for c in cells
    )
    return grid(
        entries,
        "Cell",
        title=f"{what_is_counted(asked)}, by cell and provider version",
        caption=" ".join(legend),
        first=with_holes,
    )


def _entry(cell: CellCoverage) -> Cell:
    if not cell.n:
        return Toned("## NONE", Tone.BAD)
    if cell.support is Support.OBSERVED_NONRANDOM:
        return Toned(f"*{cell.n:,}", Tone.UNSURE)
    return figures.count(cell.n)


def _thinnest(cells: Sequence[CellCoverage]) -> Table:
    return Table(
        ["Cell", "Version", "Support", *numeric("n", "Least p", "Debt")],
        [
            [
                cell.task_cell,
                str(cell.action),
                Toned(cell.support.replace("_", " "), Tone.PLAIN if cell.n else Tone.BAD),
                figures.count(cell.n),
                figures.number(cell.least_propensity),
                figures.number(cell.exploration_debt),
            ]
            for cell in sorted(cells, key=lambda cell: cell.n)
        ],
        title="Least explored first",
        caption="Least p is the least propensity; the exploration debt is 1/sqrt(n + 1).",
    )
