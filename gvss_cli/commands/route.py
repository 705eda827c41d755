import json
import random
from typing import TYPE_CHECKING, Annotated

import typer

from gvss_cli.artifacts.policy import PolicyTable
from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.options import CommonOptions, option
from gvss_cli.commands.support.reply import Reply
from gvss_cli.core.errors import NoEvidenceError, suggest
from gvss_cli.core.results import Json, Notes
from gvss_cli.render.page import Page

if TYPE_CHECKING:
    from gvss_cli.lifecycle.registry import Registry

app = typer.Typer()


@command(app, "route", Panel.ROUTING, example="gvss route --cell typography")
def route(
    common: CommonOptions,
    cell: Annotated[str, option("The request's task cell.", "CELL", None, "--cell")] = "all",
    policy: Annotated[
        str | None, option("A policy's id, name or file; by default the newest.", "POLICY", None, "--policy")
    ] = None,
    record_id: Annotated[
        str | None, option("The record's id; by default a new one.", "ID", None, "--id")
    ] = None,
    seed: Annotated[int | None, option("For tests only: the same seed gives the same draw.", "N")] = None,
) -> Reply:
    """Which provider now? Prints a routing record, to be ingested once it has an outcome."""
    from gvss_cli.lifecycle.registry import Registry

    table, notes = PolicyTable(_find(Registry(common.store_path), policy)), Notes()
    cell = cell.strip() or "all"
    if not table.knows(cell):
        known = suggest(cell, table.artifact["probabilities"])
        notes.warn("unknown_cell", f"The policy has no cell '{cell}', so its default is used. {known}")
    record = table.draw(cell, random.Random(seed), record_id)
    page = Page("", records=[record])
    line = None if common.format == "csv" else json.dumps(record) + "\n"
    return Reply("route", record, page, parameters={"seed": seed}, notes=notes, exact=True, raw=line)


def _find(registry: "Registry", reference: str | None) -> Json:
    from gvss_cli.lifecycle.registry import names_a_model

    if reference and names_a_model(reference):
        return registry.load(reference, "policy")
    if newest := registry.newest("policy", reference):
        return newest
    if reference:
        return registry.load(reference, "policy")
    raise NoEvidenceError("no_models", "There is no policy to draw from. Run 'gvss fit policy' first.")
