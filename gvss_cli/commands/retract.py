"""gvss retract: undo ingests."""

import re
from typing import Annotated

import typer

from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.options import CommonOptions
from gvss_cli.commands.support.reply import Reply
from gvss_cli.core.errors import UsageError

app = typer.Typer()


@command(app, "retract", Panel.STORE, example="gvss retract 12")
def retract(
    commits: Annotated[list[str], typer.Argument(help="Commits, or ranges such as 4-9.", metavar="COMMIT")],
    common: CommonOptions,
) -> Reply:
    """Undo an ingest with a new commit. Records that another ingest also brought stay."""
    from gvss_cli.render.pages.upkeep import retract_page
    from gvss_cli.store import retraction

    result = retraction.retract(common.store_path, [_numbers(text) for text in commits])
    return Reply("retract", result, retract_page(result), result.commit, {"commits": commits})


def _numbers(text: str) -> range:
    match = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", text.strip())
    if match and (numbers := range(int(match[1]), int(match[2] or match[1]) + 1)):
        return numbers
    raise UsageError(
        "bad_option", f"'{text}' is not a commit's number, or a range such as 4-9. See 'gvss status'."
    )
