"""What the scores say for or against a candidate, and what to do when they cannot say."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from gvss_cli.core.results import Verdict
from gvss_cli.core.text import counted, listed
from gvss_cli.core.times import from_micros, iso
from gvss_cli.evidence.tally import UNKNOWN_TOLERANCE
from gvss_cli.gate.forecast import growth_needed
from gvss_cli.gate.results import EVERY_CELL, CellStatus, Finding, Measured
from gvss_cli.gate.statuses import PROVEN_SAFE, Judged, Standard
from gvss_cli.gate.weighing import Evidence


def late_drop(evidence: Evidence, standard: Standard) -> tuple[int, datetime] | None:
    """A row that must pass and looks fine on the whole, but is worse by the margin of late; and since when."""
    for row in (0, *standard.critical) if evidence.matching.is_dated else ():
        if evidence.deciding[row] > -evidence.margin[row]:
            stretches, starts = evidence.latest_stretches(row)
            proof = stretches.evidence_of_a_loss(standard.alpha)
            if proof.max(initial=0) >= np.log(2 / standard.alpha):
                return row, from_micros(round(starts[proof.argmax()] * 86_400) * 1_000_000)
    return None


@dataclass(frozen=True)
class Scores:
    measured: Measured
    evidence: Evidence
    standard: Standard
    judged: Judged
    drop: tuple[int, datetime] | None
    unknown_advice: str | None
    # Whether to work out how many more records an open question needs.
    plan: bool

    def findings(self) -> Iterator[Finding]:
        found = self.measured
        worse, worse_slices = found.cells_that_are(CellStatus.WORSE), found.slices_that_are(CellStatus.WORSE)
        if worse or worse_slices or found.overall.status is CellStatus.WORSE:
            is_uncut = worse == [EVERY_CELL] and len(found.cells) == 1
            is_overall = is_uncut or found.overall.status is CellStatus.WORSE
            places = _places(is_overall, [] if is_uncut else worse, worse_slices)
            yield Finding(Verdict.FAIL, f"is worse than {found.rival} {places}")
            return
        if self.drop:
            row, since = self.drop
            where = _places(not row, [self.evidence.matching.cells[row - 1]] if row else [])
            yield Finding(
                Verdict.INCONCLUSIVE,
                f"has been worse than {found.rival} by more than {found.margin_text} {where} since {iso(since)}, "
                "though not over the whole period",
                f"Find out what changed then. To judge that stretch alone, use --since {iso(since)}.",
            )
        open_cells = [
            cell.task_cell
            for cell in found.cells
            if cell.status is CellStatus.SUSPECT or (cell.critical and cell.status not in PROVEN_SAFE)
        ]
        open_slices = found.slices_that_are(CellStatus.SUSPECT)
        if (is_open := found.overall.status not in PROVEN_SAFE) or open_cells or open_slices:
            is_uncut = open_cells == [EVERY_CELL] and len(found.cells) == 1
            yield self._undecided(
                self._doubt(is_open or is_uncut, [] if is_uncut else open_cells, open_slices)
            )
        reason = f"is no worse than {found.rival} overall, by the margin of {found.margin_text}"
        if loss := self._proven_loss():
            reason = f"{loss}, which is within your margin of {found.margin_text}"
        reason += ", and no slice is proven worse" * bool(found.slices)
        if undecided := found.cells_that_are(CellStatus.UNDECIDED):
            reason += f"; undecided, and not promised: {listed(undecided)}"
        yield Finding(Verdict.PASS, reason)

    def _proven_loss(self) -> str | None:
        low, high = self.measured.overall.deciding_interval
        return (
            f"is worse than {self.measured.rival} overall, by {-high:.2g} to {-low:.2g}" if high < 0 else None
        )

    def _doubt(self, overall: bool, cells: list[str], slices: list[str]) -> str:
        found = self.measured
        if overall and (loss := self._proven_loss()):
            elsewhere = f", as may the loss {_places(False, cells, slices)}" * bool(cells or slices)
            return f"{loss}. That may be more than your margin of {found.margin_text}{elsewhere}"
        return f"may or may not be worse than {found.rival} by {found.margin_text} {_places(overall, cells, slices)}"

    def _undecided(self, reason: str) -> Finding:
        found = self.measured
        if (self.evidence.change.slack[[0, *self.standard.critical]] > 2 * UNKNOWN_TOLERANCE).any():
            return Finding(
                Verdict.INCONCLUSIVE,
                f"had other raters than {found.baseline}, so a kinder rater cannot be told from a better version",
                "Have each rater score both versions.",
            )
        can_grow = self.plan and not self._empty_critical_cells()
        growth = growth_needed(self.evidence, self.standard, self.judged) if can_grow else None
        if growth is None:
            return Finding(Verdict.INCONCLUSIVE, reason, self._remedy())
        needed, whose = self._shortfall(growth)
        more = counted(needed, f"more {found.unit_noun}")
        step = f"Add about {more} {whose}, for an even chance of a pass or a fail."
        return Finding(Verdict.INCONCLUSIVE, reason, step + found.top_up_caution, needed)

    def _shortfall(self, growth: float) -> tuple[int, str]:
        """How many more units, and of which version: more of the larger sample would not help."""
        found, overall = self.measured, self.measured.overall
        if found.paired:
            return _rounded_up((growth - 1) * overall.n_candidate), "on both versions"
        sizes = [(overall.n_candidate, found.candidate), (overall.n_baseline, found.baseline)]
        (fewer, short), (more, other) = sorted(sizes, key=lambda size: size[0])
        whose = f"of {short}" + f", and enough of {other} to match" * (more < growth * fewer)
        return _rounded_up((growth - 1) * fewer), whose

    def _empty_critical_cells(self) -> list[str]:
        return [
            c.task_cell for c in self.measured.cells if c.critical and not (c.n_baseline and c.n_candidate)
        ]

    def _remedy(self) -> str:
        """For a comparison that more of the same records would not decide."""
        found, overall, mix = self.measured, self.measured.overall, self.measured.mix
        if found.paired and not overall.n_candidate:
            return "The versions share no prompt. Run both on the same prompts, with the same prompt_id and cell."
        if empty := self._empty_critical_cells():
            return f"Run both versions in the critical cells that one of them lacks: {listed(empty)}."
        if found.paired and overall.n_candidate < overall.n_baseline:
            lacking = counted(overall.n_baseline - overall.n_candidate, found.unit_noun)
            return f"Run {found.candidate} on the {lacking} that it lacks."
        if mix and mix.unseen_cells:
            return (
                f"Send both versions traffic in {listed(mix.unseen_cells)}: {mix.unseen_share:.1%} of the mix "
                "has not been compared."
            )
        if self.unknown_advice:
            return f"Too many rewards are unknown. {self.unknown_advice}"
        if self.evidence.matching.day_errors[0]:
            return "Scores vary too much from day to day. Wait some more days, or run both versions at once."
        return (
            f"The change is too near the margin to say how many {found.unit_noun}s would decide it. Add many more."
            + found.top_up_caution
        )


def _places(overall: bool, cells: list[str], slices: Sequence[str] = ()) -> str:
    quoted = listed((f"'{name}'" for name in slices), most=3)
    in_slices = f"in the slice{'s' * (len(slices) > 1)} {quoted}"
    return ", and ".join(
        ["overall"] * overall + [f"in {listed(cells)}"] * bool(cells) + [in_slices] * bool(slices)
    )


def _rounded_up(count: float) -> int:
    """To two digits, since it is a forecast."""
    step = 10 ** max(math.floor(math.log10(max(count, 1))) - 1, 0)
    return int(max(math.ceil(count / step), 1) * step)
