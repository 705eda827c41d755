"""Target policies, from the forms that `--policy` takes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gvss_cli.core.errors import InputError, UsageError
from gvss_cli.core.names import Versioned
from gvss_cli.core.table_files import ANY_CELL, read_table_file
from gvss_cli.core.text import listed
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.store.schema import UNKNOWN_PROVIDER

LOGGED, UNIFORM = "logged", "uniform"
_ROUNDING = 0.011

Choice = Mapping[Versioned, float]


@dataclass(frozen=True)
class Policy:
    """Probabilities by cell, where None keeps the logging policy; or the field that holds them by record."""

    name: str
    table: Mapping[str, Choice | None] = field(default_factory=dict)
    column: str | None = None
    # What its gain is measured from, if not from the logged routing.
    baseline: "Policy | None" = None
    # The cells in `table` that stand for the requests of another while a provider was down.
    parts: Collection[str] = ()

    def choice(self, cell: str) -> Choice | None:
        return self.table[cell] if cell in self.table else self.table[ANY_CELL]

    @property
    def actions(self) -> list[Versioned]:
        chosen = {action for choice in self.table.values() for action in choice or ()}
        return sorted(chosen, key=Versioned.sort_key)

    @property
    def is_logged(self) -> bool:
        return self.column is None and not self.actions

    def require_cells(self, cells: Sequence[str]) -> None:
        lacking = [cell for cell in cells if cell not in self.table]
        if lacking and self.column is None and ANY_CELL not in self.table:
            raise UsageError(
                "incomplete_policy",
                f"{self.name} does not say where to route {listed(lacking)}. Add those cells, or a default: "
                f'"{ANY_CELL}": "{LOGGED}" leaves them to the logging router.',
            )


def spread(choice: Choice, down: Collection[str]) -> dict[Versioned, float]:
    """As a router does, it gives the chances of providers that are down to the rest. Empty if there is none."""
    left = {action: share for action, share in choice.items() if action.name not in down}
    return {action: share / sum(left.values()) for action, share in left.items()}


def default_policies(actions: Sequence[Versioned]) -> list[str]:
    return [LOGGED, UNIFORM, *(f"always:{Versioned(name)}" for name in _ranked_providers(actions))]


def parse_policy(text: str, versions: Versions, actions: Sequence[Versioned]) -> Policy:
    """`actions` are the provider versions in the selected records."""
    form, _, argument = text.partition(":")
    if text == LOGGED:
        return Policy(text, {ANY_CELL: None})
    if text == UNIFORM:
        providers = _ranked_providers(actions) or [UNKNOWN_PROVIDER]
        evenly = {versions.resolve(Versioned(name)): 1 / len(providers) for name in providers}
        return Policy(text, {ANY_CELL: evenly})
    if form == "always" and argument:
        return Policy(text, {ANY_CELL: {versions.resolve(Versioned.parse(argument)): 1.0}})
    if form == "column" and argument:
        return Policy(text, column=argument)
    if text.lower().endswith((".json", ".toml")) or Path(text).is_file():
        return table_policy(text, read_table_file(Path(text), "policy"), versions)
    raise UsageError(
        "unknown_policy",
        f"'{text}' is not a policy. Use logged, uniform, always:PROVIDER, column:FIELD, a fitted policy's id "
        "or name, or a .json or .toml file.",
    )


def table_policy(name: str, table: Any, versions: Versions) -> Policy:
    if not isinstance(table, dict) or not table:
        raise InputError("bad_policy", f'{name} must map cells to providers, like {{"*": "flux"}}.')
    choices = {cell: _choice(f"{name}, cell '{cell}'", row, versions) for cell, row in table.items()}
    return Policy(name, choices)


def _ranked_providers(actions: Sequence[Versioned]) -> list[str]:
    return sorted({action.name for action in actions} - {UNKNOWN_PROVIDER})


def _choice(place: str, row: Any, versions: Versions) -> Choice | None:
    if row == LOGGED:
        return None
    shares = {row: 1} if isinstance(row, str) else row
    if not isinstance(shares, dict) or not all(
        name and type(p) in (int, float) and 0 <= p <= 1 for name, p in shares.items()
    ):
        raise InputError(
            "bad_policy",
            f"{place}: give a provider's name, or probabilities between 0 and 1 by provider, like "
            '{"flux": 0.9, "sdxl@1.0": 0.1}.',
        )
    total = sum(shares.values())
    if abs(total - 1) > _ROUNDING:
        raise InputError("bad_policy", f"{place}: the probabilities sum to {total:g}. Make them sum to 1.")
    choice: dict[Versioned, float] = {}
    for name, share in shares.items():
        if share:
            action = versions.resolve(Versioned.parse(name.strip()))
            choice[action] = choice.get(action, 0.0) + share / total
    return choice
