"""The map of action by failure state."""

from collections.abc import Sequence

from gvss_cli.core.text import counted, listed
from gvss_cli.diagnostics.coverage import CoverageRow
from gvss_cli.render import figures
from gvss_cli.render.page import Block, Cell, Table, Tone, Toned, numeric

HOLE = Toned("NONE", Tone.BAD)
_THIN = 30
_WIDTH = 80


def coverage_blocks(rows: Sequence[CoverageRow]) -> tuple[list[Block], str]:
    """One map for each version key, and a sentence on the newest."""
    by_version: dict[str, list[CoverageRow]] = {}
    for row in rows:
        by_version.setdefault(row.version, []).append(row)
    blocks: list[Block] = [table for version in by_version.values() for table in _maps(version)]
    legend = f"These are the independently labelled samples of each action in each state; ? marks fewer than {_THIN}."
    blocks.append(
        Toned(
            legend + (" * marks an action that only looks." if any(row.probe for row in rows) else ""),
            Tone.FAINT,
        )
    )
    version, newest = list(by_version.items())[-1]
    holes = [f"{row.action} in {row.state}" for row in newest if not row.n]
    pairs = f"{counted(len(newest), 'pair')} of action and state"
    if not holes:
        return blocks, f"All {pairs} have independent evidence ({version})."
    if len(holes) == len(newest):
        return blocks, f"None of the {pairs} has independent evidence ({version})."
    return (
        blocks,
        f"Independent evidence is missing for {len(holes)} of {pairs} ({version}): {listed(holes, 3)}.",
    )


def _maps(rows: list[CoverageRow]) -> list[Table]:
    """States run down and actions across, in as many tables as the width needs."""
    states = list(dict.fromkeys(row.state for row in rows))
    columns: dict[str, list[Cell]] = {}
    for row in rows:
        columns.setdefault(row.action + "*" * row.probe, []).append(_cell(row))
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


def _cell(row: CoverageRow) -> Cell:
    if not row.n:
        return HOLE
    return Toned(f"?{figures.count(row.n)}", Tone.UNSURE) if row.n < _THIN else figures.count(row.n)
