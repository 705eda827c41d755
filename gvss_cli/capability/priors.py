"""What the user expects of a provider before it has records. A prior is never evidence."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gvss_cli.core.errors import InputError, UsageError, suggest
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Notes
from gvss_cli.core.table_files import ANY_CELL, read_table_file
from gvss_cli.core.text import listed
from gvss_cli.evidence.selection.reward import Reward

_EXAMPLE = '{"*": {"nova": 0.6}, "typography": {"nova": 0.8}}'


@dataclass(frozen=True)
class Priors:
    """Means by cell and provider, in the reward's own units."""

    means: Mapping[str, Mapping[Versioned, float]] = field(default_factory=dict)

    @property
    def names(self) -> list[Versioned]:
        return sorted({name for row in self.means.values() for name in row}, key=Versioned.sort_key)

    def mean(self, cell: str, action: Versioned) -> float | None:
        rows = (self.means.get(place, {}) for place in (cell, ANY_CELL))
        return next(
            (row[name] for row in rows for name in (action, Versioned(action.name)) if name in row), None
        )

    def check_cells(self, cells: Collection[str], notes: Notes) -> None:
        if absent := sorted(set(self.means) - {*cells, ANY_CELL}):
            notes.warn(
                "unknown_cell", f"Priors: no record is in {listed(absent)}. {suggest(absent[0], cells)}"
            )


def read_priors(path: Path | None, reward: Reward) -> Priors:
    if path is None:
        return Priors()
    table = read_table_file(path, "prior")
    if not isinstance(table, dict) or not table:
        raise InputError("bad_prior", f"{path} must map cells to means by provider, like {_EXAMPLE}.")
    return Priors({cell: _row(f"{path}, cell '{cell}'", row, reward) for cell, row in table.items()})


def _row(place: str, row: object, reward: Reward) -> dict[Versioned, float]:
    if not isinstance(row, dict):
        raise InputError("bad_prior", f"{place}: give means by provider, like {_EXAMPLE}.")
    low, high = reward.value(0), reward.value(1)
    for name, mean in row.items():
        if type(mean) not in (int, float) or not low <= mean <= high:
            raise InputError(
                "bad_prior",
                f"{place}, provider '{name}': give the expected {reward.name} as a number from {low:g} to "
                f"{high:g}. Cells come first, like {_EXAMPLE}; in TOML, put a name with a dot in quotes.",
            )
    try:
        return {Versioned.parse(name): float(mean) for name, mean in row.items()}
    except UsageError as error:
        raise InputError("bad_prior", f"{place}: {error.message}") from None
