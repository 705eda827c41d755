"""gvss status: what is stored."""

from typing import Annotated

import typer

from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.options import CommonOptions, RecordOptions, option
from gvss_cli.commands.support.reply import Reply

app = typer.Typer()


@command(app, "status", Panel.STORE, example="gvss status --commits 50")
def status(
    selection: RecordOptions,
    common: CommonOptions,
    commits: Annotated[int, option("How many of the latest commits to list.", "N", min=0)] = 10,
) -> Reply:
    """Show what is stored: records, providers and the latest commits."""
    from gvss_cli.render.pages.status import status_page
    from gvss_cli.store.status import read_status

    commit, result = read_status(common.store_path, selection.as_of, selection.filters, commits)
    parameters = {"filters": selection.filters, "as_of": selection.as_of}
    return Reply("status", result, status_page(result, commit), commit, parameters)
