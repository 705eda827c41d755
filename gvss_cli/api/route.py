import json
import random
from dataclasses import dataclass, field
from typing import Annotated

from gvss_cli.api.operation import Option, operation
from gvss_cli.api.result import SOMETIMES, Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.core.artifacts import PolicyArtifact
from gvss_cli.core.errors import NoEvidenceError, suggest
from gvss_cli.core.results import Notes
from gvss_cli.models.policy_table import PolicyTable
from gvss_cli.models.registry import Registry, names_a_model
from gvss_cli.render.page import Page


@dataclass(frozen=True, kw_only=True, repr=False)
class RouteResult(Result):
    """`to_rows()` gives it as a record, to be ingested once it has an outcome."""

    KIND, IS_EXACT = "route", True
    id: str
    time: str
    task_cell: str
    provider: str
    provider_version: str | None
    propensity: float
    probabilities: dict[str, float]
    policy_version: str
    encoder_version: str | None = field(default=None, metadata=SOMETIMES)


@operation
def route(
    store: Workspace,
    *,
    cell: Annotated[str, Option("The request's task cell.", "CELL")] = "all",
    policy: Annotated[
        str | None, Option("A policy's id, name or file; by default the newest.", "POLICY")
    ] = None,
    id: Annotated[str | None, Option("The record's id; by default a new one.", "ID")] = None,
    seed: Annotated[int | None, Option("For tests only: the same seed gives the same draw.", "N")] = None,
) -> RouteResult:
    """Which provider now? Prints a routing record, to be ingested once it has an outcome."""
    table, notes = PolicyTable(_find(store._registry({}), policy and str(policy))), Notes()
    cell = cell.strip() or "all"
    if not table.knows(cell):
        known = suggest(cell, table.artifact["probabilities"])
        notes.warn("unknown_cell", f"The policy has no cell '{cell}', so its default is used. {known}")
    record = table.draw(cell, random.Random(seed), id)
    line = json.dumps(record) + "\n"
    return RouteResult.of(Page("", records=[record]), None, {"seed": seed}, notes, verbatim=line, **record)


def _find(registry: Registry, reference: str | None) -> PolicyArtifact:
    if reference and names_a_model(reference):
        return registry.load(reference, "policy")
    if newest := registry.newest("policy", reference):
        return newest
    if reference:
        return registry.load(reference, "policy")
    raise NoEvidenceError("no_models", "There is no policy to draw from. Run 'gvss fit policy' first.")
