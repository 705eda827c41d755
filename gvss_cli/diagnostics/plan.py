"""`plan diagnostic`: the samples in hand for the current version, and the weight of each row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gvss_cli.core.errors import NoEvidenceError
from gvss_cli.core.results import Json, Notes, plain
from gvss_cli.diagnostics import allocation
from gvss_cli.diagnostics.allocation import DiagnosticPlan, Rule
from gvss_cli.diagnostics.fit import select
from gvss_cli.diagnostics.kernels import Model
from gvss_cli.diagnostics.parameters import FitParameters
from gvss_cli.diagnostics.saved_model import current_key, newest_bins
from gvss_cli.diagnostics.tables import model_rows, model_tables
from gvss_cli.diagnostics.vocabulary import few_enough, injections_of, read_vocabulary
from gvss_cli.evidence.injections.counts import Injections
from gvss_cli.evidence.injections.keys import REAL, SYNTHETIC, key_label, selected_keys
from gvss_cli.evidence.injections.rows import OBSERVATION, categories_of, saved_tally, vector
from gvss_cli.models.contract import Inquiry
from gvss_cli.stats.histogram import Floats


@dataclass(frozen=True)
class PlanRequest:
    budget: float
    # "frequency", "sensitivity", or rules; a row that no rule names weighs 1.
    weights: str | Sequence[Rule] = ()
    costs: Sequence[Rule] = ()
    forbidden: Sequence[Rule] = ()
    evidence: str | None = None
    horizon: int | None = None


def plan_injections(inquiry: Inquiry, request: PlanRequest) -> DiagnosticPlan:
    settings, notes, vocabulary = inquiry.settings, inquiry.notes, read_vocabulary(inquiry)
    if not vocabulary.actions:
        raise NoEvidenceError(
            "no_records",
            "No injection record is selected. To plan from nothing, list diagnostic.actions in gvss.toml.",
        )
    key = _key_to_plan(inquiry, request.evidence)
    injections = injections_of(inquiry, vocabulary, newest_bins(inquiry.registry, key.get("provider")))
    condition = select(inquiry, injections, key, FitParameters()).condition
    injections.among(condition).note_left_out(notes)
    tally, alpha = injections.among(condition).tally(), inquiry.confidence.alpha
    reports = few_enough(
        "report", sorted({*settings.diagnostic.reports, *categories_of([tally])[OBSERVATION]})
    )
    rows = model_rows(tally, vocabulary, reports, alpha, inquiry.confidence.method_for(fixed_size=True))
    tables = plain(model_tables(rows, vocabulary, reports))
    model, held = Model.of(tables, posterior=True), allocation.in_hand(saved_tally(tables), vocabulary)

    if request.weights == "frequency":
        weights = np.broadcast_to(_frequencies(inquiry, injections, key, vocabulary.states), held.shape)
    elif isinstance(request.weights, str):
        weights = allocation.sensitivity(
            model, model.costs(settings.control), model.prior({}, notes), request.horizon
        )
    else:
        weights = allocation.by_rules(request.weights, vocabulary, 1.0, "--weights")
    costs = allocation.by_rules(request.costs, vocabulary, 1.0, "--cost")
    forbidden = allocation.by_rules(request.forbidden, vocabulary, 0.0, "--forbid")
    allocations = allocation.allocations(model, held, weights, costs, forbidden, request.budget, alpha)
    return DiagnosticPlan(key_label(key), request.budget, sum(row.cost for row in allocations), allocations)


def _key_to_plan(inquiry: Inquiry, evidence: str | None) -> Json:
    """The current version of the provider last seen. Synthetic, unless all evidence is real."""
    records, settings = inquiry.records, inquiry.settings
    keys = [keyed.key for keyed in selected_keys(records, settings, inquiry.filters, inquiry.notes)]
    evidence = evidence or (REAL if keys and all(key["evidence"] == REAL for key in keys) else SYNTHETIC)
    if not keys:
        return {"provider": None, "evidence": evidence}
    last = [key for key in keys if key["evidence"] == evidence] or keys
    if len(providers := {key["provider"] for key in last}) > 1:
        inquiry.notes.warn(
            "several_providers",
            f"The plan is for the last seen of {len(providers)} providers. Choose one with --where.",
        )
    key = last[-1] if inquiry.filters.where else current_key(inquiry, last[-1]) or last[-1]
    return key | {"evidence": evidence}


def _frequencies(inquiry: Inquiry, injections: Injections, key: Json, states: Sequence[str]) -> Floats:
    """From real failures only: how often a state was injected says nothing of how often it occurs."""
    real = select(replace(inquiry, notes=Notes()), injections, key | {"evidence": REAL}, FitParameters())
    counts = vector(injections.among(real.condition).first_states(), states)
    if not counts.any():
        raise NoEvidenceError(
            "no_real_labels",
            "--weights frequency needs real records of this version with independent labels. Have people "
            "label a random sample, or give the weights in a file.",
        )
    return allocation.floored(counts)
