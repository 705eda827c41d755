"""The value of a routing policy."""

from dataclasses import dataclass, field
from datetime import datetime

from gvss_cli.core.results import Interval
from gvss_cli.evidence.propensities.outages import Outage


@dataclass(frozen=True)
class Estimators:
    ips: float | None = None
    snips: float | None = None
    dm: float | None = None
    dr: float | None = None


@dataclass(frozen=True)
class Gap:
    """Where the policy would go and the log could not; `mass` is that share of the policy's traffic."""

    task_cell: str
    provider: str | None
    provider_version: str | None
    mass: float


@dataclass(frozen=True)
class Gain:
    """The policy's value minus the logging policy's, on the same requests."""

    estimate: float | None
    interval: Interval


@dataclass(frozen=True)
class Period:
    """The part of the log in which all of the policy's versions were live."""

    since: datetime | None
    until: datetime | None
    records_left_out: int


@dataclass(frozen=True)
class PolicyValue:
    policy: str
    supported: bool
    estimate: float | None
    interval: Interval
    estimators: Estimators
    n: int
    effective_n: float
    unsupported: list[Gap]
    unsupported_mass: float
    gain: Gain
    # Why there is no estimate, and what would give one.
    reason: str | None = None
    next_step: str | None = None
    # For `always:`, the provider's plain mean, which the router's choices bias.
    raw_mean: float | None = None
    mean_weight: float | None = None
    largest_weight: float | None = None
    period: Period | None = None
    providers: list[str] = field(default_factory=list)
    outages: list[Outage] = field(default_factory=list)
    # Whether the intervals are those of --method normal.
    approximate: bool = False
    # About how wide `interval` would be with `probabilities` or a floor, where that is much less.
    width_with_floor: float | None = None
    # The mean cost of a request, where every provider that it routes to has logged one.
    cost: float | None = None
