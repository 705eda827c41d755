import json
from typing import Annotated

import typer

from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.options import CommonOptions
from gvss_cli.commands.support.reply import Reply
from gvss_cli.render.page import Page, Table

app = typer.Typer()


@command(app, "schema", Panel.STORE, example="gvss schema routing")
def schema(
    common: CommonOptions,
    kind: Annotated[
        str | None,
        typer.Argument(help="A record, artifact or result; leave it out to list them.", metavar="KIND"),
    ] = None,
) -> Reply:
    """Print the JSON Schema of a record, a model artifact or a command's result."""
    from gvss_cli.schemas.catalogue import KINDS, json_schema

    if kind is not None:
        # Validators ignore unknown keywords, so the JSON format's document is still this schema.
        found = json_schema(kind)
        return Reply("schema", found, Page(found["title"]), raw=json.dumps(found, indent=2) + "\n")
    listing = [{"kind": name, "describes": subject} for name, subject in KINDS.items()]
    table = Table(["Kind", "Describes"], list(KINDS.items()), most_rows=None)
    page = Page("Print one with 'gvss schema KIND'.", blocks=[table], records=listing)
    return Reply("schemas", {"schemas": listing}, page)
