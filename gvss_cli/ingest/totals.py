"""Rows that sum up others, as sheets often end."""

import pyarrow as pa
import pyarrow.compute as pc

from gvss_cli.core.results import Notice
from gvss_cli.core.text import listed
from gvss_cli.ingest.batch import Batch
from gvss_cli.ingest.binding import locate
from gvss_cli.ingest.mapping import Mapping

_WORDS = r"(grand |sub-?)?totals?|sum|average|avg|mean|median|overall|summary|gesamt|summe|mittelwert|moyenne"
_LABEL = rf"(?i)^(({_WORDS})( (score|rating|result)s?| ?\(.*\))?|\S+ total)[:.]?$"
_NAMES = ("provider", "task_cell", "prompt_id")


def totals(file: str, batch: Batch, mapping: Mapping) -> list[Notice]:
    """A total's label is the first thing in its row, or stands where a name should."""
    found: dict[int, str] = {}
    named = (locate(batch, mapping.columns.get(name, name)) for name in _NAMES[: 3 if batch.is_sheet else 1])
    for column in (column for column in named if column and column.is_whole):
        found |= _labels(batch.table, column.sql)
    rest = batch.table
    for name in batch.table.column_names[1:] if batch.is_sheet else ():
        found |= _labels(rest, name)
        rest = rest.filter(pc.equal(pc.fill_null(rest[name], ""), ""))
        if not len(rest):
            break
    if not found:
        return []
    rows = listed((f"line {line} ('{label}')" for line, label in sorted(found.items())), 3)
    verb = (
        "looks like a total, but was read as a record"
        if len(found) == 1
        else "look like totals, but were read as records"
    )
    return [Notice("total_row", f"{file}: {rows} {verb}. Remove any row that sums up others.")]


def _labels(table: pa.Table, column: str) -> dict[int, str]:
    if table[column].type != pa.string():
        return {}
    is_label = pc.match_substring_regex(table[column], _LABEL)
    rows = table.select(["line", column]).filter(is_label)
    return dict(zip(rows["line"].to_pylist(), rows[column].to_pylist(), strict=True))
