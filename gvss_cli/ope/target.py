"""A policy laid over a log: its weights, where it lacks support, and its largest possible weight."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gvss_cli.core.names import Versioned
from gvss_cli.evidence.ope.weighted_groups import Log
from gvss_cli.ope.policies import Policy
from gvss_cli.ope.results import Gap
from gvss_cli.stats.histogram import Floats, ratio
from gvss_cli.stats.propensities import MATERIAL_SHORTFALL, shortfalls


@dataclass(frozen=True)
class Support:
    gaps: list[Gap]
    # Whether some cell never gave one of the policy's providers a chance, as against only some of its requests.
    has_hole: bool
    largest_weight: float | None

    @property
    def mass(self) -> float:
        return min(sum(gap.mass for gap in self.gaps), 1.0)


class Target:
    def __init__(self, policy: Policy, log: Log) -> None:
        self.policy, self.log = policy, log
        self.cell_weight = log.by_cell(log.groups.weight)
        # A column policy's probabilities are in the log's u already.
        self.choices = {
            cell: dict.fromkeys(log.actions, 1.0) if policy.column else policy.choice(cell)
            for cell in log.cells
        }
        self.keeps_logged: NDArray[np.bool_] = np.array([c is None for c in self.choices.values()])
        self.probability: Floats = np.array(
            [[(c or {}).get(action, 0.0) for action in log.actions] for c in self.choices.values()]
        )

    @cached_property
    def scale(self) -> Floats:
        """By group, w = scale * u + fixed."""
        return np.asarray(self.probability[self.log.groups.cell, self.log.groups.action])

    @cached_property
    def fixed(self) -> Floats:
        return np.asarray(self.keeps_logged[self.log.groups.cell], dtype=float)

    @property
    def largest_seen(self) -> float:
        return float((self.scale * self.log.groups.largest_u + self.fixed).max(initial=0))

    def shortfalls(
        self, support: Support, least: float | None, alpha: float, material: float = MATERIAL_SHORTFALL
    ) -> list[Gap]:
        """Where the weights are proven to stand for too few requests, beyond the gaps that `support` knows of.

        No chance is taken to be below `least`, nor below any in the log; with None, any of the policy's own.
        """
        log, groups, total = self.log, self.log.groups, self.cell_weight.sum()
        names: list[tuple[str | None, str | None]] = [(None, None)]
        if self.policy.column:
            shares, reach = np.ones((len(log.cells), 1)), log.by_cell(groups.u)[:, None]
        else:
            used = np.flatnonzero(self.probability.any(axis=0))
            shares, reach = self.probability[:, used], log.by_pair(groups.u)[:, used]
            names = [log.actions[column] for column in used]
        requests = self.cell_weight[:, None] * (shares > 0)
        row_of = {cell: row for row, cell in enumerate(log.cells)}
        for gap in support.gaps:
            if (name := (gap.provider, gap.provider_version)) in names:
                place = row_of[gap.task_cell], names.index(name)
                requests[place] = max(requests[place] - gap.mass * total / shares[place], 0)
        # A record that stands for unscored ones was as unlikely again to be seen.
        heaviest = groups.largest_u * np.maximum(groups.largest_weight, 1)
        if least is None:
            least = 1 / heaviest[self.scale > 0].max(initial=1)
        else:
            least = min(least, 1 / groups.largest_u.max(initial=1), *(chance.least for chance in log.chances))
            least /= self.thinning(whole_log=True)
        short = shortfalls(reach, requests, least, alpha, material)
        masses = shares * (requests - reach) / total
        return [
            Gap(log.cells[row], names[column][0], names[column][1], float(masses[row, column]))
            for row, column in zip(*np.nonzero(short), strict=True)
        ]

    def support(self, floor: float | None) -> Support:
        return self._column_support(floor) if self.policy.column else self._table_support(floor)

    def _column_support(self, floor: float | None) -> Support:
        """Where the router was certain, whatever else the target would choose had no chance."""
        groups = self.log.groups
        masses = self.log.by_cell(groups.certain * (groups.weight - groups.u)) / self.cell_weight.sum()
        gaps = [
            Gap(cell, None, None, mass)
            for cell, mass in zip(self.log.cells, masses, strict=True)
            if mass > 1e-12
        ]
        largest = self._unless_exceeded(1 / floor if floor else None)
        return Support(gaps, has_hole=False, largest_weight=largest)

    def _table_support(self, floor: float | None) -> Support:
        log, total = self.log, self.cell_weight.sum()
        seen, certain = log.by_pair(log.groups.weight), log.by_pair(log.groups.weight * log.groups.certain)
        column_of = {action: column for column, action in enumerate(log.actions)}
        offered = self._offered()
        gaps, has_hole, limits = [], False, [1.0]
        for row, (cell, choice) in enumerate(self.choices.items()):
            weight = self.cell_weight[row]
            listing = offered.get((cell, None), (0.0, 1.0))[0]
            for action, share in choice.items() if choice and weight else ():
                column = column_of.get(action)
                # A key without a version is the provider's chance, in whichever version was live.
                keys = {str(action)} | ({str(Versioned(action.name))} if column is not None else set())
                entries = [offered[cell, key] for key in keys if (cell, key) in offered]
                chance = min(sum(entry[0] for entry in entries), listing)
                if chance or (column is not None and seen[row, column]):
                    own_certain = 0 if column is None else certain[row, column]
                    denied = listing - chance + certain[row].sum() - own_certain
                else:
                    denied, has_hole = weight, True
                if denied > 1e-9 * weight:
                    gaps.append(Gap(cell, *action, float(share * denied / total)))
                is_all_known = listing + certain[row].sum() >= weight * (1 - 1e-9)
                least = min((entry[1] for entry in entries), default=1.0) if is_all_known else floor
                limits.append(share / least if least else np.inf)
        gaps.sort(key=lambda gap: -round(gap.mass, 12))
        return Support(gaps, has_hole, self._unless_exceeded(max(limits) if max(limits) < np.inf else None))

    def difference_from(self, old: "Target") -> tuple[float, float, float]:
        """How far the logging router could move as this policy differs from `old`, and keep every chance positive.

        Then the largest weight that it would have; and the share of the traffic on which the two policies differ.
        """
        offered, falls, rises, distance = self._offered(), [0.0], [0.0], 0.0
        for (cell, new), share in zip(self.choices.items(), self.cell_shares().tolist(), strict=True):
            new, before = new or {}, old.choices[cell] or {}
            for action in {*new, *before} if share else ():
                move = new.get(action, 0.0) - before.get(action, 0.0)
                keys = [key for key in (str(action), str(Versioned(action.name))) if (cell, key) in offered]
                least = min((offered[cell, key][1] for key in keys), default=1.0)
                (rises if move > 0 else falls).append(abs(move) / least)
                distance += share * max(round(move, 12), 0)
        seen = (self.scale - old.scale) * self.log.groups.largest_u
        reach = 1 / max(*falls, -seen.min(initial=0), 1e-9)
        return reach, 1 + reach * max(*rises, seen.max(initial=0)), distance

    def _offered(self) -> dict[tuple[str, str | None], tuple[float, float]]:
        """By cell and key: the records whose `probabilities` gave it a chance, and the least such chance."""
        offered: dict[tuple[str, str | None], tuple[float, float]] = {}
        for chance in self.log.chances:
            weight, least = offered.get((chance.cell, chance.key), (0.0, 1.0))
            offered[chance.cell, chance.key] = weight + chance.weight, min(least, chance.least)
        return offered

    def _unless_exceeded(self, limit: float | None) -> float | None:
        """A limit that the log breaks by more than rounding is no limit."""
        seen = self.largest_seen
        return None if limit is None or seen > limit * 1.01 else max(limit, seen)

    def thinning(self, *, whole_log: bool) -> float:
        """The largest record weight among the records whose scores matter: for the value, those with w > 0."""
        matters = whole_log | (self.scale + self.fixed > 0)
        return float(self.log.groups.largest_weight[matters].max(initial=1))

    def cell_shares(self) -> Floats:
        return ratio(self.cell_weight, self.cell_weight.sum())
