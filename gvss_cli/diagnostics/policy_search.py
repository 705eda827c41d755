"""The best finite-horizon policy for a model's point estimates, by exact search over beliefs."""

from dataclasses import dataclass

import numpy as np

from gvss_cli.diagnostics.kernels import Costs, Kernels
from gvss_cli.stats.categorical import Indices, shares
from gvss_cli.stats.histogram import Floats

STOPPED = -1

_LONGEST = 50
_MOST_BELIEFS = 2e7
_MOST_PRODUCTS = 3e9
_MOST_NODES = 2e4
_BELIEFS_AT_ONCE = 16_384
_TIE = 1e-10


@dataclass(frozen=True)
class Layer:
    """The nodes of one step: each one's action, and its node in the next layer after each report."""

    actions: Indices
    successors: Indices

    @classmethod
    def stop(cls, reports: int) -> "Layer":
        return cls(np.array([STOPPED]), np.zeros((1, reports), dtype=np.intp))

    @classmethod
    def joined(cls, layers: "list[Layer]") -> "Layer":
        return cls(
            np.concatenate([x.actions for x in layers]), np.concatenate([x.successors for x in layers])
        )

    def __getitem__(self, nodes: Indices) -> "Layer":
        return Layer(self.actions[nodes], self.successors[nodes])


# It starts at the first node of the first layer. Every node of the last layer stops.
Policy = list[Layer]


class Planner:
    def __init__(self, kernels: Kernels, costs: Costs) -> None:
        self.costs, self.steps, self.transitions = costs, kernels.steps, kernels.transitions.point
        branches = [
            # Reports that are as likely in every state teach nothing, and need no branches of their own.
            steps[steps.any(axis=(1, 2))]
            if np.ptp(reports, axis=0).any()
            else steps.sum(axis=0, keepdims=True)
            for steps, reports in zip(self.steps, kernels.observations.point, strict=True)
        ]
        self._branches = np.concatenate(branches)
        self._owner = np.repeat(np.eye(len(branches)), [len(each) for each in branches], axis=1)
        self._last_step = costs.acting + self.transitions @ costs.stopping
        self._bar = np.where(np.isin(np.arange(len(branches)), costs.barred), np.inf, 0)[:, None]

    @property
    def longest_horizon(self) -> int:
        """Each step multiplies the search by the branches, and the policy by the reports."""
        actions, reports, states, _ = self.steps.shape
        most = min(_MOST_BELIEFS, _MOST_PRODUCTS / (states * (states + actions)))
        fits = (len(self._branches) ** d <= most and reports**d <= _MOST_NODES for d in range(_LONGEST))
        return sum(fits)

    def choices(self, beliefs: Floats, horizon: int) -> Floats:
        """The least expected cost after stopping (row 0) or each action. Beliefs are unscaled columns."""
        stopping = self.costs.stopping @ beliefs if self.costs.may_stop else np.full(beliefs.shape[1], np.inf)
        if horizon == 1:
            return np.vstack([stopping, self._last_step @ beliefs + self._bar])
        branches, states, _ = self._branches.shape
        onward = self._branches.transpose(2, 0, 1).reshape(-1, states)
        block = max(_BELIEFS_AT_ONCE // branches, 1)
        later = [
            self.choices((onward @ beliefs[:, start : start + block]).reshape(states, -1), horizon - 1)
            .min(axis=0)
            .reshape(branches, -1)
            for start in range(0, beliefs.shape[1], block)
        ]
        return np.vstack([stopping, self.costs.acting @ beliefs + self._owner @ np.hstack(later) + self._bar])

    def best_actions(self, beliefs: Floats, horizon: int) -> Indices:
        """For each row of beliefs. A tie goes to stopping."""
        values = self.choices(beliefs.T, horizon)
        least = values.min(axis=0)
        return np.asarray((values <= least + _TIE * np.abs(least)).argmax(axis=0) - 1)

    def policy(self, prior: Floats, horizon: int) -> Policy:
        """A loop's opening look comes before the `horizon` actions that the policy chooses."""
        reports, beliefs, layers, opening = self.steps.shape[1], prior[None], [], self.costs.opening
        for left in range(horizon + (opening is not None), 0, -1):
            actions = np.array([opening]) if left > horizon else self.best_actions(beliefs, left)
            going = actions != STOPPED
            successors = np.zeros((len(actions), reports), dtype=np.intp)
            layers.append(Layer(actions, successors))
            if left == 1 or not going.any():
                break
            after = self.posteriors(beliefs[going], actions[going]).reshape(-1, len(prior))
            _, first, places = np.unique(after.round(12), axis=0, return_index=True, return_inverse=True)
            beliefs, successors[going] = after[first], places.reshape(-1, reports)
        return tidied([*layers, Layer.stop(reports)])

    def posteriors(self, beliefs: Floats, actions: Indices) -> Floats:
        """[n, y, j]. A report that the estimates rule out can still come, and then counts as no report."""
        joint = np.zeros((len(beliefs), *self.steps.shape[1:3]))
        for action in np.unique(actions):
            joint[actions == action] = np.einsum(
                "nk,ykj->nyj", beliefs[actions == action], self.steps[action]
            )
        possible = joint.any(axis=2, keepdims=True)
        return shares(np.where(possible, joint, joint.sum(axis=1, keepdims=True)))


def tidied(policy: Policy) -> Policy:
    """The same policy, with equal nodes merged and unreachable ones dropped."""
    merged: Policy = []
    renamed = np.zeros(1, dtype=np.intp)
    for layer in reversed(policy):
        onward = np.where(layer.actions[:, None] == STOPPED, 0, renamed[layer.successors])
        nodes, renamed = np.unique(np.column_stack([layer.actions, onward]), axis=0, return_inverse=True)
        merged.insert(0, Layer(nodes[:, 0], nodes[:, 1:]))
    reached, kept = renamed[:1], []
    for layer in merged:
        layer = layer[reached]
        going = layer.actions != STOPPED
        reached = np.unique(layer.successors[going])
        kept.append(Layer(layer.actions, np.searchsorted(reached, layer.successors) * going[:, None]))
        if not going.any():
            break
    return kept
