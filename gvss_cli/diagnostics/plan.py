"""`plan diagnostic`: which injections to run next, from the samples in hand and the weight of each row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from gvss_cli.core.errors import NoEvidenceError, UsageError
from gvss_cli.core.results import Json, Notes, plain
from gvss_cli.diagnostics.control import actions_used, solvable_horizon, worst_cost
from gvss_cli.diagnostics.coverage import covered
from gvss_cli.diagnostics.fit import select
from gvss_cli.diagnostics.kernels import Costs, Model
from gvss_cli.diagnostics.parameters import FitParameters
from gvss_cli.diagnostics.policy_search import Planner
from gvss_cli.diagnostics.saved_model import current_key, newest_bins
from gvss_cli.diagnostics.situations import saved_costs
from gvss_cli.diagnostics.tables import model_rows, model_tables, paper_radius
from gvss_cli.diagnostics.vocabulary import Vocabulary, few_enough, injections_of, place_of, read_vocabulary
from gvss_cli.evidence.injections.counts import Injections
from gvss_cli.evidence.injections.episodes import logged_costs
from gvss_cli.evidence.injections.keys import REAL, SYNTHETIC, key_label, selected_keys
from gvss_cli.evidence.injections.rows import (
    OBSERVATION,
    TABLES,
    TRANSITION,
    categories_of,
    saved_tally,
    vector,
    whole,
)
from gvss_cli.models.contract import Inquiry
from gvss_cli.stats.allocation import allocate
from gvss_cli.stats.histogram import Floats

ANY = "*"
_NUDGE = 0.02
# A row that today's policy avoids, or a state not yet seen, may still matter once more is known.
_LEAST_WEIGHT = 0.1

# An action, a state and an amount. Either name may be ANY, and later rules win.
Rule = tuple[str, str, float]


@dataclass(frozen=True)
class Allocation:
    """The radii are GVSS-07's, for each probability of the row; null where it has no sample."""

    action: str
    state: str
    samples: int
    n: float
    weight: float
    cost: float
    forbidden: bool
    radius_before: float | None
    radius_after: float | None


@dataclass(frozen=True)
class DiagnosticPlan:
    version: str
    budget: float
    spent: float
    allocations: list[Allocation]


def by_rules(rules: Sequence[Rule], vocabulary: Vocabulary, default: float, flag: str) -> Floats:
    """[action, state]."""
    amounts = np.full((len(vocabulary.actions), len(vocabulary.states)), default)
    for action, state, amount in rules:
        row = slice(None) if action == ANY else place_of("action", action, vocabulary.actions, f"{flag}: ")
        column = slice(None) if state == ANY else place_of("state", state, vocabulary.states, f"{flag}: ")
        amounts[row, column] = amount
    return amounts


def floored(weights: Floats) -> Floats:
    return np.maximum(weights / weights.max(), _LEAST_WEIGHT) if weights.max() > 0 else np.ones_like(weights)


def sensitivity(model: Model, costs: Costs, prior: Floats, horizon: int | None) -> Floats:
    """Weights from how much the best policy's cost rises when an experiment's rows are slightly wrong."""
    planner, exact = Planner(model.kernels, costs), model.kernels.at_points()
    policy = planner.policy(prior, solvable_horizon(planner, horizon))
    cost = worst_cost(policy, exact, costs, prior)
    rises = {table: np.zeros(exact.transitions.known.shape) for table in TABLES}
    for table, action, state in product(TABLES, actions_used(policy), range(len(prior))):
        if table == OBSERVATION or not model.is_probe(action):
            nudged = exact.near_point(table, action, state, _NUDGE)
            rises[table][action, state] = worst_cost(policy, nudged, costs, prior) - cost
    # An experiment's report informs the row of the state in which it ends.
    rise = rises[TRANSITION] + np.einsum("akj,aj->ak", exact.transitions.point, rises[OBSERVATION])
    # Errors in the cost add up over rows, and their sum is least where n follows rise ** (2/3), not rise ** 2.
    return floored(np.cbrt(rise))


def _allocations(
    model: Model, held: Floats, weights: Floats, costs: Floats, forbidden: Floats, budget: float, alpha: float
) -> list[Allocation]:
    vocabulary, allowed = model.vocabulary, weights * (forbidden == 0)
    if not allowed.any():
        raise UsageError("nothing_to_plan", "Every experiment is forbidden, or has a weight of 0. Allow one.")
    samples = allocate(allowed.ravel(), held.ravel(), budget, costs.ravel()).reshape(held.shape)
    rows = []
    for (a, action), (k, state) in product(enumerate(vocabulary.actions), enumerate(vocabulary.states)):
        categories = len(model.reports if action in vocabulary.probes else vocabulary.states)
        before, after = (
            paper_radius(held[a, k] + more, vocabulary, categories, alpha) for more in (0, samples[a, k])
        )
        rows.append(
            Allocation(
                action=action,
                state=state,
                samples=int(samples[a, k]),
                n=whole(float(held[a, k])),
                weight=float(weights[a, k]),
                cost=float(samples[a, k] * costs[a, k]),
                forbidden=bool(forbidden[a, k]),
                radius_before=before,
                radius_after=after,
            )
        )
    return rows


def plan_injections(
    inquiry: Inquiry,
    budget: float,
    weighting: str | Sequence[Rule],
    prices: Sequence[Rule],
    bans: Sequence[Rule],
    evidence: str | None,
    horizon: int | None,
) -> DiagnosticPlan:
    """`weighting` is "frequency", "sensitivity", or rules; a row that no rule names weighs 1."""
    settings, notes, vocabulary = inquiry.settings, inquiry.notes, read_vocabulary(inquiry)
    if not vocabulary.actions:
        raise NoEvidenceError(
            "no_records",
            "No injection record is selected. To plan from nothing, list diagnostic.actions in gvss.toml.",
        )
    key = _key_to_plan(inquiry, evidence)
    injections = injections_of(inquiry, vocabulary, newest_bins(inquiry.registry, key.get("provider")))
    labelled = select(inquiry, injections, key, FitParameters()).labelled
    labelled.note_left_out(notes)
    tally, alpha = labelled.tally(), inquiry.confidence.alpha
    reports = few_enough(
        "report", sorted({*settings.diagnostic.reports, *categories_of([tally])[OBSERVATION]})
    )
    rows = model_rows(tally, vocabulary, reports, alpha, inquiry.confidence.method_for(fixed_size=True))
    # Logged costs mean nothing without stop_costs in the same money.
    logged = saved_costs(logged_costs(labelled), alpha) if settings.control.stop_costs else {}
    tables = plain(model_tables(rows, vocabulary, reports) | {"costs": logged})
    model, in_hand = Model.of(tables, posterior=True), covered(saved_tally(tables), vocabulary, key)
    held = np.array([row.n for row in in_hand], dtype=float).reshape(len(vocabulary.actions), -1)

    if weighting == "frequency":
        weights = np.broadcast_to(_frequencies(inquiry, injections, key, vocabulary.states), held.shape)
    elif isinstance(weighting, str):
        weights = sensitivity(model, model.costs(settings.control), model.prior({}, notes), horizon)
    else:
        weights = by_rules(weighting, vocabulary, 1.0, "--weights")
    costs = by_rules(prices, vocabulary, 1.0, "--cost")
    forbidden = by_rules(bans, vocabulary, 0.0, "--forbid")
    planned = _allocations(model, held, weights, costs, forbidden, budget, alpha)
    return DiagnosticPlan(key_label(key), budget, sum(row.cost for row in planned), planned)


def _key_to_plan(inquiry: Inquiry, evidence: str | None) -> Json:
    """The current version of the provider last seen. Synthetic, unless all evidence is real."""
    records, settings = inquiry.records, inquiry.settings
    keys = selected_keys(records, settings, inquiry.filters, inquiry.notes)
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
    counts = vector(real.labelled.first_states(), states)
    if not counts.any():
        raise NoEvidenceError(
            "no_real_labels",
            "--weights frequency needs real records of this version with independent labels. Have people "
            "label a random sample, or give the weights in a file.",
        )
    return floored(counts)
