"""Finds from a sheet's own values how it writes decimals and dates, where that was not given."""

import pyarrow as pa
import pyarrow.compute as pc

from gvss_cli.ingest import values
from gvss_cli.ingest.batch import Batch, query
from gvss_cli.ingest.binding import Binding
from gvss_cli.ingest.mapping import DateOrder, DecimalMark, Mapping
from gvss_cli.ingest.values import Locale
from gvss_cli.store.database import Database
from gvss_cli.store.schema import FIELDS, NUMBER


def find_locale(database: Database, batch: Batch, binding: Binding, mapping: Mapping) -> Locale:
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
