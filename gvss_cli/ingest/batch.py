"""What readers hand on: a run of a file's rows, as named columns."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gvss_cli.core.results import Notice
from gvss_cli.store.database import Database

NOT_UTF8 = "the line is not UTF-8 text. Name the file's encoding, as with --encoding windows-1252, or save it as UTF-8"


class BadRow(NamedTuple):
    line: int
    field: str | None
    reason: str
    text: str | None = None
    # What stood where a score should, which --recode could give a value.
    word: str | None = None


@dataclass
class Batch:
    """`table` has the column `line`, then one column for each of `names`: `c0`, `c1` and so on.

    Objects and lists are JSON text. Only Parquet gives columns that are not text.
    """

    table: pa.Table
    names: list[str]
    # The rows at these places in the table, as they were written.
    texts: Callable[[Sequence[int]], list[str]] | None = None
    unreadable: list[BadRow] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    # CSV and workbooks, whose numbers and dates follow a spreadsheet's locale.
    is_sheet: bool = False
    # A workbook's numbers were written out by gvss, so its text cells do not show their decimal mark.
    has_typed_numbers: bool = False
    # The file's first rows, in the same columns, which may show a locale that these rows do not.
    first_rows: pa.Table | None = None
    has_fixed_columns: bool = True
    notices: list[Notice] = field(default_factory=list)


# Readers cut a file into pieces in order; the pieces are then parsed side by side.
Piece = Callable[[Database], Batch]


def ready(batch: Batch) -> Piece:
    return lambda database: batch


@dataclass(frozen=True)
class Records:
    """A piece of text. Those of one `form`, unless it is None, can be read as one."""

    form: object
    size: int
    # Gives each record's line and bytes, which `read` takes.
    cut: Callable[[], tuple[np.ndarray, pa.Array]]
    read: Callable[[np.ndarray, pa.Array, Database], Batch]

    def __call__(self, database: Database) -> Batch:
        return self.read(*self.cut(), database)


def line_starts(data: bytes, newline: bytes) -> np.ndarray:
    """With the end of the last line."""
    ends = np.flatnonzero(np.frombuffer(data, np.uint8)[:-1] == newline[0]) + 1
    return np.concatenate([[0], ends, [len(data)]]).astype(np.int32)


def cut_at(starts: np.ndarray, data: bytes) -> pa.Array:
    return pa.Array.from_buffers(
        pa.binary(), len(starts) - 1, [None, pa.py_buffer(starts), pa.py_buffer(data)]
    )


def as_strings(raw: pa.Array) -> tuple[pa.Array, list[int]]:
    """The records as text, and the places of those with bytes that could not be decoded. Such bytes are escaped."""
    try:
        return raw.cast(pa.string()), []
    except pa.ArrowInvalid:
        given = raw.to_pylist()
    texts = [data.decode(errors="backslashreplace") for data in given]
    return pa.array(texts), [place for place, text in enumerate(texts) if text.encode() != given[place]]


def numbered(lines: pa.Array, columns: Sequence[pa.Array]) -> pa.Table:
    return pa.table([lines, *columns], ["line", *(f"c{index}" for index in range(len(columns)))])


def text_bytes(texts: pa.Array) -> np.ndarray:
    """The bytes of all of a string array's values, with no copy."""
    _, offsets, data = texts.buffers()
    if not len(texts) or data is None:
        return np.zeros(0, np.uint8)
    ends = np.frombuffer(offsets, np.int32)
    return np.frombuffer(data, np.uint8)[ends[texts.offset] : ends[texts.offset + len(texts)]]


def query(database: Database, table: pa.Table, sql: str) -> pa.Table:
    """Run SQL in which `table` is called `batch`."""
    with database.explained():
        database.connection.register("batch", table)
        try:
            return database.connection.sql(sql).to_arrow_table()
        finally:
            database.connection.unregister("batch")
