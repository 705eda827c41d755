"""What an audit finds."""

from dataclasses import dataclass, field
from enum import StrEnum

from gvss_cli.core.results import Interval, Json


class Severity(StrEnum):
    """An error makes comparisons wrong or impossible; a warning limits them; info asks for nothing."""

    ERROR = "error"
    WARNING = "warning"
    INFO = "info"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


@dataclass(frozen=True)
class AuditFinding:
    code: str
    severity: Severity
    message: str
    fix: str
    evidence: Json


@dataclass(frozen=True)
class TaskMix:
    """`distance` is the total variation from the mix of all traffic; `differs` is whether that is proven."""

    provider: str
    provider_version: str | None
    n: int
    shares: dict[str, float]
    distance: float
    differs: bool


@dataclass(frozen=True)
class Standing:
    """A version's plain mean, beside what it would earn on all traffic."""

    provider: str
    provider_version: str | None
    raw_mean: float | None
    raw_rank: int | None
    corrected: float | None
    corrected_rank: int | None
    interval: Interval
    effective_n: float
    reason: str | None


@dataclass(frozen=True)
class Audit:
    findings: list[AuditFinding]
    traffic_mix: dict[str, float] = field(default_factory=dict)
    mixes: list[TaskMix] = field(default_factory=list)
    leaderboard: list[Standing] = field(default_factory=list)
    least_propensity: float | None = None
    parameters: Json = field(default_factory=dict, repr=False)

    def fails(self, on: Severity) -> bool:
        return any(finding.severity.rank <= on.rank for finding in self.findings)
