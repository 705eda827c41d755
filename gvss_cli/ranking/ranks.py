"""From bounds on each pair of models to the ranks that they allow, and to the model to use."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Interval, Json
from gvss_cli.evidence.prices import Prices
from gvss_cli.stats.histogram import Floats
from gvss_cli.stats.matched_sets import Flags


@dataclass(frozen=True)
class RankedModel:
    name: str
    estimate: float | None
    # None where votes give no bound.
    interval: Interval | None
    # The best and the worst rank that the evidence allows.
    ranks: tuple[int, int] = (1, 1)
    # Of one image.
    cost: float | None = None
    latency: float | None = None
    failure_rate: float | None = None
    # Its prompts, requests, units or votes.
    n: int = 0
    # The value of --by.
    group: str | None = None
    # Models that shared prompts or votes connect have the same number, from 1. Others cannot be compared.
    connected: int = 1
    # Whether it is proven to be within the margin of the leader.
    within_margin: bool = False
    # Whether it lacks some prompts that other models ran.
    partial: bool = False
    # Why it has no estimate.
    reason: str | None = None


@dataclass(frozen=True)
class Pick:
    """The answer for one group. `best` leads by its estimate, and `proven` says that no other can be first."""

    group: str | None
    best: str | None
    proven: bool
    # Of those with a cost that are proven within the margin of `best`, which is one of them.
    cheapest: str | None
    margin: float


@dataclass(frozen=True)
class Ranking:
    # By group, and best first within each.
    ranking: list[RankedModel]
    picks: list[Pick]
    parameters: Json = field(repr=False)
    # False if the router picked the models' requests itself, so that some may have had the easier ones.
    randomized: bool = True

    def of_group(self, pick: Pick) -> list[RankedModel]:
        return [model for model in self.ranking if model.group == pick.group]


@dataclass(frozen=True)
class Contest:
    """One group's models, and what is proven of them. Each matrix has a row and a column for each model."""

    models: list[RankedModel]
    # What to order them by.
    strength: Floats
    # Whether the row's model is proven better than the column's; these all hold at once.
    beats: Flags
    # Whether the two were ever compared.
    met: Flags

    def order(self) -> list[int]:
        """The strongest first, but never ahead of a model that is proven better, and connected models together."""
        beats, left, order = self._all_wins(), np.ones(len(self.models), bool), list[int]()
        strength = np.nan_to_num(self.strength.round(10), nan=-1e9)
        while left.any():
            order.append(int(np.where(left & ~beats[left].any(axis=0), strength, -np.inf).argmax()))
            left[order[-1]] = False
        sets = first_connected(self.met).tolist()
        return sorted(order, key=lambda model: (-sets.count(sets[model]), sets[model]))

    def ranked(self, near: Iterable[bool], margin: float, prices: Prices) -> tuple[list[RankedModel], Pick]:
        """`near` says which models are proven within the margin of the first in `order`."""
        order, beats, sets, near = self.order(), self._all_wins(), first_connected(self.met), list(near)
        numbers = list(dict.fromkeys(sets[order]))
        is_proven = bool(beats[order[0]].sum() == len(order) - 1 > 0)
        has_leader = is_proven or (
            len(numbers) == 1 < len(order) and self.models[order[0]].estimate is not None
        )
        models = [
            replace(
                self.models[index],
                ranks=(1 + int(beats[:, index].sum()), len(order) - int(beats[index].sum())),
                cost=prices.of(Versioned.parse(self.models[index].name), self.models[index].cost),
                connected=1 + numbers.index(sets[index]),
                within_margin=has_leader and (bool(near[index]) or index == order[0]),
            )
            for index in order
        ]
        priced = [model for model in models if model.within_margin and model.cost is not None]
        cheapest = min(priced, key=lambda model: round(model.cost or 0, 12)).name if priced else None
        return models, Pick(
            models[0].group, models[0].name if has_leader else None, is_proven, cheapest, margin
        )

    def _all_wins(self) -> Flags:
        """With those that follow from others. Wins in a circle, as on different prompts, prove nothing."""
        wins = _reachable(self.beats)
        return wins & ~wins.T


def first_connected(met: Flags) -> np.ndarray:
    """For each model, the first that a chain of meetings connects it to."""
    return np.asarray(_reachable(met | met.T | np.eye(len(met), dtype=bool)).argmax(axis=1))


def _reachable(steps: Flags) -> Flags:
    reached = steps.copy()
    for between in range(len(steps)):
        reached |= reached[:, [between]] & reached[between]
    return reached
