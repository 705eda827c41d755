"""What the repair loop should do, and what it can cost."""

from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from gvss_cli.core.errors import UsageError
from gvss_cli.core.results import Notes
from gvss_cli.core.text import listed
from gvss_cli.diagnostics import certificate
from gvss_cli.diagnostics.caveats import note_planning, note_repeats, note_retries
from gvss_cli.diagnostics.kernels import Costs, Model
from gvss_cli.diagnostics.policy_search import STOPPED, Planner, Policy
from gvss_cli.evidence.injections.rows import TABLES, Row
from gvss_cli.stats.histogram import Floats

_DEFAULT_HORIZON = 3
_GAP_ROWS = 5


@dataclass(frozen=True)
class Node:
    """`next` gives the node to go to after each report. The policy starts at node 0."""

    node: int
    step: int
    action: str
    next: dict[str, int]
    probability: float


@dataclass(frozen=True)
class GapRow:
    """`saving` is how much lower the worst case would be if this row alone were known exactly."""

    table: str
    action: str
    state: str
    tv_radius: float
    saving: float


@dataclass(frozen=True)
class Outlook:
    """All three costs are None where the policy depends on `refuted_rows`."""

    first_action: str
    expected_cost: float | None
    worst_case_cost: float | None
    # GVSS-07's own bound on the same cost.
    paper_bound: float | None
    reason: str | None
    unidentified_rows: list[dict[str, str]]
    refuted_rows: list[dict[str, str]]


@dataclass(frozen=True)
class Control(Outlook):
    horizon: int
    robust: bool
    prior: dict[str, float]
    stop_now_cost: float
    policy: list[Node]
    gap_rows: list[GapRow]
    # With `robust`: the policy that is best for the estimates, to compare.
    nominal: Outlook | None


def solvable_horizon(planner: Planner, wanted: int | None) -> int:
    longest = planner.longest_horizon
    if wanted is not None and wanted > longest:
        raise UsageError(
            "horizon_too_large",
            f"A horizon of {wanted:,} is too large to solve. The largest for this model is {longest}.",
            largest_horizon=longest,
        )
    return wanted or min(_DEFAULT_HORIZON, longest)


def control(
    model: Model, costs: Costs, prior: Floats, horizon: int | None, notes: Notes, *, robust: bool = False
) -> Control:
    planner = Planner(model.kernels, costs)
    horizon = solvable_horizon(planner, horizon)
    nominal = planner.policy(prior, horizon)
    policy = certificate.robust_policy(nominal, model.kernels, costs, prior, horizon) if robust else nominal
    outlook = _outlook(policy, model, costs, prior, horizon)
    nodes = _nodes(policy, model, prior)
    again = {node.action for node in nodes for to in node.next.values() if nodes[to].action == node.action}
    note_repeats(again.intersection(model.vocabulary.probes), notes)
    if not outlook.refuted_rows:
        note_retries(model, _retried(policy, model), notes)
    note_planning(model, costs, prior, notes)
    worst = outlook.worst_case_cost
    return Control(
        **vars(outlook),
        horizon=horizon,
        robust=robust,
        prior=model.by_state(prior),
        stop_now_cost=float(prior @ costs.stopping),
        policy=nodes,
        gap_rows=[] if worst is None else _gap_rows(policy, model, costs, prior, worst),
        nominal=_outlook(nominal, model, costs, prior, horizon) if robust else None,
    )


def _outlook(policy: Policy, model: Model, costs: Costs, prior: Floats, horizon: int) -> Outlook:
    kernels = model.kernels
    expected = certificate.expected_cost(policy, kernels, costs, prior)
    visited = certificate.row_visits(policy, kernels, prior)
    holes: list[Row] = [
        model.row(table, action, state)
        for table, visits in visited.items()
        for action, state in np.argwhere(visits.any(axis=0) & ~kernels.table(table).known)
    ]
    first, unidentified = model.action_name(policy[0].actions[0]), [row._asdict() for row in holes]
    refuted = dict.fromkeys(
        found.row
        for step in range(len(policy))
        for found in model.refuted_after(certificate.actions_used(policy[:step]))
        if visited[found.table][step][model.place(found.row)]
    )
    if refuted:
        reason = f"The policy depends on rows that the model's own episodes refute: {listed(refuted, 3)}."
        return Outlook(first, None, None, None, reason, unidentified, [row._asdict() for row in refuted])
    return Outlook(
        first_action=first,
        expected_cost=None if holes else expected,
        worst_case_cost=certificate.worst_cost(policy, kernels, costs, prior),
        paper_bound=expected + certificate.paper_gap(policy, kernels, costs, horizon),
        reason=f"The policy depends on rows with no evidence: {listed(holes, 3)}." if holes else None,
        unidentified_rows=unidentified,
        refuted_rows=[],
    )


def _retried(policy: Policy, model: Model) -> set[str]:
    """The repairs that the policy may run after another."""
    retried, repaired = set(), np.zeros(1, dtype=bool)
    for layer, following in pairwise(policy):
        repairs = np.array([action != STOPPED and not model.is_probe(action) for action in layer.actions])
        retried |= {model.action_name(action) for action in layer.actions[repairs & repaired]}
        onward = layer.successors[(repairs | repaired) & (layer.actions != STOPPED)]
        repaired = np.isin(np.arange(len(following.actions)), onward)
    return retried


def _nodes(policy: Policy, model: Model, prior: Floats) -> list[Node]:
    nodes: list[Node] = []
    reached = certificate.occupancy(policy, model.kernels, prior)
    for step, layer in enumerate(policy):
        following = len(nodes) + len(layer.actions)
        chances = reached[step].sum(axis=1)
        for action, successors, chance in zip(layer.actions, layer.successors, chances, strict=True):
            targets = (following + successors).tolist()
            onward = {} if action == STOPPED else dict(zip(model.reports, targets, strict=True))
            nodes.append(Node(len(nodes), step + 1, model.action_name(action), onward, float(chance)))
    return nodes


def _gap_rows(policy: Policy, model: Model, costs: Costs, prior: Floats, worst: float) -> list[GapRow]:
    rows, radii = [], {table: model.kernels.table(table).radius for table in TABLES}
    for table, action, state in product(TABLES, certificate.actions_used(policy), range(len(prior))):
        if radius := float(radii[table][action, state]):
            pinned = model.kernels.near_point(table, action, state)
            saving = worst - certificate.worst_cost(policy, pinned, costs, prior)
            if saving > 1e-9 * abs(worst):
                rows.append(GapRow(*model.row(table, action, state), radius, saving))
    return sorted(rows, key=lambda row: -row.saving)[:_GAP_ROWS]
