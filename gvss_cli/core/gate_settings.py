"""The `[gate]` table of gvss.toml."""

from dataclasses import dataclass, field

from gvss_cli.core.margin import Margin
from gvss_cli.core.results import Json
from gvss_cli.core.typed_tables import require


@dataclass(frozen=True)
class LatencyLimit:
    seconds: float
    share: float = 0.95

    def __post_init__(self) -> None:
        require(self.seconds > 0, "'max_latency.seconds' must be above 0.")
        require(0 < self.share <= 1, "'max_latency.share' must be in (0, 1].")


@dataclass(frozen=True)
class Limits:
    """What a version must stay within, however good it is. The gate needs proof, and routing goes by estimates."""

    max_cost: float | None = None
    # The most that one call can cost, which an upper bound on the mean needs.
    largest_cost: float | None = None
    max_latency: LatencyLimit | None = None
    max_failure_rate: float | None = None

    def __bool__(self) -> bool:
        return any(limit is not None for limit in (self.max_cost, self.max_latency, self.max_failure_rate))

    def parameters(self) -> Json:
        return {"max_cost": self.max_cost, "max_latency": self.max_latency}


@dataclass(frozen=True)
class MetricSettings:
    """`range` is the worst value and the best. `floor` is the worst mean allowed, in the same units."""

    range: tuple[float, float] | None = None
    margin: Margin | None = None
    floor: float | None = None


@dataclass(frozen=True)
class GateSettings(Limits):
    margin: Margin = field(default_factory=Margin)
    tv_margin: float = 0.1
    critical: list[str] = field(default_factory=list)
    mix: dict[str, float] = field(default_factory=dict)
    metrics: dict[str, MetricSettings] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require(0 <= self.tv_margin < 1, "'gate.tv_margin' must be at least 0 and below 1.")
        require((self.max_cost or 0) >= 0, "'gate.max_cost' must be at least 0.")
        require(
            self.largest_cost is None or self.largest_cost > (self.max_cost or 0),
            "'gate.largest_cost' must be above 'gate.max_cost'.",
        )
        require(
            0 <= (self.max_failure_rate or 0) <= 1, "'gate.max_failure_rate' must be a share, such as 0.02."
        )
        for name, metric in self.metrics.items():
            require(
                metric.range is None or metric.range[0] != metric.range[1],
                f"'gate.metrics.{name}.range' must be the worst value and the best, such as [1, 5].",
            )
        shares = self.mix.values()
        require(
            not shares or (min(shares) >= 0 and abs(sum(shares) - 1) <= 0.02),
            "'gate.mix' must give each cell's share of traffic, and sum to 1.",
        )
