"""Two sets of counts, compared row by row."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import product

import numpy as np

from gvss_cli.core.question import Method
from gvss_cli.core.results import Interval, Notes, Verdict
from gvss_cli.diagnostics.vocabulary import few_enough
from gvss_cli.evidence.conditions import Condition
from gvss_cli.evidence.injections.counts import Injections, Pairs
from gvss_cli.evidence.injections.rows import (
    OBSERVATION,
    TABLES,
    AboutRow,
    Row,
    Tally,
    categories_of,
    units,
    vector,
)
from gvss_cli.stats import categorical
from gvss_cli.stats.categorical import Contrast, PairedSamples, TwoSamples, total_variation

_GROWTH = 2 ** (np.arange(1, 25) / 2)


class Design(StrEnum):
    PAIRED = "paired"
    INDEPENDENT = "independent"
    # Some fixtures are shared, or may be, but too few to pair.
    OVERLAPPING = "overlapping"


class RowStatus(StrEnum):
    CHANGED = "changed"
    WORSE = "worse"
    UNDECIDED = "undecided"
    BETTER = "better"
    NO_WORSE = "no_worse"
    WITHIN_MARGIN = "within_margin"


@dataclass(frozen=True)
class Sides:
    """The evidence to compare. `pairs` is None where the two may share records or fixtures unseen."""

    baseline: Tally
    candidate: Tally
    pairs: Mapping[Row, Pairs] | None

    @classmethod
    def read(
        cls, injections: Injections, baseline: Condition, candidate: Condition, notes: Notes | None = None
    ) -> "Sides":
        """`notes` is told of the records that are left out."""
        old, new = injections.among(baseline), injections.among(candidate)
        if notes is not None:
            old.note_left_out(notes)
            new.note_left_out(notes)
        return cls(old.tally(), new.tally(), injections.pairs(baseline, candidate))

    def design(self, row: Row) -> Design:
        """Chosen from the sizes alone, before any outcome is looked at."""
        if self.pairs is not None and row not in self.pairs:
            return Design.INDEPENDENT
        shared = self.pairs[row].shared if self.pairs else 0
        old, new = units(self.baseline, row), units(self.candidate, row)
        # Unpaired baseline fixtures count as the worst case, which must cost less than sampling error does.
        return (
            Design.PAIRED if old - shared <= math.sqrt(old) and 2 * shared >= new > 0 else Design.OVERLAPPING
        )


@dataclass(frozen=True)
class RowChange(AboutRow):
    """Differences are candidate minus baseline, by category. `tv` is the total-variation distance."""

    baseline_n: float
    candidate_n: float
    status: RowStatus = RowStatus.UNDECIDED
    design: Design | None = None
    estimate: dict[str, float] | None = None
    interval: dict[str, Interval] = field(default_factory=dict)
    tv: float | None = None
    tv_lower: float = 0.0
    tv_bound: float = 1.0
    # The law is proven different, and by more than the margin in the estimate, be it for the better.
    changed: bool = False
    correct_report: str | None = None
    # For an undecided row: about how many samples each side needs in all, if the estimates stay as they are.
    samples_needed: int | None = None

    @property
    def largest_move(self) -> tuple[str, float]:
        moves = self.estimate or {"": 0.0}
        name = self.correct_report or max(moves, key=lambda name: (round(abs(moves[name]), 9), moves[name]))
        return name, moves[name]


@dataclass(frozen=True)
class RowTest:
    """`correct` maps a state to its right report, whose rate is then judged in place of the whole row."""

    alpha: float
    method: Method
    margin: float
    correct: Mapping[str, str] = field(default_factory=dict)

    def compare(self, sides: Sides, *, plan: bool = True) -> list[RowChange]:
        """Every row for which the baseline has evidence. All intervals and bounds hold together."""
        names = categories_of([sides.baseline, sides.candidate])
        few_enough("report", names[OBSERVATION])
        # Beyond two categories, the bound on the distance takes a share of its own.
        tests = sum(size + 1 if (size := len(names[row.table])) > 2 else 1 for row in sides.baseline)
        each = replace(self, alpha=self.alpha / max(tests, 1))
        found = {row: RowChange(*row, units(sides.baseline, row), 0) for row in sides.baseline}
        for table, design in product(TABLES, Design):
            rows = [
                r for r in found if r.table == table and r in sides.candidate and sides.design(r) is design
            ]
            if rows:
                contrast = _contrast(sides, rows, names[table], design)
                changes = each._judge_all(sides, rows, names[table], contrast)
                changes = each._with_needs(sides, changes, names[table], contrast) if plan else changes
                found |= dict(zip(rows, changes, strict=True))
        return [found[row] for row in sorted(found)]

    def _judge_all(
        self, sides: Sides, rows: list[Row], names: list[str], contrast: Contrast
    ) -> list[RowChange]:
        lows, highs = categorical.difference_interval(contrast, self.alpha, self.method)
        bounds = categorical.tv_upper(lows, highs)
        if len(names) > 2:
            bounds = np.minimum(bounds, categorical.distance_bound(contrast, self.alpha, self.method))
        changes = []
        for row, estimate, low, high, bound in zip(rows, contrast.estimate, lows, highs, bounds, strict=True):
            tv, lower = float(total_variation(estimate)), float(categorical.tv_lower(low, high))
            bound = max(float(bound), tv)
            changed = lower > 0 and tv > self.margin
            status = RowStatus.WITHIN_MARGIN if bound <= self.margin else RowStatus.UNDECIDED
            status = RowStatus.CHANGED if changed else status
            if right := self._right_report(sides, row):
                place = names.index(right)
                status = self._rate_status(estimate[place], low[place], high[place])
            change = RowChange(
                *row,
                baseline_n=units(sides.baseline, row),
                candidate_n=units(sides.candidate, row),
                status=status,
                design=sides.design(row),
                estimate=dict(zip(names, estimate.tolist(), strict=True)),
                interval={name: (float(low[i]), float(high[i])) for i, name in enumerate(names)},
                tv=tv,
                tv_lower=min(lower, tv),
                tv_bound=bound,
                changed=changed,
                correct_report=right,
            )
            changes.append(change)
        return changes

    def _with_needs(
        self, sides: Sides, changes: list[RowChange], names: list[str], contrast: Contrast
    ) -> list[RowChange]:
        """Grow each undecided row's samples until it would be decided."""
        # One look is quick to compute, and an anytime bound needs about twice its samples.
        quick, more = (
            (replace(self, method=Method.ONE_LOOK), 2) if self.method is Method.ANYTIME else (self, 1)
        )
        needs: dict[int, int] = {}
        for factor in _GROWTH:
            places = [p for p, c in enumerate(changes) if c.status is RowStatus.UNDECIDED and p not in needs]
            if not places:
                break
            grown = contrast.part(places, factor / more)
            trials = quick._judge_all(sides, [changes[place].row for place in places], names, grown)
            for place, trial in zip(places, trials, strict=True):
                if trial.status is not RowStatus.UNDECIDED:
                    needs[place] = math.ceil(factor * min(trial.baseline_n, trial.candidate_n))
        return [replace(change, samples_needed=needs.get(place)) for place, change in enumerate(changes)]

    def _right_report(self, sides: Sides, row: Row) -> str | None:
        """Only for an action that gives that report: any other would pass with a rate of 0 on both sides."""
        right = self.correct.get(row.state) if row.table == OBSERVATION else None
        given = right and any(right in counts for r, counts in sides.baseline.items() if r[:2] == row[:2])
        return right if given else None

    def _rate_status(self, estimate: float, low: float, high: float) -> RowStatus:
        if high < 0 and estimate < -self.margin:
            return RowStatus.WORSE
        if low > 0:
            return RowStatus.BETTER
        return RowStatus.NO_WORSE if low > -self.margin else RowStatus.UNDECIDED


def verdict_of(rows: Sequence[RowChange]) -> Verdict:
    statuses = {row.status for row in rows}
    if statuses & {RowStatus.CHANGED, RowStatus.WORSE}:
        return Verdict.FAIL
    return Verdict.INCONCLUSIVE if not rows or RowStatus.UNDECIDED in statuses else Verdict.PASS


def _contrast(sides: Sides, rows: list[Row], names: list[str], design: Design) -> Contrast:
    old, new = (
        np.array([vector(side[row], names) for row in rows]) for side in (sides.baseline, sides.candidate)
    )
    if design is not Design.PAIRED or not sides.pairs:
        return TwoSamples(old, new, independent=design is Design.INDEPENDENT)
    pairs = [sides.pairs[row] for row in rows]
    shared = np.array([float(pair.shared) for pair in pairs])
    return PairedSamples(
        gains=np.array([vector(pair.gains, names) for pair in pairs]),
        losses=np.array([vector(pair.losses, names) for pair in pairs]),
        shared=shared,
        missing=np.maximum(np.round(old.sum(axis=1)) - shared, 0),
    )
