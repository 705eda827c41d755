"""Fitting a routing policy."""

from dataclasses import dataclass, field
from pathlib import Path

from gvss_cli.capability.limits import eligibility
from gvss_cli.capability.priors import read_priors
from gvss_cli.changes.rewards import model_history
from gvss_cli.core.artifacts import PolicyArtifact
from gvss_cli.core.cell_rules import is_of_rules
from gvss_cli.core.errors import NoEvidenceError, UsageError
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Scoring
from gvss_cli.core.results import Json, Notes, plain
from gvss_cli.core.text import listed
from gvss_cli.core.windows import Boundary, Window
from gvss_cli.evidence.live_router import retired_providers
from gvss_cli.evidence.model_records import (
    filter_parameters,
    fit_of,
    fit_window,
    held_back,
    survey_for_fit,
    used_together,
)
from gvss_cli.evidence.pair_scores import Pair
from gvss_cli.evidence.selection.candidates import current_versions, warn_of_departures
from gvss_cli.evidence.selection.select import Selection, select
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.models.artifact import Draft
from gvss_cli.models.contract import Inquiry
from gvss_cli.models.policy_table import Strategy
from gvss_cli.models.saved_question import scoring_key, unit_parameters
from gvss_cli.policy.beliefs import DECIMALS
from gvss_cli.policy.records import (
    after_changes,
    changes_as_json,
    knows_commits,
    last_changes,
    saved_changes,
)
from gvss_cli.policy.table import Recipe, policy_table

METHOD_VERSION = 2
DEFAULT_NAME = "router"
EXPLORATION = 0.1
MIN_SAMPLES = 30
# An artifact's probabilities have six decimals.
_LEAST_FLOOR = 1e-6


@dataclass(frozen=True)
class PolicyRequest:
    strategy: Strategy = Strategy.THOMPSON
    floor: float | None = None
    min_samples: int | None = None
    holdout: float = 0.0
    max_cost: float | None = None
    providers: list[Versioned] = field(default_factory=list)
    priors: Path | None = None


def check_floor(floor: float | None) -> None:
    if floor and floor < _LEAST_FLOOR:
        raise UsageError(
            "bad_option", f"--floor, unless 0, must be between {_LEAST_FLOOR:g} and 1, and is {floor:g}."
        )


def fit_policy(inquiry: Inquiry, scoring: Scoring, request: PolicyRequest, name: str | None) -> Draft:
    name, limits = name or DEFAULT_NAME, inquiry.settings.routing_limits(request.max_cost)
    survey = survey_for_fit(inquiry.records, inquiry.settings, inquiry.filters, scoring, together=True)
    selection = select(survey, notes := Notes())
    recipe = _recipe(inquiry, selection, request)
    unit = selection.unit.name if selection.unit else None
    split_by = {"holdout_unit": unit} if selection.unit and request.holdout else {}
    if request.holdout:
        held = held_back(inquiry.records, request.holdout, unit, is_suite=selection.is_suite)
        survey = survey.keeping(~held, "holdout")
        selection = select(survey, notes := Notes())

    key = scoring_key(selection)
    population = plain(filter_parameters(inquiry.filters) | {"holdout": request.holdout} | split_by)
    parent = _comparable_parent(inquiry, name, key, population)
    changes = saved_changes(parent) if parent else {}
    if changes:
        selection = select(after_changes(survey, changes), notes := Notes())
    if drift := _new_changes(inquiry, selection, recipe, parent):
        changes |= drift
        selection = select(after_changes(survey, changes), notes := Notes())
    inquiry.notes.absorb(notes)

    allowed, drifted = eligibility(selection, limits, inquiry.notes), {cell for cell, _ in drift}
    if gone := [a for a in recipe.actions if a.name in recipe.retired and not allowed.breach(None, a)]:
        message = (
            f"The router no longer offers {listed(gone)}, which gets only the floor, in case it comes back."
        )
        inquiry.notes.warn("provider_gone", message)
    table = policy_table(selection, recipe, allowed, drifted, inquiry.confidence, inquiry.notes)
    parameters = population | limits.parameters() | _parameters(inquiry, selection, recipe, request)
    if rules := rules_of(inquiry, selection):
        # A policy that has them is another model than one fitted on the same records without.
        parameters["has_cell_rules"] = True
    return Draft(
        kind="policy",
        name=name,
        method_version=METHOD_VERSION,
        version_key={"providers": list(map(str, recipe.actions))} | key,
        parameters=parameters | {"changes": changes_as_json(changes)},
        window=fit_window(inquiry.records, inquiry.filters, selection.settled_before),
        used=used_together(selection),
        tables={"utility": selection.reward.definition} | vars(table) | rules,
    )


def _recipe(inquiry: Inquiry, selection: Selection, request: PolicyRequest) -> Recipe:
    """A greedy policy explores only if it is told to."""
    settings, priors = inquiry.settings, read_priors(request.priors, selection.reward)
    versions = Versions(selection.survey, settings.current)
    named = sorted(set(map(versions.resolve, request.providers)), key=Versioned.sort_key)
    actions = named or current_versions(selection, versions, settings.current, priors.names)
    if not actions:
        raise NoEvidenceError("no_providers", "No record names its provider. Name some with --provider.")
    if new := [action for action in actions if action not in selection.actions]:
        known = listed(selection.actions)
        inquiry.notes.warn("cold_start", f"{listed(new)} is on offer with no records; those are of {known}.")
    explores = request.strategy is not Strategy.GREEDY
    exploration, usual_samples = (EXPLORATION, MIN_SAMPLES) if explores else (0.0, 0)
    usual_floor = settings.routing.floor or round(exploration / len(actions), DECIMALS)
    floor = usual_floor if request.floor is None else request.floor
    if not floor:
        inquiry.notes.warn(
            "no_exploration",
            "With no floor, a provider that starts badly may never be tried again, and the log cannot judge "
            "other policies. Add --floor 0.02.",
        )
    elif floor < (settings.routing.floor or 0):
        inquiry.notes.warn("floor_broken", "--floor is below [routing] floor, which will no longer hold.")
    # With no floor, one that is passed over could never come back.
    retired = retired_providers(selection) if floor and not named else set()
    if not (named or retired):
        warn_of_departures(selection, actions, inquiry.notes)
    min_samples = usual_samples if request.min_samples is None else request.min_samples
    return Recipe(request.strategy, floor, min_samples, actions, priors, retired)


def _comparable_parent(inquiry: Inquiry, name: str, key: Json, population: Json) -> PolicyArtifact | None:
    """The last policy, if it was fitted to the same question and on an earlier part of these records."""
    parent = inquiry.registry.newest("policy", name)
    if not parent or inquiry.filters.until or not knows_commits(inquiry.registry, parent):
        return None
    is_alike = (
        key.items() <= parent["version_key"].items() and population.items() <= parent["parameters"].items()
    )
    return parent if is_alike and Window.of(parent).end.commit <= (inquiry.records.commit or 0) else None


def _new_changes(
    inquiry: Inquiry, selection: Selection, recipe: Recipe, parent: PolicyArtifact | None
) -> dict[Pair, Boundary]:
    alpha, margin = inquiry.confidence.alpha / len(recipe.actions), inquiry.settings.gate.margin
    window = Window.of(parent) if parent else None
    fit = fit_of(inquiry.records, window)
    histories = {action: model_history(selection, action, alpha, margin, fit) for action in recipe.actions}
    # An outage that has ended is left out too, with what came before it.
    changes = last_changes(
        selection, {action: (own.cells, own.changes) for action, own in histories.items()}, window
    )
    if changes:
        places = listed(f"{action} in {cell}" for cell, action in changes)
        inquiry.notes.warn("drift", f"The scores of {places} have changed, so only the later ones are used.")
    return changes


def _parameters(inquiry: Inquiry, selection: Selection, recipe: Recipe, request: PolicyRequest) -> Json:
    scoring = selection.survey.scoring
    return {
        "strategy": recipe.strategy,
        "floor": recipe.floor,
        "min_samples": recipe.min_samples,
        "priors": plain(recipe.priors.means),
        "providers_named": bool(request.providers),
        "max_cost_named": request.max_cost is not None,
        "alpha": inquiry.confidence.alpha,
        "method": inquiry.confidence.method_for(fixed_size=selection.is_suite),
        "missing": scoring.missing,
        "evaluator": scoring.evaluator,
    } | unit_parameters(selection)


def rules_of(inquiry: Inquiry, selection: Selection) -> Json:
    """The cell rules to carry in a policy: today's, or an earlier policy's if no prompt was logged."""
    encoder, rules = selection.encoder_version, inquiry.records.cell_rules
    if not is_of_rules(encoder):
        return {}
    if encoder == rules.version:
        return {"cell_rules": rules.saved()}
    for earlier in inquiry.registry.newest_first("policy"):
        if (saved := earlier.get("cell_rules")) and earlier["version_key"]["encoder_version"] == encoder:
            return {"cell_rules": saved}
    inquiry.notes.warn(
        "rules_unknown",
        "The records' cells come from rules that gvss.toml does not have, so this policy cannot put a prompt in a "
        "cell. Fit with the gvss.toml that the router reads.",
    )
    return {}
