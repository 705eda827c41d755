"""What `fit` and `stale` ask of each kind of model, and what it answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Generic, TypeVar

from gvss_cli.core.artifacts import Artifact
from gvss_cli.core.question import Confidence, Filters, Missing, Scoring
from gvss_cli.core.results import Json, Notes
from gvss_cli.core.settings import Settings
from gvss_cli.evidence.selection.select import Selection, select, survey_routing
from gvss_cli.evidence.selection.survey import Side, Survey
from gvss_cli.models.registry import Registry
from gvss_cli.store.records import Records

_Model = TypeVar("_Model", bound=Artifact)


class Status(StrEnum):
    VALID = "valid"
    TRANSFERRED = "transferred_with_bound"
    STALE = "stale"
    INVALIDATED = "invalidated"
    UNIDENTIFIED = "unidentified"


@dataclass(frozen=True)
class Inquiry:
    """What a fit or a check may draw on."""

    records: Records
    registry: Registry
    settings: Settings
    filters: Filters
    confidence: Confidence
    notes: Notes

    @property
    def commit(self) -> int | None:
        return self.records.commit

    def survey(self, scoring: Scoring, sides: Sequence[Side] = (), *, by_cell: bool = True) -> Survey:
        return survey_routing(self.records, self.settings, self.filters, scoring, sides, by_cell=by_cell)

    def parameters(self, selection: Selection) -> Json:
        """Which records an answer is from, and how sure its intervals are."""
        method = self.confidence.method_for(fixed_size=selection.is_suite)
        return selection.parameters() | {"alpha": self.confidence.alpha, "method": method}

    def select(self, scoring: Scoring, *, by_cell: bool = True) -> Selection:
        """Without `by_cell` it is quicker, for an answer that makes its own sums by cell."""
        return select(self.survey(scoring, by_cell=by_cell), self.notes)


@dataclass(frozen=True)
class Check(Inquiry):
    """A check of one model. `confidence` is that model's share of the error level."""

    # From --current: version fields, or provider names, and the values to take as current.
    current: dict[str, str] = field(default_factory=dict)
    max_age: timedelta | None = None
    settled_before: datetime | None = None
    # In place of the rule that the model was fitted with.
    missing: Missing | None = None
    # From --unit, in place of the one that a model was fitted with.
    unit: str | None = None


@dataclass(frozen=True)
class ModelVerdict:
    status: Status
    reason: str
    next_step: str | None = None
    later_records: int = 0
    # For transferred_with_bound: the largest difference that the evidence allows.
    bound: float | None = None
    # More keys for this model's entry in the result, such as the cells or rows that moved.
    evidence: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Kind(Generic[_Model]):
    """Age and retracted data are judged alike for every kind, outside `judge`."""

    is_current: Callable[[Check, _Model], bool]
    judge: Callable[[Check, _Model], ModelVerdict]
