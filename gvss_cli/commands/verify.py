"""gvss verify: check the store."""

import typer

from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.options import CommonOptions
from gvss_cli.commands.support.reply import Reply

app = typer.Typer()


@command(app, "verify", Panel.STORE, example="gvss verify")
def verify(common: CommonOptions) -> Reply:
    """Check the hash of every commit, data file and model."""
    from gvss_cli.render.pages.upkeep import verify_page
    from gvss_cli.store import verification

    result = verification.verify(common.store_path)
    return Reply("verify", result, verify_page(result), result.commit)
