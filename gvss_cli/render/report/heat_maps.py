"""Heat maps: cells by versions, and a diagnostic model's rows. A place with no evidence has no shade and no number."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from gvss_cli.capability.results import CapabilityMap, MappedCell
from gvss_cli.core.artifacts import DiagnosticArtifact, SavedRow
from gvss_cli.core.results import Json
from gvss_cli.core.text import counted
from gvss_cli.diagnostics.coverage import CoverageRow
from gvss_cli.evidence.coverage import CellCoverage, Support
from gvss_cli.evidence.injections.keys import key_label
from gvss_cli.evidence.injections.rows import OBSERVATION, TRANSITION, Identification
from gvss_cli.render import figures
from gvss_cli.render.page import Toned
from gvss_cli.render.pages.coverage import what_is_counted

MOST_ACTIONS, MOST_NAMES = 12, 16
_TITLES = {
    OBSERVATION: "Q: what is reported (across), by the state after the action (down)",
    TRANSITION: "T: the next state (across), by the state before the action (down)",
}
_BASES = {Identification.TRANSFERRED: "borrowed", Identification.LATENT: "inferred"}
SHADES = 7
MOST_ROWS, MOST_COLUMNS = 200, 40
_FEW_COLUMNS = 6
_MARKS = {
    Support.OBSERVED_NONRANDOM: (
        "*",
        "Not randomised: true only of the requests that the router sent there.",
    ),
    Support.TRANSFERRED: ("†", "Borrowed from the version before."),
}


@dataclass(frozen=True)
class Tile:
    """`shade` is None where there is no value, and the tile is hatched."""

    text: str
    shade: int | None = None
    detail: str = ""
    marked: bool = False


HOLE = Tile("no data")


@dataclass(frozen=True)
class Row:
    """A row of one tile spans the whole map."""

    label: str
    tiles: list[Tile]


@dataclass(frozen=True)
class HeatMap:
    template: ClassVar[str] = "heat_map.html"
    title: str
    caption: str
    columns: list[str]
    rows: list[Row]
    # What the lightest and the darkest shade stand for.
    scale: tuple[str, str] | None = None
    left_out: list[str] = field(default_factory=list)

    @property
    def has_holes(self) -> bool:
        return any(tile.shade is None for row in self.rows for tile in row.tiles)


def shade(value: float, low: float, high: float) -> int:
    return min(int((value - low) / (high - low) * SHADES), SHADES - 1) if high > low else SHADES // 2


def count_tile(n: float, least: float, most: float, suffix: str = "") -> Tile:
    if not n:
        return HOLE
    return Tile(figures.count(max(n, 1)) + suffix, shade(*map(math.log, (n, least, most))))


def count_range(counts: Collection[float]) -> tuple[float, float]:
    """At least 10 to 1,000, so that a faint tile is thin evidence and not merely the least of plenty."""
    return min([10, *filter(None, counts)]), max([1000, *counts])


def coverage_map(cells: Sequence[CellCoverage], parameters: Json) -> HeatMap:
    least, most = count_range([cell.n for cell in cells])
    starred = {Support.OBSERVED_NONRANDOM: "*"}
    tiles = {
        (cell.task_cell, str(cell.action)): count_tile(cell.n, least, most, starred.get(cell.support, ""))
        for cell in cells
    }
    thinnest = _in_order([(c.task_cell, str(c.action)) for c in sorted(cells, key=lambda cell: cell.n)])
    caption = "Least explored first; shades are logarithmic."
    if any(cell.support in starred for cell in cells):
        caption += " * Observed but not randomised, so it cannot be reweighted."
    return _laid_out(
        what_is_counted(parameters), caption, tiles, thinnest, (figures.count(least), figures.count(most))
    )


def capability_map(result: CapabilityMap) -> HeatMap:
    estimates = [cell.estimate for cell in result.cells if cell.estimate is not None]
    ends = min(estimates, default=0.0), max(estimates, default=0.0)
    proven = {
        (c.task_cell, c.best) for c in result.choices if c.separated and c.randomized and result.has_rivals
    }
    tiles = {_place(c): _estimate_tile(c, ends, (c.task_cell, str(c.action)) in proven) for c in result.cells}
    asked, supports = result.parameters, {cell.support for cell in result.cells}
    caption = [
        f"Under each estimate is its {figures.level(asked['alpha'])} interval; they hold all at once.",
        *(["★ Proven best of the versions in use and within limits."] if proven else []),
        *[" ".join(_MARKS[support]) for support in _MARKS if support in supports],
    ]
    scale = (figures.number(ends[0]), figures.number(ends[1])) if estimates else None
    busiest = [choice.task_cell for choice in sorted(result.choices, key=lambda choice: -choice.share)]
    order = busiest, _in_order([_place(cell) for cell in result.best_first])[1]
    return _laid_out(f"Mean {asked['metric']}", " ".join(caption), tiles, order, scale)


def _estimate_tile(cell: MappedCell, ends: tuple[float, float], is_best: bool) -> Tile:
    decimals = 2 if cell.interval[1] - cell.interval[0] >= 0.1 else 3
    detail = " to ".join(f"{end:z,.{decimals}f}" for end in cell.interval)
    if cell.estimate is None:
        return Tile("unknown", detail=detail) if cell.n else HOLE
    text = f"{cell.estimate:z,.3f}{_MARKS.get(cell.support, [''])[0]}"
    return Tile(f"{text} over limit" if cell.breach else text, shade(cell.estimate, *ends), detail, is_best)


def _laid_out(
    title: str,
    caption: str,
    tiles: Mapping[tuple[str, str], Tile],
    order: tuple[Sequence[str], Sequence[str]],
    scale: tuple[str, str] | None,
) -> HeatMap:
    """Cells run down the page, unless there are many more versions. `order` has each, those that matter first."""
    down, across, nouns = *order, ["cell", "version"]
    if len(across) > max(len(down), _FEW_COLUMNS):
        down, across, nouns = across, down, nouns[::-1]
        tiles = {(version, cell): tile for (cell, version), tile in tiles.items()}
    cut = [len(down[MOST_ROWS:]), len(across[MOST_COLUMNS:])]
    left_out = [counted(count, f"more {noun}") for count, noun in zip(cut, nouns, strict=True) if count]
    kept = set(across[:MOST_COLUMNS])
    columns = list(dict.fromkeys(column for _, column in tiles if column in kept))
    rows = [Row(name, [tiles.get((name, column), HOLE) for column in columns]) for name in down[:MOST_ROWS]]
    return HeatMap(title, caption, columns, rows, scale, left_out)


def _in_order(places: Sequence[tuple[str, str]]) -> tuple[list[str], list[str]]:
    return list(dict.fromkeys(cell for cell, _ in places)), list(dict.fromkeys(name for _, name in places))


def _place(cell: MappedCell) -> tuple[str, str]:
    return cell.task_cell, str(cell.action) if cell.in_use else f"{cell.action} (not in use)"


@dataclass(frozen=True)
class Kernels:
    """Under each table's title, one small map for each action."""

    template: ClassVar[str] = "kernels.html"
    title: str
    model_id: str
    status: Toned
    tables: dict[str, list[HeatMap]]
    is_cut: bool
    is_synthetic: bool


def evidence_map(rows: Sequence[CoverageRow]) -> HeatMap:
    """Of the newest version key, which is the one that `coverage` speaks of."""
    newest = [row for row in rows if row.version == rows[-1].version]
    least, most = count_range([row.n for row in newest])
    by_state: dict[str, list[Tile]] = {}
    for row in newest:
        by_state.setdefault(row.state, []).append(count_tile(row.n, least, most))
    older = len({row.version for row in rows}) - 1
    return HeatMap(
        f"Labelled samples of {newest[0].version}",
        "Each action (across) in each state (down). Only independent labels count.",
        list(dict.fromkeys(row.action for row in newest)),
        [Row(state, tiles) for state, tiles in by_state.items()],
        (figures.count(least), figures.count(most)),
        [counted(older, "other version")] if older else [],
    )


def kernels(artifact: DiagnosticArtifact, status: Toned) -> Kernels:
    states, actions, reports = artifact["states"], artifact["actions"], artifact["reports"]
    tables = {}
    for table, names in ((OBSERVATION, reports[:MOST_NAMES]), (TRANSITION, states[:MOST_NAMES])):
        by_action: dict[str, list[Row]] = {}
        for saved in artifact["observation_rows" if table == OBSERVATION else "transition_rows"]:
            if saved["action"] in actions[:MOST_ACTIONS] and saved["state"] in states[:MOST_NAMES]:
                by_action.setdefault(saved["action"], []).append(_row(saved, names))
        if by_action:
            tables[_TITLES[table]] = [HeatMap(action, "", names, rows) for action, rows in by_action.items()]
    is_cut = len(actions) > MOST_ACTIONS or max(len(states), len(reports)) > MOST_NAMES
    key = artifact["version_key"]
    return Kernels(key_label(key), artifact["id"], status, tables, is_cut, key["evidence"] == "synthetic")


def _row(saved: SavedRow, names: Sequence[str]) -> Row:
    """The last tile says what the row rests on."""
    if not saved["estimate"]:
        return Row(saved["state"], [Tile("no evidence")])
    shares = [saved["estimate"].get(name, 0.0) for name in names]
    tiles = [Tile(_per_cent(share), shade(share, 0, 1)) for share in shares]
    basis = _BASES.get(Identification(saved["identification"]), figures.count(saved["n"]))
    return Row(saved["state"], [*tiles, Tile(basis)])


def _per_cent(share: float) -> str:
    return "<1" if 0 < share < 0.005 else ">99" if 0.995 <= share < 1 else f"{100 * share:.0f}"
