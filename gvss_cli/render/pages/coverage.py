"""The maps of `gvss coverage`: cell by provider version, and failure state by action."""

from collections.abc import Sequence

from gvss_cli.core.question import Traffic
from gvss_cli.core.results import Json
from gvss_cli.core.text import counted, listed
from gvss_cli.diagnostics.coverage import CoverageRow
from gvss_cli.evidence.coverage import CellCoverage, Support
from gvss_cli.render import figures
from gvss_cli.render.grid import grid
from gvss_cli.render.page import Block, Cell, Details, Page, Table, Tone, Toned, numeric

_THIN = 30
_WIDTH = 80


def coverage_page(cells: Sequence[CellCoverage], rows: list[CoverageRow], asked: Json) -> Page:
    blocks: list[Block] = []
    sentences, steps = [], []
    holes = [cell for cell in cells if not cell.n]
    if cells:
        blocks += [*_routing_map(cells, asked), Details([_thinnest(cells)])]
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
        row_blocks, sentence = _injection_blocks(rows)
        blocks += row_blocks
        sentences.append(sentence)
    has_holes = holes or any(not row.n for row in rows if row.version == rows[-1].version)
    return Page(" ".join(sentences), Tone.UNSURE if has_holes else Tone.GOOD, blocks, steps, [*cells, *rows])


def what_is_counted(asked: Json) -> str:
    if asked["unit"]:
        return f"Values of {asked['unit']} in {asked['traffic']} traffic"
    return "Suite prompts" if asked["traffic"] is Traffic.SUITE else f"Requests in {asked['traffic']} traffic"


def _routing_map(cells: Sequence[CellCoverage], asked: Json) -> list[Block]:
    entries = {(cell.task_cell, str(cell.action)): _routing_entry(cell) for cell in cells}
    with_holes = {cell.task_cell for cell in cells if not cell.n}
    legend = ["NONE means no evidence."] if with_holes else []
    if any(cell.support is Support.OBSERVED_NONRANDOM for cell in cells):
        legend.append("* marks a pair that the router did not choose at random.")
    title = f"{what_is_counted(asked)}, by cell and provider version"
    return grid(entries, "Cell", title=title, caption=" ".join(legend), first=with_holes)


def _routing_entry(cell: CellCoverage) -> Cell:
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


def _injection_blocks(rows: Sequence[CoverageRow]) -> tuple[list[Block], str]:
    """One map for each version key, and a sentence on the newest."""
    by_version: dict[str, list[CoverageRow]] = {}
    for row in rows:
        by_version.setdefault(row.version, []).append(row)
    blocks: list[Block] = [table for version in by_version.values() for table in _injection_maps(version)]
    legend = f"These are the independently labelled samples of each action in each state; ? marks fewer than {_THIN}."
    if any(row.probe for row in rows):
        legend += " * marks an action that only looks."
    blocks.append(Toned(legend, Tone.FAINT))
    version, newest = list(by_version.items())[-1]
    holes = [f"{row.action} in {row.state}" for row in newest if not row.n]
    pairs = f"{counted(len(newest), 'pair')} of action and state"
    if not holes:
        return blocks, f"All {pairs} have independent evidence ({version})."
    if len(holes) == len(newest):
        return blocks, f"None of the {pairs} has independent evidence ({version})."
    missing = f"{len(holes)} of {pairs} ({version}): {listed(holes, 3)}"
    return blocks, f"Independent evidence is missing for {missing}."


def _injection_maps(rows: list[CoverageRow]) -> list[Table]:
    """States run down and actions across, in as many tables as the width needs."""
    states = list(dict.fromkeys(row.state for row in rows))
    columns: dict[str, list[Cell]] = {}
    for row in rows:
        columns.setdefault(f"{row.action}*" if row.probe else row.action, []).append(_injection_entry(row))
    groups: list[list[str]] = []
    room = 0
    for action in columns:
        width = max(len(action), 7) + 2
        if width > room:
            groups.append([])
            room = _WIDTH - max(map(len, states))
        groups[-1].append(action)
        room -= width
    return [
        Table(
            ["state", *numeric(*group)],
            [[state, *(columns[action][place] for action in group)] for place, state in enumerate(states)],
            title="" if index else f"Labelled samples: {rows[0].version}",
            most_rows=None,
        )
        for index, group in enumerate(groups)
    ]


def _injection_entry(row: CoverageRow) -> Cell:
    if not row.n:
        return Toned("NONE", Tone.BAD)
    return Toned(f"?{figures.count(row.n)}", Tone.UNSURE) if row.n < _THIN else figures.count(row.n)
