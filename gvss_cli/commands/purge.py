"""gvss purge: delete unused files for good."""

from typing import Annotated

import typer

from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.options import CommonOptions, option
from gvss_cli.commands.support.reply import Reply
from gvss_cli.core.times import parse_age

app = typer.Typer()


@command(app, "purge", Panel.STORE, example="gvss purge --dry-run")
def purge(
    common: CommonOptions,
    grace: Annotated[
        str, option("Keep replaced and orphaned files this long, for running commands.", "AGE")
    ] = "1h",
    dry_run: Annotated[
        bool, option("Say what would go, and delete nothing.", None, None, "--dry-run")
    ] = False,
) -> Reply:
    """Delete retracted records, and replaced and orphaned files, for good."""
    from gvss_cli.render.pages.upkeep import purge_page
    from gvss_cli.store import purging

    result = purging.purge(common.store_path, parse_age(grace, "--grace"), dry_run=dry_run)
    page = purge_page(result, grace, dry_run=dry_run)
    return Reply("purge", result, page, result.commit, {"grace": grace, "dry_run": dry_run})
