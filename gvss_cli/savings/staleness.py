"""Whether a policy from `gvss savings` still holds. It uses worse models on purpose, so only its promise is tested."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gvss_cli.capability.limits import eligibility
from gvss_cli.changes.rewards import blindness, is_blind, model_history, unseen_loss
from gvss_cli.core.artifacts import PolicyArtifact
from gvss_cli.core.errors import NoEvidenceError, UsageError
from gvss_cli.core.margin import Margin
from gvss_cli.core.names import Versioned
from gvss_cli.core.own_units import OwnUnits
from gvss_cli.core.question import Method, Scoring, Traffic
from gvss_cli.core.results import Notes, plain
from gvss_cli.core.table_files import ANY_CELL
from gvss_cli.core.text import counted, listed
from gvss_cli.core.word_rule import own_cell
from gvss_cli.evidence.conditions import passing
from gvss_cli.evidence.model_records import Fit
from gvss_cli.evidence.ope.weighted_groups import usable_records
from gvss_cli.evidence.prices import logged_prices, price_of
from gvss_cli.evidence.savings.trials import trials_of
from gvss_cli.evidence.savings.words import cut_by_words
from gvss_cli.evidence.selection.reward import reward_for
from gvss_cli.evidence.selection.select import Selection, select, survey_routing
from gvss_cli.evidence.selection.survey import Survey
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.models.contract import Check, ModelVerdict, Status
from gvss_cli.models.saved_question import saved_population, saved_scoring, saved_settings, scoring_key
from gvss_cli.policy import staleness as fitted
from gvss_cli.policy.records import after_policy
from gvss_cli.savings.contrast import Contrast
from gvss_cli.savings.reference import as_table
from gvss_cli.savings.setting import critical_among, limits_of
from gvss_cli.store.schema import ROUTING, UNKNOWN_PROVIDER

_REFIT = "Run 'gvss savings --publish FILE' again."
_ENOUGH_FOR_LIMITS = 100


def _judge_any_policy(check: Check, artifact: PolicyArtifact) -> ModelVerdict:
    if "savings" not in artifact:
        return fitted.KIND.judge(check, artifact)
    try:
        return _judge(check, artifact)
    except UsageError as error:
        return ModelVerdict(Status.STALE, f"It cannot be checked against this store: {error.message}", _REFIT)


def _judge(check: Check, artifact: PolicyArtifact) -> ModelVerdict:
    """A policy that was proven on a suite is judged on the traffic that it has served since, if there is any."""
    scoring, evaluator = saved_scoring(artifact, check), artifact["parameters"]["evaluator"]
    is_of_suite = scoring.traffic is Traffic.SUITE
    judge = Versioned.parse(evaluator) if evaluator and not is_of_suite else None
    scoring = replace(scoring, traffic=None if is_of_suite else scoring.traffic, evaluator=judge)
    settings = saved_settings(check.settings, artifact, check.unit)
    survey = survey_routing(check.records, settings, saved_population(artifact), scoring)
    is_later = after_policy(check.registry, artifact, undated=True)
    models = list(map(Versioned.parse, artifact["version_key"]["providers"]))
    if not {model.name for model in models} & {stratum.action.name for stratum in survey.strata}:
        reason = f"This store has no records of {listed(models)}, so nothing here can test it."
        return ModelVerdict(Status.UNIDENTIFIED, reason, "Check --store, or ingest its traffic.")
    outdated = list(_changed_settings(check, artifact, survey, models))
    try:
        later = select(
            survey.keeping(is_later & passing(check.records, ROUTING, check.filters), "earlier"), Notes()
        )
    except NoEvidenceError:
        if outdated:
            return ModelVerdict(Status.STALE, f"It is out of date: {listed(outdated, most=3)}.", _REFIT)
        return ModelVerdict(
            Status.VALID, "Its versions and prices are current, and there are no later records."
        )
    n, margin = sum(stratum.n for stratum in later.strata), check.settings.gate.margin
    outdated += _changes_in(check, artifact, later, models)
    whole = select(survey.asking(replace(survey.scoring, traffic=later.traffic)), Notes())
    for model in set(models) & set(later.actions):
        history = model_history(whole, model, check.confidence.alpha / 2 / len(models), margin, Fit(is_later))
        end = (artifact["validity_interval"][1] or "")[:10]
        if any(not c.change_time or f"{c.change_time:%Y-%m-%d}" >= end for c in history.lasting):
            outdated.append(f"the scores of {model} have changed")

    broken, change, unknown = _losses(check, artifact, later, models)
    evidence = {"change": change}
    if broken or outdated:
        reason = f"It is out of date: {listed([*broken, *sorted(outdated)], most=3)}."
        return ModelVerdict(Status.INVALIDATED if broken else Status.STALE, reason, _REFIT, n, None, evidence)
    unscored = 0.0 if later.skips_unscored else sum(stratum.unscored for stratum in later.strata) / n
    if is_blind(n, unscored):
        return ModelVerdict(Status.UNIDENTIFIED, *blindness(unscored), n)
    if change is None or unknown:
        reason = (
            "The later records do not show what the reference would have scored on the requests that moved."
        )
        return ModelVerdict(
            Status.UNIDENTIFIED, reason, "Publish it with a floor above 0, and log scores.", n
        )
    if doubt := unseen_loss(whole, models, is_later, margin):
        return ModelVerdict(Status.UNIDENTIFIED, *doubt, n)
    reason = f"Its versions and prices are current, and {counted(n, 'later record')} do not contradict it."
    return ModelVerdict(Status.VALID, reason, None, n, None, evidence)


def _changed_settings(
    check: Check, artifact: PolicyArtifact, survey: Survey, models: list[Versioned]
) -> Iterator[str]:
    proof, names = artifact["savings"], {model.name for model in models}
    declared = check.settings.current | {name: check.current[name] for name in check.current.keys() & names}
    versions, prices = Versions(survey, declared), check.settings.prices
    for model in models:
        now = versions.resolve(Versioned(model.name))
        if now not in models and now.version and model.version:
            yield f"{model} has given way to {now}"
        price, was = price_of(model, prices), proof["prices"][str(model)]
        if (
            price is not None
            and price != price_of(model, proof["listed_prices"])
            and not np.isclose(price, was)
        ):
            yield f"the price of {model} is now ${price:.4g}, and was ${was:.4g}"
    if set(check.settings.gate.critical) - set(artifact["parameters"]["critical"]):
        yield "there is a new critical cell"
    saved, utility = artifact["utility"], check.settings.utility
    if (
        "metric" not in (saved or {})
        and plain(reward_for(check.records, Scoring(), utility).definition) != saved
    ):
        yield "[utility] has changed"


def _changes_in(
    check: Check, artifact: PolicyArtifact, later: Selection, models: list[Versioned]
) -> Iterator[str]:
    saved, key = artifact["parameters"], artifact["version_key"]
    for model, price in logged_prices(later).items():
        if model in models and price.differs_from(was := artifact["savings"]["prices"][str(model)]):
            yield f"the price of {model} is now ${price.recent:.4g}, and was ${was:.4g}"
    known = {UNKNOWN_PROVIDER, *(model.name for model in models)}
    yield from (f"{name} is new" for name in {action.name for action in later.actions} - known)
    now = scoring_key(later) | check.current
    if later.traffic == key["traffic"] and any(stratum.evaluator for stratum in later.strata):
        for field in ("evaluator", "evaluator_version"):
            if (now[field] or None) != key[field]:
                yield f"{field} is now {now[field] or '(none)'}"
    barred = {
        (c["task_cell"], c["provider"], c["provider_version"]) for c in artifact["cells"] if c["breach"]
    }
    for limits in limits_of(check.settings, saved["max_cost"] if saved["max_cost_named"] else None):
        for (cell, model), breach in eligibility(later, limits, Notes()).breaches.items():
            if (
                cell
                and breach
                and (cell, *model) not in barred
                and later.count_of(model) >= _ENOUGH_FOR_LIMITS
            ):
                yield f"{model} breaks a limit in {cell}"


def _losses(
    check: Check, artifact: PolicyArtifact, later: Selection, models: list[Versioned]
) -> tuple[list[str], float | None, bool]:
    """The losses beyond the margin that are proven, the estimated change, and whether unknown scores could hide one."""
    reference, alpha = artifact["savings"]["reference"], check.confidence.alpha
    try:
        served = select(cut_by_words(later.survey, artifact), Notes())
    except NoEvidenceError:
        return [], None, True
    trials = trials_of(served.where(usable_records(served, Notes())), models, alpha)
    if not len(trials.row):
        return [], None, True
    cells = list(map(own_cell, trials.cells)) if "word_rule" in artifact else trials.cells
    shares = as_table(artifact["probabilities"] | {ANY_CELL: artifact["default"]}, trials.cells, models)[
        trials.cell
    ]
    old = as_table(reference["shares"], cells, models)[trials.cell]
    contrast = Contrast(trials, old, Method.ANYTIME, reference["lead"] or 0.0)
    text, reward = artifact["parameters"]["margin"], later.reward
    margin = Margin.parse(text) if text else Margin()
    parts = {"": np.ones(len(shares), bool)}
    for cell in critical_among(sorted(set(cells)), artifact["parameters"]["critical"]):
        parts[f" in {cell}"] = np.array(cells)[trials.cell] == cell
    broken = [
        f"it is proven to lose more than its margin against {reference['name']}{place}"
        for place, rows in parts.items()
        if contrast.most(shares, alpha / 2 / len(parts), rows)
        < -margin.at(contrast.level(rows), reward.scale)
    ]
    is_hidden = (
        not later.is_suite
        and contrast.unknown_share(shares) > 0.5 * np.abs(shares - old).sum(axis=1).mean() / 2
    )
    return broken, OwnUnits.of(reward.definition).gain(reward.difference(contrast.change(shares))), is_hidden


KIND = replace(fitted.KIND, judge=_judge_any_policy)
