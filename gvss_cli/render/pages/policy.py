"""A policy artifact's table, and the differences between two."""

from collections.abc import Sequence

from gvss_cli.core.artifacts import PolicyArtifact, SavedPolicyCell
from gvss_cli.core.names import Versioned
from gvss_cli.core.text import counted
from gvss_cli.models.differences import ProbabilityChange
from gvss_cli.render import figures
from gvss_cli.render.grid import grid
from gvss_cli.render.page import Block, Cell, Table, Tone, Toned, numeric

_OTHER_CELLS = "(any other)"


def policy_tables(artifact: PolicyArtifact) -> list[Block]:
    entries: dict[tuple[str, str], Cell] = {
        (cell["task_cell"], str(Versioned(cell["provider"], cell["provider_version"]))): _entry(cell)
        for cell in artifact["cells"]
    }
    for name in artifact["version_key"]["providers"]:
        entries[_OTHER_CELLS, name] = figures.number(artifact["default"].get(name, 0.0))
    asked = artifact["parameters"]
    caption = f"The floor, which is the least chance that a version in use gets, is {asked['floor']:g}."
    if any(cell["explored_for"] and not cell["breach"] for cell in artifact["cells"]):
        caption += (
            f" * marks one that gets extra traffic, since it has under {counted(asked['min_samples'], 'record')} "
            "or its cell changed."
        )
    return grid(
        entries,
        "Cell",
        title=f"Each version's share of the traffic (strategy: {asked['strategy']})",
        caption=caption,
    )


def probability_changes_table(changes: Sequence[ProbabilityChange]) -> Table:
    return Table(
        ["Cell", "Version", *numeric("Old", "New", "Change")],
        [
            [
                _OTHER_CELLS if change.task_cell is None else change.task_cell,
                change.provider,
                *map(figures.number, (change.old, change.new)),
                figures.number(change.new - change.old, signed=True),
            ]
            for change in sorted(changes, key=lambda change: -abs(change.new - change.old))
        ],
    )


def _entry(cell: SavedPolicyCell) -> Cell:
    if cell["breach"]:
        return Toned("over limit", Tone.BAD)
    text = figures.number(cell["probability"])
    return Toned(f"*{text}", Tone.UNSURE) if cell["explored_for"] else text
