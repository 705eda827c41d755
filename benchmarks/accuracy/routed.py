"""A simulated router's log, and `ope`'s interval from it, with the SQL scan's sums made in numpy."""

from dataclasses import dataclass

import numpy as np

from benchmarks.accuracy.world import ALPHA, cell_names, draw_rewards, zipf
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Method
from gvss_cli.core.results import Interval
from gvss_cli.core.table_files import ANY_CELL
from gvss_cli.evidence.like_requests import SCORE_BINS
from gvss_cli.evidence.ope.weighted_groups import Groups, Ints, Log
from gvss_cli.evidence.propensities.offers import Chance
from gvss_cli.ope.bounds import Bounding, Joint
from gvss_cli.ope.policies import Policy
from gvss_cli.ope.target import Target
from gvss_cli.stats.histogram import Floats

CELLS, PROVIDERS, EXPLORATION = 24, 8, 0.1
NAMES = cell_names(CELLS)
ACTIONS = [Versioned(f"provider-{index}") for index in range(PROVIDERS)]
SHARES = zipf(CELLS)
MEANS = np.random.default_rng(0).uniform(0.55, 0.9, (CELLS, PROVIDERS))
# The fixed router favours each cell's second-best provider, and the target would choose the best.
FAVOURITES, BEST = np.argsort(MEANS, axis=1)[:, -2:].T
# An adaptive router looks at its results again whenever the log has grown by a fifth.
_UPDATES = np.round(50 * 1.2 ** np.arange(60)).astype(int)


@dataclass(frozen=True)
class Router:
    rewards: str
    adaptive: bool
    # Without support, the best provider has no chance in the busiest cell.
    supported: bool

    def probabilities(self, favourites: Ints) -> Floats:
        table = np.full(MEANS.shape, EXPLORATION / PROVIDERS)
        table[0, BEST[0]] *= self.supported
        table[np.arange(CELLS), favourites] += 1 - table.sum(axis=1)
        return table

    def run(self, rng: np.random.Generator, n: int) -> "Requests":
        wins, tries, favourites, batches = np.ones(MEANS.shape), np.full(MEANS.shape, 2.0), FAVOURITES, []
        wins[0, BEST[0]] *= self.supported
        for size in np.diff([0, *_UPDATES[n * self.adaptive > _UPDATES], n]):
            table, cell = self.probabilities(favourites), rng.choice(CELLS, size, p=SHARES)
            chances = table[cell]
            provider = (chances.cumsum(axis=1)[:, :-1] <= rng.random((size, 1))).sum(axis=1)
            reward = draw_rewards(rng, MEANS[cell, provider], self.rewards)
            due = np.broadcast_to((table * MEANS).sum(axis=1), (size, CELLS))
            batches.append((cell, provider, reward, chances, due))
            np.add.at(wins, (cell, provider), reward)
            np.add.at(tries, (cell, provider), 1.0)
            favourites = (wins / tries).argmax(axis=1)
        return Requests(*map(np.concatenate, zip(*batches, strict=True)))


@dataclass(frozen=True)
class Requests:
    cell: Ints
    provider: Ints
    reward: Floats
    probabilities: Floats
    # What the router of the moment could expect in each cell.
    due: Floats

    def first(self, n: int) -> "Requests":
        return Requests(*(column[:n] for column in vars(self).values()))

    @property
    def propensity(self) -> Floats:
        return self.probabilities[np.arange(len(self.cell)), self.provider]

    def weights(self, rerouted: int) -> Floats:
        return np.where(self.cell < rerouted, (self.provider == BEST[self.cell]) / self.propensity, 1)

    def true_value(self, rerouted: int) -> float:
        return float(SHARES @ np.where(np.arange(CELLS) < rerouted, MEANS.max(axis=1), self.due.mean(axis=0)))

    def groups(self) -> Groups:
        u, score_bin = 1 / self.propensity, (self.reward * SCORE_BINS).astype(np.intp)
        # Within a cell, a provider has one propensity as the favourite and one otherwise.
        key = ((self.cell * PROVIDERS + self.provider) * (SCORE_BINS + 1) + score_bin) * 2 + (u > 2)
        _, first, group, count = np.unique(key, return_index=True, return_inverse=True, return_counts=True)
        n, r, u, zeros = count.astype(float), np.bincount(group, self.reward), u[first], np.zeros_like(first)
        keys = self.cell[first], self.provider[first], zeros, zeros, score_bin[first], zeros
        return Groups(*keys, n, n, n, np.ones_like(n), n * u, n * u**2, u, u, r, u * r)

    def chances(self) -> list[Chance]:
        """What the scan finds in a log that has `probabilities`."""
        found = []
        for cell in np.unique(self.cell):
            own = self.probabilities[self.cell == cell]
            found.append(Chance(NAMES[cell], 0, None, len(own), 1.0))
            if least := own[:, BEST[cell]].min():
                found.append(Chance(NAMES[cell], 0, str(ACTIONS[BEST[cell]]), len(own), least))
        return found


def rerouting(cells: int) -> Policy:
    """The best provider in this many of the busiest cells, and the router's own choice elsewhere."""
    return Policy("target", {ANY_CELL: None} | {NAMES[c]: {ACTIONS[BEST[c]]: 1.0} for c in range(cells)})


def gvss_interval(groups: Groups, chances: list[Chance], rerouted: int) -> Interval:
    target = Target(rerouting(rerouted), Log(NAMES, ACTIONS, [], groups, chances))
    support, joint = target.support(None), Joint.of(groups, target.scale, target.fixed, 1.0)
    return Bounding(joint, ALPHA, Method.ANYTIME, support.largest_weight, not support.gaps).value()
