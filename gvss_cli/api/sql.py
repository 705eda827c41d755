from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Unpack

from gvss_cli.api.operation import Option, ignore, operation
from gvss_cli.api.options import FileOption, RecordOptions
from gvss_cli.api.result import SOMETIMES, Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.core.results import Notes
from gvss_cli.core.text import counted
from gvss_cli.render.page import Page
from gvss_cli.render.pages.sql import sql_page
from gvss_cli.store.user_sql import QueryResult, export_query, run_query

if TYPE_CHECKING:
    import pyarrow

ROWS_DRAWN = 200


class SqlResult(Result, QueryResult):
    KIND, IS_EXACT = "sql", True
    # With `out`, the rows go to that file, and `rows` is empty.
    path: Path | None = field(default=None, metadata=SOMETIMES)
    rows_written: int | None = field(default=None, metadata=SOMETIMES)

    def to_arrow(self) -> "pyarrow.Table":
        """The query's own columns, with times as times."""
        from gvss_cli.render.arrow import arrow_table

        return super().to_arrow() if self.path else arrow_table(self.columns, self.rows)


@operation
def sql(
    store: Workspace,
    query: Annotated[str, Option("One SELECT, in DuckDB's dialect.", "QUERY")],
    *,
    out: Annotated[
        FileOption | None, Option("Write every row to this .parquet or .csv file.", "FILE")
    ] = None,
    limit: int | None = None,
    draw_all: bool = False,
    **options: Unpack[RecordOptions],
) -> SqlResult:
    """Query the tables routing, injection, outcome and quarantine.

    In Python, `limit` is the most rows to fetch. A result shows its first 200, unless `draw_all` is set.
    """
    filters, notes = store.filters(options), Notes()
    ignore(notes, options, "pool_versions", when="on a query")
    # A user's query locks its connection for good.
    records = store.records(options, shared=False)
    parameters = {"query": query, "filters": filters, "as_of": store.commit_of(options)}
    if out:
        written = export_query(records, query, filters, Path(out))
        page = Page(
            f"Wrote {counted(written.rows_written, 'row')} to {out}.", records=[vars(written) | {"path": out}]
        )
        return SqlResult.of(page, records.commit, parameters, notes, rows=[], path=Path(out), **vars(written))
    found = run_query(records, query, filters, limit)
    page = sql_page(found, None if draw_all else ROWS_DRAWN)
    return SqlResult.of(page, records.commit, parameters, notes, **vars(found))
