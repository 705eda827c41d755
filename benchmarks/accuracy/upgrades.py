"""Simulated logs of two versions, and the gate's verdicts on them as they grow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from benchmarks.accuracy.commands import Store, moment, times
from benchmarks.accuracy.world import BINARY, GRADED, cell_names
from gvss_cli.core.results import Json
from gvss_cli.stats.histogram import Floats

PAIR = ("flux@1", "flux@2")
FELL, ROSE = -1, 1
LOOKS = 100
# The days for which each version runs in a cut-over.
SPAN = 14
_LOOKS_RUN = 3
_FEWEST_LOOKED_AT = 80


@dataclass(frozen=True)
class Log:
    """Live records in order of time. `mean` is each one's expected reward."""

    day: Floats
    cell: np.ndarray
    is_new: np.ndarray
    mean: Floats
    reward: Floats
    more: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def draw(
        cls,
        rng: np.random.Generator,
        day: Floats,
        cell: np.ndarray,
        is_new: np.ndarray,
        mean: Floats,
        kind: str = GRADED,
        concentration: float = 8,
    ) -> "Log":
        if kind == BINARY:
            return cls(day, cell, is_new, mean, (rng.random(len(mean)) < mean).astype(float))
        graded = mean.clip(0.02, 0.98)
        return cls(day, cell, is_new, graded, rng.beta(concentration * graded, concentration * (1 - graded)))

    def having(self, **columns: Any) -> "Log":
        return replace(self, more=self.more | columns)

    def ingested(self, store: Store) -> "Log":
        store.ingest(
            {"time": times(self.day), "task_cell": np.array(cell_names(self.cell.max() + 1))[self.cell]}
            | {"provider": "flux", "provider_version": np.where(self.is_new, "2", "1"), "reward": self.reward}
            | self.more
        )
        return self

    def luckiest_looks(self, sign: int, cells: Sequence[int | None] = (None,)) -> list[float]:
        """Of 100 evenly spaced looks, the one in each third at which chance had moved the candidate furthest that way.

        A wrong verdict is likeliest there, and running all 100 through SQL would take hours. None is all cells.
        """
        days = self.day[self.is_new]
        looks = (
            days[np.linspace(min(_FEWEST_LOOKED_AT, len(days)) - 1, len(days) - 1, LOOKS).astype(int)] + 1e-6
        )
        luck = np.max([sign * np.divide(*self.difference(looks, cell, self.mean)) for cell in cells], axis=0)
        return [
            float(looks[part[luck[part].argmax()]]) for part in np.array_split(np.arange(LOOKS), _LOOKS_RUN)
        ]

    def difference(self, looks: Floats, cell: int | None, less: Floats) -> tuple[Floats, Floats]:
        """At each look, the candidate's mean of reward - `less` minus the baseline's, and its standard error."""
        start = self.day[self.is_new][0]
        is_compared = (self.day >= start) | (self.day[~self.is_new][-1] < start)
        values, change, variance = self.reward - less, np.zeros(len(looks)), np.full(len(looks), 1e-12)
        for sign, own in ((1, self.is_new), (-1, ~self.is_new & is_compared)):
            own = own & (cell is None or self.cell == cell)
            n = np.searchsorted(self.day[own], looks)
            change += sign * np.append(0, values[own].cumsum())[n] / np.maximum(n, 1)
            variance += (values[own].var() if own.any() else 0) / np.maximum(n, 1)
        return change, np.sqrt(variance)


def gate(store: Store, until: float | None = None, **options: Any) -> Json:
    result = store.pinned.drift_test(*PAIR, until=None if until is None else moment(until), **options)
    return dict(result.to_dict()["comparisons"][0])


def verdicts(store: Store, looks: Sequence[float], **options: Any) -> Iterator[str]:
    return (gate(store, look, **options)["verdict"] for look in looks)


def ingest_suite(store: Store, old: Floats, new: Floats, cell: np.ndarray | None = None, **more: Any) -> None:
    """`more` has a value for each prompt, or for each of the baseline's and then the candidate's."""
    cell = np.zeros(len(old), int) if cell is None else cell
    columns = {
        "prompt_id": np.arange(len(old)).astype(str),
        "task_cell": np.array(cell_names(cell.max() + 1))[cell],
    }
    store.ingest(
        {name: np.resize(values, 2 * len(old)) for name, values in (columns | more).items()}
        | {"provider": "flux", "provider_version": np.repeat(["1", "2"], len(old)), "traffic": "suite"}
        | {"reward": np.append(old, new).clip(0, 1)}
    )


def holds(comparison: Json, change: float) -> bool:
    low, high = comparison["overall"]["interval"]
    return bool(low <= change <= high)


def cut_over(
    rng: np.random.Generator, kind: str, *sides: tuple[int, Floats, Floats], days: int = SPAN
) -> Log:
    """Each version runs for `days`, one after the other. A side is its size, and its cells' shares and means."""
    cell = [rng.choice(len(shares), n, p=shares / shares.sum()) for n, shares, _ in sides]
    mean = np.concatenate([means[own] for own, (_, _, means) in zip(cell, sides, strict=True)])
    day = np.concatenate([first + np.arange(n) / n for first, (n, _, _) in enumerate(sides)])
    return Log.draw(rng, days * day, np.concatenate(cell), day >= 1, mean, kind, concentration=6)


def first_verdict(
    store: Store, looks: Floats, scores: Floats, wanted: set[str], **options: Any
) -> int | None:
    """The index of the first look with a wanted verdict, among those at which `scores` reach a new height above 0.

    Skipping the others can only make a verdict seem later than it is.
    """
    heights = np.flatnonzero((scores > 0) & (scores >= np.maximum.accumulate(scores)))
    return next((int(at) for at in heights if gate(store, looks[at], **options)["verdict"] in wanted), None)
