"""A batch's text without what its writer added: spaces, markers for no value, and Python's way with dicts."""

import ast
import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gvss_cli.ingest.batch import Batch, text_bytes
from gvss_cli.ingest.binding import OBJECT_FIELDS, path_steps
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.values import NULL_MARKERS
from gvss_cli.store.schema import ROUTING, field_named, loose


def cleaned(batch: Batch, mapping: Mapping) -> pa.Table:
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


def trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """As signed bytes, what is not ASCII is below a space too."""
    has_spaces = any(text_bytes(chunk).view(np.int8).min(initial=127) <= ord(" ") for chunk in column.chunks)
    return pc.utf8_trim_whitespace(column) if has_spaces else column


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
