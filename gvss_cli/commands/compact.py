"""gvss compact: merge small files."""

import typer

from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.options import CommonOptions
from gvss_cli.commands.support.reply import Reply

app = typer.Typer()


@command(app, "compact", Panel.STORE, example="gvss compact")
def compact(common: CommonOptions) -> Reply:
    """Merge small files, so that queries run faster. No result changes."""
    from gvss_cli.render.pages.upkeep import compact_page
    from gvss_cli.store import compaction

    result = compaction.compact(common.store_path)
    return Reply("compact", result, compact_page(result), result.commit)
