import json
import random
from dataclasses import field
from typing import Annotated

from gvss_cli.api import values
from gvss_cli.api.operation import Option, ignore, operation
from gvss_cli.api.result import SOMETIMES, Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.core.artifacts import PolicyArtifact
from gvss_cli.core.cell_rules import PROMPT, CellRules
from gvss_cli.core.errors import NoEvidenceError, UsageError, suggest
from gvss_cli.core.results import Notes
from gvss_cli.core.text import listed
from gvss_cli.core.word_rule import POLICY_CELL, WordRule
from gvss_cli.models.policy_table import PolicyTable
from gvss_cli.models.registry import Registry, names_a_model
from gvss_cli.render.page import Page
from gvss_cli.store.schema import spelled_like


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
    # The row of the policy that the prompt's words led to.
    policy_cell: str | None = field(default=None, metadata=SOMETIMES)


@operation
def route(
    store: Workspace,
    *,
    cell: Annotated[str | None, Option("The request's task cell; all by default.", "CELL")] = None,
    prompt: Annotated[
        str | None, Option("The request's prompt, for the policy's rules or words.", "TEXT")
    ] = None,
    set: Annotated[
        values.Assignments | None, Option("A field that the policy's rules read; repeatable.", "FIELD=VALUE")
    ] = None,
    policy: Annotated[
        str | None, Option("A policy's id, name or file; by default the newest.", "POLICY")
    ] = None,
    id: Annotated[str | None, Option("The record's id; by default a new one.", "ID")] = None,
    seed: Annotated[int | None, Option("For tests only: the same seed gives the same draw.", "N")] = None,
) -> RouteResult:
    """Which provider now? Prints a routing record, to be ingested once it has an outcome."""
    table, notes = PolicyTable(_find(store.registry({}), policy and str(policy))), Notes()
    saved = table.artifact.get("word_rule")
    # A policy from `gvss savings` serves a prompt whether or not it has rules for cells.
    is_for_savings = "savings" in table.artifact
    if cell := (cell or "").strip():
        ignore(notes, {"prompt": None if saved else prompt, "set": set}, "prompt", "set", when="with --cell")
    elif set or (prompt is not None and ("cell_rules" in table.artifact or not is_for_savings)):
        cell = _cell_by_rules(table.artifact, prompt, dict(values.assignments(set, "--set")), notes)
    cell = cell or "all"
    routed = WordRule(saved).cell_of(cell, prompt) if saved and prompt else None
    if saved and not routed:
        notes.warn("no_prompt", "This policy routes by a prompt's words. Give --prompt TEXT.")
    if cell not in table.artifact["probabilities"]:
        known = suggest(cell, table.artifact["probabilities"])
        notes.warn("unknown_cell", f"The policy has no cell '{cell}', so its default is used. {known}")
    record = table.draw(routed or cell, random.Random(seed), id)
    if routed:
        record |= {"task_cell": cell, POLICY_CELL: routed}
    line = json.dumps(record) + "\n"
    return RouteResult.of(Page("", records=[record]), None, {"seed": seed}, notes, verbatim=line, **record)


def _cell_by_rules(artifact: PolicyArtifact, prompt: str | None, fields: dict[str, str], notes: Notes) -> str:
    rules = CellRules.from_saved(artifact.get("cell_rules", []))
    if not rules:
        raise UsageError(
            "no_cell_rules",
            f"{artifact['id']} has no rules to put a request in a cell. Give --cell, or add [[cells]] to gvss.toml "
            "and run 'gvss fit policy' again.",
        )
    if absent := [name for name in rules.fields if not spelled_like(name, [*fields, PROMPT])]:
        notes.warn(
            "field_not_given",
            f"The policy's rules read {listed(absent)}, which is taken to have no value. Add --set {absent[0]}=VALUE.",
        )
    return rules.cell_of(prompt, fields)


def _find(registry: Registry, reference: str | None) -> PolicyArtifact:
    if reference and names_a_model(reference):
        return registry.load(reference, "policy")
    if newest := registry.newest("policy", reference):
        return newest
    if reference:
        return registry.load(reference, "policy")
    raise NoEvidenceError("no_models", "There is no policy to draw from. Run 'gvss fit policy' first.")
