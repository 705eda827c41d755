"""A result as machines read it: checks for a CI server, and gauges for a monitor."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gvss_cli.core.results import Interval, Verdict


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
    labels: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Signals:
    checks: list[CheckOutcome] = field(default_factory=list)
    gauges: list[Gauge] = field(default_factory=list)


def estimate_gauges(
    name: str, meaning: str, estimate: float | None, interval: Interval, labels: Mapping[str, object]
) -> list[Gauge]:
    return [
        Gauge(name, f"{meaning}.", estimate, labels),
        Gauge(f"{name}_low", f"{meaning}: the interval's low end.", interval[0], labels),
        Gauge(f"{name}_high", f"{meaning}: the interval's high end.", interval[1], labels),
    ]


def state_gauges(
    name: str, meaning: str, label: str, state: Verdict | str, states: list[str], labels: Mapping[str, object]
) -> list[Gauge]:
    """One series for each state, of which one is 1, so that none vanishes when the state changes."""
    return [Gauge(name, meaning, int(state == other), {**labels, label: other}) for other in states]
