"""Whether a capability model still holds: by the test for change over time, or after a new version by the gate's."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Final

from gvss_cli.capability.cells import CellCapability, cell_capability
from gvss_cli.changes.rewards import ModelChange, blindness, is_blind, model_history, unseen_loss
from gvss_cli.core.artifacts import CapabilityArtifact
from gvss_cli.core.errors import NoEvidenceError, UsageError
from gvss_cli.core.margin import Margin
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Confidence, Method, Scoring
from gvss_cli.core.results import Json, Notes, plain
from gvss_cli.core.text import counted, listed
from gvss_cli.core.windows import Window
from gvss_cli.evidence.conditions import Condition, of_provider, passing
from gvss_cli.evidence.model_records import (
    Fit,
    after_validity,
    fit_of,
    has_later,
    has_routing,
    used_in,
    with_version_key,
)
from gvss_cli.evidence.selection.reward import reward_for
from gvss_cli.evidence.selection.select import Selection, select, survey_routing
from gvss_cli.evidence.selection.survey import Side, Survey
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.evidence.tally import UNKNOWN_TOLERANCE
from gvss_cli.gate.compare import FromPeople, compare
from gvss_cli.gate.results import Difference, Rules
from gvss_cli.models.contract import Check, Kind, ModelVerdict, Status
from gvss_cli.models.saved_question import saved_population, saved_scoring, saved_settings
from gvss_cli.store.schema import OUTCOME, ROUTING

_FITTED, _LATER = Versioned("fitted"), Versioned("later")
_VERSION_FIELDS: Final = ("provider_version", "evaluator", "evaluator_version", "encoder_version")
_REFIT = "Run 'gvss fit capability'."


@dataclass(frozen=True)
class _Shift:
    """How later records differ from a model.

    `bound` is the largest difference that any of its cells may have, if each is proven within its margin.
    """

    later_records: int = 0
    moved: tuple[str, ...] = ()
    bound: float | None = None
    unknown_share: float = 0.0
    changes: tuple[ModelChange, ...] = ()


class _Model:
    """A capability artifact, and the question that it was fitted to."""

    def __init__(self, inquiry: Check, artifact: CapabilityArtifact) -> None:
        self.inquiry, self.artifact, self.key = inquiry, artifact, artifact["version_key"]
        self.filters = saved_population(artifact)
        self.scoring = saved_scoring(artifact, inquiry)
        self.settings = saved_settings(inquiry.settings, artifact, inquiry.unit)
        self.action = Versioned(self.key["provider"], self.key["provider_version"])
        self.evaluator = Versioned(self.key["evaluator"] or "", self.key["evaluator_version"])

    @cached_property
    def survey(self) -> Survey:
        return survey_routing(self.inquiry.records, self.settings, self.filters, self.scoring)

    def current_key(self, asked: dict[str, str]) -> Json:
        """The version key that a fit would have today, with whatever --current asks about."""
        provider, key = self.key["provider"], dict(self.key)
        if self.inquiry.records.count("routing") and not self.filters.pool_versions:
            versions = Versions(self.survey, self.settings.current)
            if versions.of(provider):
                key["provider_version"] = versions.current(provider).version
                key |= self._current_instruments()
        elif not self.filters.pool_versions:
            key["provider_version"] = self.settings.current.get(provider, key["provider_version"])
        asked = asked | ({"provider_version": asked[provider]} if provider in asked else {})
        return key | {field: asked[field] or None for field in _VERSION_FIELDS if field in asked}

    def _current_instruments(self) -> Json:
        """A model fitted to one of several evaluators follows that one's versions while it is in use."""
        name = self.key["evaluator"]
        by_name = {s.evaluator.name for s in self.survey.kept if s.evaluator}
        follows = name in by_name and self.artifact["parameters"].get("evaluator")
        try:
            scoring = replace(self.scoring, evaluator=Versioned(name) if name and follows else None)
            selection = select(self.survey.asking(scoring), Notes())
        except NoEvidenceError:
            return {}
        evaluator, version = selection.evaluator or (name, self.key["evaluator_version"])
        return {
            "evaluator": evaluator or None,
            "evaluator_version": version,
            "encoder_version": selection.encoder_version,
        }

    def shift(self, key: Json) -> _Shift:
        """The model against the records with this version key that it did not use."""
        inquiry, window = self.inquiry, Window.of(self.artifact)
        is_own = inquiry.registry.holds(self.artifact)
        if is_own and key == self.key:
            return self._over_time(window)
        later = self._having(key) & passing(inquiry.records, ROUTING, inquiry.filters)
        if key == self.key:
            later &= after_validity(self.artifact)
        sides = [Side(_LATER, later)]
        if is_own:
            sides.insert(0, Side(_FITTED, self._having(dict(self.key)) & used_in(window)))
        if not has_routing(inquiry.records, later):
            return _Shift()
        selection = self._selection_of(sides)
        if not selection or _LATER not in selection.actions:
            return _Shift()
        if _FITTED in selection.actions:
            return self._across_versions(selection)
        return self._by_intervals(selection, self._capability(selection))

    def _over_time(self, window: Window) -> _Shift:
        """Models that were fitted together ask the same query, so one scan serves them all."""
        records = self.inquiry.records
        if not (fit := fit_of(records, window)):
            return _Shift()
        fit = Fit(fit.later & passing(records, ROUTING, self.inquiry.filters), used_in(window))
        selection, action = self.scored_alike, self.action
        if not selection:
            selection, action = self._selection_of([Side(_FITTED, self._having(dict(self.key)))]), _FITTED
        if not selection:
            return _Shift()
        history = model_history(selection, action, self.inquiry.confidence.alpha, self._margin, fit)
        if not history.later_units:
            return _Shift()
        moved = _cells_of(history.lasting)
        return _Shift(history.later_units, moved, None, history.later_unknown_share, tuple(history.changes))

    def _selection_of(self, sides: list[Side]) -> Selection | None:
        # Each side has one evaluator and encoder already, and comparing across them is the point.
        filters = replace(self.filters, pool_versions=True)
        survey = Survey(
            self.inquiry.records,
            filters,
            self.survey.scoring,
            self.survey.reward,
            sides,
            self.evaluator,
            only=str(of_provider(self.key["provider"])),
            unit=self.settings.unit,
        )
        try:
            return select(survey.taken(), Notes())
        except NoEvidenceError:
            return None

    @property
    def _margin(self) -> Margin:
        return self.settings.gate.margin

    def _margin_at(self, value: float | None) -> float:
        """In the reward's own units, as is `value`."""
        reward = self.survey.reward
        score = 1.0 if value is None else (value - reward.offset) / reward.scale
        return self._margin.at(score, reward.scale) * reward.scale

    @cached_property
    def scored_alike(self) -> Selection | None:
        """Every provider's records, if the model's evaluator and encoder are the ones in use."""
        try:
            selection = select(self.survey, Notes())
        except NoEvidenceError:
            return None
        instruments = selection.evaluator or self.evaluator, selection.encoder_version
        return selection if instruments == (self.evaluator, self.key["encoder_version"]) else None

    def rescored_cells(self) -> tuple[str, ...]:
        """Those in which outcomes that came after the fit contradict it on its own records."""
        records, window = self.inquiry.records, Window.of(self.artifact)
        is_rescored = self.inquiry.registry.holds(self.artifact) and has_later(records, OUTCOME, window)
        if not is_rescored or (selection := self.scored_alike) is None:
            return ()
        used = selection.where(used_in(window))
        cells = used.once("capability", lambda: self._capability(used))
        return self._by_intervals(used, (cell for cell in cells if cell.action == self.action)).moved

    def _capability(self, selection: Selection) -> list[CellCapability]:
        confidence = self.inquiry.confidence
        return cell_capability(selection, replace(confidence, method=confidence.method or Method.ANYTIME))

    def _having(self, key: Json) -> Condition:
        return of_provider(key["provider"]) if self.filters.pool_versions else with_version_key(key)

    def _across_versions(self, selection: Selection) -> _Shift:
        # The cells, the overall and the scan can each prove a change.
        asked = self.inquiry.confidence
        third = Confidence(asked.alpha / 3, asked.method or Method.ANYTIME)
        rules = Rules(self._margin, plan=False)
        found = compare(selection, (_FITTED, _LATER), rules, third, Notes(), FromPeople(runs=None))
        margins = {cell["task_cell"]: self._margin_at(cell["estimate"]) for cell in self.artifact["cells"]}
        largest = max(margins.values())
        moved = tuple(c.task_cell for c in found.cells if _has_moved(c, margins.get(c.task_cell, largest)))
        if not moved and _has_moved(found.overall, largest):
            moved = ("overall",)
        # A recent change is diluted by the later records from before it; the scan is not.
        moved = moved or _cells_of(model_history(selection, _LATER, third.alpha, self._margin, None).lasting)
        # The comparison may use only a part of the model's period, and says nothing of the cells outside it.
        bounds = {cell["task_cell"]: math.inf for cell in self.artifact["cells"] if cell["n"]}
        bounds |= {c.task_cell: max(map(abs, c.interval_alone)) for c in found.cells if c.n_baseline}
        return _Shift(found.overall.n_candidate, moved, self._bound_within_margins(bounds))

    def _by_intervals(self, selection: Selection, cells: Iterable[CellCapability]) -> _Shift:
        """Without the model's own records, only its intervals can be compared."""
        later = {cell.task_cell: cell for cell in cells}
        moved, bounds = [], {}
        for saved in (cell for cell in self.artifact["cells"] if cell["n"]):
            cell = later.get(saved["task_cell"])
            low, high = cell.interval if cell else (selection.reward.value(0), selection.reward.value(1))
            low, high = low - saved["interval"][1], high - saved["interval"][0]
            bounds[saved["task_cell"]] = max(-low, high)
            if max(low, -high) > 0 and abs(low + high) / 2 > self._margin_at(saved["estimate"]):
                moved.append(saved["task_cell"])
        return _Shift(
            sum(cell.n for cell in later.values()), tuple(moved), self._bound_within_margins(bounds)
        )

    def _bound_within_margins(self, bounds: dict[str, float]) -> float | None:
        means = {cell["task_cell"]: cell["estimate"] for cell in self.artifact["cells"]}
        is_within = all(bound <= self._margin_at(means.get(cell)) for cell, bound in bounds.items())
        return max(bounds.values(), default=None) if is_within else None


def _has_moved(difference: Difference, margin: float) -> bool:
    low, high = difference.interval
    size = abs(difference.estimate) if difference.estimate is not None else max(low, -high)
    return (low > 0 or high < 0) and size > margin


def _cells_of(changes: Iterable[ModelChange]) -> tuple[str, ...]:
    return tuple(sorted({cell.task_cell or "overall" for change in changes for cell in change.cells}))


def _is_current(check: Check, artifact: CapabilityArtifact) -> bool:
    return bool(_Model(check, artifact).current_key(check.current) == artifact["version_key"])


def _judge(check: Check, artifact: CapabilityArtifact) -> ModelVerdict:
    if all(cell["estimate"] is None for cell in artifact["cells"]):
        step = "Score its requests, or fit with --missing random."
        return ModelVerdict(Status.UNIDENTIFIED, "No cell has enough known rewards for an estimate.", step)
    model = _Model(check, artifact)
    try:
        key = model.current_key(check.current)
        shift, rescored = model.shift(key), model.rescored_cells()
    except UsageError as error:
        return ModelVerdict(Status.STALE, f"It cannot be checked against this store: {error.message}", _REFIT)

    changes = listed(
        f"{field} {model.key[field] or '(none)'} to {key[field] or '(none)'}"
        for field in _VERSION_FIELDS
        if key[field] != model.key[field]
    )
    later = counted(shift.later_records, "later record")
    evidence = {"current_version_key": key, "moved_cells": list(shift.moved), "changes": list(shift.changes)}

    def judged(
        status: Status, reason: str, step: str | None = None, bound: float | None = None
    ) -> ModelVerdict:
        return ModelVerdict(status, reason, step, shift.later_records, bound, evidence)

    if shift.moved:
        since = f" after the change of {changes}" if changes else ", though no version changed"
        return judged(Status.INVALIDATED, f"{later} prove it wrong ({listed(shift.moved)}){since}.", _REFIT)
    if rescored:
        evidence["moved_cells"] = list(rescored)
        reason = f"Outcomes that came after the fit prove it wrong ({listed(rescored)})."
        return judged(Status.INVALIDATED, reason, _REFIT)
    if changes and shift.bound is not None:
        reason = (
            f"After the change of {changes}, {later} show every cell to be within {shift.bound:.3f} of it."
        )
        return judged(Status.TRANSFERRED, reason, "Keep using it within that bound, or refit.", shift.bound)
    if changes:
        proof = (
            f"{later} prove nothing either way" if shift.later_records else "the new version has no records"
        )
        step = _REFIT if shift.later_records else "Ingest records of the new version, then run 'gvss fit'."
        return judged(Status.STALE, f"There was a change of {changes}, and {proof}.", step)
    if check.settings.utility and not model.scoring.metric and _utility_changed(check, model):
        return judged(Status.STALE, "[utility] has changed since it was fitted.", _REFIT)
    provider = key["provider"]
    is_named = {provider, "provider_version"} & {*check.current, *check.settings.current}
    if not is_named and all(stratum.action.name != provider for stratum in model.survey.strata):
        reason = f"This store has no records of {provider}, so nothing here can test it."
        return judged(Status.UNIDENTIFIED, reason, "Check --store, or ingest its traffic.")
    if is_blind(shift.later_records, shift.unknown_share):
        return judged(Status.UNIDENTIFIED, *blindness(shift.unknown_share))
    alike, margin = model.scored_alike, check.settings.gate.margin
    if alike and (doubt := unseen_loss(alike, [model.action], after_validity(artifact), margin)):
        return judged(Status.UNIDENTIFIED, *doubt)
    proof = f"{later} do not contradict it" if shift.later_records else "there are no later records"
    if shift.unknown_share > UNKNOWN_TOLERANCE:
        proof += ", though many of their rewards are unknown"
    return judged(Status.VALID, f"Its version is current, and {proof}.")


def _utility_changed(check: Check, model: _Model) -> bool:
    return bool(
        plain(reward_for(check.records, Scoring(), check.settings.utility).definition) != model.key["utility"]
    )


KIND = Kind(_is_current, _judge)
