"""A result's records as an Arrow table."""

import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from gvss_cli.core.results import Json


def arrow_table(names: Sequence[str], rows: Sequence[Json]) -> pa.Table:
    return pa.table({name: _column(name, [row.get(name) for row in rows]) for name in names})


def _column(name: str, values: list[Any]) -> pa.Array:
    try:
        column = pa.array(values)
    except (pa.ArrowException, OverflowError):
        # Values of several types, such as a model's settings.
        return pa.array(
            [
                value if value is None or isinstance(value, str) else json.dumps(value, default=str)
                for value in values
            ]
        )
    if column.type != pa.null():
        return column
    is_number = name.endswith(("estimate", "mean", "cost", "latency", ".low", ".high"))
    return column.cast(pa.float64() if is_number else pa.string())
