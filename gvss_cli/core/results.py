"""What every result carries, and its form as JSON values."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import datetime
from enum import Enum, StrEnum
from typing import Any

from gvss_cli.core.errors import Exit
from gvss_cli.core.names import Versioned
from gvss_cli.core.times import iso

Json = dict[str, Any]
Interval = tuple[float, float]


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"


EXIT_CODES = {Verdict.PASS: Exit.OK, Verdict.FAIL: Exit.FINDING, Verdict.INCONCLUSIVE: Exit.NO_ANSWER}


WORST_FIRST = (Verdict.FAIL, Verdict.INCONCLUSIVE, Verdict.PASS)


def worst_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=WORST_FIRST.index, default=Verdict.INCONCLUSIVE)


class FindingKind(StrEnum):
    """Worst first."""

    # A loss is proven.
    FAIL = "fail"
    # The records cannot be trusted to say, and more of them will not help.
    BLOCKED = "blocked"
    # There are too few records.
    OPEN = "open"
    # A loss is ruled out.
    PASS = "pass"

    @property
    def verdict(self) -> Verdict:
        return Verdict.INCONCLUSIVE if self in (self.BLOCKED, self.OPEN) else Verdict(self)


class Cause(StrEnum):
    """Every doubt that can withhold a verdict. A warning never does: docs/verdicts.md lists both."""

    NOT_COMPARABLE = "not_comparable"
    UNKNOWN_SCORES = "unknown_scores"
    MISSING_PROMPTS = "missing_prompts"
    UNSEEN_CELLS = "unseen_cells"
    UNPLACED_CALLS = "unplaced_calls"
    MISCOUNTED = "miscounted"
    NOT_RANDOM = "not_random"
    BEYOND_RANGE = "beyond_range"
    RATERS = "raters"
    SIDES = "sides"
    TREND = "trend"
    CHANGED = "changed"
    AVERAGE_REQUEST = "average_request"
    SUSPECT = "suspect"
    LIMIT_UNCHECKED = "limit_unchecked"


@dataclass(frozen=True)
class Finding:
    """What one check concludes about a candidate or a policy.

    `reason` continues a sentence that starts with its name.
    """

    kind: FindingKind
    reason: str
    next_step: str | None = None
    cause: Cause | None = None
    # How many more units the smaller sample needs for an even chance of a verdict. It is None if the question is
    # decided, or if no number would do.
    records_needed: int | None = None


def blocked(cause: Cause, reason: str, remedy: str) -> Finding:
    return Finding(FindingKind.BLOCKED, reason, remedy, cause)


def worst_finding(findings: Iterable[Finding]) -> Finding:
    """The one that gives the verdict: the first of the worst kind. Nothing passes for want of findings."""
    nothing = Finding(FindingKind.BLOCKED, "has not been judged")
    return min(findings, key=lambda finding: list(FindingKind).index(finding.kind), default=nothing)


@dataclass(frozen=True)
class Notice:
    code: str
    message: str


@dataclass
class Notes:
    """The warnings raised, and the records left out, on the way to a result."""

    warnings: list[Notice] = field(default_factory=list)
    excluded: dict[str, int] = field(default_factory=dict)

    def warn(self, code: str, message: str) -> None:
        if Notice(code, message) not in self.warnings:
            self.warnings.append(Notice(code, message))

    def exclude(self, reason: str, count: int) -> None:
        if count:
            self.excluded[reason] = self.excluded.get(reason, 0) + count

    def absorb(self, other: "Notes") -> None:
        for notice in other.warnings:
            self.warn(notice.code, notice.message)
        for reason, count in other.excluded.items():
            self.exclude(reason, count)


def plain(value: Any, *, exact: bool = False) -> Any:
    """A result as JSON values. Floats keep 10 digits, since threads sum them in varying order."""
    if isinstance(value, Enum):
        return str(value) if isinstance(value, str) else value.value
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return float(value) if exact else float(f"{value:.10g}") + 0.0
    if isinstance(value, Versioned):
        return str(value)
    if isinstance(value, datetime):
        return iso(value)
    if is_dataclass(value):
        value = {item.name: getattr(value, item.name) for item in fields(value) if item.repr}
    if isinstance(value, Mapping):
        return {str(key): plain(item, exact=exact) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, exact=exact) for item in value]
    if hasattr(value, "tolist"):  # numpy scalars and arrays
        return plain(value.tolist(), exact=exact)
    return str(value)
