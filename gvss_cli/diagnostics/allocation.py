"""Which injections to run next: whole samples for each action in each state."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from gvss_cli.core.errors import UsageError
from gvss_cli.diagnostics.certificate import actions_used, expected_cost, worst_cost
from gvss_cli.diagnostics.control import solvable_horizon
from gvss_cli.diagnostics.kernels import Costs, Model
from gvss_cli.diagnostics.policy_search import Planner
from gvss_cli.diagnostics.tables import paper_radius
from gvss_cli.diagnostics.vocabulary import Vocabulary, place_of
from gvss_cli.evidence.injections.rows import OBSERVATION, TABLES, TRANSITION, Row, Tally, units, whole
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


def in_hand(tally: Tally, vocabulary: Vocabulary) -> Floats:
    """[action, state]: how often the action was tried in the state."""
    tables = {a: OBSERVATION if a in vocabulary.probes else TRANSITION for a in vocabulary.actions}
    counts = [[units(tally, Row(tables[a], a, k)) for k in vocabulary.states] for a in vocabulary.actions]
    return np.array(counts, dtype=float)


def floored(weights: Floats) -> Floats:
    return np.maximum(weights / weights.max(), _LEAST_WEIGHT) if weights.max() > 0 else np.ones_like(weights)


def sensitivity(model: Model, costs: Costs, prior: Floats, horizon: int | None) -> Floats:
    """Weights from how much the best policy's cost rises when an experiment's rows are slightly wrong."""
    planner, exact = Planner(model.kernels, costs), model.kernels.at_points()
    policy = planner.policy(prior, solvable_horizon(planner, horizon))
    cost = expected_cost(policy, exact, costs, prior)
    rises = {table: np.zeros(exact.transitions.known.shape) for table in TABLES}
    for table, action, state in product(TABLES, actions_used(policy), range(len(prior))):
        if table == OBSERVATION or not model.is_probe(action):
            nudged = exact.near_point(table, action, state, _NUDGE)
            rises[table][action, state] = worst_cost(policy, nudged, costs, prior) - cost
    # An experiment's report informs the row of the state in which it ends.
    rise = rises[TRANSITION] + np.einsum("akj,aj->ak", exact.transitions.point, rises[OBSERVATION])
    # Errors in the cost add up over rows, and their sum is least where n follows rise ** (2/3), not rise ** 2.
    return floored(np.cbrt(rise))


def allocations(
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
