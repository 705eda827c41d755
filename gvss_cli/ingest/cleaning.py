"""Readies a batch for conversion: takes out what its writer added, and finds its locale."""

import ast
import json
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gvss_cli.ingest import values
from gvss_cli.ingest.batch import Batch, query, text_bytes, trimmed
from gvss_cli.ingest.binding import OBJECT_FIELDS, Binding, path_steps
from gvss_cli.ingest.mapping import DateOrder, DecimalMark, Mapping
from gvss_cli.ingest.values import NULL_MARKERS, Locale
from gvss_cli.store.database import Database
from gvss_cli.store.schema import FIELDS, NUMBER, ROUTING, field_named, loose


def cleaned(batch: Batch, mapping: Mapping) -> pa.Table:
    """Without what its writer added: spaces, markers for no value, and Python's way with dicts."""
    # JSON has a null of its own, so there the word in quotes is a name.
    markers = (*NULL_MARKERS, "null") if batch.is_sheet else NULL_MARKERS
    objects = {
        loose(path if field_named(ROUTING, name) in OBJECT_FIELDS else path_steps(path)[0])
        for name, path in mapping.columns.items()
        if field_named(ROUTING, name) in OBJECT_FIELDS or len(path_steps(path)) > 1
    }
    columns = [batch.table["line"]]
    for name, column in zip(batch.names, batch.table.columns[1:], strict=True):
        if column.type == pa.string():
            column = _without(markers, trimmed(column))
            if loose(name) in objects or field_named(ROUTING, name) in OBJECT_FIELDS:
                column = _dicts_as_json(column)
        columns.append(column)
    return pa.table(columns, batch.table.column_names)


def _without(markers: tuple[str, ...], column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Every marker has an N or a `null`, and most columns have neither."""
    if not any(b"N" in data or b"null" in data for data in map(bytes, map(text_bytes, column.chunks))):
        return column
    return pc.if_else(pc.is_in(column, pa.array(markers)), None, column)


def _dicts_as_json(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """pandas writes a cell that holds a dict as Python prints it."""
    printed = pc.unique(column.filter(pc.starts_with(column, "{'")))
    if not len(printed):
        return column
    documents = pa.array(list(map(_as_json, printed.to_pylist())), pa.string())
    return pc.coalesce(documents.take(pc.index_in(column, printed)), column)


def _as_json(text: str) -> str | None:
    try:
        return json.dumps(ast.literal_eval(_PlainValues().visit(ast.parse(text, mode="eval"))))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None


class _PlainValues(ast.NodeTransformer):
    """Reads `nan` as no value, and `np.float64(0.5)` as 0.5."""

    def visit_Name(self, node: ast.Name) -> Any:
        return ast.Constant(None) if node.id == "nan" else node

    def visit_Call(self, node: ast.Call) -> Any:
        is_numpy = ast.unparse(node.func).startswith("np.") and len(node.args) == 1
        return self.visit(node.args[0]) if is_numpy else node


def find_locale(database: Database, batch: Batch, binding: Binding, mapping: Mapping) -> Locale:
    """How a sheet writes decimals and dates, by its own values where that was not given."""
    if batch.first_rows is None:
        return Locale(mapping.decimal, mapping.dates)
    table = pa.concat_tables([batch.first_rows, batch.table.select(batch.first_rows.column_names)])

    return Locale(
        mapping.decimal or (None if batch.has_typed_numbers else _decimal_mark(database, table, binding)),
        mapping.dates or _date_order(database, table, binding),
    )


def _decimal_mark(database: Database, table: pa.Table, binding: Binding) -> DecimalMark | None:
    numbers = [c for name, cs in binding.fields.items() if FIELDS[binding.kind][name] == NUMBER for c in cs]
    numbers += [c for name, cs in binding.members.items() if name != "task_context" for c in cs.values()]
    columns = [column.sql for column in numbers if column.is_whole]
    if not any(pc.any(pc.match_substring(table[column], ",")).as_py() for column in columns):
        return None
    comma, point = (values.written_with("cell", mark) for mark in (DecimalMark.COMMA, DecimalMark.POINT))
    cells = f"SELECT DISTINCT unnest([{', '.join(columns)}]) AS written FROM batch"
    shown = (
        f"SELECT [bool_or({comma} AND NOT {point}), bool_or({point} AND NOT {comma})] "
        f"FROM (SELECT {values.bare_number('written')} AS cell FROM ({cells}))"
    )
    shows_comma, shows_point = query(database, table, shown)[0][0].as_py()
    return None if shows_comma == shows_point else DecimalMark.COMMA if shows_comma else DecimalMark.POINT


def _date_order(database: Database, table: pa.Table, binding: Binding) -> DateOrder | None:
    """Day first if some date starts with 13 or more, or has dots; month first if the reverse."""
    column = next((c.sql for c in binding.fields.get("time", ()) if c.is_whole), None)
    if column is None or not pc.any(pc.match_substring_regex(table[column], r"^\s*\d\d?[/.-]")).as_py():
        return None
    parts = f"regexp_extract(trim({column}), '^{values.DAY_AND_MONTH}', ['first', 'mark', 'second'])"
    shown = (
        "SELECT [count_if(TRY_CAST(date.first AS INTEGER) > 12 OR date.mark = '.') > 0, "
        f"count_if(TRY_CAST(date.second AS INTEGER) > 12) > 0] FROM (SELECT {parts} AS date FROM batch)"
    )
    shows_dmy, shows_mdy = query(database, table, shown)[0][0].as_py()
    return None if bool(shows_dmy) == bool(shows_mdy) else DateOrder.DMY if shows_dmy else DateOrder.MDY
