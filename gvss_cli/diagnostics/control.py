"""What the repair loop should do, and what it can cost at worst when each row may be anywhere in its box."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np

from gvss_cli.core.errors import UsageError
from gvss_cli.core.results import Notes
from gvss_cli.core.text import listed
from gvss_cli.diagnostics.kernels import Costs, Kernels, Model
from gvss_cli.diagnostics.policy_search import STOPPED, Layer, Planner, Policy, tidied
from gvss_cli.evidence.injections.rows import OBSERVATION, TABLES, TRANSITION, AboutRow
from gvss_cli.stats.categorical import extreme_mean, shares
from gvss_cli.stats.histogram import Floats

_LEAST_RETRIES = 30
_BELIEFS_A_STEP = 200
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
class GapRow(AboutRow):
    """`saving` is how much lower the worst case would be if this row alone were known exactly."""

    tv_radius: float
    saving: float
    # The number of earlier repairs, where the row differs by try.
    tries: int | None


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
    # Whether the policy begins with a loop's first look, which the horizon does not count.
    has_first_look: bool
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
    policy = robust_policy(nominal, model.kernels, costs, prior, horizon) if robust else nominal
    outlook = _outlook(policy, model, costs, prior, horizon)
    nodes = _nodes(policy, model, prior)
    again = {node.action for node in nodes for to in node.next.values() if nodes[to].action == node.action}
    note_repeats(again.intersection(model.vocabulary.probes), notes)
    if not outlook.refuted_rows and model.tries[0] is None:
        note_retries(model, _retried(policy, model), notes)
    note_planning(model, costs, prior, notes)
    worst = outlook.worst_case_cost
    first_look = 0 if costs.opening is None else costs.acting[costs.opening]
    return Control(
        **vars(outlook),
        horizon=horizon,
        has_first_look=costs.opening is not None,
        robust=robust,
        prior=model.by_state(prior),
        stop_now_cost=float(prior @ (costs.stopping + first_look)),
        policy=nodes,
        gap_rows=[] if worst is None else _gap_rows(policy, model, costs, prior, worst),
        nominal=_outlook(nominal, model, costs, prior, horizon) if robust else None,
    )


def _outlook(policy: Policy, model: Model, costs: Costs, prior: Floats, horizon: int) -> Outlook:
    kernels = model.kernels
    expected = expected_cost(policy, kernels, costs, prior)
    visited = row_visits(policy, kernels, prior)
    holes = dict.fromkeys(
        model.row(table, action, state)
        for table, visits in visited.items()
        for action, state in np.argwhere(visits.any(axis=0) & ~kernels.table(table).known)
    )
    first, unidentified = model.action_name(policy[0].actions[0]), [row._asdict() for row in holes]
    refuted = dict.fromkeys(
        found.row
        for step in range(len(policy))
        for found in model.refuted_after(actions_used(policy[:step]))
        if visited[found.table][step][model.place(found.row)].any()
    )
    if refuted:
        reason = f"The policy depends on rows that the model's own episodes refute: {listed(refuted, 3)}."
        return Outlook(first, None, None, None, reason, unidentified, [row._asdict() for row in refuted])
    return Outlook(
        first_action=first,
        expected_cost=None if holes else expected,
        worst_case_cost=worst_cost(policy, kernels, costs, prior),
        paper_bound=expected + paper_gap(policy, kernels, costs, horizon),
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
    reached = occupancy(policy, model.kernels, prior)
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
    tables = [(OBSERVATION, None), *((TRANSITION, tries) for tries in model.tries[: len(policy)])]
    for (table, tries), action, state in product(
        tables, actions_used(policy), range(len(model.vocabulary.states))
    ):
        row = model.row(table, action, state)
        place = model.place(row, tries)
        if radius := float(radii[table][place].max()):
            saving = worst - worst_cost(policy, model.kernels.near_point(table, *place), costs, prior)
            if saving > 1e-9 * abs(worst):
                rows.append(GapRow(*row, radius, saving, tries))
    return sorted(rows, key=lambda row: -row.saving)[:_GAP_ROWS]


def worst_cost(policy: Policy, kernels: Kernels, costs: Costs, prior: Floats) -> float:
    """Nature may choose afresh at every node, which includes every fixed model inside the boxes."""
    values = costs.stopping[None]
    for layer in reversed(policy):
        values = _worst_values(layer, values, kernels, costs)
    return float(extreme_mean(*kernels.start, values[0]) if kernels.start else prior @ values[0])


def expected_cost(policy: Policy, kernels: Kernels, costs: Costs, prior: Floats) -> float:
    return worst_cost(policy, kernels.at_points(), replace(costs, margins=None), prior)


def occupancy(policy: Policy, kernels: Kernels, prior: Floats) -> list[Floats]:
    """For each layer, the chance of being at each node in each state."""
    reached, steps = [prior[None]], kernels.steps
    for layer, following in pairwise(policy):
        onward = np.zeros((len(following.actions), len(prior)))
        for action in np.unique(layer.actions[layer.actions != STOPPED]):
            nodes = layer.actions == action
            np.add.at(
                onward, layer.successors[nodes], np.einsum("nk,ykj->nyj", reached[-1][nodes], steps[action])
            )
        reached.append(onward)
    return reached


def row_visits(policy: Policy, kernels: Kernels, prior: Floats) -> dict[str, Floats]:
    """[step, action, state]: how often the policy depends on a row. A report counts only if it is heeded."""
    shape = len(policy), *kernels.transitions.known.shape
    visits = {table: np.zeros(shape) for table in (OBSERVATION, TRANSITION)}
    for step, (layer, reached) in enumerate(zip(policy, occupancy(policy, kernels, prior), strict=True)):
        branching = np.ptp(layer.successors, axis=1) > 0
        for action in np.unique(layer.actions[layer.actions != STOPPED]):
            nodes = layer.actions == action
            visits[TRANSITION][step, action] += reached[nodes].sum(axis=0)
            visits[OBSERVATION][step, action] += (
                reached[nodes & branching].sum(axis=0) @ kernels.transitions.point[action]
            )
    return visits


def actions_used(policy: Policy) -> list[int]:
    return sorted({action for layer in policy for action in layer.actions.tolist()} - {STOPPED})


def paper_gap(policy: Policy, kernels: Kernels, costs: Costs, horizon: int) -> float:
    """GVSS-07's C1: H squared, times the range of a stage's cost, times the error of one step's joint law."""
    used = actions_used(policy)
    if not used:
        return 0.0
    horizon += costs.opening is not None
    error = kernels.transitions.radius[used].max(axis=1) + kernels.observations.radius[used].max(axis=1)
    # The last stage pays for its action and for stopping.
    stage = sum(float(np.ptp(np.append(part, 0))) for part in (costs.acting[used], costs.stopping))
    return horizon**2 * stage * min(float(error.max()), 1.0)


def robust_policy(nominal: Policy, kernels: Kernels, costs: Costs, prior: Floats, horizon: int) -> Policy:
    """A policy whose certificate is no worse than the nominal one's. It need not be the best there is.

    From the last step back, each of a sample of beliefs keeps the node with the least worst-case cost.
    """
    planner, stop = Planner(kernels, costs), Layer.stop(kernels.observations.point.shape[2])
    horizon += costs.opening is not None
    nominal = nominal + [stop] * (horizon + 1 - len(nominal))
    layers, values = [stop], costs.stopping[None]
    for depth, beliefs in reversed(list(enumerate(_sampled_beliefs(planner, prior, horizon)))):
        options = Layer.joined([stop, nominal[depth], *_proposals(planner, beliefs, values)])
        is_opening = depth == 0 and costs.opening is not None
        allowed = options.actions == costs.opening if is_opening else ~np.isin(options.actions, costs.barred)
        options = options[np.flatnonzero(allowed)]
        option_values = _worst_values(options, values, kernels, costs)
        worst = beliefs @ option_values.T
        if depth == 0 and kernels.start:
            worst = extreme_mean(*kernels.start, option_values)[None]
        best = np.unique(worst.argmin(axis=1))
        # The nominal nodes keep their places, since their parents point there.
        kept = best if depth == 0 else np.concatenate([1 + np.arange(len(nominal[depth].actions)), best])
        layers.insert(0, options[kept])
        values = option_values[kept]
    return tidied(layers)


def _worst_values(layer: Layer, later: Floats, kernels: Kernels, costs: Costs) -> Floats:
    """[node, state], from the next layer's."""
    values = np.tile(costs.stopping, (len(layer.actions), 1))
    moves, reports = kernels.transitions, kernels.observations
    for action in np.unique(layer.actions[layer.actions != STOPPED]):
        nodes = layer.actions == action
        by_report = later[layer.successors[nodes]].transpose(0, 2, 1)
        on_arrival = extreme_mean(reports.low[action], reports.high[action], by_report)
        cost = costs.acting[action] + (0 if costs.margins is None else costs.margins[action])
        values[nodes] = cost + extreme_mean(moves.low[action], moves.high[action], on_arrival[:, None])
    return values


def _sampled_beliefs(planner: Planner, prior: Floats, horizon: int) -> list[Floats]:
    """At each step, the likeliest beliefs that any actions lead to, and certainty of each state."""
    joint, sampled = prior[None], [prior[None]]
    for _ in range(horizon - 1):
        joint = np.einsum("nk,aykj->nayj", joint, planner.steps).reshape(-1, len(prior))
        joint = joint[np.argsort(-joint.sum(axis=1), kind="stable")]
        _, distinct = np.unique(shares(joint).round(2), axis=0, return_index=True)
        joint = joint[np.sort(distinct)[:_BELIEFS_A_STEP]]
        sampled.append(np.vstack([shares(joint), np.eye(len(prior))]))
    return sampled


def _proposals(planner: Planner, beliefs: Floats, later: Floats) -> list[Layer]:
    """Each action at each belief: once heeding its report, and once ignoring it."""
    proposals = []
    for action, moves in enumerate(planner.transitions):
        actions = np.full(len(beliefs), action)
        heeding = (planner.posteriors(beliefs, actions) @ later.T).argmin(axis=2)
        ignoring = (beliefs @ moves @ later.T).argmin(axis=1)
        proposals += [
            Layer(actions, heeding),
            Layer(actions, np.broadcast_to(ignoring[:, None], heeding.shape)),
        ]
    return proposals


def note_planning(model: Model, costs: Costs, prior: Floats, notes: Notes) -> None:
    """Why the action that the planner finds best may not be."""
    if not np.ptp(costs.stopping):
        notes.warn(
            "equal_stop_costs", "Stopping costs the same in every state. Set control.stop_costs in gvss.toml."
        )
    untried = []
    for action in range(len(model.vocabulary.actions)):
        table = OBSERVATION if model.is_probe(action) else TRANSITION
        matters = prior > 0
        if costs.opening is not None and table == TRANSITION:
            # A loop has no need to repair a picture that is as good as any.
            matters &= costs.stopping > costs.stopping.min()
        states = np.flatnonzero(matters & ~model.kernels.table(table).known[action])
        untried += [model.row(table, action, int(state)) for state in states]
    if untried:
        notes.warn(
            "untried_actions",
            f"There is no evidence on {listed(untried, 3)}, so a better action may exist. See 'gvss plan "
            "diagnostic'.",
        )


def note_retries(model: Model, repairs: Iterable[str], notes: Notes) -> None:
    """`repairs` are run on an image that an earlier repair may have failed to mend."""
    if names := sorted(name for name in repairs if model.history.retries.get(name, 0) < _LEAST_RETRIES):
        notes.warn(
            "retries_untested",
            f"The costs assume that a retry of {listed(names)} works as often as a first attempt, and the fit "
            "tested too few retries to tell. Label whole loops, with episode_id and step, and refit.",
        )


def note_repeats(probes: Iterable[str], notes: Notes) -> None:
    """`probes` are run again on an image that nothing has changed."""
    if names := sorted(set(probes)):
        notes.warn(
            "repeated_probe",
            f"This counts a repeat of {listed(names)} on the same image as an independent look, in the "
            "bounds too. An evaluator that always says the same of one image adds nothing by saying it twice.",
        )
