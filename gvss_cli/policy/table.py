"""A policy's table of probabilities, from the selected records. Scores are on the 0 to 1 scale."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc

from gvss_cli.capability.limits import Eligibility
from gvss_cli.capability.priors import Priors
from gvss_cli.capability.reweighted_means import reweighted_samples
from gvss_cli.core.errors import NoEvidenceError, UsageError
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Confidence
from gvss_cli.core.results import Interval, Notes
from gvss_cli.core.table_files import ANY_CELL
from gvss_cli.core.text import listed
from gvss_cli.evidence.coverage import Support, cell_coverage
from gvss_cli.evidence.pair_scores import PairScores, pair_scores
from gvss_cli.evidence.propensities.draws import refutation
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.unit_shares import split_among_versions
from gvss_cli.models.policy_table import Strategy
from gvss_cli.stats.bounds import mean_interval
from gvss_cli.stats.histogram import Floats, ratio
from gvss_cli.stats.propensities import FIX, REFUTED

# A prior weighs as much as this many records, each at an end of the range.
PRIOR_RECORDS = 2
# The share of a cell's traffic that is spread evenly, as seen by a candidate that must be explored.
EXPLORED_SHARE = 0.5
DECIMALS = 6
_NEVER_CERTAIN = 0.01
_STANDARD_STEPS = np.linspace(-6, 6, 49)
_COARSE_GRID = np.linspace(0, 1, 65)
_MOST_UNKNOWN = 0.2


@dataclass(frozen=True)
class Beliefs:
    """By candidate: effective records, the mean of their scores and of the squares, and a prior mean or NaN."""

    n: Floats
    mean: Floats
    mean_square: Floats
    prior: Floats

    def posterior(self) -> tuple[Floats, Floats]:
        """The mean and variance of the true mean. With binary scores, those of the usual Beta posterior."""
        prior = PRIOR_RECORDS * np.clip(
            np.nan_to_num(self.prior, nan=0.5), _NEVER_CERTAIN, 1 - _NEVER_CERTAIN
        )
        total = self.n + PRIOR_RECORDS
        mean, square = ((self.n * moment + prior) / total for moment in (self.mean, self.mean_square))
        return mean, np.maximum(square - mean**2, 1e-12) / (total + 1)


def preferences(strategy: Strategy, beliefs: Beliefs) -> Floats:
    mean, variance = beliefs.posterior()
    if strategy is Strategy.THOMPSON:
        return chance_of_being_best(mean, variance)
    if strategy is Strategy.UCB:
        bonus = np.sqrt(2 * np.log(beliefs.n.sum() + 2) * variance)
        return _shared_by_best(np.where(beliefs.n > 0, mean + bonus, np.inf))
    return _shared_by_best(np.where(beliefs.n > 0, beliefs.mean, np.nan_to_num(beliefs.prior, nan=-1)))


def chance_of_being_best(mean: Floats, variance: Floats) -> Floats:
    """For independent Beta laws with these moments, by quadrature on a grid that is fine near each."""
    size = mean * (1 - mean) / variance - 1
    near = mean[:, None] + np.sqrt(variance)[:, None] * _STANDARD_STEPS
    grid = np.unique(np.clip(np.append(near, _COARSE_GRID), 0, 1))
    below = betainc((mean * size)[:, None], ((1 - mean) * size)[:, None], grid)
    middle = np.maximum((below[:, 1:] + below[:, :-1]) / 2, 1e-300)
    others_below = np.exp(np.log(middle).sum(axis=0) - np.log(middle))
    chances = np.maximum((np.diff(below) * others_below).sum(axis=1), 0)
    return np.asarray(chances / chances.sum())


def with_floors(preferred: Floats, floor: float, explored: NDArray[np.bool_]) -> Floats:
    """Each candidate has its floor, and the rest follows the preferences. The result sums to 1 as written."""
    floors = np.maximum(floor, explored * EXPLORED_SHARE / len(preferred))
    mixed = floors + (1 - floors.sum()) * preferred
    written = np.round(mixed, DECIMALS)
    largest = np.argmax(written)
    written[largest] = round(1 - written.sum() + written[largest], DECIMALS)
    return np.asarray(written)


def _shared_by_best(values: Floats) -> Floats:
    best = values.round(10) == values.round(10).max()
    return np.asarray(best / best.sum())


@dataclass(frozen=True)
class Recipe:
    strategy: Strategy
    floor: float
    min_samples: int
    actions: Sequence[Versioned]
    priors: Priors = field(default_factory=Priors)


@dataclass(frozen=True)
class PolicyCell:
    task_cell: str
    provider: str
    provider_version: str | None
    probability: float
    n: int
    estimate: float | None
    interval: Interval
    # Why it has more than the floor whatever its scores: "few_samples" or "drift".
    explored_for: str | None
    breach: str | None


@dataclass(frozen=True)
class Table:
    """`default` is for cells that the records do not have."""

    probabilities: dict[str, dict[str, float]]
    default: dict[str, float]
    cells: list[PolicyCell]


def policy_table(
    selection: Selection,
    recipe: Recipe,
    allowed: Eligibility,
    drifted: Collection[str],
    confidence: Confidence,
    notes: Notes,
) -> Table:
    found, reward = pair_scores(split_among_versions(selection)), selection.reward
    _require_known_scores(selection, found, notes)
    if refuted := refutation(selection, confidence.alpha):
        raise NoEvidenceError(
            "inconsistent_propensities",
            f"No policy is fitted, because {REFUTED}: {refuted}. {FIX} Then keep to the sound records with --since.",
        )
    _warn_of_unfair_samples(selection, recipe.actions, confidence.alpha, notes)
    names = sorted({cell for cell, _ in found.pairs})
    recipe.priors.check_cells(names, notes)
    scores = found.at([(cell, action) for cell in names for action in recipe.actions])
    method = confidence.method_for(fixed_size=selection.is_suite)
    bounds = mean_interval(scores.tallied.sample, confidence.alpha / len(scores.pairs), method)
    by_pair = scores.effective_n, scores.mean, scores.mean_square, scores.tallied.n * scores.known
    n, mean, square, held, low, high = (values.reshape(len(names), -1) for values in (*by_pair, *bounds))

    def priors(cell: str) -> Floats:
        means = np.array([recipe.priors.mean(cell, action) for action in recipe.actions], dtype=float)
        return np.asarray((means - reward.offset) / reward.scale)

    probabilities, cells = {}, []
    for row, cell in enumerate(names):
        breaches = [allowed.breach(cell, action) for action in recipe.actions]
        has_drifted = cell in drifted and recipe.strategy is not Strategy.GREEDY
        explored = (held[row].round() < recipe.min_samples) | has_drifted
        beliefs = Beliefs(n[row], mean[row], square[row], priors(cell))
        probabilities[cell] = _chances(recipe, cell, beliefs, breaches, explored.tolist())
        cells += [
            PolicyCell(
                cell,
                *action,
                probability=probabilities[cell].get(str(action), 0.0),
                n=round(held[row, column]),
                estimate=reward.value(mean[row, column]) if n[row, column] else None,
                interval=(reward.value(low[row, column]), reward.value(high[row, column])),
                explored_for=("drift" if has_drifted else "few_samples") if explored[column] else None,
                breach=breaches[column],
            )
            for column, action in enumerate(recipe.actions)
        ]
    # Only a greedy policy goes by the other cells in one of which nothing is known.
    overall = ratio(held.sum(axis=1) @ mean, held.sum(axis=1) @ (n > 0), priors(ANY_CELL))
    guess = overall if recipe.strategy is Strategy.GREEDY else priors(ANY_CELL)
    return Table(probabilities, _default(recipe, guess, allowed, names), cells)


def _default(recipe: Recipe, guess: Floats, allowed: Eligibility, cells: Sequence[str]) -> dict[str, float]:
    """Among the versions that are within the limits overall or, failing that, in some cell."""
    breaches = [allowed.breach(None, action) for action in recipe.actions]
    if all(breaches):
        breaches = [min((allowed.breach(c, action) for c in cells), key=bool) for action in recipe.actions]
    nothing, explored = np.zeros(len(guess)), [recipe.min_samples > 0] * len(guess)
    return _chances(recipe, ANY_CELL, Beliefs(nothing, nothing, nothing, guess), breaches, explored)


def _chances(
    recipe: Recipe, cell: str, beliefs: Beliefs, breaches: Sequence[str | None], explored: Sequence[bool]
) -> dict[str, float]:
    open_to = [column for column, breach in enumerate(breaches) if not breach]
    if not open_to:
        raise NoEvidenceError(
            "nothing_eligible",
            f"No provider is within the limits in {cell}; of {recipe.actions[0]}, {breaches[0]}. Raise --max-cost "
            "or the limits in [utility], or add a provider with --provider.",
        )
    if recipe.floor * len(open_to) > 1 + 1e-9:
        raise UsageError(
            "bad_option",
            f"A floor of {recipe.floor:g} for each of {len(open_to)} providers is more than all of the traffic. "
            f"Give --floor {int(1e4 / len(open_to)) / 1e4:g} or less.",
        )
    eligible = Beliefs(*(values[open_to] for values in vars(beliefs).values()))
    chances = with_floors(preferences(recipe.strategy, eligible), recipe.floor, np.array(explored)[open_to])
    return {
        str(recipe.actions[column]): p for column, p in zip(open_to, chances.tolist(), strict=True) if p > 0
    }


def _warn_of_unfair_samples(
    selection: Selection, actions: Sequence[Versioned], alpha: float, notes: Notes
) -> None:
    coverage = cell_coverage(selection)
    unfair = {(c.task_cell, c.action) for c in coverage if c.support is Support.OBSERVED_NONRANDOM}
    samples = reweighted_samples(selection, coverage, alpha)
    unfair |= {pair for pair, own in samples.items() if own.partial_reach is not None}
    if places := sorted(f"{action} in {cell}" for cell, action in unfair if action in actions):
        notes.warn(
            "not_randomized",
            f"The router picked the requests of {listed(places, most=4)}, which may be the easier ones. Once "
            "this policy has served some traffic, refit on that alone with --since.",
        )


def _require_known_scores(selection: Selection, scores: PairScores, notes: Notes) -> None:
    """Failures are always known, so leaving out many unscored requests would overweight them."""
    unknown = float(1 - ratio(scores.known @ scores.tallied.n, scores.tallied.n.sum()))
    if unknown > _MOST_UNKNOWN:
        raise NoEvidenceError(
            "unknown_rewards",
            f"The reward is unknown in {unknown:.0%} of the records, too many to route by. "
            + selection.unknown_advice,
        )
    for action in selection.actions:
        strata = selection.strata_of(action)
        failed, unscored, n = (sum(getattr(s, name) for s in strata) for name in ("failed", "unscored", "n"))
        if failed and not selection.skips_unscored and unscored > _MOST_UNKNOWN * n:
            raise NoEvidenceError(
                "unknown_rewards",
                f"The reward is unknown in {unscored / n:.0%} of {action}'s records, so its failures would count "
                f"for too much. {selection.unknown_advice}",
            )
    if unknown > 1e-9:
        notes.warn("unscored_ignored", "The policy's probabilities follow the scored records only.")
