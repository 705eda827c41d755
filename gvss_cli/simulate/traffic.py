"""Routing logs drawn from a table of true mean rewards."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Json
from gvss_cli.simulate.world import draw, times
from gvss_cli.stats.histogram import Floats

# Rewards are Beta with this a + b, which gives a standard deviation of 0.12 at a mean of 0.7.
_CONCENTRATION = 14


@dataclass(frozen=True)
class Market:
    """`mix` is each cell's share of traffic; `quality` is each version's true mean reward in those cells."""

    mix: Mapping[str, float]
    quality: Mapping[str, tuple[float, ...]]

    @property
    def cells(self) -> list[str]:
        return list(self.mix)

    @property
    def actions(self) -> list[str]:
        return list(self.quality)

    @property
    def means(self) -> Floats:
        """Cells by actions."""
        return np.array(list(self.quality.values())).T

    def value(self, router: Floats) -> float:
        return float(np.array(list(self.mix.values())) @ (router * self.means).sum(axis=1))

    def truth(self, router: Floats) -> Json:
        always = np.eye(len(self.actions))
        return {
            "mix": self.mix,
            "capability": {
                action: dict(zip(self.cells, row, strict=True)) for action, row in self.quality.items()
            },
            "policy_values": {"logged": self.value(router)}
            | {f"always:{action}": self.value(row) for action, row in zip(self.actions, always, strict=True)},
        }

    def router(
        self, favourites: Mapping[str, str], exploration: float, among: list[str] | None = None
    ) -> Floats:
        """Each cell's favourite, except for a share that is spread evenly `among` the actions."""
        offered = np.isin(self.actions, among or self.actions)
        chosen = np.array([[action == favourites[cell] for action in self.actions] for cell in self.cells])
        return np.asarray((1 - exploration) * chosen + exploration * offered / offered.sum())


def rewards(rng: np.random.Generator, means: Floats) -> Floats:
    return np.round(rng.beta(_CONCENTRATION * means, _CONCENTRATION * (1 - means)), 2)


def routed_log(
    rng: np.random.Generator, market: Market, router: Floats, records: int, first_day: float = 0
) -> dict[str, Any]:
    """A week of requests. `router` is cells by actions: the probabilities that it draws from, and logs."""
    cell = rng.choice(len(market.cells), records, p=list(market.mix.values()))
    action, offered = draw(rng, router[cell]), router.any(axis=0)
    return {
        "time": times(records, first_day, days=7),
        "task_cell": np.array(market.cells)[cell],
        **_provider_columns(market.actions, action),
        "propensity": np.round(router[cell, action], 6),
        "probabilities": pa.StructArray.from_arrays(
            list(np.round(router[cell], 6).T[offered]), np.array(market.actions)[offered].tolist()
        ),
        "reward": rewards(rng, market.means[cell, action]),
    }


def suite_logs(
    rng: np.random.Generator, market: Market, actions: list[str], prompts: int
) -> list[dict[str, Any]]:
    """One run of the same prompts for each action. A prompt's difficulty is shared, which pairing removes."""
    cell = np.sort(rng.choice(len(market.cells), prompts, p=list(market.mix.values())))
    difficulty = rng.uniform(-0.08, 0.08, prompts)
    columns = [market.actions.index(action) for action in actions]
    return [
        {
            "prompt_id": [f"prompt-{number:04d}" for number in range(prompts)],
            "task_cell": np.array(market.cells)[cell],
            **_provider_columns(market.actions, np.full(prompts, column)),
            "traffic": np.full(prompts, "suite"),
            "reward": rewards(rng, market.means[cell, column] + difficulty),
        }
        for column in columns
    ]


def _provider_columns(actions: list[str], chosen: Any) -> dict[str, Any]:
    names, versions = zip(*map(Versioned.parse, actions), strict=True)
    columns = {"provider": np.array(names)[chosen]}
    return columns | ({"provider_version": np.array(versions)[chosen]} if any(versions) else {})
