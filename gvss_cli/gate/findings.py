"""What the scores say for or against a candidate, and what to do when they cannot say."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from gvss_cli.core.results import Cause, Finding, FindingKind, blocked
from gvss_cli.core.text import counted, listed
from gvss_cli.evidence.gate.doubts import Doubt
from gvss_cli.gate.results import EVERY_CELL, CellStatus, Comparison, Design
from gvss_cli.gate.statuses import PROVEN_SAFE, ErrorLevels, RowStatuses, bounds_of, status_tests
from gvss_cli.gate.weighing import Estimates, weigh

_MOST_DOUBLINGS = 14
_BISECTIONS = 8
_MOVES = np.array([[NormalDist().inv_cdf((step + 0.5) / 201)] for step in range(201)])

# Takes how many more units are needed, and words such as "200 more prompts"; gives the advice to get them.
TopUp = Callable[[int, str], str]


@dataclass(frozen=True)
class ScoreCheck:
    """`found` is the comparison so far: it has its numbers, and no findings yet."""

    found: Comparison
    estimates: Estimates
    levels: ErrorLevels
    rows: RowStatuses
    unknown_advice: str
    # Whether to work out how many more records an open question needs.
    plan: bool
    top_up: TopUp | None = None

    def findings(self) -> Iterator[Finding]:
        """The findings that stand against a pass."""
        found, statuses = self.found, self.rows.statuses
        if CellStatus.WORSE in statuses:
            is_worse = found.overall.status is CellStatus.WORSE
            where = self._places(
                is_worse, found.cells_that_are(CellStatus.WORSE), found.slices_that_are(CellStatus.WORSE)
            )
            yield Finding(FindingKind.FAIL, f"is worse than {found.rival} {where}")
            return
        unproven = [row for row in (0, *self.levels.critical) if statuses[row] not in PROVEN_SAFE]
        if empty := [c.task_cell for c in found.cells if c.critical and not (c.n_baseline and c.n_candidate)]:
            remedy = f"Run both versions in the critical cells that one of them lacks: {listed(empty)}."
            yield blocked(
                Cause.UNSEEN_CELLS, f"cannot be compared with {found.rival} in {listed(empty)}", remedy
            )
        elif obstacle := next(filter(None, map(self._obstacle, unproven)), None):
            reason = (
                f"may or may not be worse than {found.rival} by {found.margin_text}, since {obstacle.reason}"
            )
            yield blocked(obstacle.cause, reason, obstacle.remedy)
        elif unproven or CellStatus.SUSPECT in statuses:
            yield self._open(unproven)

    def passing(self) -> Finding:
        found = self.found
        reason = f"is no worse than {found.rival} overall, by the margin of {found.margin_text}"
        if loss := self._proven_loss():
            reason = f"{loss}, which is within your margin of {found.margin_text}"
        if found.slices:
            reason += ", and no slice is proven worse"
        if len(found.cells) > 1 and (undecided := found.cells_that_are(CellStatus.UNDECIDED)):
            reason += f"; undecided, and not promised: {listed(undecided)}"
        return Finding(FindingKind.PASS, reason)

    def _obstacle(self, row: int) -> Doubt | None:
        """The largest doubt, if the doubts outweigh chance and span the margin, so that more records would not help."""
        estimates, change = self.estimates, self.estimates.change[[row]]
        widths = [(doubt, below[row] + above[row]) for doubt, below, above in estimates.doubts]
        gaps = self._gaps(row)
        worst, best = (
            2 * side.mean[0] - 1 + change.shift[0] for side in (change.pairs.worst, change.pairs.best)
        )
        unseen = gaps[-1][1] / 2
        margin, width = estimates.margin[row], sum(width for _, width in [*widths, *gaps])
        may_lose = worst - change.below[0] - unseen <= -margin
        may_hold = best + change.above[0] + unseen > -margin
        is_unknown = np.isnan(estimates.estimate[row])
        if may_lose and (is_unknown or (may_hold and width > max(np.sqrt(change.squared_error[0]), 1e-9))):
            return max([*gaps, *widths], key=lambda item: item[1])[0]
        return None

    def _gaps(self, row: int) -> list[tuple[Doubt, float]]:
        """Doubts for the scores, prompts and cells that the row lacks, each with how much it widens the interval."""
        found, estimates, matching = self.found, self.estimates, self.estimates.matching
        lacking = counted(int(matching.n_baseline[row] - matching.n_candidate[row]), found.unit_noun)
        has_none = bool(np.isnan(estimates.at_best[row]))
        prompts = (
            f"it lacks {lacking} of the baseline's",
            f"Run {found.candidate} on the {lacking} that it lacks.",
        )
        if has_none:
            prompts = (
                "they share no prompt",
                "Run both on the same prompts, with the same prompt_id and cell.",
            )
        cells, unseen = ("they never ran at like times there", "Run both versions at once."), 1.0 * has_none
        balance = matching.balance
        if found.mix and balance and balance.gap and not (row or balance.will_even_out):
            cells = (
                f"{found.mix.unseen_share:.1%} of the traffic has not been compared",
                f"Send both versions traffic in {listed(found.mix.unseen_cells)}.",
            )
            unseen = found.mix.unseen_share
        is_paired = found.design is Design.PAIRED
        return [
            (
                Doubt(Cause.UNKNOWN_SCORES, "too many scores are unknown", self.unknown_advice),
                estimates.unknown[row],
            ),
            (Doubt(Cause.MISSING_PROMPTS, *prompts), 2 * max(estimates.absent[row], has_none) * is_paired),
            (Doubt(Cause.UNSEEN_CELLS, *cells), 2 * unseen * (not is_paired)),
        ]

    def _open(self, unproven: list[int]) -> Finding:
        found = self.found
        cells = found.cells_that_are(CellStatus.SUSPECT)
        slices = found.slices_that_are(CellStatus.SUSPECT)
        cause = Cause.SUSPECT if CellStatus.SUSPECT in self.rows.statuses else None
        cells += [
            cell
            for row, cell in enumerate(self.estimates.matching.cells, 1)
            if row in unproven and cell not in cells
        ]
        where = self._places(0 in unproven, cells, slices)
        reason = f"may or may not be worse than {found.rival} by {found.margin_text} {where}"
        if 0 in unproven and (loss := self._proven_loss()):
            reason = f"{loss}. That may be more than your margin of {found.margin_text}"
            if slices or (cells and len(found.cells) > 1):
                reason += f", as may the loss {self._places(False, cells, slices)}"
        if not (growth := self._growth_needed() if self.plan else None):
            return Finding(FindingKind.OPEN, reason, self._remedy(), cause)
        fewer = found.overall.n_candidate
        short = found.candidate
        more = found.overall.n_baseline
        other = found.baseline
        whose = "on both versions"
        if found.design is not Design.PAIRED:
            # More of the larger sample would not help.
            (fewer, short), (more, other) = sorted([(fewer, short), (more, other)], key=lambda size: size[0])
            whose = f"of {short}, and enough of {other} to match" if more < growth * fewer else f"of {short}"
        needed = _rounded_up((growth - 1) * fewer)
        units = counted(needed, f"more {found.unit_noun}")
        step = f"Add about {units} {whose}, for an even chance of a pass or a fail.{found.top_up_caution}"
        return Finding(
            FindingKind.OPEN, reason, self.top_up(needed, units) if self.top_up else step, cause, needed
        )

    def _remedy(self) -> str:
        """The advice for an open question when there is no forecast of the records needed."""
        found = self.found
        if found.mix and found.mix.unseen_cells:
            return f"Send both versions traffic in {listed(found.mix.unseen_cells)}."
        if found.design is Design.BEFORE_AFTER and self.estimates.matching.time_effects.error[0]:
            return "A whole day can be good or bad. Wait some more days, or run both versions at once."
        return (
            f"The change is too near the margin to say how many {found.unit_noun}s would decide it. Add many more."
            + found.top_up_caution
        )

    def _growth_needed(self) -> float | None:
        """How many times the present sets would give an even chance of a verdict; None if no amount would do.

        Only the rows that withhold a pass are followed: scaling up a small cell's noise would predict a failure.
        """
        estimates, matching = self.estimates, self.estimates.matching
        suspects = (row for row, status in enumerate(self.rows.statuses) if status is CellStatus.SUSPECT)
        rows = np.array(sorted({0, *self.levels.critical, *suspects}))
        evened, unmet = estimates, np.zeros(0)
        if matching.mix and matching.balance and matching.balance.will_even_out:
            even = replace(matching.balance, kept=np.ones(len(matching.cells)), gap=0.0)
            evened = weigh(replace(matching, balance=even), *estimates.weighed_with)
            unmet = np.array([matching.mix.shares[cell] for cell in matching.mix.unseen_cells])

        def is_enough(doublings: float) -> bool:
            # The plain mean of the sets applies only once the cells with no set hold no more traffic than the margin.
            still_unmet = unmet @ np.exp(-unmet * len(matching.overall.cell) * (2**doublings - 1))
            future = evened if still_unmet <= estimates.margin[0] else estimates
            return self._chance_of_a_verdict(future, rows, 2**doublings) >= 0.5

        low, high = 0.0, float(_MOST_DOUBLINGS)
        if not is_enough(high):
            return None
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            low, high = (low, middle) if is_enough(middle) else (middle, high)
        return float(2**high)

    def _chance_of_a_verdict(self, estimates: Estimates, rows: np.ndarray, growth: float) -> float:
        """The chance of a verdict with more sets.

        The estimates are allowed to move as records come. If they stood still, one near the margin would need an
        endless sample.
        """
        together, _, room = bounds_of(estimates, self.levels, rows, growth)
        moves = _MOVES * np.sqrt(estimates.change[rows].squared_error * (1 - 1 / growth))
        together, room = ((low + moves, high + moves) for low, high in (together, room))
        spare = (estimates.deciding + estimates.margin)[rows] + moves
        tests = status_tests(spare, together, room)
        clear = ~(tests[CellStatus.WORSE] | tests[CellStatus.SUSPECT])
        proven = clear & (tests[CellStatus.BETTER] | tests[CellStatus.NO_WORSE])
        passes = np.where(np.isin(rows, [0, *self.levels.critical]), proven, clear & (spare >= 0)).mean(
            axis=0
        )
        return float(passes.prod() + 1 - (1 - tests[CellStatus.WORSE].mean(axis=0)).prod())

    def _proven_loss(self) -> str | None:
        low, high = self.found.overall.deciding_interval
        return f"is worse than {self.found.rival} overall, by {-high:.2g} to {-low:.2g}" if high < 0 else None

    def _places(self, overall: bool, cells: list[str], slices: Sequence[str] = ()) -> str:
        if cells == [EVERY_CELL] and len(self.found.cells) == 1:
            overall, cells = True, []
        places = ["overall"] if overall else []
        if cells:
            places.append(f"in {listed(cells)}")
        if slices:
            quoted = listed((f"'{name}'" for name in slices), most=3)
            places.append(f"in the {'slices' if len(slices) > 1 else 'slice'} {quoted}")
        return ", and ".join(places)


def _rounded_up(count: float) -> int:
    """Rounds up to two significant digits, since it is a forecast."""
    step = 10 ** max(math.floor(math.log10(max(count, 1))) - 1, 0)
    return int(max(math.ceil(count / step), 1) * step)
