"""List, show, compare and export fitted models."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Literal

from gvss_cli.api.operation import Option, operation
from gvss_cli.api.options import FileOption
from gvss_cli.api.result import Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.core.artifacts import Artifact
from gvss_cli.core.files import write_atomically
from gvss_cli.core.locations import path_or_url
from gvss_cli.core.results import Json, Notes, plain
from gvss_cli.diagnostics.diff import RowDiff, diff_rows
from gvss_cli.models import differences
from gvss_cli.render.page import Page
from gvss_cli.render.pages.models import diff_page, list_page, policy_diff_page, show_page

Reference = Annotated[str, Option("A model's id, the start of one, or its file.")]


@dataclass(frozen=True)
class ListedModel:
    id: str
    kind: str
    name: str
    version_key: Json
    parent_model_id: str | None
    records: int
    validity_interval: tuple[str | None, str | None]
    created_at: str
    path: Path | str


class ModelsResult(Result):
    KIND = "models"
    models: list[ListedModel]


class ModelResult(Result):
    KIND = "model"
    model: Artifact

    def to_dict(self) -> Json:
        """The artifact's own keys are repeated at the top, where scripts look for them."""
        own: Json = plain(
            {key: value for key, value in self.model.items() if key not in ("schema", "parameters")}
        )
        return super().to_dict() | own


class ModelDiffResult(Result):
    KIND = "model-diff"
    old: str
    new: str
    kind: str
    fields: list[differences.FieldChange]
    cells: list[differences.CellChange]
    rows: list[RowDiff]
    probabilities: list[differences.ProbabilityChange]


class ModelExportResult(Result):
    KIND = "model-export"
    id: str
    to: str
    path: Path | None
    text: str | None
    terminal_values: str | None
    terminal_values_path: Path | None


@operation
def list_models(store: Workspace) -> ModelsResult:
    """Every model in the store, oldest first, with its parent."""
    registry = store.registry({})
    listing: list[Json] = [
        {item.name: saved[item.name] for item in fields(ListedModel)}
        for entry in registry.entries
        for saved in [{**registry.load(entry.id), "path": path_or_url(entry.path)}]
    ]
    models = [ListedModel(**model) for model in listing]
    return ModelsResult.of(list_page(listing), registry.snapshot.commit, models=models)


@operation
def show(store: Workspace, model: Reference) -> ModelResult:
    """One model's tables and lineage. As JSON, the artifact itself is under `model`."""
    artifact = store.registry({}).load(str(model))
    return ModelResult.of(show_page(artifact), None, dict(artifact["parameters"]), model=artifact)


@operation
def diff(store: Workspace, old: Reference, new: Reference) -> ModelDiffResult:
    """What changed between two models of one kind."""
    registry = store.registry({})
    before = registry.load(str(old))
    kind = before["kind"]
    after = registry.load(str(new), kind)
    changed = differences.field_changes(before, after)
    cells, rows, chances = [], [], []
    if before["kind"] == "capability" and after["kind"] == "capability":
        cells = differences.cell_changes(before, after)
    if before["kind"] == "diagnostic" and after["kind"] == "diagnostic":
        rows = diff_rows(before, after)
    if before["kind"] == "policy" and after["kind"] == "policy":
        chances = differences.probability_changes(before, after)
        page = policy_diff_page(before, after, changed, chances)
    else:
        page = diff_page(before, after, changed, cells, rows)
    return ModelDiffResult.of(
        page,
        old=before["id"],
        new=after["id"],
        kind=kind,
        fields=changed,
        cells=cells,
        rows=rows,
        probabilities=chances,
    )


@operation
def export(
    store: Workspace,
    model: Reference,
    *,
    to: Annotated[
        Literal["json", "pomdp"],
        Option("pomdp, for a diagnostic model; or json, the artifact itself.", "FORMAT"),
    ] = "json",
    out: Annotated[FileOption | None, Option("Write here, and not to standard output.", "FILE")] = None,
) -> ModelExportResult:
    """A model as a file for other programs."""
    notes, path = Notes(), Path(out) if out else None
    artifact = store.registry({}).load(str(model), "diagnostic" if to == "pomdp" else None)
    terminal_values = terminal_path = None
    if to == "pomdp" and artifact["kind"] == "diagnostic":
        from gvss_cli.diagnostics.pomdp import pomdp_text, terminal_values_text

        text = pomdp_text(artifact, store.settings.control, notes)
        terminal_values = terminal_values_text(artifact, store.settings.control)
    else:
        text = json.dumps(artifact, indent=2) + "\n"
    if path:
        write_atomically(path, text)
        if terminal_values and path.is_file():
            terminal_path = path.with_name(f"{path.stem}.terminal.alpha")
            write_atomically(terminal_path, terminal_values)
    found = {"id": artifact["id"], "to": to, "path": path, "text": None if path else text}
    found |= {"terminal_values": terminal_values, "terminal_values_path": terminal_path}
    answer, steps = f"Wrote {artifact['id']} to {path}", []
    if terminal_path:
        answer += f", and its terminal values to {terminal_path}"
        steps = [f"pomdp-solve -pomdp {path} -terminal_values {terminal_path} -horizon STEPS"]
    page = Page(f"{answer}.", next_steps=steps, records=[found])
    return ModelExportResult.of(page, None, {}, notes, verbatim=found["text"], **found)
