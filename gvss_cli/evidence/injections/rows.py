"""The rows of a diagnostic model, and the evidence counted for them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from gvss_cli.core.artifacts import DiagnosticArtifact, SavedRow
from gvss_cli.stats.histogram import Floats

# An observation row is the law of the report, given the action and the state *after* it. A transition row
# is the law of the next state, given the action and the state before it.
OBSERVATION, TRANSITION = "observation", "transition"
TABLES = (OBSERVATION, TRANSITION)
SHIFT_LEGEND = "Shift is the share of outcomes that moved, from 0 to 1."


class Identification(StrEnum):
    DIRECT = "directly_identified"
    TRANSFERRED = "transferred"
    LATENT = "latent_inferred"
    UNIDENTIFIED = "unidentified"


class Row(NamedTuple):
    table: str
    action: str
    state: str

    def __str__(self) -> str:
        if self.table == OBSERVATION:
            return f"reports of {self.action} in {self.state}"
        return f"effect of {self.action} on {self.state}"


@dataclass(frozen=True)
class AboutRow:
    """The first fields of a finding about one row."""

    table: str
    action: str
    state: str

    @property
    def row(self) -> Row:
        return Row(self.table, self.action, self.state)


# Units of evidence by row and category. Only rows with evidence are there.
Tally = dict[Row, dict[str, float]]


def units(tally: Tally, row: Row) -> int | float:
    return whole(sum(tally.get(row, {}).values()))


def whole(count: float) -> int | float:
    """A count as an integer, unless averaging or discounting made it fractional."""
    return round(count) if abs(count - round(count)) < 1e-6 else count


def vector(values: Mapping[str, float], names: Sequence[str]) -> Floats:
    return np.array([values.get(name, 0.0) for name in names], dtype=float)


def categories_of(tallies: Iterable[Tally]) -> dict[str, list[str]]:
    """The reports and the next states that occur."""
    found: dict[str, set[str]] = {table: set() for table in TABLES}
    for tally in tallies:
        for row, counts in tally.items():
            found[row.table].update(counts)
    return {table: sorted(names) for table, names in found.items()}


def saved_rows(artifact: DiagnosticArtifact) -> dict[Row, SavedRow]:
    tables = {OBSERVATION: artifact["observation_rows"], TRANSITION: artifact["transition_rows"]}
    return {Row(table, saved["action"], saved["state"]): saved for table in TABLES for saved in tables[table]}


def saved_tally(artifact: DiagnosticArtifact) -> Tally:
    """The model's own labelled evidence: nothing borrowed, inferred or assumed."""
    return {
        row: {name: count for name, count in saved["counts"].items() if count}
        for row, saved in saved_rows(artifact).items()
        if saved["n"]
    }
