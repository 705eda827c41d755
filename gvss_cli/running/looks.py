"""Follows the scores as they come, to say when the gate is worth asking and which model is beaten."""

from collections.abc import Sequence
from itertools import permutations
from statistics import fmean

import numpy as np

from gvss_cli.core.margin import Margin
from gvss_cli.core.question import Method
from gvss_cli.core.results import Interval
from gvss_cli.core.runs import EARLY_SHARE, Stop
from gvss_cli.running.judges import REWARD
from gvss_cli.running.painters import Painter
from gvss_cli.running.suite import Slot
from gvss_cli.stats.differences import pair_lower_bound
from gvss_cli.stats.histogram import PAIR_EDGES, Floats, Histogram, ratio

# The bounds hold at every size, so how often they are worked out only trades time against money.
_GROWTH = 1.04


class Looks:
    """Its bounds on two models only prompt a look. The verdict is always the gate's."""

    def __init__(self, painters: Sequence[Painter], stop: Stop, alpha: float, margin: Margin) -> None:
        self.painters, self._stop, self._alpha, self._margin = list(painters), stop, alpha, margin
        self.prompts, self._next = 0, 1.0
        self.is_promising = False
        self._interval: Interval | None = None
        self.dropped: dict[Painter, int] = {}
        self._cells: dict[str | None, int] = {}
        self._cell: list[int] = []
        self._slots: dict[Painter, list[list[Slot]]] = {painter: [] for painter in painters}
        self._metrics = {REWARD}
        self._means: dict[tuple[Painter, str], Floats] = {}

    def add(self, slots: Sequence[Slot]) -> None:
        """The next prompt in the run's order, once every model that is still in has been tried on it."""
        self.prompts += 1
        self._cell.append(self._cells.setdefault(slots[0].prompt.fields.get("task_cell"), len(self._cells)))
        self._metrics.update(*(slot.scores for slot in slots))
        for painter, own in self._slots.items():
            own.append([slot for slot in slots if slot.painter is painter])
        if self.prompts >= self._next:
            self._next, self._interval = self.prompts * _GROWTH, None
            if len(self.painters) == 2:
                self._weigh(*self.painters)
            elif self._stop != "never":
                self._drop_beaten()

    @property
    def interval(self) -> Interval | None:
        """Of the second model's reward less the first's."""
        if (
            self._interval is None
            and len(self.painters) == 2
            and self.prompts
            and self._slots[self.painters[0]][0][0].questions
        ):
            (old_worst, old_best), (new_worst, new_best) = (
                self._ends(painter, REWARD) for painter in self.painters
            )
            low, high = (
                _least(gap, self._alpha / 2)[0] for gap in (new_worst - old_best, old_worst - new_best)
            )
            self._interval = float(low), -float(high)
        return self._interval

    def _weigh(self, old: Painter, new: Painter) -> None:
        may_fail, may_pass, cells = False, self._stop == "verdict", len(self._cells)
        share = 1.0 if self._stop == "verdict" else EARLY_SHARE
        error = share * self._alpha / 2 / len(self._metrics)
        for metric in self._metrics:
            (old_worst, old_best), (new_worst, new_best) = self._ends(old, metric), self._ends(new, metric)
            margin = self._margin.at(float(old_worst.mean()))
            losses, gains = old_worst - new_best, new_worst - old_best
            for part, parts in {cells: np.array(self._cell), 1: np.zeros(self.prompts, int)}.items():
                is_large = ratio(np.bincount(parts, losses), np.bincount(parts)) > margin
                may_fail |= bool(
                    is_large.any() and (is_large & (_least(losses, error / part, parts) > 0)).any()
                )
            may_pass = may_pass and bool(_least(gains, self._alpha)[0] > -margin)
        self.is_promising = may_fail or may_pass

    def _drop_beaten(self) -> None:
        """All ordered pairs share the error level, so the chance that any model is dropped wrongly is within it."""
        error = self._alpha / max(len(self.painters) * (len(self.painters) - 1), 1)
        costs = {painter: self._cost(painter) for painter in self.painters if painter not in self.dropped}
        for winner, loser in permutations(costs, 2):
            ours, theirs = costs[winner], costs[loser]
            is_no_dearer = ours == theirs or (ours is not None and theirs is not None and ours <= theirs)
            if is_no_dearer and loser not in self.dropped:
                leads = (
                    self._ends(winner, metric)[0] - self._ends(loser, metric)[1] for metric in self._metrics
                )
                if all(lead.mean() > 0 and _least(lead, error)[0] > 0 for lead in leads):
                    self.dropped[loser] = self.prompts

    def _cost(self, painter: Painter) -> float | None:
        """The price, or where that varies by the call, the mean so far."""
        if not painter.price or painter.price.most <= painter.price.usual:
            return painter.price.usual if painter.price else None
        return fmean(slot.made.cost or 0.0 for slots in self._slots[painter] for slot in slots if slot.made)

    def _ends(self, painter: Painter, metric: str) -> Floats:
        """Each prompt's mean score, with unknown ones as 0 and then as 1. A failed call scores 0."""
        known = self._means.get((painter, metric), np.zeros((2, 0)))
        more = [
            [
                fmean(
                    slot.scores.get(metric, unknown if slot.made and slot.made.image else 0) for slot in slots
                )
                for slots in self._slots[painter][known.shape[1] :]
            ]
            for unknown in (0, 1)
        ]
        self._means[painter, metric] = np.hstack([known, more])
        return self._means[painter, metric]


def _least(differences: Floats, error: float, part: np.ndarray | None = None) -> Floats:
    """For each part, a lower bound on the mean difference that holds at every size."""
    part = np.zeros(len(differences), int) if part is None else part
    pairs = Histogram.of((differences + 1) / 2, edges=PAIR_EDGES, sample=part, samples=int(part.max()) + 1)
    return 2 * pair_lower_bound(pairs, error, Method.ANYTIME) - 1
