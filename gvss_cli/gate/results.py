"""What the gate is asked, and what it answers. Differences are candidate minus baseline."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum

from gvss_cli.core.gate_settings import Limits
from gvss_cli.core.margin import Margin
from gvss_cli.core.question import Method, Scoring, Traffic
from gvss_cli.core.results import Interval, Verdict, worst_verdict
from gvss_cli.evidence.gate.prompt_pairs import LostPrompt
from gvss_cli.evidence.gate.slices import TopicFinder

EVERY_CELL = "all"


@dataclass(frozen=True)
class Metric:
    """One of the things that a gate judges. `floor` is the worst mean allowed, in the metric's own units."""

    scoring: Scoring
    margin: Margin
    floor: float | None = None


@dataclass(frozen=True)
class Slicing:
    """Where to look for a loss besides the cells. `metrics` are being judged, so nothing is cut by them."""

    by: list[str] = field(default_factory=list)
    explore: bool = False
    topics: TopicFinder | None = None
    metrics: list[str] = field(default_factory=list)

    @property
    def is_asked_for(self) -> bool:
        return bool(self.by or self.explore)


@dataclass(frozen=True)
class Rules:
    margin: Margin
    critical: list[str] = field(default_factory=list)
    mix: dict[str, float] = field(default_factory=dict)
    pair_live: bool = False
    limits: Limits = field(default_factory=Limits)
    # Whether to work out what to do next, such as how many more records an inconclusive comparison needs.
    plan: bool = True
    floor: float | None = None
    # How many metrics the gate judges. Any of them can fail it, so they share the error level for that.
    metrics: int = 1
    slicing: Slicing = field(default_factory=Slicing)
    # Whether to list the prompts that lost most whatever the verdict, and not only on a failure.
    lists_losses: bool = False


class Design(StrEnum):
    PAIRED = "paired"
    CONCURRENT = "concurrent"
    BEFORE_AFTER = "before_after"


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
    # The interval that the status follows from, which is the one printed.
    deciding_interval: Interval


@dataclass(frozen=True)
class CellDifference:
    """`interval` holds for all cells and slices at once, and `interval_alone` for this one."""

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
    deciding_interval: Interval
    margin: float | None = None
    # For a small cell that lost more than the margin: the chance of such a loss if the versions were alike.
    sign_flip_p: float | None = None


@dataclass(frozen=True, kw_only=True)
class SliceDifference:
    """As a cell's, for requests that share a field's value, or a trait or topic of the prompt."""

    name: str
    # field, trait or topic. A trait's `meaning` completes "prompts that ...".
    kind: str
    meaning: str | None
    # The units that both versions have.
    n: int
    estimate: float | None
    interval: Interval
    interval_alone: Interval
    deciding_interval: Interval
    status: CellStatus
    baseline_mean: float | None
    candidate_mean: float | None
    n_baseline: int
    n_candidate: int
    reason: str | None
    margin: float
    sign_flip_p: float | None
    # The prompts that lost most; with no pairs, those on which the candidate did worst.
    examples: list[str]
    worst_prompts: list[LostPrompt]


Difference = Overall | CellDifference | SliceDifference


def urgency(part: Difference) -> tuple[int, float]:
    """Sorts the worst first."""
    return list(CellStatus).index(part.status), part.estimate or 0.0


@dataclass(frozen=True)
class Mix:
    source: str
    shares: dict[str, float]
    # Cells in which one of the versions has no record, and their share of the mix.
    unseen_cells: list[str]
    unseen_share: float


@dataclass(frozen=True)
class LimitCheck:
    """Something that the candidate must keep at or below `limit`; or, for a floor, no worse than it."""

    name: str
    meaning: str
    limit: float
    estimate: float | None
    interval: Interval
    verdict: Verdict
    reason: str | None
    is_floor: bool = False


@dataclass(frozen=True, kw_only=True)
class Measured:
    """A comparison before its verdict."""

    baseline: str
    candidate: str
    metric: str
    # The metric's worst and best value, which count as 0 and 1 in every mean, change and margin.
    range: Interval | None = None
    traffic: Traffic
    design: Design
    paired: bool
    unit: str
    alpha: float
    method: Method
    approximate: bool = False
    # As an amount; where it is a share of the baseline's mean, that share too.
    margin: float
    relative_margin: float | None = None
    overall: Overall
    cells: list[CellDifference]
    # Worst first.
    slices: list[SliceDifference] = field(default_factory=list)
    mix: Mix | None = None
    # For each cell that the versions write in different case, its spellings.
    split_cells: list[list[str]] = field(default_factory=list)
    # From this time on the candidate is proven worse by the margin, though it is not on the whole.
    worse_since: datetime | None = None
    limits: list[LimitCheck] = field(default_factory=list)

    @property
    def rival(self) -> str:
        """The baseline and what was judged, to follow "worse than"."""
        return self.baseline if self.metric == "reward" else f"{self.baseline} on {self.metric}"

    @property
    def question(self) -> tuple[str, str, str]:
        """What a suite and live traffic may each answer."""
        return self.baseline, self.candidate, self.metric

    @property
    def margin_text(self) -> str:
        share = self.relative_margin
        return f"{self.margin:g}" if share is None else f"{100 * share:g}% ({self.margin:z.2g})"

    @property
    def unit_noun(self) -> str:
        return self.unit if self.unit in ("record", "prompt") else f"{self.unit} value"

    @property
    def top_up_caution(self) -> str:
        """To follow advice to add units, where the intervals hold for one size only."""
        caution = (
            " Adding a few at a time until the gate passes makes a wrong pass likelier than stated. So add them "
            "all at once, or run a fresh suite of the full size."
        )
        return "" if self.method.is_anytime else caution

    def cells_that_are(self, status: CellStatus) -> list[str]:
        return [cell.task_cell for cell in self.cells if cell.status is status]

    def slices_that_are(self, status: CellStatus) -> list[str]:
        return [part.name for part in self.slices if part.status is status]

    @property
    def whole(self) -> Overall | CellDifference:
        """The one row to show for all the records. A sole cell is all of them too, and has one more test."""
        sole = self.cells[0] if len(self.cells) == 1 else None
        is_bad = sole and sole.status in (CellStatus.WORSE, CellStatus.SUSPECT)
        return sole if sole and is_bad and urgency(sole)[0] < urgency(self.overall)[0] else self.overall


@dataclass(frozen=True)
class Finding:
    """What one check makes of the candidate. `reason` goes on from its name."""

    verdict: Verdict
    reason: str
    next_step: str | None = None
    # More units of the smaller sample, for an even chance of a verdict; None when decided, or when none would do.
    records_needed: int | None = None
    # Whether it comes of a fault in the log, which no choice about close calls may wave through.
    is_fault: bool = field(default=False, repr=False)


@dataclass(frozen=True)
class Votes:
    """The candidate's, counted one by one. `interval` is for its win rate, in which each prompt counts once."""

    wins: int
    ties: int
    losses: int
    interval: Interval


@dataclass(frozen=True)
class Proxy:
    """An automatic judge. The verdict, estimate and interval are those of a gate on its scores alone."""

    metric: str
    verdict: Verdict
    estimate: float | None
    interval: Interval
    # Of its changes and people's, over the prompts that they rated.
    correlation: float | None
    n_rated: int
    n_judged: int
    looks_random: bool
    # Whether its scores narrowed people's interval, which they can do only under the normal method.
    narrowed: bool


@dataclass(frozen=True, kw_only=True)
class Comparison(Finding, Measured):
    worst_prompts: list[LostPrompt] = field(default_factory=list)
    # Advice that holds whatever the verdict.
    hint: str | None = None
    # With votes, the change is this rate less one half.
    win_rate: float | None = None
    votes: Votes | None = None
    proxy: Proxy | None = None

    @property
    def lacks_data(self) -> bool:
        """Whether it is undecided for a cause, such as prompts never run, and not for being too close to call."""
        overall = self.overall
        unrun = self.paired and overall.n_candidate < (1 - self.margin) * overall.n_baseline
        needed = [cell.estimate for cell in self.cells if cell.critical] + [
            limit.estimate for limit in self.limits
        ]
        has_cause = unrun or self.worse_since is not None or self.is_fault
        return has_cause or None in (overall.estimate, *needed)


def decided(measured: Measured, findings: list[Finding]) -> Comparison:
    """The worst finding gives the verdict, and the first of that kind the reason."""
    verdict = worst_verdict(finding.verdict for finding in findings)
    first = next(item for item in findings if item.verdict is verdict)
    first = replace(first, is_fault=any(item.is_fault for item in findings))
    return Comparison(**vars(measured), **vars(first))


def overall_verdict(comparisons: Iterable[Comparison]) -> Verdict:
    """A question fails if its suite or its live traffic does, else passes if either does. The worst counts."""
    return worst_verdict(comparison.verdict for comparison in deciding(comparisons))


def deciding(comparisons: Iterable[Comparison]) -> list[Comparison]:
    """For each pair and metric, the comparison that gives its verdict."""
    order = [Verdict.FAIL, Verdict.PASS, Verdict.INCONCLUSIVE]
    by_question: dict[tuple[str, str, str], list[Comparison]] = {}
    for comparison in comparisons:
        by_question.setdefault(comparison.question, []).append(comparison)
    return [min(found, key=lambda c: order.index(c.verdict)) for found in by_question.values()]
