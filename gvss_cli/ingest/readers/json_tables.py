"""Rows inside one JSON document: listed, keyed by name, or given as columns and data."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from gvss_cli.core.errors import InputError
from gvss_cli.core.text import listed
from gvss_cli.ingest import nesting
from gvss_cli.ingest.binding import path_steps
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.readers.json_records import DECODER, skip
from gvss_cli.ingest.readers.stream import Block, as_bytes, as_text
from gvss_cli.store.schema import RECORD_KINDS, field_named, loose

WHOLE = "."
_SUBJECTS, _SCORES = {"provider", "routing_id", "action"}, {"reward", "accepted", "quality_metrics"}
# What a document may say once, of all of its rows.
_SHARED = {"provider", "provider_version", "evaluator", "evaluator_version", "task_cell", "traffic", "time"}


class Node(NamedTuple):
    """A value and its text, which keeps numbers as they were written."""

    file: str
    line: int
    text: str
    value: Any

    def misshapen(self, fault: str) -> InputError:
        return InputError("bad_json", f"{self.file}, line {self.line}: {fault}.")

    def children(self) -> Iterator[tuple[str, "Node"]]:
        if not isinstance(self.value, dict | list):
            return
        text, line, counted_to, end, index = self.text, self.line, 0, 1, 0
        while (start := skip(text, end)) < len(text) - 1:
            key = str(index)
            if isinstance(self.value, dict):
                key, end = DECODER.raw_decode(text, start)
                start = skip(text, end)
            value, end = DECODER.raw_decode(text, start)
            line, counted_to, index = line + text.count("\n", counted_to, start), start, index + 1
            yield key, Node(self.file, line, text[start:end], value)


class Row(NamedTuple):
    line: int
    # Each key, with the text of its value.
    members: list[tuple[str, str]]


class Table(NamedTuple):
    path: str
    rows: list[Row]

    @property
    def names(self) -> set[str]:
        return {name for row in self.rows for name, _ in row.members}


def rows_at_path(file: str, documents: Iterator[Block], mapping: Mapping) -> Iterator[Block]:
    """The rows at --records in each of a file's documents."""
    steps = path_steps(str(mapping.records))
    for document in documents:
        root, rows = _root(file, document), []
        for keys, node in _at(root, steps, [], mapping):
            if (found := _rows_of(node, mapping)) is not None:
                rows += [_keyed(row, keys) for row in found]
            elif steps[-1] == "*" and not isinstance(node.value, dict | list):
                rows.append(_keyed(Row(node.line, [("value", node.text)]), keys))
            elif node.value and isinstance(node.value, dict):
                rows.append(_keyed(_as_row(node), keys))
            elif node.value not in ([], {}, None):
                raise node.misshapen(f"--records {mapping.records} holds no records. Name another path")
        yield from _documents(root, rows, mapping)


def rows_inside(file: str, document: Block, mapping: Mapping) -> list[Block] | None:
    """The rows of a file's only document, or None if it is a record itself."""
    root = _root(file, document)
    # If every value is an object and they share keys, they are a table's columns, and not one record's fields.
    has_columns = set(map(type, root.value.values())) == {dict} and _share_keys(root)
    values = {key for key, value in root.value.items() if not (has_columns or isinstance(value, list))}
    own = _fields(values, mapping)
    if own & _SUBJECTS and own & _SCORES:
        return None
    tables = list(_tables(root, "", mapping))
    tables = [table for table in tables if any(map(mapping.wants, table.names))] or tables
    if own & (_SUBJECTS | _SCORES):
        tables = [table for table in tables if table.path and _fields(table.names, mapping) & _SCORES]
    paths = [table.path or "*" for table in tables]
    if tables and own & _SCORES:
        paths.append(WHOLE)
    if len(paths) > 1:
        raise InputError(
            "several_tables",
            f"{file} has records in several places: {listed(paths)}. Choose one with --records PATH, in which "
            "* stands for every key.",
        )
    return _documents(root, tables[0].rows, mapping) if tables else None


def _root(file: str, document: Block) -> Node:
    nesting.check_text(file, *document)
    text = as_text(document.data)
    return Node(file, document.line, text, DECODER.decode(text))


def _fields(names: set[str], mapping: Mapping) -> set[str]:
    """The fields that columns of these names give."""
    written = set(map(loose, names))
    mapped = {f for f, path in mapping.columns.items() if {loose(path), loose(path_steps(path)[0])} & written}
    mapped |= {"reward"} if written & set(map(loose, mapping.wide)) else set()
    heads = {name.partition(".")[0] for name in names | mapped}
    return {field for name in heads for kind in RECORD_KINDS if (field := field_named(kind, name))}


def _share_keys(node: Node) -> bool:
    return bool(set.intersection(*map(set, node.value.values())))


def _tables(node: Node, path: str, mapping: Mapping) -> Iterator[Table]:
    if rows := _rows_of(node, mapping):
        yield (table := Table(path, rows))
        if isinstance(node.value, list) or any(map(mapping.wants, table.names - {"key"})):
            return
    if isinstance(node.value, dict):
        # pandas lists a table's columns under `schema`, beside its `data`.
        for key, child in node.children():
            if not (key == "schema" and "data" in node.value):
                yield from _tables(child, f"{path}.{key}" if path else key, mapping)


def _rows_of(node: Node, mapping: Mapping) -> list[Row] | None:
    """The rows of a value that has one of a table's shapes."""
    value = node.value
    if not value or not isinstance(value, dict | list):
        return None
    kinds = set(map(type, value.values() if isinstance(value, dict) else value))
    if isinstance(value, list):
        if kinds == {list} and any(isinstance(name, str) and mapping.wants(name) for name in value[0]):
            header, *rows = (child for _, child in node.children())
            return _under(header, rows)
        return [_as_row(child) for _, child in node.children()] if dict in kinds else None
    key = "data" if "data" in value else "rows"
    if isinstance(value.get("columns"), list) and isinstance(value.get(key), list):
        children = dict(node.children())
        if all(isinstance(row, list) for row in value[key]):
            return _under(children["columns"], [row for _, row in children[key].children()])
    if kinds == {list} and not any(column and isinstance(column[0], dict) for column in value.values()):
        return _from_columns(node) if any(map(mapping.wants, value)) else None
    if kinds == {dict} and _share_keys(node):
        inner = {name for child in value.values() for name in child}
        if _as_columns(set(value), mapping) > _as_columns(inner, mapping):
            return _from_columns(node)
        return [_keyed(_as_row(child), [key]) for key, child in node.children()]
    if not kinds & {dict, list} and mapping.wants("value") and "value" not in value:
        return [Row(c.line, [("key", json.dumps(key)), ("value", c.text)]) for key, c in node.children()]
    return None


def _as_columns(names: set[str], mapping: Mapping) -> tuple[int, bool]:
    """A sort key that is higher where the names look like those of columns, and not of rows."""
    return sum(map(mapping.wants, names)), not all(map(str.isdecimal, names))


def _as_row(node: Node) -> Row:
    if not isinstance(node.value, dict):
        raise node.misshapen("this is not a record, as its neighbours are. Make it an object, or remove it")
    return Row(node.line, [(key, child.text) for key, child in node.children()])


def _keyed(row: Row, keys: list[str]) -> Row:
    members = list(row.members)
    for key in keys:
        name = "key"
        while name in dict(members):
            name += "_"
        members.append((name, json.dumps(key)))
    return Row(row.line, members)


def _under(header: Node, rows: list[Node]) -> list[Row]:
    names = [str(column.get("name") if isinstance(column, dict) else column) for column in header.value]
    for row in (row for row in rows if len(row.value) != len(names)):
        raise row.misshapen(f"a row has {len(row.value)} values for {len(names)} columns. Give each one")
    return [Row(row.line, [(names[int(i)], cell.text) for i, cell in row.children()]) for row in rows]


def _from_columns(node: Node) -> list[Row]:
    if len({len(column) for column in node.value.values() if isinstance(column, list)}) > 1:
        raise node.misshapen("these lists are not of one length, as columns are. See --records")
    rows: dict[str, Row] = {}
    for name, column in node.children():
        for key, cell in column.children():
            rows.setdefault(key, Row(cell.line, [])).members.append((name, cell.text))
    are_named = not all(map(str.isdecimal, rows))
    return [_keyed(row, [key]) if are_named else row for key, row in rows.items()]


def _at(node: Node, steps: list[str], keys: list[str], mapping: Mapping) -> Iterator[tuple[list[str], Node]]:
    """Each value at a path, with the keys that its stars stood for. A key may itself have dots."""
    if not steps:
        yield keys, node
        return
    if steps[0] == "*":
        for key, child in node.children():
            yield from _at(child, steps[1:], [*keys, key], mapping)
        return
    children = dict(node.children())
    for count in range(len(steps), 0, -1):
        if inner := children.get(".".join(steps[:count])):
            yield from _at(inner, steps[count:], keys, mapping)
            return
    found = listed(children) or "a value"
    raise node.misshapen(f"--records {mapping.records}: there is no '{steps[0]}' here, only {found}")


def _documents(root: Node, rows: list[Row], mapping: Mapping) -> list[Block]:
    shared = [
        (key, node.text)
        for key, node in root.children()
        if not isinstance(node.value, dict | list) and _fields({key}, mapping) & _SHARED
    ]

    def as_document(row: Row) -> Block:
        own = {loose(name) for name, _ in row.members} if shared else set()
        members = [*row.members, *(member for member in shared if loose(member[0]) not in own)]
        text = ", ".join(f"{json.dumps(name)}: {value}" for name, value in members)
        return Block(row.line, as_bytes(f"{{{text}}}"))

    return list(map(as_document, rows))
