"""Parquet. Numbers and times keep their types; a row's number stands in for its line."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gvss_cli.core.errors import InputError
from gvss_cli.ingest import limits
from gvss_cli.ingest.batch import Batch, Piece, numbered, query
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.readers.stream import Stream
from gvss_cli.store.database import Database

_ROWS_PER_PIECE = 120_000
_UTC = pa.timestamp("us")


def pieces(stream: Stream, mapping: Mapping, may_grow: bool) -> Iterator[Piece]:
    name, is_known = stream.file.name, stream.size > 0
    while stream.pending or stream.fill():
        stream.take(len(stream.pending))
    if is_known:
        return
    try:
        with stream.file.path.open("rb") as raw:
            source = pa.py_buffer(pa.CompressedInputStream(raw, stream.codec).read()) if stream.codec else raw
            file = pq.ParquetFile(source, page_checksum_verification=True, pre_buffer=False)
            limits.check_columns(name, len(file.schema_arrow))
            first_row = 1
            for rows in file.iter_batches(_ROWS_PER_PIECE, use_threads=False):
                rows.validate(full=True)
                yield partial(_read, name, first_row, rows)
                first_row += len(rows)
    except (OSError, ValueError, pa.ArrowException) as error:
        raise _unreadable(name, error) from None


def _read(file: str, first_row: int, rows: pa.RecordBatch, database: Database) -> Batch:
    try:
        table = numbered(pa.array(np.arange(len(rows)) + first_row), list(map(_in_utc, rows.columns)))
        columns = "".join(
            f", {_plain(item.name, item.type)} AS {item.name}" for item in list(table.schema)[1:]
        )
        return Batch(query(database, table, f"SELECT line{columns} FROM batch"), rows.schema.names)
    except InputError:
        raise
    except Exception as error:  # DuckDB and Arrow have many errors for a type or value that they cannot hold.
        raise _unreadable(file, error) from None


def _in_utc(column: pa.Array) -> pa.Array:
    return column.cast(_UTC, safe=False) if pa.types.is_timestamp(column.type) else column


def _plain(name: str, type_: pa.DataType) -> str:
    """A column as text, a double or a UTC time."""
    if pa.types.is_nested(type_):
        return f"to_json({name})::VARCHAR"
    if pa.types.is_float32(type_):
        return f"{name}::VARCHAR::DOUBLE"  # Widened directly, 0.1 would be 0.10000000149.
    return name if type_ in (pa.float64(), _UTC) else f"{name}::VARCHAR"


def _unreadable(file: str, error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0]
    return InputError("cannot_read", f"{file} cannot be read as Parquet ({cause}). Export or copy it again.")
