"""Conditional success rates, their worth (GVSS-10 T5), and the best chain of providers that they support."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from math import prod
from typing import NamedTuple

import numpy as np

from gvss_cli.core.errors import NoEvidenceError
from gvss_cli.core.question import Confidence, Method, Missing
from gvss_cli.core.results import Interval, Json, Notes
from gvss_cli.evidence.jobs import Step, Success, Trials, job_records, retry_trials, suite_trials
from gvss_cli.evidence.selection.survey import Survey
from gvss_cli.evidence.tally import UNKNOWN_TOLERANCE, optional
from gvss_cli.stats.bounds import lower_bound, mean_interval
from gvss_cli.stats.histogram import Floats, Histogram, Sample, ratio

LONGEST_CHAIN = 3
_NO_RETRIES = (
    "No provider was tried after another had failed. Log `lineage_id` and `attempt` on retries, or run one "
    "suite, with `prompt_id`, on two providers."
)


class Worth(StrEnum):
    WORTHWHILE = "worthwhile"
    NOT_WORTHWHILE = "not_worthwhile"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Stakes:
    """`loss` is what a job that ends in failure costs; `cost` is an attempt's, in place of the logged ones."""

    loss: float | None = None
    cost: float | None = None
    threshold: float | None = None


@dataclass(frozen=True)
class FallbackPair:
    task_cell: str | None
    primary: str
    fallback: str
    n: int
    conditional: float | None
    interval: Interval
    marginal: float | None
    cost: float | None
    # The success rate above which the attempt pays for itself.
    break_even: float | None
    verdict: Worth | None
    reason: str | None


@dataclass(frozen=True)
class Attempt:
    attempt: int
    n: int
    successes: int
    rate: float | None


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


@dataclass(frozen=True)
class Fallbacks:
    source: str
    pairs: list[FallbackPair]
    cells: list[FallbackPair]
    attempts: list[Attempt]
    chains: list[Chain]
    parameters: Json = field(repr=False)


def fallbacks(survey: Survey, stakes: Stakes, confidence: Confidence, notes: Notes) -> Fallbacks:
    """The pairs' intervals hold all at once; so do the cells'; and likewise the chains' bounds."""
    jobs = job_records(survey, "later_attempt", notes)
    success = Success.of(jobs, stakes.threshold)
    is_retried = any(
        s.left_out == "later_attempt" and (s.traffic == "suite") == jobs.is_suite for s in survey.strata
    )
    from_suite = jobs.is_suite and not is_retried
    trials = suite_trials(jobs, success) if from_suite else retry_trials(jobs, success, notes)
    if not trials or not any(len(step.chain) == 2 for step in trials.steps()):
        raise NoEvidenceError("no_fallbacks", _NO_RETRIES, excluded=notes.excluded)
    method = confidence.method_for(fixed_size=jobs.is_suite)
    at_random = survey.scoring.missing is Missing.RANDOM
    if at_random:
        notes.warn(
            "missing_at_random", "This assumes that the scored calls are a random share of those that worked."
        )

    steps, scored = _steps(trials, at_random=at_random, of_chains=False)
    linked, linked_scored = _steps(trials, at_random=at_random, of_chains=True)

    def rates(wanted: Iterable[Step]) -> dict[Step, Rate]:
        return _rates({step: steps[step] for step in wanted}, scored, stakes, confidence.alpha, method)

    def chains(whole: bool) -> list[Chain]:
        own = {
            s: sums
            for s, sums in linked.items()
            if len(s.chain) <= LONGEST_CHAIN and (s.task_cell is None) == whole
        }
        links = _rates(own, linked_scored, stakes, confidence.alpha, method)
        if from_suite and not at_random:
            return _best_chains(
                links, _proven_on_prompts(links, linked, confidence.alpha, method), stakes.loss
            )
        return _best_chains(links, _proven_by_links(links), stakes.loss)

    # Live traffic gives each version its own mix of cells, so only a suite has a chain for all cells.
    has_cells = len({step.task_cell for step in steps}) > 2
    scopes = ([True, False] if from_suite else [False]) if has_cells else [True]
    firsts = rates(step for step in steps if len(step.chain) == 1)
    overall, by_cell = (
        [_pair(step, rate, firsts, stakes.loss) for step, rate in rates(wanted).items()]
        for wanted in (
            [s for s in steps if len(s.chain) == 2 and (s.task_cell is None) == whole]
            for whole in (True, False)
        )
    )
    parameters = (
        jobs.parameters()
        | vars(stakes)
        | {"success": success.description, "alpha": confidence.alpha, "method": method}
    )
    return Fallbacks(
        "suite" if from_suite else "retries",
        overall,
        by_cell,
        [] if from_suite else _attempts(steps),
        [chain for whole in scopes for chain in chains(whole)],
        parameters,
    )


def _steps(
    trials: Trials, *, at_random: bool, of_chains: bool
) -> tuple[dict[Step, Floats], dict[Step, float]]:
    """Each step's sums, and the least share of its attempts that were scored.

    A unit counts once in a step over all cells, and once in each cell's own step.
    """
    steps: dict[Step, Floats] = {}
    scored: dict[Step, float] = {}
    for within_cells in (False, True):
        found = trials.steps(within_cells=within_cells, of_chains=of_chains)
        found, shares = _as_if_scored(found) if at_random else (found, {})
        for step in found:
            if (step.task_cell is not None) == within_cells:
                steps[step], scored[step] = found[step], shares.get(step, 1)
    return steps, scored


def _as_if_scored(steps: Mapping[Step, Floats]) -> tuple[dict[Step, Floats], dict[Step, float]]:
    """In each cell, the scored attempts stand for the others that needed a score. Also gives the least share scored."""
    filled, scored = {step: np.zeros(6) for step in steps}, dict.fromkeys(steps, 1.0)
    for step, (n, successes, unknown, failed, *costs) in steps.items():
        if step.task_cell is not None:
            share = 1 - float(ratio(unknown, n - failed))
            if share > 1e-9:
                successes, unknown = successes / share, 0
            for place in (step, Step(None, step.chain)):
                filled[place] += [n, successes, unknown, failed, *costs]
                scored[place] = min(scored[place], share if share > 1e-9 else 1)
    return filled, scored


def _rates(
    steps: Mapping[Step, Floats], scored: Mapping[Step, float], stakes: Stakes, alpha: float, method: Method
) -> dict[Step, Rate]:
    if not steps:
        return {}
    n, successes, unknown, _, priced, cost = np.array(list(steps.values())).T
    # Thinned to the least share scored, so that no score counts more than once.
    trials, successes, unknown = np.array([n, successes, unknown]) * [scored[step] for step in steps]
    sample = Sample(Histogram.binary(successes, trials), Histogram.binary(successes + unknown, trials))
    low, high = mean_interval(sample, alpha / len(steps), method)
    estimate = np.where(
        unknown <= UNKNOWN_TOLERANCE * trials, ratio(successes, trials - unknown, np.nan), np.nan
    )
    costs = ratio(cost, priced, np.nan) if stakes.cost is None else np.full(len(n), stakes.cost)
    return {
        step: Rate(
            round(n[row]), optional(estimate[row]), (float(low[row]), float(high[row])), optional(costs[row])
        )
        for row, step in enumerate(steps)
    }


def _pair(step: Step, rate: Rate, firsts: Mapping[Step, Rate], loss: float | None) -> FallbackPair:
    primary, fallback = step.chain
    alone = firsts.get(Step(step.task_cell, (fallback,)))
    reasons = []
    if rate.estimate is None:
        reasons.append("too many of its outcomes are unknown, without --missing random")
    if alone is None:
        reasons.append("it was never tried first")
    break_even = verdict = None
    if loss is None:
        reasons.append("a verdict needs --loss")
    elif rate.cost is None:
        verdict, reasons = Worth.INCONCLUSIVE, [*reasons, "no cost is logged, and --cost is not given"]
    else:
        break_even, (low, high) = rate.cost / loss, rate.interval
        if low > break_even:
            verdict = Worth.WORTHWHILE
        else:
            verdict = Worth.NOT_WORTHWHILE if high <= break_even else Worth.INCONCLUSIVE
    marginal = alone.estimate if alone else None
    reason = "; ".join(reasons) or None
    return FallbackPair(
        step.task_cell, primary, fallback, *rate[:3], marginal, rate.cost, break_even, verdict, reason
    )


def _attempts(steps: Mapping[Step, Floats]) -> list[Attempt]:
    totals: dict[int, Floats] = {}
    for step, sums in steps.items():
        if step.task_cell is None:
            totals[len(step.chain)] = totals.get(len(step.chain), 0) + sums
    return [
        Attempt(
            number,
            round(n),
            round(successes),
            successes / (n - unknown) if unknown <= UNKNOWN_TOLERANCE * n else None,
        )
        for number, (n, successes, unknown, *_) in sorted(totals.items())
    ]


def _starts(step: Step) -> list[Step]:
    return [Step(step.task_cell, step.chain[:length]) for length in range(1, len(step.chain) + 1)]


def _proven_by_links(rates: Mapping[Step, Rate]) -> dict[Step, float]:
    """A lower bound on each chain's chance of success, with every link at its own lower bound."""
    return {
        step: 1 - prod(1 - rates[start].interval[0] for start in _starts(step))
        for step in rates
        if all(start in rates for start in _starts(step))
    }


def _proven_on_prompts(
    rates: Mapping[Step, Rate], steps: Mapping[Step, Floats], alpha: float, method: Method
) -> dict[Step, float]:
    """A suite shows each whole chain on each prompt, which is tighter. A prompt that was not run is a failure."""
    whole = list(_proven_by_links(rates))
    successes = [sum(steps[start][1] for start in _starts(step)) for step in whole]
    prompts = [steps[_starts(step)[0]][0] for step in whole]
    lows = lower_bound(Histogram.binary(successes, prompts), alpha / len(whole), method)
    return dict(zip(whole, lows.tolist(), strict=True))


def _best_chains(rates: Mapping[Step, Rate], proven: Mapping[Step, float], loss: float | None) -> list[Chain]:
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
