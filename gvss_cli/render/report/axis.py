"""A linear axis with round ticks. Places are percentages, so a chart stretches while its text does not."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

_MOST_STEPS = 4
_MARGIN = 0.04


@dataclass(frozen=True)
class Tick:
    place: float
    label: str


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    signed: bool = False

    @classmethod
    def around(cls, values: Iterable[float], *, signed: bool = False, least_span: float = 0.0) -> "Axis":
        ends = list(values) or [0.0, 1.0]
        low, high = min(ends), max(ends)
        span = max(high - low, least_span)
        span = span if span > 1e-9 * max(abs(high), 1) else 0.1 * max(abs(high), 1)
        middle, reach = (low + high) / 2, span * (0.5 + _MARGIN)
        return cls(middle - reach, middle + reach, signed)

    def place(self, value: float) -> float:
        """From 0 to 100; a value beyond the axis stops at its end."""
        return round(100 * min(max((value - self.low) / (self.high - self.low), 0), 1), 2)

    @property
    def ticks(self) -> list[Tick]:
        least = (self.high - self.low) / (_MOST_STEPS + 1)
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        decimals = max(-math.floor(math.log10(step) + 1e-9), 0)
        multiples = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        sign = "+" if self.signed else ""
        return [
            Tick(self.place(index * step), f"{index * step:{sign},.{decimals}f}" if index else "0")
            for index in multiples
        ]
