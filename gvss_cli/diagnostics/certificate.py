"""What a policy can cost at worst when each row may be anywhere in its box, and a policy that lowers it."""

from itertools import pairwise

import numpy as np

from gvss_cli.diagnostics.kernels import Costs, Kernels
from gvss_cli.diagnostics.policy_search import STOPPED, Layer, Planner, Policy, tidied
from gvss_cli.evidence.injections.rows import OBSERVATION, TRANSITION
from gvss_cli.stats.categorical import extreme_mean, shares
from gvss_cli.stats.histogram import Floats

_BELIEFS_A_STEP = 200


def worst_cost(policy: Policy, kernels: Kernels, costs: Costs, prior: Floats) -> float:
    """Nature may choose afresh at every node, which includes every fixed model inside the boxes."""
    values = costs.stopping[None]
    for layer in reversed(policy):
        values = _worst_values(layer, values, kernels, costs)
    return float(prior @ values[0])


def expected_cost(policy: Policy, kernels: Kernels, costs: Costs, prior: Floats) -> float:
    return worst_cost(policy, kernels.at_points(), costs, prior)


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
    error = kernels.transitions.radius[used].max(axis=1) + kernels.observations.radius[used].max(axis=1)
    # The last stage pays for its action and for stopping.
    stage = sum(float(np.ptp(np.append(part, 0))) for part in (costs.acting[used], costs.stopping))
    return horizon**2 * stage * min(float(error.max()), 1.0)


def robust_policy(nominal: Policy, kernels: Kernels, costs: Costs, prior: Floats, horizon: int) -> Policy:
    """A policy whose certificate is no worse than the nominal one's. It need not be the best there is.

    From the last step back, each of a sample of beliefs keeps the node with the least worst-case cost.
    """
    planner, stop = Planner(kernels, costs), Layer.stop(kernels.observations.point.shape[2])
    nominal = nominal + [stop] * (horizon + 1 - len(nominal))
    layers, values = [stop], costs.stopping[None]
    for depth, beliefs in reversed(list(enumerate(_sampled_beliefs(planner, prior, horizon)))):
        options = Layer.joined([stop, nominal[depth], *_proposals(planner, beliefs, values)])
        option_values = _worst_values(options, values, kernels, costs)
        best = np.unique((beliefs @ option_values.T).argmin(axis=1))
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
        values[nodes] = costs.acting[action] + extreme_mean(
            moves.low[action], moves.high[action], on_arrival[:, None]
        )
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
