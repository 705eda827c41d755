"""The prompts that the gate needs to pass an equal version, by simulating its own interval."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, sqrt

import numpy as np

from gvss_cli.core.errors import NoEvidenceError
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Method
from gvss_cli.evidence.pilot_scores import own_prompts, shared_prompts
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.stats.bounds import FEWEST_UNITS
from gvss_cli.stats.differences import pair_lower_bound
from gvss_cli.stats.histogram import PAIR_EDGES, Floats, Histogram

_RUNS = 1000
_MOST_DOUBLINGS = 27
_BISECTIONS = 11


@dataclass(frozen=True)
class Pilot:
    """How much two equal versions would differ on a prompt, from the suite records in hand.

    `law` is that of (difference + 1) / 2 on PAIR_EDGES. It is symmetric, as between equal versions.
    """

    law: Floats
    versions: list[str]
    prompts: int
    paired: bool
    # The baseline's mean score, for a margin that is a share of it.
    mean: float = 1.0
    # With --unit, the field whose values are counted in place of prompts.
    unit: str | None = None


def default_pilot(selection: Selection, versions: Versions) -> list[Versioned]:
    """The last two versions of the provider whose suite is newest, else the two newest runs."""
    by_age = sorted(
        selection.actions, key=lambda action: selection.order.span(selection.strata_of(action))[1]
    )
    for action in reversed(by_age):
        if len(own := [v for v in versions.of(action.name) if v in selection.actions]) > 1:
            return own[-2:]
    return by_age[-2:]


def pilot_of(selection: Selection, actions: Sequence[Versioned]) -> Pilot:
    """A pilot from the prompts that two versions share.

    If they share none, two runs are taken to be independent, which is the cautious choice.
    """
    unit = selection.unit.name if selection.unit else None
    shared = shared_prompts(selection, actions[0], actions[-1]) if len(actions) > 1 else None
    if shared and shared.keys:
        mass, mean = shared.weighted.worst.mass[0], float(shared.mean("baseline")[0])
        law = (mass + mass[::-1]) / 2 / mass.sum()
        return Pilot(law, list(map(str, actions)), round(mass.sum()), True, mean, unit)
    alone = own_prompts(selection, actions[-1])
    by_cell = [
        np.convolve(mass, mass[::-1]) / mass.sum() for mass in alone.weighted.worst.mass if mass.sum() > 1
    ]
    if not by_cell:
        raise NoEvidenceError(
            "no_pilot", f"{actions[-1]} has too few scored suite prompts. Ingest a pilot, or give --spread."
        )
    mass = np.sum(by_cell, axis=0)
    return Pilot(
        mass / mass.sum(),
        [str(actions[-1])],
        round(mass.sum()),
        False,
        float(alone.total().mean("worst")[0]),
        unit,
    )


def declared_pilot(spread: float) -> Pilot:
    """The hardest case with this standard deviation: each prompt's difference is -1, 0 or 1."""
    law = np.zeros(len(PAIR_EDGES))
    law[[0, len(law) // 2, -1]] = spread**2 / 2, 1 - spread**2, spread**2 / 2
    return Pilot(law, [], 0, True)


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
    """`margin` is on the win rate. A vote is a difference of -1, 0 or 1, so the margin on those is twice as large."""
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
