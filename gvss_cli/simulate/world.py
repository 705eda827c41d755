"""What a scenario is: a seeded function from a size to logs and the truth behind them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gvss_cli.core.results import Json
from gvss_cli.stats.histogram import Floats

# Field name to one value per record: an array, or a list (of dicts, for an object field).
Log = Mapping[str, Any]

START = np.datetime64("2026-01-05T00:00:00", "s")
# Rewards are Beta with this a + b, which gives a standard deviation of 0.12 at a mean of 0.7.
_CONCENTRATION = 14


@dataclass(frozen=True)
class World:
    """`logs` are by file stem, in the order to ingest them. `config` is a gvss.toml, where one helps."""

    logs: Mapping[str, Log]
    truth: Json
    config: str = ""
    # What the logs refer to, by its path from their folder.
    files: Mapping[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Scenario:
    summary: str
    default_records: int
    build: Callable[[np.random.Generator, int], World]
    # A limit, for scenarios that write a file for each record.
    most_records: int | None = None


def times(records: int, first_day: float, days: float) -> NDArray[np.datetime64]:
    """Evenly spaced times, counted in days from the start of every simulated world."""
    seconds = 86_400 * (first_day + days * np.arange(records) / max(records, 1))
    return np.asarray(START + seconds.astype("timedelta64[s]"))


def draw(rng: np.random.Generator, probabilities: NDArray[np.float64]) -> NDArray[np.intp]:
    """One index from each row of probabilities."""
    passed = rng.random((len(probabilities), 1)) >= probabilities.cumsum(axis=1)[:, :-1]
    return np.asarray(passed.sum(axis=1))


def rewards(rng: np.random.Generator, means: Floats) -> Floats:
    return np.round(rng.beta(_CONCENTRATION * means, _CONCENTRATION * (1 - means)), 2)
