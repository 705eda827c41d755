"""Scores by cell and version, as a policy needs them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gvss_cli.core.names import Versioned
from gvss_cli.evidence.conditions import Condition
from gvss_cli.evidence.confounding import confounded_cells
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.tally import Tally, tally
from gvss_cli.evidence.units import PAIR_KEYS, evidence_units
from gvss_cli.stats.histogram import Floats, ratio

Pair = tuple[str, Versioned]


@dataclass(frozen=True)
class PairScores:
    """A row for each pair. Unknown scores are left out of the moments, and stay in `tallied`'s bounds."""

    tallied: Tally

    @cached_property
    def pairs(self) -> list[Pair]:
        return [(key[0], Versioned(*key[1:3])) for key in self.tallied.keys]  # type: ignore[arg-type, misc]

    @cached_property
    def known(self) -> Floats:
        """The share of each pair's scores that is known."""
        share = 1 - self.tallied.mean("best") + self.tallied.mean("worst")
        return np.where((self.tallied.n > 0) & (share > 1e-9), share, 0.0)

    @property
    def mean(self) -> Floats:
        return np.clip(ratio(self.tallied.mean("worst"), self.known), 0, 1)

    @property
    def mean_square(self) -> Floats:
        return np.clip(ratio(self.tallied.mean("square"), self.known), 0, 1)

    @property
    def effective_n(self) -> Floats:
        sums = self.tallied.sums
        return self.known * ratio(sums["weight"] ** 2, sums["own_weight"])

    def at(self, pairs: Sequence[Pair], *more: object) -> "PairScores":
        return PairScores(self.tallied.at([(cell, *action, *more) for cell, action in pairs]))


def pair_scores(selection: Selection, split: Condition | None = None) -> PairScores:
    """With `split`, whether the records meet it is a last key."""
    units = evidence_units(selection, confounded_cells(selection), str(split) if split else None)
    with_moments = f"(SELECT *, worst * worst AS square, weight AS own_weight FROM {units})"
    keys = [*PAIR_KEYS, "period"] if split else PAIR_KEYS
    return PairScores(tally(selection.records, with_moments, keys, also=["square", "own_weight"]))
