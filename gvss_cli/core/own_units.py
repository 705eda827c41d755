"""A metric is analysed as a score from 0 to 1, and shown in the units in which it was logged."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gvss_cli.core.results import Interval


@dataclass(frozen=True)
class OwnUnits:
    worst: float = 0.0
    best: float = 1.0

    @classmethod
    def of(cls, definition: Mapping[str, Any] | None) -> "OwnUnits":
        """From a reward's definition, which results give as the parameter `utility`. Only a metric has a range."""
        return cls(*(definition or {}).get("range", ()))

    @property
    def less_is_better(self) -> bool:
        return self.best < self.worst

    def value(self, score: float) -> float:
        return self.worst + (self.best - self.worst) * score

    def interval(self, scores: Interval) -> Interval:
        low, high = sorted(map(self.value, scores))
        return low, high

    def gain(self, difference: float) -> float:
        """A gain stays positive where it is for the better, as a fall in cost is."""
        return abs(self.best - self.worst) * difference
