"""What changed between two models of one kind. It describes them; `drift-test` judges."""

from dataclasses import dataclass
from typing import Any, Final

from gvss_cli.core.artifacts import Artifact, CapabilityArtifact, PolicyArtifact, SavedCell
from gvss_cli.core.results import Interval

_SECTIONS: Final = ("version_key", "parameters")


@dataclass(frozen=True)
class FieldChange:
    field: str
    old: Any
    new: Any


@dataclass(frozen=True)
class CellChange:
    task_cell: str
    old_estimate: float | None
    new_estimate: float | None
    change: float | None
    old_interval: Interval | None
    new_interval: Interval | None
    old_n: int
    new_n: int
    # Whether the two intervals are apart.
    moved: bool


@dataclass(frozen=True)
class ProbabilityChange:
    # None for the default, which serves the cells that a policy does not name.
    task_cell: str | None
    provider: str
    old: float
    new: float


def probability_changes(old: PolicyArtifact, new: PolicyArtifact) -> list[ProbabilityChange]:
    changes = []
    for cell in [*sorted({*old["probabilities"], *new["probabilities"]}), None]:
        was, now = (
            policy["default"] if cell is None else policy["probabilities"].get(cell, policy["default"])
            for policy in (old, new)
        )
        changes += [
            ProbabilityChange(cell, name, was.get(name, 0.0), now.get(name, 0.0))
            for name in sorted({*was, *now})
            if was.get(name) != now.get(name)
        ]
    return changes


def field_changes(old: Artifact, new: Artifact) -> list[FieldChange]:
    sections = {name: (dict(old[name]), dict(new[name])) for name in _SECTIONS}
    return [
        FieldChange(f"{section}.{field}", was.get(field), now.get(field))
        for section, (was, now) in sections.items()
        for field in was | now
        if was.get(field) != now.get(field)
    ]


def cell_changes(old: CapabilityArtifact, new: CapabilityArtifact) -> list[CellChange]:
    before, after = ({cell["task_cell"]: cell for cell in model["cells"]} for model in (old, new))
    return [_cell_change(name, before.get(name), after.get(name)) for name in sorted({*before, *after})]


def _cell_change(name: str, was: SavedCell | None, now: SavedCell | None) -> CellChange:
    (old, old_interval, old_n), (new, new_interval, new_n) = (
        (cell["estimate"], cell["interval"], cell["n"]) if cell else (None, None, 0) for cell in (was, now)
    )
    change, moved = None, False
    if old is not None and new is not None and old_interval and new_interval:
        change, moved = new - old, new_interval[0] > old_interval[1] or new_interval[1] < old_interval[0]
    return CellChange(name, old, new, change, old_interval, new_interval, old_n, new_n, moved)
