"""Every command's default answer, from one opening of the store and one survey of its records."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Generic, TypeVar

from gvss_cli.artifacts.envelope import read_artifact
from gvss_cli.core.errors import GvssError, NoEvidenceError, UsageError
from gvss_cli.core.question import Method, Scoring
from gvss_cli.core.results import Json, Notes
from gvss_cli.diagnostics.coverage import CoverageRow, row_coverage
from gvss_cli.lifecycle.contract import Check, Inquiry
from gvss_cli.lifecycle.diagnostic_drift import RowScan
from gvss_cli.lifecycle.drift import Drift, DriftTest
from gvss_cli.lifecycle.policy_values import judge_policies
from gvss_cli.lifecycle.staleness import ModelStatus, check_models
from gvss_cli.routing.audit import run
from gvss_cli.routing.audit.instruments import label_findings
from gvss_cli.routing.audit.results import Audit
from gvss_cli.routing.changes import RewardScan
from gvss_cli.routing.choice.limits import Caps
from gvss_cli.routing.choice.mapping import capability_map
from gvss_cli.routing.choice.results import CapabilityMap
from gvss_cli.routing.coverage import CellCoverage, cell_coverage
from gvss_cli.routing.gate.results import Rules
from gvss_cli.routing.ope.policies import default_policies
from gvss_cli.routing.ope.results import PolicyValue
from gvss_cli.routing.timeline import Timeline, reward_timeline
from gvss_cli.store.selection.reward import reward_for
from gvss_cli.store.selection.select import Selection, select, survey_routing
from gvss_cli.store.snapshot import ModelEntry

Result = TypeVar("Result")

# Years of nightly fits make thousands of files, of which only the last few are worth opening.
GENERATIONS_READ = 4


@dataclass(frozen=True)
class Part(Generic[Result]):
    """One question's result, or the fault with which its command would have refused."""

    outcome: Result | GvssError
    notes: Notes = field(default_factory=Notes)

    @property
    def result(self) -> Result | None:
        return None if isinstance(self.outcome, GvssError) else self.outcome


@dataclass(frozen=True)
class Lineage:
    """The newest models of one kind and name, oldest first, and how many older ones are left out."""

    artifacts: list[Json]
    earlier: int


@dataclass(frozen=True)
class Overview:
    """Each part is computed when first read. One that has no answer leaves the others alone."""

    inquiry: Inquiry
    scoring: Scoring
    policy_names: Sequence[str] = ()

    def __post_init__(self) -> None:
        """A mistyped metric or field is wrong for the whole page, not for one part of it."""
        records = self.inquiry.records
        if records.count("routing"):
            reward_for(records, self.scoring, self.inquiry.settings.utility)
        kinds = [kind for kind in ("routing", "injection") if records.count(kind)]
        tried = [self._attempt(partial(self._filter_sql, kind)).outcome for kind in kinds]
        if tried and isinstance(tried[0], GvssError) and isinstance(tried[-1], GvssError):
            raise tried[0]

    @cached_property
    def selection(self) -> Part[Selection]:
        def chosen(inquiry: Inquiry) -> Selection:
            survey = survey_routing(inquiry.records, inquiry.settings, inquiry.filters, self.scoring)
            return select(survey, inquiry.notes)

        return self._attempt(chosen)

    @cached_property
    def parameters(self) -> Json:
        selection, confidence = self.selection.result, self.inquiry.confidence
        if selection is None:
            return self.inquiry.filters.parameters() | vars(confidence)
        method = confidence.method_for(fixed_size=selection.is_suite)
        return selection.parameters() | {"alpha": confidence.alpha, "method": method}

    @cached_property
    def coverage(self) -> Part[list[CellCoverage]]:
        return self._from_selection(lambda selection, _: cell_coverage(selection))

    @cached_property
    def audit(self) -> Part[Audit]:
        records, settings, confidence = self.inquiry.records, self.inquiry.settings, self.inquiry.confidence
        if records.count("injection") and not records.count("routing"):
            return self._attempt(lambda inquiry: Audit(label_findings(records, inquiry.filters)))
        return self._from_selection(
            lambda selection, notes: run.audit(selection, settings, confidence, notes)
        )

    @cached_property
    def capability(self) -> Part[CapabilityMap]:
        settings, confidence = self.inquiry.settings, self.inquiry.confidence
        return self._from_selection(
            lambda selection, notes: capability_map(selection, settings, confidence, notes)
        )

    @cached_property
    def policies(self) -> Part[list[PolicyValue]]:
        settings = self.inquiry.settings

        def values(selection: Selection, notes: Notes) -> list[PolicyValue]:
            names = list(dict.fromkeys(self.policy_names or default_policies(selection.actions)))
            return [
                *judge_policies(replace(self.inquiry, notes=notes), selection, names, Caps.of(settings, None))
            ]

        part = self._from_selection(values)
        if self.policy_names and self.selection.result and isinstance(part.outcome, UsageError):
            raise part.outcome
        return part

    @cached_property
    def timeline(self) -> Timeline | None:
        return self._from_selection(lambda selection, _: reward_timeline(selection)).result

    @cached_property
    def gate(self) -> Part[Drift]:
        return self._attempt(lambda inquiry: self._drift_test(inquiry).of_versions([]))

    @cached_property
    def scans(self) -> Part[list[RewardScan | RowScan]]:
        return self._attempt(lambda inquiry: self._drift_test(inquiry).scan(None))

    @cached_property
    def rows(self) -> Part[list[CoverageRow]]:
        def covered(inquiry: Inquiry) -> list[CoverageRow]:
            if not inquiry.records.count("injection"):
                raise NoEvidenceError(
                    "no_injections",
                    "There are no injection records. To learn what goes wrong and what repairs it, log each "
                    "diagnostic step's `action`, `report`, `failure_label` and `label_source`.",
                )
            if rows := row_coverage(inquiry.records, inquiry.settings, inquiry.filters, inquiry.notes):
                return rows
            raise NoEvidenceError(
                "no_records", "No injection record is selected. Loosen --where, --since or --until."
            )

        return self._attempt(covered)

    @cached_property
    def statuses(self) -> Part[list[ModelStatus]]:
        def judged(inquiry: Inquiry) -> list[ModelStatus]:
            confidence = replace(inquiry.confidence, method=inquiry.confidence.method or Method.ANYTIME)
            given = vars(replace(inquiry, confidence=confidence))
            return check_models(Check(**given, settled_before=self.scoring.settled_before), [])

        return self._attempt(judged)

    @cached_property
    def lineages(self) -> list[Lineage]:
        """Each has the model that was judged, however old."""
        judged = {status.id for status in self.statuses.result or ()}
        families: dict[tuple[str, str], list[ModelEntry]] = {}
        for entry in self.inquiry.registry.entries:
            families.setdefault((entry.kind, entry.name), []).append(entry)
        lineages = []
        for entries in families.values():
            kept = [e for e in entries[:-GENERATIONS_READ] if e.id in judged] + entries[-GENERATIONS_READ:]
            lineages.append(Lineage([read_artifact(entry.path) for entry in kept], len(entries) - len(kept)))
        return lineages

    def _filter_sql(self, kind: str, inquiry: Inquiry) -> str:
        return inquiry.records.filter_sql(kind, inquiry.filters)

    def _drift_test(self, inquiry: Inquiry) -> DriftTest:
        gate = inquiry.settings.gate
        rules = Rules(gate.margin, gate.critical, gate.mix, limits=inquiry.settings.gate_limits())
        return DriftTest(inquiry, self.scoring, rules)

    def _attempt(self, answer: Callable[[Inquiry], Result]) -> Part[Result]:
        """A damaged store is not caught: no part of the page could be trusted."""
        inquiry = replace(self.inquiry, notes=Notes())
        try:
            return Part(answer(inquiry), inquiry.notes)
        except (NoEvidenceError, UsageError) as fault:
            return Part(fault, inquiry.notes)

    def _from_selection(self, answer: Callable[[Selection, Notes], Result]) -> Part[Result]:
        selection = self.selection.outcome
        if isinstance(selection, GvssError):
            return Part(selection)
        part = self._attempt(lambda inquiry: answer(selection, inquiry.notes))
        part.notes.absorb(self.selection.notes)
        return part
