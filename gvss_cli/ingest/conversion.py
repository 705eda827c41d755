"""Turns a batch into rows in the stored form, and bad rows."""

import json
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gvss_cli.ingest import limits
from gvss_cli.ingest.batch import BadRow, Batch, query
from gvss_cli.ingest.binding import Binding, Column, locate, missing_field, missing_field_error, recognise
from gvss_cli.ingest.locales import find_locale
from gvss_cli.ingest.mapping import DecimalMark, Mapping
from gvss_cli.ingest.plan import Plan
from gvss_cli.ingest.probabilities import settle_probabilities
from gvss_cli.ingest.rules import apply_rules
from gvss_cli.store.database import Database
from gvss_cli.store.schema import EXTRA, FIELDS, NUMBER, TEXT
from gvss_cli.store.sql_text import json_pointer, literal

_SHOWN_CHARACTERS = 60
_NOT_AN_OBJECT = '{} is not an object. Write it like {"name": 0.5}'


@dataclass
class Converted:
    rows: dict[str, pa.Table] = field(default_factory=dict)
    bad: list[BadRow] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    names: list[str] = field(default_factory=list)
    has_fixed_columns: bool = True
    # The paths in --map and --drop that were found, and the error for a required field that no column gives.
    found: set[str] = field(default_factory=set)
    missing: Exception | None = None


def convert(database: Database, file: str, batch: Batch, mapping: Mapping) -> Converted:
    result = Converted({}, list(batch.unreadable), batch.skipped, batch.names, batch.has_fixed_columns)
    if mapping.dropped:
        # An unreadable line may hold what must not be stored.
        result.bad = [row._replace(text=None) for row in result.bad]
    if not len(batch.table):
        return result
    result.found = _paths_found(database, batch, [*mapping.columns.values(), *mapping.dropped])
    batch.table = batch.table.append_column("place", pa.array(np.arange(len(batch.table))))
    unclaimed = "true"
    for binding, fits in recognise(batch, mapping):
        if name := missing_field(binding, mapping):
            result.missing = missing_field_error(file, name, binding.kind, batch.names)
        rows, bad = _Conversion(database, file, batch, binding, mapping).run(f"{unclaimed} AND {fits}")
        result.rows[binding.kind] = rows
        result.bad += bad
        unclaimed += f" AND NOT ({fits})"
    result.bad.sort(key=lambda row: row.line)
    return result


def _paths_found(database: Database, batch: Batch, paths: list[str]) -> set[str]:
    columns = {path: column for path in paths if (column := locate(batch, path))}
    nested = {path: column for path, column in columns.items() if column.sql not in batch.table.column_names}
    if not nested:
        return set(columns)
    counts = query(
        database, batch.table, f"SELECT {', '.join(f'count({c.sql})' for c in nested.values())} FROM batch"
    )
    return set(columns) - {
        path for path, count in zip(nested, counts.columns, strict=True) if not count[0].as_py()
    }


class _Conversion:
    """The rows of one kind in a batch."""

    def __init__(
        self, database: Database, file: str, batch: Batch, binding: Binding, mapping: Mapping
    ) -> None:
        self.database, self.file, self.batch, self.binding, self.mapping = (
            database,
            file,
            batch,
            binding,
            mapping,
        )
        self.plan = Plan(find_locale(database, batch, binding, mapping), is_sheet=batch.delimiter is not None)

    def run(self, rows: str) -> tuple[pa.Table, list[BadRow]]:
        for name in FIELDS[self.binding.kind]:
            if name != "quality_metrics":
                self._read_field(name)
        maps = {
            "quality_metrics": self._read_scores(),
            EXTRA: {name: self._read_text(column) for name, column in sorted(self.binding.extras.items())},
        }
        apply_rules(self.plan, self.binding.kind, self.mapping)
        outputs = {"_line": "line", "place": "place"} | {
            f'"{name}"': sql for name, sql in self.plan.value.items()
        }
        if record_id := self.plan.value.get("id"):
            outputs["_draw"] = f"CASE WHEN {record_id} IS NOT NULL THEN hash({record_id}) END"
        for name, members in maps.items():
            outputs |= {f"{name}{index}": sql for index, sql in enumerate(members.values())}
        table = query(self.database, self.batch.table, self.plan.sql(outputs, rows))
        for name, members in maps.items():
            table = _gathered(table, name, list(members))
        return self._sorted_out(table)

    def _column(self, name: str) -> Column | None:
        columns = self.binding.fields.get(name, [])
        if len(columns) < 2:
            return columns[0] if columns else None
        texts = [self.plan.text(column) for column in columns]
        first = self.plan.let(f"coalesce({', '.join(texts)})")
        self.plan.refuse(
            name,
            " OR ".join(f"{text} != {first}" for text in texts),
            "two columns give it, and they differ. Remove or rename one, or choose with --map",
        )
        return Column(first)

    def _read_field(self, name: str) -> None:
        column, type_ = self._column(name), FIELDS[self.binding.kind][name]
        if name in ("task_context", "probabilities"):
            self._read_object(name, column)
        elif column and type_ == TEXT:
            self.plan.value[name] = self.plan.written[name] = self._read_name(name, column)
        elif column:
            self.plan.value[name] = self.plan.read(name, column, type_)

    def _read_name(self, name: str, column: Column) -> str:
        is_version = name.endswith("_version")
        if column.type == NUMBER:
            fault = (
                "{} is stored as a floating-point number, so 1.10 and 1.1 are one. Export the column as text"
            )
            self.plan.refuse(name, f"{column.sql} IS NOT NULL" if is_version else "false", fault, column.sql)
            # Data frames make whole numbers into floats as soon as one is missing.
            return self.plan.let(rf"nullif(regexp_replace({column.text}, '\.0$', ''), 'nan')")
        text = self._read_text(column) if is_version else self.plan.text(column)
        if name in ("id", "provider", "provider_version", "task_cell"):
            fault = "{} is an object or a list, not a name. Pick a value inside it with --map"
            self.plan.refuse(name, f"""prefix({text}, '{{"') OR prefix({text}, '["')""", fault, text)
        return text

    def _read_text(self, column: Column) -> str:
        text = self.plan.text(column)
        if self.plan.locale.decimal is not DecimalMark.COMMA:
            return text
        return self.plan.let(rf"regexp_replace({text}, '^(-?\d+),(\d+)$', '\1.\2')")

    def _read_object(self, name: str, column: Column | None) -> None:
        members = self.binding.members.get(name, {})
        if not column and not members:
            return
        text = self.plan.written[name] = self.plan.text(column) if column else "NULL"
        if members:
            pairs = ", ".join(f"{literal(key)}, {self._read_text(member)}" for key, member in members.items())
            merged = f"try(json_merge_patch(coalesce({text}, '{{}}'), json_object({pairs}))::VARCHAR)"
            self.plan.refuse(name, f"NOT json_valid({text})", _NOT_AN_OBJECT)
            text = self.plan.let(merged)
        if name == "task_context":
            tidy = self.plan.let(f"try(json_normalize({text})::VARCHAR)")
            self.plan.refuse(
                name, f"{text} IS NOT NULL AND NOT prefix(coalesce({tidy}, ''), '{{')", _NOT_AN_OBJECT
            )
            text = f"nullif({tidy}, '{{}}')"
        self.plan.value[name] = text

    def _read_scores(self) -> dict[str, str]:
        members = dict(self.binding.members.get("quality_metrics", {}))
        if column := self._column("quality_metrics"):
            keys = self._keys_of(self.binding.fields["quality_metrics"])
            text = self.plan.text(column)
            pointers = ", ".join(json_pointer([key]) for key in keys) or "'/'"
            found = self.plan.let(f"try(json_extract_string({text}, [{pointers}]))")
            is_object = f"{found} IS NOT NULL AND prefix({text}, '{{')"
            self.plan.refuse(
                "quality_metrics", f"{text} IS NOT NULL AND NOT ({is_object})", _NOT_AN_OBJECT, text
            )
            members = {key: Column(f"{found}[{index + 1}]") for index, key in enumerate(keys)} | members
        return {
            key: self.plan.read(f"quality_metrics.{key}", members[key], NUMBER) for key in sorted(members)
        }

    def _keys_of(self, columns: list[Column]) -> list[str]:
        keys = " UNION ".join(f"SELECT DISTINCT unnest(try(json_keys({c.text}))) FROM batch" for c in columns)
        found: list[str] = query(self.database, self.batch.table, keys)[0].to_pylist()
        limits.check_columns(self.file, len(self.batch.names) + len(found))
        return found

    def _sorted_out(self, table: pa.Table) -> tuple[pa.Table, list[BadRow]]:
        table, failed = _split(table, "_check")
        faults = [
            (self.plan.checks[index].field, self.plan.checks[index].fault.replace("{}", _quoted(shown), 1))
            for index, shown in zip(failed["_check"].to_pylist(), failed["_shown"].to_pylist(), strict=True)
        ]
        bad = self._bad_rows(failed, faults)
        if "probabilities" in table.column_names and len(table):
            settled = settle_probabilities(self.database, table, self.mapping)
            for name in settled.column_names:
                others = [other for other in table.column_names if other != name]
                table = table.select(others).append_column(name, settled[name])
            table, failed = _split(table, "fault")
            bad += self._bad_rows(failed, [("probabilities", fault) for fault in failed["fault"].to_pylist()])
        return table, bad

    def _bad_rows(self, failed: pa.Table, faults: list[tuple[str, str]]) -> list[BadRow]:
        if not faults:
            return []
        places = failed["place"].to_pylist()
        if self.batch.texts and not self.mapping.dropped:
            texts = self.batch.texts(places)
        else:
            texts = self._kept_columns(places)
        lines = failed["_line"].to_pylist()
        return [BadRow(line, *fault, text) for line, fault, text in zip(lines, faults, texts, strict=True)]

    def _kept_columns(self, places: list[int]) -> list[str]:
        """Rows as JSON, without what --drop names."""
        columns = {name: found[0] for name, found in self.binding.fields.items()} | self.binding.extras
        columns |= {
            f"{name}.{key}": c for name, keys in self.binding.members.items() for key, c in keys.items()
        }
        sql = f"SELECT [{', '.join(column.text for column in columns.values())}] FROM batch"
        rows = query(self.database, self.batch.table.take(places), sql)[0].to_pylist()
        return [
            json.dumps(
                {name: value for name, value in zip(columns, row, strict=True) if value}, ensure_ascii=False
            )
            for row in rows
        ]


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
