"""A result as people read it. Every format but JSON is drawn from a Page."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any


class Tone(StrEnum):
    """Colour only repeats what the words say, so a page reads the same without it."""

    PLAIN = "plain"
    GOOD = "good"
    BAD = "bad"
    UNSURE = "unsure"
    FAINT = "faint"


@dataclass(frozen=True)
class Toned:
    text: str
    tone: Tone = Tone.PLAIN


Cell = str | Toned


@dataclass(frozen=True)
class Column:
    heading: str
    numeric: bool = False
    # Never folded over lines, so that it can be copied: an id, for one.
    whole: bool = False
    # A drawing, such as an interval bar, is dropped where the terminal is too narrow for it.
    drawing: bool = False
    # Shown only under --details.
    detail: bool = False


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column | str]
    rows: Sequence[Sequence[Cell]]
    title: str = ""
    caption: str = ""
    # Put the rows that matter first: the terminal shows this many, and counts the rest.
    most_rows: int | None = 40

    @property
    def headings(self) -> list[Column]:
        return [Column(column) if isinstance(column, str) else column for column in self.columns]

    def without_details(self) -> "Table":
        kept = [index for index, column in enumerate(self.headings) if not column.detail]
        rows = [[row[index] for index in kept] for row in self.rows]
        return replace(self, columns=[self.columns[index] for index in kept], rows=rows)


@dataclass(frozen=True)
class Details:
    """Shown only under --details. Without it, `instead` stands in their place."""

    blocks: Sequence[Table | Cell]
    instead: Cell | None = None


Block = Table | Cell | Details


@dataclass(frozen=True)
class Page:
    """Tables and lines of text, then the answer in one sentence, then what to do next.

    All text is plain: each format escapes it. `records` are the rows of the CSV format.
    """

    answer: str
    tone: Tone = Tone.PLAIN
    blocks: Sequence[Block] = ()
    next_steps: Sequence[str] = ()
    records: Sequence[Any] = field(default_factory=list)
    has_details: bool = False

    @property
    def shown(self) -> list[Table | Cell]:
        """With details, tables have every column and every row."""
        blocks: list[Table | Cell] = []
        for block in self.blocks:
            if not isinstance(block, Details):
                blocks.append(block)
            elif self.has_details:
                blocks += block.blocks
            elif block.instead is not None:
                blocks.append(block.instead)
        return [self._trimmed(block) if isinstance(block, Table) else block for block in blocks]

    def _trimmed(self, table: Table) -> Table:
        return replace(table, most_rows=None) if self.has_details else table.without_details()


def cut(lines: Sequence[Cell], most: int = 8) -> list[Block]:
    """The first lines, and a count of the rest, which --details shows."""
    if len(lines) <= most + 1:
        return list(lines)
    count = Toned(f"... and {len(lines) - most:,} more; --details lists them all.", Tone.FAINT)
    return [*lines[:most], Details(lines[most:], count)]


def toned(cell: Cell) -> Toned:
    return cell if isinstance(cell, Toned) else Toned(cell)


def numeric(*headings: str, detail: bool = False) -> list[Column]:
    return [Column(heading, numeric=True, detail=detail) for heading in headings]


def printable(text: str) -> str:
    """Control characters as escapes, so that a name cannot move the cursor or break a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
