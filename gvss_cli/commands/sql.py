"""gvss sql: read-only SQL over the store."""

from typing import Annotated

import typer

from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.options import CommonOptions, RecordOptions
from gvss_cli.commands.support.reply import Format, Reply

app = typer.Typer()

_ROWS_ON_A_TERMINAL = 200


@command(app, "sql", Panel.STORE, example='gvss sql "SELECT provider, count(*) FROM routing GROUP BY ALL"')
def sql(
    query: Annotated[str, typer.Argument(help="One SELECT, in DuckDB's dialect.", metavar="QUERY")],
    selection: RecordOptions,
    common: CommonOptions,
) -> Reply:
    """Query the tables routing, injection, outcome and quarantine."""
    from gvss_cli.render.pages.sql import sql_page
    from gvss_cli.store.user_sql import run_query

    records = common.open_records(selection.as_of)
    most_rows = _ROWS_ON_A_TERMINAL if common.format is Format.TABLE else None
    result = run_query(records, query, selection.filters, most_rows)
    page = sql_page(result, is_drawn=common.format in (Format.TABLE, Format.MARKDOWN))
    parameters = {"query": query, "filters": selection.filters, "as_of": selection.as_of}
    return Reply("sql", result, page, records.commit, parameters, exact=True)
