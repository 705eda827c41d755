"""What the gate is asked, and what it answers. Differences are candidate minus baseline."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from gvss_cli.core.gate_settings import Limits
from gvss_cli.core.margin import Margin
from gvss_cli.core.question import Method, Scoring, Traffic
from gvss_cli.core.results import Cause, Finding, Interval, Verdict, worst_finding
from gvss_cli.core.votes import Votes
from gvss_cli.evidence.gate.calls import SideEffects
from gvss_cli.evidence.gate.prompt_list import PromptList
from gvss_cli.evidence.gate.prompt_pairs import LostPrompt
from gvss_cli.evidence.gate.slices import Slicing
from gvss_cli.evidence.runs import Progress

EVERY_CELL = "all"


@dataclass(frozen=True)
class Metric:
    """One of the things that a gate judges. `floor` is the worst mean allowed, in the metric's own units."""

    scoring: Scoring
    margin: Margin
    floor: float | None = None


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
    # How many comparisons the gate makes. Any of them can fail it, so they share the error level for that.
    comparisons: int = 1
    slicing: Slicing = field(default_factory=Slicing)
    # Whether to list the prompts that lost most whatever the verdict, and not only on a failure.
    lists_losses: bool = False
    # Where `gvss run` made the suite, how far it has got. Its stopping rule decides which bounds hold.
    run: Progress | None = None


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
class Difference:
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

    @classmethod
    def unknown(cls, scale: float, reason: str) -> "Difference":
        return cls(None, (-scale, scale), CellStatus.UNDECIDED, None, None, 0, 0, reason, (-scale, scale))


@dataclass(frozen=True)
class CellDifference(Difference):
    """`interval` holds for all cells and slices at once, and `interval_alone` for this one."""

    task_cell: str
    interval_alone: Interval
    critical: bool
    margin: float | None = None
    # For a small cell that lost more than the margin: the chance of such a loss if the versions were alike there,
    # and if the cell were like the others.
    sign_flip_p: float | None = None
    pooled_p: float | None = None


@dataclass(frozen=True)
class SliceDifference(Difference):
    """As a cell's, for requests that share a field's value, or a trait or topic of the prompt."""

    name: str
    # field, trait or topic. A trait's `meaning` completes "prompts that ...".
    kind: str
    meaning: str | None
    # The units that both versions have.
    n: int
    interval_alone: Interval
    margin: float
    sign_flip_p: float | None
    pooled_p: float | None
    # The prompts that lost most; with no pairs, those on which the candidate did worst.
    examples: list[str]
    worst_prompts: list[LostPrompt]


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
    # Set where these figures are of the records since a change, because those are the worse.
    since: datetime | None = None


@dataclass(frozen=True)
class Allowance:
    """How far a doubt has widened the overall's interval, downward and upward."""

    cause: Cause
    reason: str
    below: float
    above: float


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
class Comparison:
    """One pair of versions, on one metric, in one kind of traffic."""

    baseline: str
    candidate: str
    metric: str
    # The metric's worst and best value, which count as 0 and 1 in every mean, change and margin.
    range: Interval | None = None
    traffic: Traffic
    design: Design
    unit: str
    alpha: float
    method: Method
    approximate: bool = False
    # As an amount; where it is a share of the baseline's mean, that share too.
    margin: float
    relative_margin: float | None = None
    overall: Difference
    cells: list[CellDifference]
    # Worst first.
    slices: list[SliceDifference] = field(default_factory=list)
    mix: Mix | None = None
    # For each cell that the versions write in different case, its spellings.
    split_cells: list[list[str]] = field(default_factory=list)
    # From this time on the candidate is worse by the margin, though it is not on the whole.
    worse_since: datetime | None = None
    limits: list[LimitCheck] = field(default_factory=list)
    allowances: list[Allowance] = field(default_factory=list)
    side_effects: SideEffects | None = None
    worst_prompts: list[LostPrompt] = field(default_factory=list)
    # Every prompt, while the gate's page is written.
    prompt_list: PromptList | None = field(default=None, repr=False, compare=False)
    # Advice that holds whatever the verdict.
    hint: str | None = None
    # With votes, the change is this rate less one half.
    win_rate: float | None = None
    votes: Votes | None = None
    proxy: Proxy | None = None
    findings: list[Finding] = field(default_factory=list)
    # These four are the worst finding's. They cannot be given, so nothing can overwrite a verdict.
    verdict: Verdict = field(init=False)
    reason: str = field(init=False)
    next_step: str | None = field(init=False)
    records_needed: int | None = field(init=False)

    def __post_init__(self) -> None:
        worst = self.finding
        object.__setattr__(self, "verdict", worst.kind.verdict)
        for name in ("reason", "next_step", "records_needed"):
            object.__setattr__(self, name, getattr(worst, name))

    @property
    def finding(self) -> Finding:
        return worst_finding(self.findings)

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
        """Worst first."""
        return [cell.task_cell for cell in sorted(self.cells, key=urgency) if cell.status is status]

    def slices_that_are(self, status: CellStatus) -> list[str]:
        return [part.name for part in self.slices if part.status is status]

    @property
    def whole(self) -> Difference:
        """The one row to show for all the records. A sole cell is all of them too, and has one more test."""
        sole = self.cells[0] if len(self.cells) == 1 else None
        is_bad = sole and sole.status in (CellStatus.WORSE, CellStatus.SUSPECT)
        return sole if sole and is_bad and urgency(sole)[0] < urgency(self.overall)[0] else self.overall


def deciding(comparisons: Iterable[Comparison]) -> list[Comparison]:
    """For each pair and metric, the comparison that gives its verdict.

    Beside live traffic, a suite cannot give the pass, and withholds it unless it passed or is merely too small.
    """
    by_question: dict[tuple[str, str, str], list[Comparison]] = {}
    for comparison in comparisons:
        by_question.setdefault(comparison.question, []).append(comparison)
    chosen = []
    for found in by_question.values():
        objecting = [
            c for c in found if c.traffic is not Traffic.SUITE or c.verdict is Verdict.FAIL or c.finding.cause
        ]
        worst = worst_finding(comparison.finding for comparison in objecting or found)
        chosen.append(next(comparison for comparison in found if comparison.finding is worst))
    return chosen


def overall_finding(comparisons: Iterable[Comparison]) -> Finding:
    return worst_finding(comparison.finding for comparison in deciding(comparisons))
