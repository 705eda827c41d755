"""Capability models: one for each provider version, fitted and checked."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from gvss_cli.capability.cells import cell_capability
from gvss_cli.capability.limits import eligibility
from gvss_cli.changes.present import cut_at, note_passing, was_undone
from gvss_cli.changes.rewards import model_history
from gvss_cli.core.artifacts import CapabilityArtifact
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Scoring, Traffic
from gvss_cli.core.results import Json, Notes, plain
from gvss_cli.core.text import listed
from gvss_cli.core.times import iso
from gvss_cli.core.windows import Window
from gvss_cli.evidence.conditions import of_version
from gvss_cli.evidence.model_records import (
    filter_parameters,
    fit_of,
    fit_window,
    survey_for_fit,
    used_by_version,
    without_earlier,
)
from gvss_cli.evidence.selection.select import Selection, select
from gvss_cli.evidence.selection.survey import Survey
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.models.artifact import Draft
from gvss_cli.models.contract import Inquiry
from gvss_cli.models.registry import Fitted
from gvss_cli.models.saved_question import scoring_key, unit_parameters
from gvss_cli.store.schema import UNKNOWN_PROVIDER

METHOD_VERSION = 1


def fit_capability(
    inquiry: Inquiry, scoring: Scoring, name: str | None, max_cost: float | None = None
) -> list[Fitted]:
    """One model for each provider version; a provider's current version last, so that it is the newest."""
    survey = survey_for_fit(inquiry.records, inquiry.settings, inquiry.filters, scoring)
    versions = Versions(survey, inquiry.settings.current)
    selection = select(survey, notes := Notes())
    plans = list(_plans(inquiry, selection, versions, name))
    if any(plan.window.after for plan in plans):
        selection = select(_after_changes(survey, plans), notes := Notes())
    if plans != (plans := [_after_last_change(inquiry, selection, plan, plans) for plan in plans]):
        selection = select(_after_changes(survey, plans), notes := Notes())
    inquiry.notes.absorb(notes)

    cells = cell_capability(selection, inquiry.confidence, inquiry.notes, per_action=True)
    used = used_by_version(selection)
    parameters = filter_parameters(inquiry.filters) | {
        "alpha": inquiry.confidence.alpha,
        "method": inquiry.confidence.method_for(fixed_size=selection.is_suite),
        "missing": scoring.missing,
        "evaluator": scoring.evaluator,
    }
    parameters |= unit_parameters(selection)
    limits = inquiry.settings.routing_limits(max_cost)
    allowed, fitted = eligibility(selection, limits, inquiry.notes), []
    for plan in plans:
        if plan.action not in used:
            continue
        own = [
            vars(cell) | {"eligible": not breach, "breach": breach}
            for cell in cells
            if cell.action == plan.action
            for breach in [allowed.breach(cell.task_cell, cell.action)]
        ]
        draft = Draft(
            kind="capability",
            name=plan.name,
            method_version=METHOD_VERSION,
            version_key=plan.version_key,
            parameters=parameters | limits.parameters() | {"cells": [cell["task_cell"] for cell in own]},
            window=plan.window,
            used=used[plan.action],
            tables={"utility": selection.reward.definition, "cells": own},
        )
        fitted.append(inquiry.registry.save(draft))
    return fitted


@dataclass(frozen=True)
class _Plan:
    action: Versioned
    name: str
    version_key: Json
    window: Window
    parent: CapabilityArtifact | None = None


def _plans(inquiry: Inquiry, selection: Selection, versions: Versions, name: str | None) -> Iterator[_Plan]:
    providers = sorted({action.name for action in selection.actions} - {UNKNOWN_PROVIDER})
    window = fit_window(inquiry.records, inquiry.filters, selection.settled_before)
    for provider in providers:
        default = provider if selection.traffic is Traffic.LIVE else f"{provider}/{selection.traffic}"
        label = default if name is None else name if len(providers) == 1 else f"{name}/{provider}"
        present = [action for action in versions.of(provider) if action in selection.actions]
        for action in sorted(present, key=lambda action: action == versions.current(provider)):
            plan = _Plan(action, label, _version_key(selection, action), window)
            yield _following_parent(inquiry, selection, plan, len(selection.actions))


def _after_changes(survey: Survey, plans: list[_Plan]) -> Survey:
    return without_earlier(survey, {of_version(p.action): p.window.after for p in plans if p.window.after})


def _after_last_change(inquiry: Inquiry, selection: Selection, plan: _Plan, plans: list[_Plan]) -> _Plan:
    """Records from before a lasting change describe something that is gone."""
    # A version with no parent takes another's boundary, so that one scan of the records serves them all.
    parent = next((other.parent for other in (plan, *plans) if other.parent), None)
    records, earlier = inquiry.records, Window.of(parent) if parent else None
    alpha, margin = inquiry.confidence.alpha / len(plans), inquiry.settings.gate.margin
    history = model_history(selection, plan.action, alpha, margin, fit_of(records, earlier))
    note_passing(str(plan.action), history.changes, inquiry.notes)
    if not history.lasting:
        return plan
    last = history.lasting[-1]
    if last.change_time:
        inquiry.notes.warn(
            "silent_change",
            f"{plan.action} changed around {iso(last.change_time)[:10]} under the same version, so its model uses "
            "only the records since then.",
        )
    elif parent:
        moved = listed(cell.task_cell or "overall" for cell in last.cells)
        inquiry.notes.warn(
            "changed_since_parent",
            f"{plan.action} has changed ({moved}) since {parent['id']} was fitted, so the new model uses only the "
            "later records.",
        )
    return replace(plan, window=replace(plan.window, after=cut_at(last, selection, earlier)))


def _version_key(selection: Selection, action: Versioned) -> Json:
    return {"provider": action.name, "provider_version": action.version} | scoring_key(selection)


def _following_parent(inquiry: Inquiry, selection: Selection, plan: _Plan, models: int) -> _Plan:
    """What the parent left out stays out, unless the change for which it did so has been undone."""
    registry, population = inquiry.registry, plain(filter_parameters(inquiry.filters))
    parent = registry.newest("capability", plan.name, plan.version_key)
    if (
        not parent
        or registry.retracted_commits(parent)
        or not population.items() <= parent["parameters"].items()
    ):
        return plan
    earlier = Window.of(parent)
    # A fit that asks for an earlier period wants those records.
    if inquiry.filters.until or (inquiry.records.commit or 0) < earlier.end.commit:
        return plan
    cut, began = earlier.after, parent["validity_interval"][0]
    if cut and began:
        alpha, margin = inquiry.confidence.alpha / models, inquiry.settings.gate.margin
        whole = model_history(selection, plan.action, alpha, margin, None)
        cut = None if was_undone(datetime.fromisoformat(began), whole.changes) else cut
    return replace(plan, window=replace(plan.window, after=cut), parent=parent)
