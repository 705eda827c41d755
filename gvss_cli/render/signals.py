"""A result as machines read it: checks for a CI server, and gauges for a monitor."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol

from gvss_cli.core.results import Interval, Verdict

Labels = Mapping[str, object]


class Estimated(Protocol):
    @property
    def estimate(self) -> float | None: ...
    @property
    def interval(self) -> Interval: ...


@dataclass(frozen=True)
class CheckOutcome:
    group: str
    name: str
    verdict: Verdict
    message: str = ""


@dataclass(frozen=True)
class Gauge:
    """A value of None is left out, so that what is not identified never reads as zero."""

    name: str
    meaning: str
    value: float | None
    labels: Labels


@dataclass(frozen=True)
class Signals:
    checks: list[CheckOutcome] = field(default_factory=list)
    gauges: list[Gauge] = field(default_factory=list)

    def check(self, group: str, name: str, verdict: Verdict, message: str) -> None:
        self.checks.append(CheckOutcome(group, name, verdict, message))

    def gauge(self, name: str, meaning: str, value: float | None, labels: Labels) -> None:
        self.gauges.append(Gauge(name, meaning, value, labels))

    def estimate(self, name: str, meaning: str, found: Estimated, labels: Labels) -> None:
        self.gauge(name, f"{meaning}.", found.estimate, labels)
        self.gauge(f"{name}_low", f"{meaning}: the interval's low end.", found.interval[0], labels)
        self.gauge(f"{name}_high", f"{meaning}: the interval's high end.", found.interval[1], labels)

    def state(self, name: str, meaning: str, label: str, state: StrEnum, labels: Labels) -> None:
        """One series for each member of the enum, of which one is 1, so that none vanishes when the state changes."""
        for other in type(state):
            self.gauge(name, meaning, int(state == other), {**labels, label: other})
