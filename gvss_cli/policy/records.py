"""Which records a policy was fitted on, which were held back, and which came later."""

from collections.abc import Mapping

from gvss_cli.changes.present import cut_at
from gvss_cli.changes.rewards import ModelChange
from gvss_cli.core.artifacts import PolicyArtifact
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Traffic
from gvss_cli.core.results import Json
from gvss_cli.core.windows import Boundary, Window
from gvss_cli.evidence.conditions import Condition, in_cell, of_version
from gvss_cli.evidence.model_records import (
    after_validity,
    drawn_alike_in_any_store,
    held_back,
    later_than,
    unseen_by_fit,
    without_earlier,
)
from gvss_cli.evidence.pair_scores import Pair
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.selection.survey import Survey
from gvss_cli.models.contract import Inquiry
from gvss_cli.models.registry import Registry

# Where a pair's scores changed, the boundary before which its records describe something that is gone.
Changes = Mapping[Pair, Boundary]


def knows_commits(registry: Registry, artifact: PolicyArtifact) -> bool:
    """False for another store's policy, or if its records were retracted and may have come in again."""
    return registry.holds(artifact) and not registry.retracted_commits(artifact)


def after_policy(registry: Registry, artifact: PolicyArtifact, *, undated: bool) -> Condition:
    if knows_commits(registry, artifact):
        return later_than(Window.of(artifact))
    return after_validity(artifact, undated=undated)


def unseen_by(inquiry: Inquiry, artifact: PolicyArtifact) -> Condition:
    traffic, saved = Traffic(artifact["version_key"]["traffic"]), artifact["parameters"]
    is_suite = traffic is Traffic.SUITE
    held = held_back(inquiry.records, saved["holdout"], saved.get("holdout_unit"), is_suite=is_suite)
    if not knows_commits(inquiry.registry, artifact):
        held &= drawn_alike_in_any_store(is_suite=is_suite)
    return unseen_by_fit(traffic, held | after_policy(inquiry.registry, artifact, undated=False))


def after_changes(survey: Survey, changes: Changes) -> Survey:
    return without_earlier(
        survey, {in_cell(cell) & of_version(action): cut for (cell, action), cut in changes.items()}
    )


def last_changes(
    selection: Selection,
    found: Mapping[Versioned, tuple[list[str], list[ModelChange]]],
    fitted: Window | None,
) -> dict[Pair, Boundary]:
    """Each pair's last one, from each version's cells and changes."""
    return {
        (cell, action): cut_at(change, selection, fitted)
        for action, (cells, changes) in found.items()
        for change in changes
        for moved in change.cells
        for cell in (cells if moved.task_cell is None else [moved.task_cell])
    }


def changes_as_json(changes: Changes) -> list[Json]:
    return [
        {"task_cell": cell, "provider": str(action), "after": changes[cell, action]}
        for cell, action in sorted(changes, key=str)
    ]


def saved_changes(artifact: PolicyArtifact) -> dict[Pair, Boundary]:
    return {
        (entry["task_cell"], Versioned.parse(entry["provider"])): Boundary.of(entry["after"])
        for entry in artifact["parameters"]["changes"]
    }
