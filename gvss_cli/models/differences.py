"""What changed between two models of one kind. It describes them; `drift-test` judges."""

from dataclasses import dataclass
from typing import Any

from gvss_cli.core.results import Interval, Json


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


def probability_changes(old: Json, new: Json) -> list[ProbabilityChange]:
    changes = []
    for cell in [*sorted({*old["probabilities"], *new["probabilities"]}), None]:
        was, now = (policy["probabilities"].get(cell, policy["default"]) for policy in (old, new))
        changes += [
            ProbabilityChange(cell, name, was.get(name, 0.0), now.get(name, 0.0))
            for name in sorted({*was, *now})
            if was.get(name) != now.get(name)
        ]
    return changes


def field_changes(old: Json, new: Json) -> list[FieldChange]:
    return [
        FieldChange(f"{section}.{field}", old[section].get(field), new[section].get(field))
        for section in ("version_key", "parameters")
        for field in dict.fromkeys([*old[section], *new[section]])
        if old[section].get(field) != new[section].get(field)
    ]


def cell_changes(old: Json, new: Json) -> list[CellChange]:
    before, after = ({cell["task_cell"]: cell for cell in model["cells"]} for model in (old, new))
    absent = {"estimate": None, "interval": None, "n": 0}
    changes = []
    for name in sorted(before.keys() | after.keys()):
        was, now = before.get(name, absent), after.get(name, absent)
        both = was["estimate"] is not None and now["estimate"] is not None
        changes.append(
            CellChange(
                task_cell=name,
                old_estimate=was["estimate"],
                new_estimate=now["estimate"],
                change=now["estimate"] - was["estimate"] if both else None,
                old_interval=was["interval"],
                new_interval=now["interval"],
                old_n=was["n"],
                new_n=now["n"],
                moved=both
                and (now["interval"][0] > was["interval"][1] or now["interval"][1] < was["interval"][0]),
            )
        )
    return changes
