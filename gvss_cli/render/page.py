"""A result as people read it. Every format but JSON is drawn from a Page."""

from collections.abc import Sequence
from dataclasses import dataclass, field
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


@dataclass(frozen=True)
class Page:
    """Tables and lines of text, then the answer in one sentence, then what to do next.

    All text is plain: each format escapes it. `records` are the rows of the CSV format.
    """

    answer: str
    tone: Tone = Tone.PLAIN
    blocks: Sequence[Table | Cell] = ()
    next_steps: Sequence[str] = ()
    records: Sequence[Any] = field(default_factory=list)


def toned(cell: Cell) -> Toned:
    return cell if isinstance(cell, Toned) else Toned(cell)


def numeric(*headings: str) -> list[Column]:
    return [Column(heading, numeric=True) for heading in headings]


def printable(text: str) -> str:
    """Control characters as escapes, so that a name cannot move the cursor or break a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
