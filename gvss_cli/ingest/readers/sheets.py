"""What CSV files and workbooks share: finding the header among rows of text, and the records below it."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gvss_cli.core.errors import InputError
from gvss_cli.ingest.batch import BadRow, Batch, numbered
from gvss_cli.ingest.conversion import trimmed
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.store.schema import RECORD_KINDS, field_named

ROWS_SEARCHED_FOR_HEADER = 50
_ROWS_LIKE_RECORDS = 3
_NUMBER = re.compile(r"[-+]?[\d.,]*\d%?")


class Row(NamedTuple):
    """`start` is its line, counted from 0."""

    start: int
    cells: tuple[str, ...]
    fault: str | None = None

    @property
    def texts(self) -> list[str]:
        return list(filter(None, map(str.strip, self.cells)))

    @property
    def filled(self) -> int:
        return len(self.texts)

    @property
    def span(self) -> int:
        """Spreadsheets pad rows with empty cells, which do not count."""
        return next((count for count in range(len(self.cells), 0, -1) if self.cells[count - 1].strip()), 0)


def likeliest_header(rows: list[Row], mapping: Mapping) -> tuple[Row, int]:
    """The row that names the most fields, and how many; failing that, the first that is as wide as the table.

    A record can contain a field's name too. So a name does not count beside a number, or if other rows have it.
    """
    seen = Counter(text for texts in {frozenset(row.texts) for row in rows} for text in texts)
    usual = sorted(row.span for row in rows)[3 * (len(rows) - 1) // 4]

    def names(row: Row) -> int:
        if any(_NUMBER.fullmatch(text) and not mapping.wants(text) for text in reversed(row.texts)):
            return 0
        if len(set(mapping.wide).intersection(row.texts)) == 1 < len(mapping.wide):  # One provider's record.
            return 0
        return sum(seen[text] == 1 and mapping.wants(text) for text in set(row.texts))

    header = max(rows, key=lambda row: (names(row), row.span >= usual))
    return header, names(header)


def check_header(file: str, header: Row, rows: list[Row], mapping: Mapping) -> None:
    if table := _table_above(header, [row for row in rows if row.start < header.start], mapping):
        raise InputError(
            "bad_header",
            f"{file}: line {header.start + 1} looks like the header, but there is a table above it, from "
            f"line {table.start + 1}. Put the header first, and save each table as a file of its own.",
        )
    if header.fault:
        raise InputError("bad_header", f"{file}, line {header.start + 1}: {header.fault}.")


def _table_above(header: Row, above: list[Row], mapping: Mapping) -> Row | None:
    """The row at which an earlier table begins, if the rows above the header are records and not a title."""
    for row, below in pairwise(above):
        names = sum(map(mapping.wants, set(row.texts)))
        if names >= min(2, row.filled, header.filled) and below.filled >= row.filled:
            return row
    last = above[-_ROWS_LIKE_RECORDS:]
    is_table = len(last) == _ROWS_LIKE_RECORDS and last[0].start == header.start - len(last)
    return last[0] if is_table and all(row.filled >= max(header.filled, 2) for row in last) else None


def batch_of(
    file: str,
    table: pa.Table,
    header: Sequence[str],
    written: Callable[[Sequence[int]], list[str]],
    faults: dict[int, str],
) -> Batch:
    """A batch of the rows that are records. It leaves out blank rows, repeated headers, and the places in `faults`."""
    lines, header = table["line"].to_numpy(), list(map(str.strip, header))
    table = numbered(table["line"], list(map(trimmed, table.columns[1:])))
    # A name that is a number could be a score.
    words = {name for name in header if any(map(str.isalpha, name))}
    is_record, names_held = np.zeros(len(table), bool), np.zeros(len(table), np.int16)
    for column in table.columns[1:]:
        is_record |= pc.binary_length(column).to_numpy() > 0
        names_held += pc.is_in(column, pa.array(words, pa.string())).to_numpy()
    is_record[list(faults)] = False
    skipped = Counter[str]()
    for place in np.flatnonzero(is_record & (2 * names_held > len(words))):
        cells = [column[place].as_py() for column in table.columns[1:]]
        if cells == header:
            skipped["repeated_header"], is_record[place] = skipped["repeated_header"] + 1, False
        elif _is_another_header(words.intersection(cells), words):
            # Setting this one row aside would leave those below it in the wrong fields.
            raise InputError(
                "bad_header",
                f"{file}: line {lines[place]} is a second header, with other columns or in another order. Move "
                "it and the rows below it to a file of their own.",
            )
    texts, kept = written(list(faults)) if faults else [], np.flatnonzero(is_record)
    return Batch(
        table if is_record.all() else table.filter(is_record),
        [name or f"column_{index + 1}" for index, name in enumerate(header)],
        lambda places: written(kept[list(places)].tolist()),
        [
            BadRow(int(lines[place]), None, faults[place], text)
            for place, text in zip(faults, texts, strict=True)
        ],
        skipped,
        is_sheet=True,
    )


def _is_another_header(shared: set[str], words: set[str]) -> bool:
    """Whether a row has the header's names in another order, or most of them and a field among those."""
    if len(shared) < 2 or 2 * len(shared) <= len(words):
        return False
    return shared == words or any(field_named(kind, name) for name in shared for kind in RECORD_KINDS)
