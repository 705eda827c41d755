"""A proven candidate as a policy artifact."""

from collections.abc import Mapping

from gvss_cli.core.artifacts import SavedSavings, SavedWordRule
from gvss_cli.core.margin import Margin
from gvss_cli.core.results import Json, plain
from gvss_cli.core.sealing import digest
from gvss_cli.core.table_files import ANY_CELL
from gvss_cli.core.word_rule import routed_cell
from gvss_cli.evidence.model_records import filter_parameters, fit_window, used_together
from gvss_cli.models.artifact import Draft
from gvss_cli.models.contract import Inquiry
from gvss_cli.models.saved_question import scoring_key, unit_parameters
from gvss_cli.policy.beliefs import DECIMALS, as_written
from gvss_cli.policy.fit import rules_of
from gvss_cli.policy.table import PolicyCell
from gvss_cli.savings.reference import named
from gvss_cli.savings.search import Candidate
from gvss_cli.savings.setting import Setting
from gvss_cli.stats.histogram import Floats, ratio

METHOD_VERSION = 1


def proof_of(chosen: Candidate, mix: Candidate, listed_prices: Mapping[str, float]) -> SavedSavings:
    setting = chosen.setting
    models = setting.contrast.trials.models
    return {
        "reference": setting.reference,
        "routes_by": chosen.routes_by,
        "saving": chosen.saving,
        "saving_give_or_take": chosen.saving_give_or_take,
        "change": chosen.change,
        "interval": chosen.interval,
        "margin": chosen.margin,
        "shares": dict(zip(map(str, models), chosen.shares.tolist(), strict=True)),
        "cost": chosen.cost,
        "reference_cost": chosen.reference_cost,
        "plain_mix_saving": mix.saving if mix.is_proven and mix.saving > 0 else None,
        "held_cells": [setting.cells[cell] for cell in chosen.rung.held],
        "prices": setting.prices,
        "listed_prices": dict(listed_prices),
    }


def terms_of(inquiry: Inquiry, setting: Setting, max_cost: float | None) -> Json:
    """The parameters that say what was asked of a policy."""
    asked = filter_parameters(inquiry.filters) | inquiry.settings.routing_limits(max_cost).parameters()
    asked |= {
        "floor": setting.terms.floor,
        "margin": None if setting.terms.margin == Margin() else str(setting.terms.margin),
        "critical": sorted(inquiry.settings.gate.critical),
        "alpha": inquiry.confidence.alpha,
    }
    return dict(plain(asked))


def draft_of(
    inquiry: Inquiry, chosen: Candidate, proof: SavedSavings, name: str, max_cost: float | None
) -> Draft:
    setting, selection = chosen.setting, chosen.setting.selection
    tables = (
        _tables(chosen)
        | rules_of(inquiry, selection)
        | {"savings": proof, "utility": selection.reward.definition}
    )
    parameters = terms_of(inquiry, setting, max_cost) | unit_parameters(selection)
    parameters |= {
        "method": setting.contrast.method,
        "missing": selection.survey.scoring.missing,
        "evaluator": selection.survey.scoring.evaluator,
        "strategy": "savings",
        "holdout": 0.0,
        "min_samples": 0,
        "priors": {},
        "providers_named": False,
        "max_cost_named": max_cost is not None,
        "changes": [],
        # The digest of the records leaves out their prompts and the prices.
        "tables_digest": digest(plain(tables)),
    }
    return Draft(
        kind="policy",
        name=name,
        method_version=METHOD_VERSION,
        version_key={"providers": list(proof["prices"])} | scoring_key(selection),
        parameters=parameters,
        window=fit_window(inquiry.records, inquiry.filters, selection.settled_before),
        used=used_together(selection),
        tables=tables,
    )


def _tables(chosen: Candidate) -> Json:
    setting, rung = chosen.setting, chosen.rung
    models, terms = setting.contrast.trials.models, setting.terms

    def written(shares: Floats) -> dict[str, float]:
        return named(models, as_written(shares))

    # A request that lacks what the policy reads, a prompt or a known cell, stays with the reference.
    safe = terms.served(terms.stay, list(rung.held))
    own = safe if chosen.words else rung.tables.mean(axis=0)
    if chosen.routes_by == "cells":
        own[-1] = safe[-1]
    rows = dict(zip(setting.cells, map(written, own), strict=True))
    tables: Json = {"probabilities": rows, "default": rows.pop(ANY_CELL), "cells": _cells(chosen, own)}
    if chosen.words:
        for model, table in zip(models, rung.tables, strict=True):
            rows |= {
                routed_cell(c, str(model)): written(row) for c, row in zip(setting.cells, table, strict=True)
            }
        tables["word_rule"] = _word_rule(chosen, chosen.words.names)
    return tables


def _word_rule(chosen: Candidate, words: list[str]) -> SavedWordRule:
    setting, predicted = chosen.setting, chosen.predicted
    base = predicted.by_cell.mean(axis=0) - chosen.rung.price_of_money * setting.terms.prices
    return {
        "models": list(map(str, setting.contrast.trials.models)),
        "base": {
            cell: [score if is_open else None for score, is_open in zip(row, opened, strict=True)]
            for cell, row, opened in zip(
                setting.cells, base.round(DECIMALS).tolist(), setting.terms.is_open, strict=True
            )
        },
        "length": predicted.length.round(DECIMALS).tolist(),
        "words": dict(sorted(zip(words, predicted.words.round(DECIMALS).tolist(), strict=True))),
    }


def _cells(chosen: Candidate, own: Floats) -> list[PolicyCell]:
    """Each model's share of a cell's traffic, and its limits. The proof is of the whole, so a pair has no estimate."""
    setting, trials = chosen.setting, chosen.setting.contrast.trials
    sums, counts = trials.by_cell(chosen.by_row), trials.by_cell(trials.served)
    shares, reward = ratio(sums, sums.sum(axis=1, keepdims=True), own[:-1]), setting.selection.reward
    return [
        PolicyCell(
            cell,
            *model,
            probability=round(float(shares[row, column]), DECIMALS),
            n=round(counts[row, column]),
            estimate=None,
            interval=(reward.value(0), reward.value(1)),
            explored_for=None,
            breach=setting.breaches[row][column],
            cost=float(setting.terms.prices[column]),
        )
        for row, cell in enumerate(trials.cells)
        for column, model in enumerate(trials.models)
    ]
