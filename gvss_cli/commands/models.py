import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.options import CommonOptions, option
from gvss_cli.commands.support.reply import Reply
from gvss_cli.core.files import write_atomically
from gvss_cli.core.results import Notes
from gvss_cli.render.page import Page

if TYPE_CHECKING:
    from gvss_cli.lifecycle.registry import Registry

app = typer.Typer()
models = typer.Typer(help="List, show, compare and export fitted models.", epilog="Example: gvss models list")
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


class ExportFormat(StrEnum):
    JSON = "json"
    POMDP = "pomdp"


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
    from gvss_cli.lifecycle.differences import cell_changes, field_changes, probability_changes
    from gvss_cli.render.pages.model_tables import diff_page, policy_diff_page

    registry = _registry(common)
    before = registry.load(old)
    after = registry.load(new, before["kind"])
    fields = field_changes(before, after)
    cells = cell_changes(before, after) if before["kind"] == "capability" else []
    rows = diff_rows(before, after) if before["kind"] == "diagnostic" else []
    chances = probability_changes(before, after) if before["kind"] == "policy" else []
    result = {
        "old": before["id"],
        "new": after["id"],
        "kind": before["kind"],
        "fields": fields,
        "cells": cells,
        "rows": rows,
        "probabilities": chances,
    }
    if before["kind"] == "policy":
        return Reply("model-diff", result, policy_diff_page(before, after, fields, chances))
    return Reply("model-diff", result, diff_page(before, after, fields, cells, rows))


@command(models, "export", None, example="gvss models export diagnostic-3f2a --to pomdp --out repair.pomdp")
def export(
    common: CommonOptions,
    model: Model,
    to: Annotated[
        ExportFormat, option("pomdp, for a diagnostic model; or json, the artifact itself.", "FORMAT")
    ] = ExportFormat.JSON,
    out: Annotated[Path | None, option("Write here, and not to standard output.", "FILE")] = None,
) -> Reply:
    """A model as a file for other programs."""
    notes, is_pomdp = Notes(), to is ExportFormat.POMDP
    artifact = _registry(common).load(model, "diagnostic" if is_pomdp else None)
    if is_pomdp:
        from gvss_cli.diagnostics.pomdp import pomdp_text

        text = pomdp_text(artifact, common.settings.control, notes)
    else:
        text = json.dumps(artifact, indent=2) + "\n"
    if out:
        write_atomically(out, text)
    result = {"id": artifact["id"], "to": to, "path": out, "text": None if out else text}
    page = Page(f"Wrote {artifact['id']} to {out}.", records=[result])
    return Reply("model-export", result, page, notes=notes, raw=None if out else text)


def _registry(common: CommonOptions) -> "Registry":
    from gvss_cli.lifecycle.registry import Registry

    return Registry(common.store_path)
