"""What CSV files and workbooks share: finding the header among rows of text, and the records below it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa

from gvss_cli.core.errors import InputError
from gvss_cli.ingest import limits
from gvss_cli.ingest.batch import BadRow, Batch, numbered
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.store.schema import RECORD_KINDS, field_named

ROWS_SEARCHED_FOR_HEADER = 50
_ROWS_LIKE_RECORDS = 3


class Row(NamedTuple):
    """A row on the lines from `start` up to `stop`, counted from 0."""

    start: int
    stop: int
    cells: list[str]
    fault: str | None = None

    @property
    def is_blank(self) -> bool:
        return not self.fault and not "".join(self.cells).strip()

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def column_names(header: Sequence[str]) -> list[str]:
    return [cell.strip() or f"column_{index + 1}" for index, cell in enumerate(header)]


def fields_named(row: Row, mapping: Mapping) -> int:
    return sum(map(mapping.wants, {cell.strip() for cell in row.cells} - {""}))


def merit(row: Row, mapping: Mapping) -> tuple[int, int, int]:
    """As a header: the row that names the most fields; failing that, the widest; then the first."""
    return fields_named(row, mapping), len({cell.strip() for cell in row.cells} - {""}), -row.start


def header_among(file: str, rows: list[Row], mapping: Mapping) -> Row:
    """`rows` are the first that are not blank."""
    header = max(rows, key=lambda row: merit(row, mapping))
    limits.check_columns(file, len(header.cells))
    if table := _table_above(header, [row for row in rows if row.start < header.start], mapping):
        raise InputError(
            "bad_header",
            f"{file}: line {header.start + 1} looks like the header, but there is a table above it, from "
            f"line {table.start + 1}. Put the header first, and save each table as a file of its own.",
        )
    if header.fault:
        raise InputError("bad_header", f"{file}, line {header.start + 1}: {header.fault}.")
    return header


def _table_above(header: Row, above: list[Row], mapping: Mapping) -> Row | None:
    """Where records begin that would be skipped as a title: under an earlier header, or as full rows."""
    for row, below in pairwise(above):
        if fields_named(row, mapping) >= min(2, row.filled, header.filled) and below.filled >= row.filled:
            return row
    last = above[-_ROWS_LIKE_RECORDS:]
    is_table = len(last) == _ROWS_LIKE_RECORDS and last[0].start == header.start - len(last)
    return last[0] if is_table and all(row.filled >= max(header.filled, 2) for row in last) else None


def words_of(header: Sequence[str]) -> set[str]:
    """The names by which a later header is told from a record. One that is a number could be a score."""
    return {cell.strip() for cell in header if any(map(str.isalpha, cell))}


def _is_another_header(row: Row, words: set[str]) -> bool:
    """Whether a row has the header's names in another order, or most of them and a field among those."""
    shared = words.intersection(map(str.strip, row.cells))
    if len(shared) < 2 or 2 * len(shared) <= len(words):
        return False
    return shared == words or any(field_named(kind, name) for name in shared for kind in RECORD_KINDS)


def batch_of(
    file: str, rows: Iterable[Row], header: list[str], first_line: int, text_of: Callable[[Row], str]
) -> Batch:
    good, bad, skipped, words = [], [], Counter[str](), words_of(header)
    for row in rows:
        if row.fault:
            bad.append(BadRow(first_line + row.start, None, row.fault, text_of(row)))
        elif row.is_blank:
            continue
        elif [row.cells[0].lstrip("\ufeff"), *row.cells[1:]] == header:
            skipped["repeated_header"] += 1
        elif _is_another_header(row, words):
            # Setting this one row aside would leave those below it in the wrong fields.
            if column_names(row.cells) != column_names(header)[: len(row.cells)]:
                raise InputError(
                    "bad_header",
                    f"{file}: line {first_line + row.start} is a second header, with other columns or in another "
                    "order. Move it and the rows below it to a file of their own.",
                )
            skipped["repeated_header"] += 1
        else:
            good.append(row)

    def written(places: Iterable[int]) -> list[str]:
        return [text_of(good[place]) for place in places]

    padded = [row.cells + [""] * (len(header) - len(row.cells)) for row in good]
    table = numbered(
        pa.array([first_line + row.start for row in good], pa.int64()),
        [pa.array([cells[index] for cells in padded], pa.string()) for index in range(len(header))],
    )
    return Batch(table, column_names(header), written, bad, skipped, is_sheet=True)
