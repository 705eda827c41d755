"""The records, models, prices and reference of a search, and the terms that every policy must keep to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gvss_cli.capability.limits import eligibility
from gvss_cli.changes.present import lasting_changes
from gvss_cli.core.artifacts import SavedReference
from gvss_cli.core.errors import NoEvidenceError, UsageError
from gvss_cli.core.gate_settings import Limits
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Scoring, Traffic
from gvss_cli.core.results import Notes
from gvss_cli.core.settings import Settings
from gvss_cli.core.table_files import ANY_CELL
from gvss_cli.core.text import listed
from gvss_cli.evidence.conditions import EVERY_RECORD, dated_from, of_version
from gvss_cli.evidence.confounding import BEFORE_CHANGE
from gvss_cli.evidence.live_router import chosen_by, live_versions, retired_providers
from gvss_cli.evidence.ope.weighted_groups import lost_failures, usable_records
from gvss_cli.evidence.periods import Span, live_span, shared_span
from gvss_cli.evidence.prices import Prices, price_of
from gvss_cli.evidence.propensities.draws import refutation
from gvss_cli.evidence.savings.trials import Trials, trials_of
from gvss_cli.evidence.selection.candidates import current_versions, versions_in_use
from gvss_cli.evidence.selection.select import Selection, select
from gvss_cli.evidence.selection.survey import Order
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.evidence.tally import UNKNOWN_TOLERANCE
from gvss_cli.gate.results import EVERY_CELL
from gvss_cli.models.contract import Inquiry
from gvss_cli.policy.beliefs import DECIMALS
from gvss_cli.policy.fit import EXPLORATION
from gvss_cli.savings import reference as references
from gvss_cli.savings.contrast import Contrast
from gvss_cli.savings.ladder import Terms
from gvss_cli.stats.histogram import Floats, ratio
from gvss_cli.stats.matched_sets import Flags
from gvss_cli.stats.propensities import FIX, REFUTED

# A model gets traffic in a cell only if it ran, or had a chance of, this share of the cell's prompts.
_LEAST_COVERAGE = 0.9


@dataclass(frozen=True)
class SavingsRequest:
    against: Versioned | None = None
    # Those of the policy that is being served, if it came from `gvss savings`.
    recorded_reference: SavedReference | None = None
    recorded_prices: Mapping[str, float] = field(default_factory=dict)
    prices: Prices = field(default_factory=Prices)
    floor: float | None = None
    max_cost: float | None = None


@dataclass(frozen=True)
class Setting:
    selection: Selection
    contrast: Contrast
    terms: Terms
    reference: SavedReference
    # By row and model: what a call costs, where that depends on the prompt.
    costs: Floats
    # By cell and model: the limit that the model breaks there.
    breaches: list[list[str | None]]

    @property
    def cells(self) -> list[str]:
        return [*self.contrast.trials.cells, ANY_CELL]

    @property
    def prices(self) -> dict[str, float]:
        return dict(zip(map(str, self.contrast.trials.models), self.terms.prices.tolist(), strict=True))


def limits_of(settings: Settings, max_cost: float | None) -> list[Limits]:
    """Those of `[utility]` and of `[gate]` both hold."""
    return list(dict.fromkeys([settings.routing_limits(max_cost), settings.gate_limits(max_cost)]))


def critical_among(cells: Sequence[str], critical: Sequence[str]) -> list[str]:
    return [cell for cell in cells if {cell, EVERY_CELL} & set(critical)]


def setting_of(inquiry: Inquiry, scoring: Scoring, request: SavingsRequest) -> Setting:
    whole = _select(inquiry, scoring)
    versions, alpha = Versions(whole.survey, inquiry.settings.current), inquiry.confidence.alpha
    against = request.against and versions.require(request.against)
    models = _models(inquiry, whole, versions, against)
    prices, is_logged = _prices(whole, models, request, inquiry.notes)
    reference = references.of_model(against) if against else request.recorded_reference
    selection = _present_part(inquiry, whole, models)
    if not whole.is_suite and not (reference := reference or references.of_live_policy(inquiry, whole)):
        selection = selection.where(chosen_by(live)) if (live := live_versions(whole)) else selection
    trials = trials_of(selection, models, alpha)
    if whole.is_suite and not whole.records.has("routing", "prompt_id"):
        raise NoEvidenceError(
            "no_prompt_ids", "The suite has no prompt_id. Log it, so that models can be matched."
        )
    if not (trials.worst == trials.best).any():
        raise NoEvidenceError("unknown_rewards", f"No score can be used. {whole.unknown_advice}")
    if whole.is_suite and inquiry.settings.gate.mix:
        trials = _at_mix(trials, inquiry.settings.gate.mix)
    # A critical cell with no records needs a row too, so that it is held.
    critical = inquiry.settings.gate.critical
    trials = replace(trials, cells=[*trials.cells, *sorted(set(critical) - {*trials.cells, EVERY_CELL})])
    cells = [*trials.cells, ANY_CELL]
    breaches = _breaches(inquiry, whole, models, prices, cells, request.max_cost)
    is_lawful = np.array([[not breach for breach in row] for row in breaches])
    is_covered = _coverage(selection, trials, inquiry.notes)
    if not whole.is_suite:
        was_up = np.asarray(((trials.chance > 0) | ~is_covered[trials.cell]).all(axis=1))
        inquiry.notes.exclude("provider_down", int((~was_up).sum()))
        trials = trials.where(was_up)

    is_measured_here = not reference
    if not reference:
        reference = (
            _best_model(trials, prices, is_lawful[-1] & is_covered[-1])
            if whole.is_suite
            else references.of_choices(trials)
        )
    table = references.as_table(reference["shares"], cells, models)
    method = inquiry.confidence.method_for(fixed_size=whole.is_suite)
    contrast = Contrast(trials, table[trials.cell], method, reference["lead"] or 0.0)
    if is_measured_here and reference["lead"] is not None:
        # Now the router's own choices are the reference. Later runs have only its shares, and a bound on its lead.
        as_logged = replace(contrast, reference=trials.served * trials.chance)
        reference = reference | {"lead": max(-as_logged.least(contrast.reference, alpha / 2), 0.0)}
        contrast = as_logged

    is_open = is_lawful & (is_covered | (table > 0))
    for cell, row, is_any in zip(cells, breaches, is_open.any(axis=1), strict=True):
        if not is_any:
            raise NoEvidenceError(
                "nothing_eligible",
                f"No model with records is within the limits in {cell}: {listed(filter(None, row), most=1)}. "
                "Raise the limits, or add a model.",
            )
    terms = Terms(
        prices,
        is_open,
        table,
        _floor(inquiry, request.floor, int(is_open.any(axis=0).sum())),
        inquiry.settings.gate.margin,
        whole.reward.scale,
        list(map(cells.index, critical_among(trials.cells, critical))),
        is_exact=reference["lead"] is None,
    )
    costs = prices + contrast.reach * np.nan_to_num(trials.cost - prices) * is_logged
    return Setting(whole, contrast, terms, reference, costs, breaches)


def _select(inquiry: Inquiry, scoring: Scoring) -> Selection:
    """Live traffic if it has scores and its router drew at random, and else a suite."""
    survey = inquiry.survey(scoring)
    selection = select(survey, notes := Notes())
    is_usable = selection.is_randomized and any(stratum.evaluator for stratum in selection.strata)
    has_suite = not scoring.traffic and any(stratum.traffic == Traffic.SUITE for stratum in survey.kept)
    if has_suite and not (selection.is_suite or is_usable):
        selection = select(survey.asking(replace(survey.scoring, traffic=Traffic.SUITE)), notes := Notes())
        notes.warn(
            "suite_used", "The live traffic lacks scores or random choices, so this is from the suite."
        )
    if not (selection.is_suite or selection.is_randomized):
        raise NoEvidenceError(
            "no_propensities",
            "The router did not log random choices, so the log cannot say how a model would do on another's "
            "requests. Run a suite on the models with 'gvss run', or route with gvss.Router.",
        )
    inquiry.notes.absorb(notes)
    if refuted := refutation(selection, inquiry.confidence.alpha):
        raise NoEvidenceError(
            "inconsistent_propensities",
            f"Nothing is proven, because {REFUTED}: {refuted}. {FIX} Then keep to the sound records with --since.",
        )
    return selection


def _models(
    inquiry: Inquiry, selection: Selection, versions: Versions, against: Versioned | None
) -> list[Versioned]:
    models = current_versions(selection, versions, inquiry.settings.current)
    if selection.is_suite:
        models = versions_in_use(selection, models)
    else:
        retired = retired_providers(selection)
        models = [m for m in models if m.name not in retired and live_span(selection, m).through is None]
    models = [model for model in selection.actions if model in models or model == against]
    if len(models) < 2:
        raise NoEvidenceError(
            "one_model",
            f"A saving needs two models to choose between, and these records have {listed(models) or 'none'}. "
            "Run a cheaper one on the same prompts with 'gvss run'.",
        )
    return models


def _prices(
    selection: Selection, models: Sequence[Versioned], request: SavingsRequest, notes: Notes
) -> tuple[Floats, Flags]:
    """Each model's price, and whether the logged costs are at that price."""
    request.prices.check(selection.actions)
    known = request.prices.with_costs_of(selection)
    logged, recorded = known.logged, request.recorded_prices
    found = {m: price_of(m, recorded) if (price := known.of(m)) is None else price for m in models}
    if lacking := [model for model in models if found[model] is None]:
        raise NoEvidenceError(
            "no_prices",
            f"No cost is known for {listed(lacking)}. Give what one image costs, as in --price {lacking[0]}=0.04, "
            "or set `price` under [models] in gvss.toml.",
        )
    prices = np.array([found[model] for model in models])
    is_logged = np.isclose(prices, [logged[m].mean if m in logged else np.nan for m in models], atol=0)
    for model, price, is_same in zip(models, prices, is_logged, strict=True):
        if model in logged and not is_same:
            message = f"{model} is priced at ${price:.4g}, though its logged mean cost is ${logged[model].mean:.4g}."
            notes.warn("price_differs", message)
    return prices, is_logged


def _present_part(inquiry: Inquiry, selection: Selection, models: Sequence[Versioned]) -> Selection:
    """The records since any model's scores last changed, and from when all the models were on offer."""
    alpha, margin = inquiry.confidence.alpha / len(models), inquiry.settings.gate.margin
    dated = [model for model in models if Order.of(selection.strata_of(model)).by_time]
    changes = [(time, m) for m in dated for time in lasting_changes(selection, m, alpha, margin)]
    part = selection
    for since, model in changes:
        message = (
            f"The scores of {model} changed around {since:%Y-%m-%d}, so only the later records are used."
        )
        inquiry.notes.warn(BEFORE_CHANGE, message)
        # A suite may have run each model on another day, so the others keep their records.
        part = part.where(dated_from(since) | ~(of_version(model) if selection.is_suite else EVERY_RECORD))
    if selection.is_suite:
        return part
    if (span := shared_span(live_span(selection, model) for model in models)) and span != Span():
        inquiry.notes.warn("partial_period", "Only the requests from when every model was on offer are used.")
        part = part.where(span.condition(selection))
    return part.where(usable_records(selection, inquiry.notes))


def _at_mix(trials: Trials, mix: Mapping[str, float]) -> Trials:
    """A suite's cells count by their share of the traffic, which `[gate] mix` gives."""
    if lacking := [cell for cell, share in mix.items() if share and cell not in trials.cells]:
        raise NoEvidenceError(
            "no_records", f"[gate] mix has {listed(lacking)}, and the suite has no such prompts."
        )
    factor = ratio(
        [mix.get(cell, 0.0) for cell in trials.cells],
        np.bincount(trials.cell, trials.weight, len(trials.cells)),
    )
    factor = (factor / factor.max())[trials.cell]
    return replace(trials, weight=trials.weight * factor, mass=trials.mass * factor).where(factor > 0)


def _coverage(selection: Selection, trials: Trials, notes: Notes) -> Flags:
    """By cell and model, with a last row for all cells: whether the records can speak for the model there."""
    covered, rows = trials.by_cell(trials.chance > 0), trials.by_cell(np.ones_like(trials.served))
    share = ratio(np.vstack([covered, covered.sum(axis=0)]), np.vstack([rows, rows.sum(axis=0)]))
    lost = {} if selection.is_suite else lost_failures(selection, by_version=True)
    is_covered = (share >= _LEAST_COVERAGE) & [
        lost.get(m.name, 0) <= UNKNOWN_TOLERANCE for m in trials.models
    ]
    if unused := [model for model, own in zip(trials.models, is_covered.T, strict=True) if not own.any()]:
        cause = (
            "did not run nearly all of the prompts. Run the rest, with 'gvss run --stop never'"
            if selection.is_suite
            else "had no chance at many requests, or failed with no propensity logged. Give every model a floor, "
            "and keep to the later records with --since"
        )
        notes.warn("not_covered", f"No traffic is moved to {listed(unused)}, which {cause}.")
    return np.asarray(is_covered)


def _breaches(
    inquiry: Inquiry,
    selection: Selection,
    models: Sequence[Versioned],
    prices: Floats,
    cells: Sequence[str],
    max_cost: float | None,
) -> list[list[str | None]]:
    """A cell with no records keeps to those of every cell."""
    found: dict[tuple[str, Versioned], str] = {}
    for limits in limits_of(inquiry.settings, max_cost):
        allowed = eligibility(selection, limits, inquiry.notes)
        for model, price in zip(models, prices, strict=True):
            failed, overall = (
                ratio(sum(s.failed for s in selection.strata_of(model)), selection.count_of(model)),
                None,
            )
            if limits.max_cost is not None and price > limits.max_cost * (1 + 1e-9):
                overall = f"its price of {price:.4g} is above the cap of {limits.max_cost:g}"
            elif limits.max_failure_rate is not None and failed > limits.max_failure_rate:
                overall = f"{failed:.1%} of its calls fail, and at most {limits.max_failure_rate:.1%} may"
            for cell in cells:
                if breach := overall or allowed.breach(cell, model):
                    found[cell, model] = found[ANY_CELL, model] = breach
    for model in models:
        if places := [cell for cell in cells[:-1] if (cell, model) in found]:
            where = "" if len(places) == len(cells) - 1 else f" in {listed(places)}"
            inquiry.notes.warn("over_limit", f"{model} is ruled out{where}: {found[places[0], model]}.")
    return [[found.get((cell, model)) for model in models] for cell in cells]


def _best_model(trials: Trials, prices: Floats, is_eligible: Flags) -> SavedReference:
    """Among equals it is the dearest, from which there is something to save."""
    means = ratio(trials.mass @ trials.worst, trials.mass @ trials.served)
    return references.of_model(trials.models[np.lexsort((prices, means.round(9), is_eligible))[-1]])


def _floor(inquiry: Inquiry, asked: float | None, models: int) -> float:
    declared = inquiry.settings.routing.floor
    floor = (declared or round(EXPLORATION / models, DECIMALS)) if asked is None else asked
    if floor * models > 1 + 1e-9:
        raise UsageError(
            "bad_option",
            f"A floor of {floor:g} for each of {models} models is more than all of the traffic. "
            f"Give --floor {int(1e4 / models) / 1e4:g} or less.",
        )
    if floor < (declared or 0):
        inquiry.notes.warn("floor_broken", "--floor is below [routing] floor, which will no longer hold.")
    return floor
