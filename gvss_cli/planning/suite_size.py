"""The prompts that the gate needs to pass an equal version, by simulating its own interval."""

from dataclasses import dataclass, replace
from math import ceil, sqrt

import numpy as np

from gvss_cli.core.question import Method
from gvss_cli.planning.pilot import Pilot, declared_pilot
from gvss_cli.stats.differences import pair_lower_bound
from gvss_cli.stats.histogram import PAIR_EDGES, Histogram
from gvss_cli.stats.normal import FEWEST_UNITS

_RUNS = 1000
_MOST_DOUBLINGS = 27
_BISECTIONS = 11


@dataclass(frozen=True)
class SuiteQuestion:
    """`margin` is on the 0 to 1 scale of scores; `critical` counts the cells that must pass by themselves."""

    margin: float
    power: float
    critical: int
    alpha: float
    method: Method


@dataclass(frozen=True)
class SuitePlan:
    prompts: int | None
    prompts_per_critical_cell: int | None
    # The standard deviation of one prompt's difference between equal versions.
    spread: float
    pilot_versions: list[str]
    pilot_prompts: int
    paired: bool
    reason: str | None = None
    # Side-by-side votes, each on a prompt of its own, at the same margin on the win rate.
    votes: int | None = None


def plan_suite_size(pilot: Pilot, question: SuiteQuestion, scale: float) -> SuitePlan:
    """Each critical cell is a test of its own, and all must pass. Two or more imply the overall."""
    each = _prompts_needed(pilot, question, question.power ** (1 / max(question.critical, 1)))
    spread = scale * float(np.sqrt(pilot.law @ (2 * PAIR_EDGES - 1) ** 2))
    return SuitePlan(
        each and each * max(question.critical, 1),
        each if question.critical else None,
        spread,
        pilot.versions,
        pilot.prompts,
        pilot.paired,
        None if each else "no suite of a practical size can prove so small a margin",
    )


def plan_votes(ties: float, question: SuiteQuestion) -> SuitePlan:
    """`margin` is on the win rate. A vote that is no tie is a whole flip, and moves that rate by half as much."""
    plan = plan_suite_size(declared_pilot(sqrt(1 - ties)), replace(question, margin=2 * question.margin), 0.5)
    return replace(plan, votes=plan.prompts)


def _prompts_needed(pilot: Pilot, question: SuiteQuestion, power: float) -> int | None:
    def is_enough(prompts: int) -> bool:
        suites = np.random.default_rng(prompts).multinomial(prompts, pilot.law, _RUNS).astype(float)
        # As in the gate, an exact bound spends all of alpha on a pass.
        error = question.alpha / 2 if question.method.is_normal else question.alpha
        low = 2 * pair_lower_bound(Histogram(suites, PAIR_EDGES), error, question.method) - 1
        return bool((low > -question.margin).mean() >= power)

    low, high = float(np.log2(FEWEST_UNITS - 1)) * question.method.is_normal, float(_MOST_DOUBLINGS)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (low, middle) if is_enough(ceil(2**middle)) else (middle, high)
    return ceil(2**high) if high < _MOST_DOUBLINGS else None
