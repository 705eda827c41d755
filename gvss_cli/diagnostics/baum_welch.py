"""Baum-Welch where each step's action chooses T and Q, batched over episodes. Labels clamp the state."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gvss_cli.evidence.injections.episodes import UNKNOWN, Episodes
from gvss_cli.stats.categorical import Flags, Indices, shares
from gvss_cli.stats.histogram import Floats

_EPISODES_AT_ONCE = 25_000
# Keeps every free probability above 0, so that no episode becomes impossible on the way.
_FLOOR = 1e-10
_GAIN_A_STEP = 1e-7


def batches_of(episodes: Episodes, size: int = _EPISODES_AT_ONCE) -> Iterator["Batch"]:
    return (Batch(episodes[first : first + size]) for first in range(0, len(episodes.starts), size))


@dataclass(frozen=True)
class Laws:
    """Probabilities, or counts of the same shapes: [k], [a, k, j] and [a, j, y]."""

    initial: Floats
    transitions: Floats
    observations: Floats

    @property
    def emissions(self) -> Floats:
        """[a, y, j], with ones at y = UNKNOWN."""
        by_report = self.observations.transpose(0, 2, 1)
        return np.concatenate([by_report, np.ones_like(by_report[:, :1])], axis=1)

    @property
    def steps(self) -> Floats:
        return self.transitions[:, None] * self.emissions[:, :, None]


@dataclass(frozen=True)
class Run:
    laws: Laws
    counts: Laws
    log_likelihoods: list[float]
    converged: bool


class _Slice:
    """The episodes with a step at one position, sorted by that step's action and report."""

    def __init__(self, episodes: Episodes, position: int, places: Indices) -> None:
        active = np.flatnonzero(episodes.lengths > position)
        steps = episodes.steps[episodes.starts[active] + position]
        order = np.lexsort((steps[:, 1], steps[:, 0]))
        self.episodes, steps = active[order], steps[order]
        self.previous = places[self.episodes]
        places[self.episodes] = np.arange(len(order))
        edges = [0, *(np.flatnonzero(np.diff(steps[:, :2], axis=0).any(axis=1)) + 1), len(order)]
        self.groups = [(int(steps[a, 0]), int(steps[a, 1]), slice(a, b)) for a, b in pairwise(edges)]
        self.before, self.after = ((np.flatnonzero(s != UNKNOWN), s[s != UNKNOWN]) for s in steps[:, 2:].T)


class Batch:
    def __init__(self, episodes: Episodes) -> None:
        self.episodes, self.weights = episodes, episodes.weights
        places = np.zeros(len(episodes.starts), dtype=np.intp)
        self.slices = [_Slice(episodes, position, places) for position in range(episodes.lengths.max())]

    def forward(self, laws: Laws) -> list[tuple[Floats, Floats]]:
        """At each position: the belief before the step, and the chance of what was then seen."""
        steps, ones, passes = laws.steps, np.ones(len(laws.initial)), []
        belief = laws.initial[None]
        for position, part in enumerate(self.slices):
            before = belief.take(part.previous, axis=0)
            if position == 0:
                # A first state that is known may have been injected, so it says nothing of the initial law.
                before[part.before] = 1
            _clamp(before, *part.before)
            belief = np.empty_like(before)
            for action, report, rows in part.groups:
                np.matmul(before[rows], steps[action, report], out=belief[rows])
            _clamp(belief, *part.after)
            chance = belief @ ones
            belief /= np.maximum(chance, 1e-300)[:, None]
            passes.append((before, chance))
        return passes

    def log_likelihoods(self, passes: list[tuple[Floats, Floats]]) -> Floats:
        """Of each episode; -inf for one whose labels contradict each other."""
        totals = np.zeros(len(self.weights))
        with np.errstate(divide="ignore"):
            for part, (_, chance) in zip(self.slices, passes, strict=True):
                totals[part.episodes] += np.log(chance)
        return totals

    def backward(
        self, laws: Laws, passes: list[tuple[Floats, Floats]], weights: Floats, visit: "Visit"
    ) -> tuple[Indices, Floats]:
        """Calls `visit` for each group of steps. Returns episodes, and their slopes in the initial law."""
        steps, back, following = laws.steps, np.empty(0), None
        for part, (before, chance) in zip(reversed(self.slices), reversed(passes), strict=True):
            later = np.empty_like(before)
            if following is None or len(following.episodes) < len(later):
                later[:] = weights[part.episodes, None]
            if following is not None:
                later[following.previous] = back
            later /= chance[:, None]
            _clamp(later, *part.after)
            back, following = np.empty_like(later), part
            for action, report, rows in part.groups:
                visit(action, report, part.episodes[rows], before[rows], later[rows])
                np.matmul(later[rows], steps[action, report].T, out=back[rows])
            _clamp(back, *part.before)
        back[self.slices[0].before[0]] = 0
        return self.slices[0].episodes, back

    def slopes(self, laws: Laws) -> Laws:
        """Each episode's gradient of log-likelihood in every probability, on a new first axis."""
        found = Laws(*(np.zeros((len(self.weights), *table.shape)) for table in vars(laws).values()))
        emissions = laws.emissions

        def visit(action: int, report: int, episodes: Indices, before: Floats, later: Floats) -> None:
            found.transitions[episodes, action] += (
                before[:, :, None] * (later * emissions[action, report])[:, None]
            )
            if report != UNKNOWN:
                found.observations[episodes, action, :, report] += before @ laws.transitions[action] * later

        episodes, initial = self.backward(laws, self.forward(laws), np.ones(len(self.weights)), visit)
        found.initial[episodes] = initial
        return found


# Takes an action and a report, the episodes with them, the beliefs before, and the backward messages after.
Visit = Callable[[int, int, Indices, Floats, Floats], None]


def expect(batches: list[Batch], laws: Laws) -> tuple[Laws, float]:
    """The expected counts, and the log-likelihood."""
    pairs, initial, total = np.zeros_like(laws.steps), np.zeros_like(laws.initial), 0.0

    def visit(action: int, report: int, _: Indices, before: Floats, later: Floats) -> None:
        pairs[action, report] += before.T @ later

    for batch in batches:
        passes = batch.forward(laws)
        total += float(batch.log_likelihoods(passes) @ batch.weights)
        initial += batch.backward(laws, passes, batch.weights, visit)[1].sum(axis=0)
    pairs *= laws.steps
    observations = pairs[:, :-1].sum(axis=2).transpose(0, 2, 1)
    return Laws(initial * laws.initial, pairs.sum(axis=1), observations), total


def maximise(counts: Laws, probes: Flags) -> Laws:
    transitions = shares(counts.transitions + _FLOOR)
    transitions[probes] = np.eye(len(counts.initial))
    return Laws(shares(counts.initial + _FLOOR), transitions, shares(counts.observations + _FLOOR))


def climb(
    batches: list[Batch], laws: Laws, probes: Flags, iterations: int, tick: Callable[[int], None]
) -> Run:
    """Iterate until the likelihood stops rising. Reaching the last iteration is not converging."""
    history: list[float] = []
    while True:
        counts, log_likelihood = expect(batches, laws)
        history.append(log_likelihood)
        tick(len(history))
        converged = len(history) > 1 and history[-1] - history[-2] < _GAIN_A_STEP * counts.transitions.sum()
        if converged or len(history) >= iterations:
            return Run(laws, counts, history, converged)
        laws = maximise(counts, probes)


def _clamp(values: Floats, rows: Indices, states: Indices) -> None:
    if rows.size:
        kept = values[rows, states]
        values[rows] = 0
        values[rows, states] = kept
