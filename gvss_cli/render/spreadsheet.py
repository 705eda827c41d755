"""A result's records as CSV that a spreadsheet opens safely."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from typing import Any

from gvss_cli.core.results import Json
from gvss_cli.core.text import FORMULA_STARTS


def flat_table(records: Sequence[Json]) -> tuple[list[str], list[Json]]:
    """Nested objects become dotted columns, and an interval two: `interval.low` and `interval.high`."""
    rows = [dict(_flattened(record)) for record in records]
    names = list(dict.fromkeys(name for row in rows for name in row))
    # An object that is null in some rows has its own columns from the others.
    return [name for name in names if not _only_stands_for_others(name, names, rows)], rows


def csv_text(records: Sequence[Json]) -> str:
    names, rows = flat_table(records)
    text = io.StringIO()
    writer = csv.writer(text)
    if rows:
        writer.writerow(map(_cell, names))
    writer.writerows([_cell(row.get(name)) for name in names] for row in rows)
    return text.getvalue()


def _only_stands_for_others(name: str, names: list[str], rows: list[Json]) -> bool:
    return any(other.startswith(f"{name}.") for other in names) and all(row.get(name) is None for row in rows)


def _flattened(record: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, list) and len(value) == 2 and ("interval" in key or key.endswith("bounds")):
            value = {"low": value[0], "high": value[1]}
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return f"'{value}" if value.startswith(FORMULA_STARTS) else value
    return json.dumps(value, ensure_ascii=False, allow_nan=False)
