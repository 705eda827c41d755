"""Heat maps of cells by provider versions. A place with no evidence has no shade and no number."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from gvss_cli.core.question import Traffic
from gvss_cli.core.text import counted
from gvss_cli.render import figures
from gvss_cli.routing.choice.results import CapabilityMap, MappedCell
from gvss_cli.routing.coverage import CellCoverage, Support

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


def shade(value: float, low: float, high: float) -> int:
    return min(int((value - low) / (high - low) * SHADES), SHADES - 1) if high > low else SHADES // 2


def count_tile(n: float, least: float, most: float, suffix: str = "") -> Tile:
    if not n:
        return HOLE
    return Tile(figures.count(max(n, 1)) + suffix, shade(*map(math.log, (n, least, most))))


def count_range(counts: Collection[float]) -> tuple[float, float]:
    """At least 10 to 1,000, so that a faint tile is thin evidence and not merely the least of plenty."""
    return min([10, *filter(None, counts)]), max([1000, *counts])


def coverage_map(cells: Sequence[CellCoverage], traffic: Traffic) -> HeatMap:
    least, most = count_range([cell.n for cell in cells])
    starred = {Support.OBSERVED_NONRANDOM: "*"}
    tiles = {
        (cell.task_cell, str(cell.action)): count_tile(cell.n, least, most, starred.get(cell.support, ""))
        for cell in cells
    }
    thinnest = dict.fromkeys(cell.task_cell for cell in sorted(cells, key=lambda cell: cell.n))
    caption = "Least explored first; shades are logarithmic."
    if any(cell.support in starred for cell in cells):
        caption += " * Observed but not randomised, so it cannot be reweighted."
    title = "Suite prompts" if traffic is Traffic.SUITE else f"Requests in {traffic} traffic"
    return _laid_out(title, caption, tiles, list(thinnest), (figures.count(least), figures.count(most)))


def capability_map(result: CapabilityMap) -> HeatMap:
    estimates = [cell.estimate for cell in result.cells if cell.estimate is not None]
    ends = min(estimates, default=0.0), max(estimates, default=0.0)
    proven = {(c.task_cell, c.best) for c in result.choices if c.separated and c.randomized}
    tiles = {
        (cell.task_cell, str(cell.action) + " (not in use)" * (not cell.in_use)): _estimate_tile(
            cell, ends, (cell.task_cell, str(cell.action)) in proven
        )
        for cell in result.cells
    }
    asked, supports = result.parameters, {cell.support for cell in result.cells}
    caption = [
        f"Busiest cells first. Under each estimate is its {figures.level(asked['alpha'])} {asked['method']} "
        "interval; they hold all at once.",
        *["★ Proven best of the versions in use and within limits."] * bool(proven),
        *[" ".join(_MARKS[support]) for support in _MARKS if support in supports],
    ]
    scale = (figures.number(ends[0]), figures.number(ends[1])) if estimates else None
    busiest = [choice.task_cell for choice in sorted(result.choices, key=lambda choice: -choice.share)]
    return _laid_out(f"Mean {asked['metric']}", " ".join(caption), tiles, busiest, scale)


def _estimate_tile(cell: MappedCell, ends: tuple[float, float], is_best: bool) -> Tile:
    detail = " to ".join(map(_short, cell.interval))
    if cell.estimate is None:
        return Tile("unknown", detail=detail) if cell.n else HOLE
    text = f"{cell.estimate:z,.3f}{_MARKS.get(cell.support, [''])[0]}" + " over limit" * bool(cell.breach)
    return Tile(text, shade(cell.estimate, *ends), detail, is_best)


def _short(value: float) -> str:
    return f"{value:z,.3f}" if 0 < abs(value) < 0.02 else f"{value:z,.2f}"


def _laid_out(
    title: str,
    caption: str,
    tiles: Mapping[tuple[str, str], Tile],
    cells: list[str],
    scale: tuple[str, str] | None,
) -> HeatMap:
    """Cells run down the page, unless there are many more versions than cells."""
    down, across = cells, list(dict.fromkeys(version for _, version in tiles))
    nouns = ["cell", "version"]
    if len(across) > max(len(down), _FEW_COLUMNS):
        down, across, nouns = across, down, nouns[::-1]
        tiles = {(version, cell): tile for (cell, version), tile in tiles.items()}
    cut = [len(down[MOST_ROWS:]), len(across[MOST_COLUMNS:])]
    left_out = [counted(count, f"more {noun}") for count, noun in zip(cut, nouns, strict=True) if count]
    columns = across[:MOST_COLUMNS]
    rows = [Row(name, [tiles.get((name, column), HOLE) for column in columns]) for name in down[:MOST_ROWS]]
    return HeatMap(title, caption, columns, rows, scale, left_out)
