"""The page of `gvss sql`."""

from dataclasses import replace
from typing import Any

from gvss_cli.core.results import plain
from gvss_cli.core.text import counted
from gvss_cli.render.figures import as_text
from gvss_cli.render.page import Cell, Column, Page, Table, Tone, Toned
from gvss_cli.store.user_sql import QueryResult

_MOST_COLUMNS = 8


def sql_page(result: QueryResult, most_drawn: int | None) -> Page:
    answer, drawn = f"{counted(len(result.rows), 'row')}.", replace(result, rows=result.rows[:most_drawn])
    if result.has_more:
        answer = f"The first {len(result.rows):,} rows; --format csv gives them all."
    elif len(drawn.rows) < len(result.rows):
        answer = f"The first {len(drawn.rows):,} of {answer}"
    blocks = _tables(drawn) if drawn.rows else []
    return Page(answer, Tone.PLAIN, blocks, records=result.rows)


def _tables(result: QueryResult) -> list[Table]:
    names, caption = result.columns, ""
    if len(names) > _MOST_COLUMNS:
        names = [name for name in names if any(row[name] is not None for row in result.rows)] or names
        hidden = len(result.columns) - len(names)
        caption = f"Not shown: {counted(hidden, 'column')} with no value in these rows." if hidden else ""
    if len(names) <= _MOST_COLUMNS:
        columns = [Column(name, all(_is_number(row[name]) for row in result.rows)) for name in names]
        rows = [[_cell(row[name]) for name in names] for row in result.rows]
        return [Table(columns, rows, caption=caption, most_rows=None)]
    # Too wide to read across, so each row runs down the page.
    fields = [
        [str(number) if name == names[0] else "", name, _cell(row[name])]
        for number, row in enumerate(result.rows, 1)
        for name in names
    ]
    return [Table([Column("row", numeric=True), "column", "value"], fields, caption=caption, most_rows=None)]


def _is_number(value: Any) -> bool:
    return value is None or (isinstance(value, int | float) and not isinstance(value, bool))


def _cell(value: Any) -> Cell:
    return Toned("NULL", Tone.FAINT) if value is None else as_text(plain(value))
