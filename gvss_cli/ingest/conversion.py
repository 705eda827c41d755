"""Turns a batch into rows in the stored form, and bad rows."""

import ast
import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gvss_cli.core.results import Notice
from gvss_cli.core.text import listed
from gvss_cli.ingest import limits, nesting, values, wide
from gvss_cli.ingest.batch import BadRow, Batch, query, text_bytes
from gvss_cli.ingest.binding import (
    OBJECT_FIELDS,
    Binding,
    Column,
    check_named_once,
    locate,
    missing_field_error,
    path_steps,
    recognise,
)
from gvss_cli.ingest.mapping import DateOrder, DecimalMark, Mapping
from gvss_cli.ingest.plan import NOT_A_SCORE, Plan, plan_fields
from gvss_cli.ingest.rules import apply_rules, settle_probabilities
from gvss_cli.ingest.values import NULL_MARKERS, Locale
from gvss_cli.store.database import Database
from gvss_cli.store.schema import FIELDS, NUMBER, ROUTING, field_named, loose

_SHOWN_CHARACTERS = 60
_TOTAL_WORDS = (
    r"(grand |sub-?)?totals?|sum|average|avg|mean|median|overall|summary|gesamt|summe|mittelwert|moyenne"
)
_TOTAL_LABEL = rf"(?i)^(({_TOTAL_WORDS})( (score|rating|result)s?| ?\(.*\))?|\S+ total)[:.]?$"


@dataclass
class Converted:
    batch_columns: list[str]
    has_fixed_columns: bool
    bad: list[BadRow]
    skipped: Counter[str]
    rows: dict[str, pa.Table] = field(default_factory=dict)
    # The paths in --map and --drop that were found, and the error for a required field that no column gives.
    found: set[str] = field(default_factory=set)
    missing: Exception | None = None
    recoded: set[str] = field(default_factory=set)
    notices: list[Notice] = field(default_factory=list)
    # Whether a sheet has values that are not plainly written, whose reading may depend on its other values.
    needs_locale: bool = False


def convert(database: Database, file: str, batch: Batch, mapping: Mapping) -> Converted:
    # An unreadable line may hold what must not be stored.
    unreadable = [row._replace(text=None) if mapping.dropped else row for row in batch.unreadable]
    result = Converted(batch.names, batch.has_fixed_columns, unreadable, batch.skipped)
    if len(batch.table):
        batch.table = _cleaned(batch, mapping)
        nesting.check_table(file, batch.table)
        check_named_once(file, batch, [*mapping.columns.values(), *mapping.wide])
        paths = [*mapping.columns.values(), *mapping.dropped, *mapping.wide]
        result.found = _paths_found(database, batch, paths)
        result.notices += _total_rows(file, batch, mapping)
        if mapping.wide:
            batch = wide.lengthened(database, file, batch, mapping)
        batch.table = batch.table.append_column("place", pa.array(np.arange(len(batch.table))))
        result.notices += batch.notices
        unclaimed = "true"
        for binding, fits in recognise(batch, mapping):
            result.missing = missing_field_error(file, binding, batch, mapping) or result.missing
            result.recoded |= binding.recoded
            # One stray cell gives a sheet hundreds of empty columns.
            binding.extras = {name: c for name, c in binding.extras.items() if not _is_empty(batch, c)}
            _add_rows(result, database, file, batch, binding, mapping, f"{unclaimed} AND {fits}")
            unclaimed += f" AND NOT ({fits})"
    result.bad.sort(key=lambda row: row.line)
    return result


def _add_rows(
    result: Converted, db: Database, file: str, batch: Batch, binding: Binding, mapping: Mapping, rows: str
) -> None:
    """The rows of one kind, for which `rows` is SQL."""
    locale = _find_locale(db, batch, binding, mapping)
    metric_names = _metric_names(db, batch, binding)
    limits.check_columns(file, len(batch.names) + len(metric_names))
    # Most batches are clean, and a plan that reads only plain values is several times as fast.
    for is_thorough in (False, True):
        plan = Plan(locale, is_sheet=batch.is_sheet, is_thorough=is_thorough)
        plan_fields(plan, binding, metric_names)
        apply_rules(plan, binding.kind, mapping)
        table, failed = _split(query(db, batch.table, plan.sql(rows)), "_check")
        if not len(failed):
            break
    result.needs_locale |= batch.is_sheet and (is_thorough or locale != (mapping.decimal, mapping.dates))
    bad: dict[int, BadRow] = {}
    for row in failed.select(["place", "_line", "_check", "_shown"]).to_pylist():
        check, shown = plan.checks[row["_check"]], row["_shown"]
        reason = check.fault.replace("{}", _quoted(shown), 1)
        word = shown if check.fault == NOT_A_SCORE else None
        bad[row["place"]] = BadRow(row["_line"], check.field, reason, word=word)
    for name, members in plan.members.items():
        table = _gathered(table, name, list(members))
    if "probabilities" in table.column_names and len(table):
        table, failed = _split(settle_probabilities(db, table, mapping), "fault")
        for row in failed.select(["place", "_line", "fault"]).to_pylist():
            bad[row["place"]] = BadRow(row["_line"], "probabilities", row["fault"])
    result.rows[binding.kind] = table
    if bad:
        written = None if mapping.dropped else batch.texts
        texts = written(list(bad)) if written else _kept_columns(db, batch, binding, list(bad))
        result.bad += [row._replace(text=text) for row, text in zip(bad.values(), texts, strict=True)]


def _metric_names(database: Database, batch: Batch, binding: Binding) -> list[str]:
    columns = binding.fields.get("quality_metrics", [])
    keys = " UNION ".join(f"SELECT DISTINCT unnest(try(json_keys({c.text}))) FROM batch" for c in columns)
    return query(database, batch.table, keys)[0].to_pylist() if columns else []


def _kept_columns(database: Database, batch: Batch, binding: Binding, places: list[int]) -> list[str]:
    """Rows as JSON, without what --drop names."""
    columns = {name: found[0] for name, found in binding.fields.items()} | binding.extras
    for name, members in binding.members.items():
        columns |= {f"{name}.{key}": column for key, column in members.items()}
    sql = f"SELECT [{', '.join(column.text for column in columns.values())}] FROM batch"
    rows = query(database, batch.table.take(places), sql)[0].to_pylist()
    records = ({name: value for name, value in zip(columns, row, strict=True) if value} for row in rows)
    return [json.dumps(record, ensure_ascii=False) for record in records]


def _is_empty(batch: Batch, column: Column) -> bool:
    is_text = batch.is_sheet and column.is_whole
    return is_text and not pc.max(pc.binary_length(batch.table[column.sql])).as_py()


def _paths_found(database: Database, batch: Batch, paths: list[str]) -> set[str]:
    columns = {path: column for path in paths if (column := locate(batch, path))}
    nested = {path: f"count({column.sql})" for path, column in columns.items() if not column.is_whole}
    if not nested:
        return set(columns)
    counts = query(database, batch.table, f"SELECT [{', '.join(nested.values())}] FROM batch")[0][0].as_py()
    return set(columns) - {path for path, count in zip(nested, counts, strict=True) if not count}


def _quoted(text: str | None) -> str:
    text = text or ""
    return f"'{text}'" if len(text) <= _SHOWN_CHARACTERS else f"'{text[:_SHOWN_CHARACTERS]}...'"


def _split(table: pa.Table, fault: str) -> tuple[pa.Table, pa.Table]:
    if table[fault].null_count == len(table):
        return table, table.slice(0, 0)
    return table.filter(pc.is_null(table[fault])), table.filter(pc.is_valid(table[fault]))


def _gathered(table: pa.Table, name: str, keys: list[str]) -> pa.Table:
    """Replace the columns NAME0, NAME1, ... with one map of those that each row has."""
    if not keys or not len(table):
        return table
    names = [f"{name}{index}" for index in range(len(keys))]
    is_given = np.column_stack([table[column].is_valid().to_numpy() for column in names])
    row, key = np.nonzero(is_given)
    counts = is_given.sum(axis=1)
    items = pa.concat_arrays([table[column].combine_chunks() for column in names]).take(
        key * len(table) + row
    )
    offsets = pa.array(np.concatenate([[0], np.cumsum(counts)]), pa.int32())
    gathered = pa.MapArray.from_arrays(offsets, pa.array(keys).take(key), items, mask=pa.array(counts == 0))
    return table.drop_columns(names).append_column(name, gathered)


def _total_rows(file: str, batch: Batch, mapping: Mapping) -> list[Notice]:
    """Warns of rows that look like a sheet's totals, by a label in their first cell or where a name should be."""
    found: dict[int, str] = {}
    names = ("provider", "task_cell", "prompt_id") if batch.is_sheet else ("provider",)
    named = (locate(batch, mapping.columns.get(name, name)) for name in names)
    for column in (column for column in named if column and column.is_whole):
        found |= _total_labels(batch.table, column.sql)
    rest = np.arange(len(batch.table))
    for name in batch.table.column_names[1:] if batch.is_sheet else ():
        cells = batch.table.select(["line", name]).take(rest)
        found |= _total_labels(cells, name)
        rest = rest[pc.equal(pc.fill_null(cells[name], ""), "").to_numpy()]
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


def _total_labels(table: pa.Table, column: str) -> dict[int, str]:
    if table[column].type != pa.string():
        return {}
    is_label = pc.match_substring_regex(table[column], _TOTAL_LABEL)
    rows = table.select(["line", column]).filter(is_label)
    return dict(zip(rows["line"].to_pylist(), rows[column].to_pylist(), strict=True))


def _cleaned(batch: Batch, mapping: Mapping) -> pa.Table:
    """The batch with spaces trimmed, markers for no value made NULL, and Python's dicts made JSON."""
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
    """Trims only if some byte may be a space. Read as signed, every byte that is not ASCII counts as one."""
    has_spaces = any(text_bytes(chunk).view(np.int8).min(initial=127) <= ord(" ") for chunk in column.chunks)
    return pc.utf8_trim_whitespace(column) if has_spaces else column


def _without(markers: tuple[str, ...], column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Makes the markers NULL. Each contains N or `null`, so a column with neither is returned at once."""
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


def _find_locale(database: Database, batch: Batch, binding: Binding, mapping: Mapping) -> Locale:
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
