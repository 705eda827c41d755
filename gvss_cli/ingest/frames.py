"""Tables and dicts from Python, written to a file so that they are read as any other log is."""

import json
import math
import os
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from gvss_cli.core.errors import InputError, UsageError


@runtime_checkable
class Frame(Protocol):
    """A table that can give itself as Arrow, as those of pandas, polars, pyarrow and DuckDB do."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Record = Mapping[str, object]
Source = str | os.PathLike[str] | Frame | Record | Iterable[Record] | Iterable[str | os.PathLike[str]]


def named_files(source: Source, file: Path) -> list[Path] | None:
    """The files that a source names; or None, after writing its records to `file`."""
    if isinstance(source, str | os.PathLike):
        return [Path(source)]
    if isinstance(source, Frame):
        _write_frame(source, file)
        return None
    paths = []
    with file.open("w", encoding="utf-8") as lines:
        for item in source if isinstance(source, Iterable) and not isinstance(source, Mapping) else [source]:
            if isinstance(item, Mapping):
                lines.write(json.dumps(_as_json(item)) + "\n")
            elif isinstance(item, str | os.PathLike):
                paths.append(Path(item))
            else:
                raise UsageError(
                    "bad_source",
                    f"Records come as paths, a table such as a data frame, or dicts; not as {type(item).__name__}.",
                )
        if paths and lines.tell():
            raise UsageError("bad_source", "A list holds either paths or dicts, and this one has both.")
    return paths or None


def _write_frame(frame: Frame, file: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def plain_type(type_: pa.DataType) -> pa.DataType:
        values = type_.value_type if pa.types.is_dictionary(type_) else type_
        return pa.large_string() if pa.types.is_string_view(values) else values

    def plain(column: pa.Array) -> pa.Array:
        """Parquet cannot be written from polars' categories, or by older pyarrow from its text."""
        if pa.types.is_dictionary(column.type):
            return plain(column.dictionary).take(column.indices)
        return column.cast(plain_type(column.type))

    try:
        batches = pa.RecordBatchReader.from_stream(frame)
        # pandas adds its row numbers under this name, once rows have been dropped or sorted.
        kept = {
            i: item for i, item in enumerate(batches.schema) if not item.name.startswith("__index_level_")
        }
        schema = pa.schema([(item.name, plain_type(item.type)) for item in kept.values()])
        with pq.ParquetWriter(file, schema) as writer:
            for batch in batches:
                writer.write_batch(pa.record_batch([plain(batch[place]) for place in kept], schema=schema))
    except (pa.ArrowException, ValueError) as error:
        cause = "; ".join(map(str, error.args))
        raise InputError(
            "bad_table", f"The table cannot be read: {cause}. Give each column one type."
        ) from None


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    # Data frames mark an empty cell with NaN, NaT or NA.
    if type(value).__name__ in ("NaTType", "NAType") or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, date | datetime):
        return value.isoformat()
    if value is None or isinstance(value, str | int | float):
        return value
    # numpy's times are whole numbers in `tolist`, and ISO 8601 as text.
    return _as_json(value.tolist()) if hasattr(value, "tolist") and value.dtype.kind != "M" else str(value)
