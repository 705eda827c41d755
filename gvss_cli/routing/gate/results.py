"""What the gate is asked, and what it answers. Differences are candidate minus baseline."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from gvss_cli.core.question import Method, Traffic
from gvss_cli.core.results import Interval, Verdict, worst_verdict

EVERY_CELL = "all"


class CellStatus(StrEnum):
    WORSE = "worse"
    SUSPECT = "suspect"
    UNDECIDED = "undecided"
    NO_WORSE = "no_worse"
    BETTER = "better"


@dataclass(frozen=True)
class Overall:
    estimate: float | None
    interval: Interval
    status: CellStatus
    baseline_mean: float | None
    candidate_mean: float | None
    n_baseline: int
    n_candidate: int
    reason: str | None


@dataclass(frozen=True)
class CellDifference:
    """`interval` holds for all cells at once, and `interval_alone` for this one."""

    task_cell: str
    estimate: float | None
    interval: Interval
    interval_alone: Interval
    status: CellStatus
    critical: bool
    baseline_mean: float | None
    candidate_mean: float | None
    n_baseline: int
    n_candidate: int
    reason: str | None


@dataclass(frozen=True)
class Mix:
    source: str
    shares: dict[str, float]
    # Cells in which one of the versions has no record, and their share of the mix.
    unseen_cells: list[str]
    unseen_share: float


@dataclass(frozen=True)
class LostPrompt:
    prompt_id: str
    task_cell: str
    baseline: float
    candidate: float


@dataclass(frozen=True)
class LimitCheck:
    """Something that the candidate must keep at or below `limit`."""

    name: str
    meaning: str
    limit: float
    estimate: float | None
    interval: Interval
    verdict: Verdict
    reason: str | None


@dataclass(frozen=True)
class Comparison:
    baseline: str
    candidate: str
    traffic: Traffic
    verdict: Verdict
    reason: str
    paired: bool
    unit: str
    alpha: float
    method: Method
    margin: float
    overall: Overall
    cells: list[CellDifference]
    mix: Mix | None = None
    # More units of the smaller sample, for an even chance of a verdict; None when decided, or when none would do.
    records_needed: int | None = None
    next_step: str | None = None
    worst_prompts: list[LostPrompt] = field(default_factory=list)
    limits: list[LimitCheck] = field(default_factory=list)

    @property
    def lacks_data(self) -> bool:
        """Whether it is undecided because something was never run or scored, and not for being too close."""
        overall = self.overall
        unrun = self.paired and overall.n_candidate < (1 - self.margin) * overall.n_baseline
        needed = [cell.estimate for cell in self.cells if cell.critical] + [
            limit.estimate for limit in self.limits
        ]
        return unrun or None in (overall.estimate, *needed)

    def cells_that_are(self, status: CellStatus) -> list[str]:
        return [cell.task_cell for cell in self.cells if cell.status is status]


def overall_verdict(comparisons: Iterable[Comparison]) -> Verdict:
    """A pair fails if its suite or its live traffic does, else passes if either does. The worst pair counts."""
    order = [Verdict.FAIL, Verdict.PASS, Verdict.INCONCLUSIVE]
    by_pair: dict[tuple[str, str], list[Verdict]] = {}
    for comparison in comparisons:
        by_pair.setdefault((comparison.baseline, comparison.candidate), []).append(comparison.verdict)
    return worst_verdict(min(verdicts, key=order.index) for verdicts in by_pair.values())
