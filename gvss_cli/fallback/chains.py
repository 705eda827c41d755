"""The best chain of providers that the evidence supports."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from gvss_cli.core.question import Method
from gvss_cli.core.results import Interval
from gvss_cli.evidence.job_attempts import Step
from gvss_cli.evidence.tally import optional
from gvss_cli.stats.bounds import lower_bound
from gvss_cli.stats.histogram import Floats, Histogram


@dataclass(frozen=True)
class Chain:
    task_cell: str | None
    providers: list[str]
    success: float | None
    success_at_least: float
    expected_cost: float | None


class Rate(NamedTuple):
    n: int
    estimate: float | None
    interval: Interval
    cost: float | None


def _starts(step: Step) -> list[Step]:
    return [Step(step.task_cell, step.chain[:length]) for length in range(1, len(step.chain) + 1)]


def proven_by_links(rates: Mapping[Step, Rate]) -> dict[Step, float]:
    """A lower bound on each chain's chance of success, with every link at its own lower bound."""
    return {
        step: 1 - prod(1 - rates[start].interval[0] for start in _starts(step))
        for step in rates
        if all(start in rates for start in _starts(step))
    }


def proven_on_prompts(
    rates: Mapping[Step, Rate], steps: Mapping[Step, Floats], alpha: float, method: Method
) -> dict[Step, float]:
    """A suite shows each whole chain on each prompt, which is tighter. A prompt that was not run is a failure."""
    whole = list(proven_by_links(rates))
    successes = [sum(steps[start][1] for start in _starts(step)) for step in whole]
    prompts = [steps[_starts(step)[0]][0] for step in whole]
    lows = lower_bound(Histogram.binary(successes, prompts), alpha / len(whole), method)
    return dict(zip(whole, lows.tolist(), strict=True))


def best_chains(rates: Mapping[Step, Rate], proven: Mapping[Step, float], loss: float | None) -> list[Chain]:
    """By the proven chance of success or, with a loss and costs, by the proven worth of that less its cost."""
    unpriced = {step.task_cell for step, rate in rates.items() if rate.cost is None}
    best: dict[str | None, tuple[float, Chain]] = {}
    for step in sorted(proven, key=lambda step: len(step.chain)):
        cell, starts = step.task_cell, _starts(step)
        estimates, costs = np.array([(rates[s].estimate, rates[s].cost) for s in starts], dtype=float).T
        reached = np.append(1, np.cumprod(1 - estimates))
        most_cost = float(costs @ [1, *(1 - proven[start] for start in starts[:-1])])
        worth = proven[step] - (most_cost / loss if loss and cell not in unpriced else 0)
        if worth > best.get(cell, (0.0,))[0] + 1e-9:
            success, cost = optional(1 - reached[-1]), optional(reached[:-1] @ costs)
            best[cell] = worth, Chain(cell, list(step.chain), success, proven[step], cost)
    return [best[cell][1] for cell in sorted(best, key=lambda cell: cell or "")]
