from typing import TYPE_CHECKING, Annotated

import typer

from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.options import CommonOptions
from gvss_cli.commands.support.reply import Reply

if TYPE_CHECKING:
    from gvss_cli.lifecycle.registry import Registry

app = typer.Typer()
models = typer.Typer(help="List, show and compare fitted models.", epilog="Example: gvss models list")
app.add_typer(models, name="models", rich_help_panel=Panel.MODELS)

Model = Annotated[str, typer.Argument(help="A model's id, the start of one, or its file.")]
_LISTED_KEYS = (
    "id",
    "kind",
    "name",
    "version_key",
    "parent_model_id",
    "records",
    "validity_interval",
    "created_at",
)


@command(models, "list", None, example="gvss models list")
def list_models(common: CommonOptions) -> Reply:
    """Every model in the store, oldest first, with its parent."""
    from gvss_cli.render.pages.models import list_page

    registry = _registry(common)
    listing = [
        {key: artifact[key] for key in _LISTED_KEYS} | {"path": entry.path}
        for entry in registry.entries
        for artifact in [registry.load(entry.id)]
    ]
    return Reply("models", {"models": listing}, list_page(listing), registry.snapshot.commit)


@command(models, "show", None, example="gvss models show capability-3f2a")
def show(common: CommonOptions, model: Model) -> Reply:
    """One model's tables and lineage. As JSON, the artifact itself is under `model`."""
    from gvss_cli.render.pages.model_tables import show_page

    artifact = _registry(common).load(model)
    # The artifact's own keys are repeated at the top, where scripts look for them.
    own = {key: value for key, value in artifact.items() if key not in ("schema", "parameters")}
    return Reply("model", own | {"model": artifact}, show_page(artifact), parameters=artifact["parameters"])


@command(models, "diff", None, example="gvss models diff capability-3f2a capability-91c0")
def diff(common: CommonOptions, old: Model, new: Model) -> Reply:
    """What changed between two models of one kind."""
    from gvss_cli.diagnostics.diff import diff_rows
    from gvss_cli.lifecycle.differences import cell_changes, field_changes
    from gvss_cli.render.pages.model_tables import diff_page

    registry = _registry(common)
    before = registry.load(old)
    after = registry.load(new, before["kind"])
    fields = field_changes(before, after)
    cells = cell_changes(before, after) if before["kind"] == "capability" else []
    rows = diff_rows(before, after) if before["kind"] == "diagnostic" else []
    result = {
        "old": before["id"],
        "new": after["id"],
        "kind": before["kind"],
        "fields": fields,
        "cells": cells,
        "rows": rows,
    }
    return Reply("model-diff", result, diff_page(before, after, fields, cells, rows))


def _registry(common: CommonOptions) -> "Registry":
    from gvss_cli.lifecycle.registry import Registry

    return Registry(common.store_path)
