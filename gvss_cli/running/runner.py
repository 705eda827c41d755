"""Carries out a suite: makes what is missing, asks the gate as the evidence grows, and stops when it has decided."""

from collections.abc import Callable
from dataclasses import dataclass, field

from gvss_cli.core.locations import Location
from gvss_cli.core.results import Interval
from gvss_cli.core.runs import RunSummary
from gvss_cli.running.budget import Budget
from gvss_cli.running.looks import Looks
from gvss_cli.running.suite import Slot, Suite, commit_receipts
from gvss_cli.running.workers import Workers, working_on

_FIRST_ROUTINE_LOOK = 32
# After a look that decided nothing, this many times the prompts are run before the quick bounds prompt another.
_PATIENCE = 1.2


@dataclass
class Runner:
    store: Location
    suite: Suite
    budget: Budget
    looks: Looks
    # Asks the gate about the records in the store. None where the run is not to stop early.
    is_decided: Callable[[], bool] | None = None
    # Whether the gate judges what the quick bounds do not follow, such as slices. It is then asked at each doubling.
    has_more_rules: bool = False
    commits: list[int] = field(default_factory=list)
    stopped_early: bool = False
    _last_look: int = 0

    def run(self, concurrency: int, report: Callable[[int, int, float, Interval | None], None]) -> None:
        """`report` is given the images that are done and wanted, the money spent, and the interval so far."""
        total = len(self.suite.rounds) * len(self.suite.rounds[0])
        wanted = [slot for slot in self.suite.slots if not slot.made or slot.open_questions]
        try:
            with working_on(wanted, self._fill, self.budget, concurrency) as workers:
                # A run that had stopped is looked at again before any call is made.
                self.stopped_early = self._is_proven(workers, is_resumed=True)
                while not self.stopped_early and workers.step():
                    self.stopped_early = self._is_proven(workers)
                    report(total - workers.left, total, self.budget.spent, self.looks.interval)
        finally:
            self._commit()

    def summary(self) -> RunSummary:
        slots, judge, dropped = list(self.suite.slots), self.suite.judge, self.looks.dropped
        left = [slot for slot in slots if not slot.is_tried and slot.painter not in dropped]
        prices = [slot.painter.price for slot in left if not slot.made]
        calls = sum(len({question.text for question in slot.open_questions}) for slot in left)
        reached = self.suite.rounds[: self._advance()] if self.stopped_early else self.suite.rounds
        return RunSummary(
            generated=sum(slot.was_generated for slot in slots),
            reused=sum(bool(slot.made) and not slot.was_generated for own in reached for slot in own),
            judged=sum(slot.was_judged for slot in slots),
            spent=self.budget.spent,
            maybe_spent=self.budget.in_doubt,
            stopped_early=self.stopped_early
            or any(not slot.made for slot in slots if slot.painter in dropped),
            out_of_budget=self.budget.is_used_up and not self.stopped_early,
            prompts=self._advance(),
            planned=len(self.suite.rounds),
            images_left=len(prices),
            judge_calls_left=calls,
            cost_left=sum(min(price) for price in prices if price)
            + (calls * judge.price.usual if judge else 0.0),
            dropped={str(painter.name): prompts for painter, prompts in dropped.items()},
            judge=str(judge.name) if judge else None,
            commits=self.commits,
        )

    def _is_proven(self, workers: Workers[Slot], *, is_resumed: bool = False) -> bool:
        prompts, last = self._advance(), self._last_look
        is_promising = self.looks.is_promising and prompts >= _PATIENCE * last
        is_due = is_resumed or (self.has_more_rules and prompts >= max(2 * last, _FIRST_ROUTINE_LOOK))
        if not (self.is_decided and 0 < prompts < len(self.suite.rounds) and (is_promising or is_due)):
            return False
        self._last_look = prompts
        if not (is_promising or self._look()):
            return False
        # Calls in flight add prompts, and the verdict must stand with them.
        workers.pause(self._has_begun)
        return self._advance() < len(self.suite.rounds) and self._look()

    def _fill(self, slot: Slot) -> None:
        if slot.painter not in self.looks.dropped:
            slot.fill(self.store, self.suite.judge, self.budget)

    def _has_begun(self, slot: Slot) -> bool:
        """Whether a picture of its prompt was just made. If that were left unpaired, a later run could pair it."""
        rounds = self.suite.rounds[self.looks.prompts :]
        return any(other.was_generated for own in rounds if own[0].prompt is slot.prompt for other in own)

    def _advance(self) -> int:
        """How many prompts are done with no gap. Quick calls may be the bad ones, so later prompts wait their turn."""
        looks, rounds = self.looks, self.suite.rounds
        while looks.prompts < len(rounds):
            if not all(slot.is_tried or slot.painter in looks.dropped for slot in rounds[looks.prompts]):
                break
            looks.add(rounds[looks.prompts])
        return looks.prompts

    def _look(self) -> bool:
        self._commit()
        return bool(self.is_decided and self.is_decided())

    def _commit(self) -> None:
        if commit := commit_receipts(self.store):
            self.commits.append(commit)
