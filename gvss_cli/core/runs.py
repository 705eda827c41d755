"""What a run of prompts reports, and what a user's function raises to refuse one."""

from dataclasses import dataclass
from typing import Literal

Stop = Literal["fail", "verdict", "never"]
# The part of the error level for a fail that the looks before the end of a run share. The last look has the rest.
EARLY_SHARE = 0.2


class Refused(Exception):
    """Raised by a model's function when the model will not draw a prompt. That counts against the model."""


@dataclass(frozen=True)
class RunSummary:
    """Counts are of this one command, and money is in dollars."""

    generated: int
    reused: int
    # Pictures for which the judge was called.
    judged: int
    spent: float
    # For calls that went wrong, which a vendor may or may not charge. It counts against the budget.
    maybe_spent: float
    stopped_early: bool
    out_of_budget: bool
    # The prompts that every model has run, and those that were planned.
    prompts: int
    planned: int
    # What the rest of the plan would take. Where calls are priced by the token, the cost is an estimate.
    images_left: int
    judge_calls_left: int
    cost_left: float
    # Models that were proven to be beaten by one that costs no more, each with the prompts that it had run by then.
    dropped: dict[str, int]
    judge: str | None
    # The ingests that this command made, which `retract` can undo.
    commits: list[int]
