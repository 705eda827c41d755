"""Parquet. Numbers and times keep their types; a row's number stands in for its line."""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gvss_cli.core.errors import InputError
from gvss_cli.ingest import limits
from gvss_cli.ingest.batch import Batch, Piece, numbered, query
from gvss_cli.ingest.readers.stream import Stream
from gvss_cli.store.database import Database

_ROWS_PER_PIECE = 120_000
_PIECE_BYTES = 128 << 20
_SMALL_FILE_BYTES = 16 << 20
_UTC = pa.timestamp("us")


def pieces(stream: Stream) -> Iterator[Piece]:
    name, is_known = stream.file.name, stream.is_resumed
    stream.skip_to(sys.maxsize)
    if is_known:
        return
    try:
        with stream.file.path.open("rb") as raw:
            source = pa.py_buffer(pa.CompressedInputStream(raw, stream.codec).read()) if stream.codec else raw
            file = pq.ParquetFile(source, page_checksum_verification=True, pre_buffer=False)
            limits.check_columns(name, len(file.schema_arrow))
            size, first_row = stream.file.path.stat().st_size, 1
            unpacked = _unpacked(name, size, source, file.metadata)
            count = min(_ROWS_PER_PIECE, 1 + _PIECE_BYTES * file.metadata.num_rows // (1 + unpacked))
            for rows in file.iter_batches(count, use_threads=False):
                rows.validate(full=True)
                yield partial(_read, name, first_row, rows)
                first_row += len(rows)
    except (OSError, ValueError, pa.ArrowException) as error:
        raise _unreadable(name, error) from None


def _unpacked(name: str, size: int, source: object, metadata: pq.FileMetaData) -> int:
    """The bytes of all the values. Parquet stores a repeated text once, so those of a small file are added up."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(index) for group in groups for index in range(metadata.num_columns)]
    total: int = sum(chunk.total_uncompressed_size + 8 * chunk.num_values for chunk in chunks)
    limits.check_unpacked(name, size, total, limits.PARQUET)
    texts = {chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"}
    if size < _SMALL_FILE_BYTES:
        for rows in pq.ParquetFile(source, read_dictionary=texts).iter_batches(use_threads=False):
            total += sum(map(_text_size, rows.columns))
            limits.check_unpacked(name, size, total, limits.PARQUET)
    return total


def _text_size(column: pa.Array) -> int:
    if pa.types.is_dictionary(column.type) and column.type.value_type in (pa.string(), pa.binary()):
        return pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0
    if pa.types.is_struct(column.type):
        return sum(map(_text_size, column.flatten()))
    return _text_size(column.values) if pa.types.is_nested(column.type) else 0


def _read(file: str, first_row: int, rows: pa.RecordBatch, database: Database) -> Batch:
    try:
        in_utc = [c.cast(_UTC, safe=False) if pa.types.is_timestamp(c.type) else c for c in rows.columns]
        table = numbered(pa.array(np.arange(len(rows)) + first_row), in_utc)
        columns = "".join(f", {_plain(c.name, c.type)} AS {c.name}" for c in list(table.schema)[1:])
        return Batch(query(database, table, f"SELECT line{columns} FROM batch"), rows.schema.names)
    except InputError:
        raise
    except Exception as error:  # DuckDB and Arrow have many errors for a type or value that they cannot hold.
        raise _unreadable(file, error) from None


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
