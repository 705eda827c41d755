"""A policy's table of probabilities, from the selected records."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from gvss_cli.capability.limits import Eligibility
from gvss_cli.capability.pairing import on_equal_prompts
from gvss_cli.capability.priors import Priors
from gvss_cli.capability.reweighted_means import reweighted_samples
from gvss_cli.core.artifacts import PolicyArtifact
from gvss_cli.core.errors import NoEvidenceError, UsageError
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Confidence
from gvss_cli.core.results import Interval, Notes
from gvss_cli.core.table_files import ANY_CELL
from gvss_cli.core.text import listed
from gvss_cli.evidence.costs import pair_costs
from gvss_cli.evidence.coverage import Support, cell_coverage
from gvss_cli.evidence.live_router import by_availability
from gvss_cli.evidence.pair_scores import PairScores, pair_scores
from gvss_cli.evidence.prompt_table import prompt_table
from gvss_cli.evidence.propensities.draws import refutation
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.tally import optional
from gvss_cli.evidence.unit_shares import split_among_versions
from gvss_cli.models.policy_table import Strategy
from gvss_cli.policy.beliefs import (
    Beliefs,
    across_cells,
    as_written,
    chance_of_being_best,
    preferences,
    with_floors,
)
from gvss_cli.stats.bounds import mean_interval
from gvss_cli.stats.histogram import Floats, ratio
from gvss_cli.stats.propensities import FIX, REFUTED

_MOST_UNKNOWN = 0.2
# A candidate with less than this share of an even chance of being best in a cell is not explored there.
_HOPELESS = 0.05


@dataclass(frozen=True)
class Recipe:
    strategy: Strategy
    floor: float
    min_samples: int
    actions: Sequence[Versioned]
    priors: Priors = field(default_factory=Priors)
    # Providers that the router no longer offers. They keep the floor, so that they can come back.
    retired: Collection[str] = ()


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
    cost: float | None = None

    @property
    def action(self) -> Versioned:
        return Versioned(self.provider, self.provider_version)


@dataclass(frozen=True)
class Table:
    """`default` is for cells that the records do not have."""

    probabilities: dict[str, dict[str, float]]
    default: dict[str, float]
    cells: list[PolicyCell]

    @classmethod
    def saved_in(cls, artifact: PolicyArtifact) -> "Table":
        cells = [PolicyCell(**cell) for cell in artifact["cells"]]
        return cls(artifact["probabilities"], artifact["default"], cells)

    def with_shares(self, shares: Mapping[str, Mapping[Versioned, float]]) -> "Table":
        rows = {
            cell: dict(zip(map(str, row), as_written(np.array([*row.values()])).tolist(), strict=True))
            for cell, row in shares.items()
        }
        cells = [replace(c, probability=rows[c.task_cell].get(str(c.action), 0.0)) for c in self.cells]
        return Table({cell: row for cell, row in rows.items() if cell != ANY_CELL}, rows[ANY_CELL], cells)

    def mean_cost(self) -> float | None:
        """For a request, at the mix of cells in its records. None unless all that it routes to have a cost."""
        traffic = Counter[str]()
        for cell in self.cells:
            traffic[cell.task_cell] += cell.n
        used = [cell for cell in self.cells if cell.probability]
        if not traffic.total() or any(cell.cost is None for cell in used):
            return None
        return (
            sum(traffic[cell.task_cell] * cell.probability * (cell.cost or 0) for cell in used)
            / traffic.total()
        )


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
    _warn_of_unfair_samples(by_availability(selection)[0], recipe.actions, confidence.alpha, notes)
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

    is_thompson, cost = recipe.strategy is Strategy.THOMPSON, _costs(selection, names, recipe.actions)
    level, square = _paired(selection, names, recipe.actions, mean, square)
    expected, firmness = across_cells(n, level, square)
    firmness = firmness * is_thompson
    probabilities, cells = {}, []
    for row, cell in enumerate(names):
        breaches = [allowed.breach(cell, action) for action in recipe.actions]
        has_drifted = cell in drifted and recipe.strategy is not Strategy.GREEDY
        beliefs = Beliefs(
            n[row], level[row], square[row], priors(cell), expected[row], firmness[row], cost[row]
        )
        explored = (held[row].round() < recipe.min_samples) & _has_hope(
            recipe, beliefs, breaches
        ) | has_drifted
        probabilities[cell] = _chances(recipe, cell, beliefs, breaches, explored)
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
                cost=optional(cost[row, column]),
            )
            for column, action in enumerate(recipe.actions)
        ]
    # In a new cell, a greedy policy takes the best overall.
    overall = ratio(held.sum(axis=1) @ level, held.sum(axis=1) @ (n > 0), priors(ANY_CELL))
    guess, nothing = overall if recipe.strategy is Strategy.GREEDY else priors(ANY_CELL), 0 * n[0]
    beliefs = Beliefs(nothing, nothing, nothing, guess, expected[-1], firmness[-1], cost[-1])
    # It goes to those within the limits overall or, failing that, in some cell.
    breaches = [allowed.breach(None, action) for action in recipe.actions]
    if all(breaches):
        breaches = [min((allowed.breach(c, action) for c in names), key=bool) for action in recipe.actions]
    explored = _has_hope(recipe, beliefs, breaches) & (recipe.min_samples > 0)
    return Table(probabilities, _chances(recipe, ANY_CELL, beliefs, breaches, explored), cells)


def _paired(
    selection: Selection, cells: Sequence[str], actions: Sequence[Versioned], mean: Floats, square: Floats
) -> tuple[Floats, Floats]:
    """The same moments without a suite's hard and easy prompts, which move every candidate alike."""
    if not selection.is_suite or not (table := prompt_table(selection, actions)).cells:
        return mean, square
    level, variance = np.full((2, *mean.shape), np.nan)
    rows = np.searchsorted(cells, table.cells)
    level[rows], variance[rows] = on_equal_prompts(table)
    level = np.where(np.isnan(variance), mean, level.clip(0, 1))
    return level, level**2 + np.minimum(np.fmin(variance, square - mean**2), level * (1 - level))


def _costs(selection: Selection, cells: Sequence[str], actions: Sequence[Versioned]) -> Floats:
    """By cell and candidate, with a last row for all cells, which also fills the gaps."""
    found = pair_costs(selection) if selection.records.has("routing", "cost") else {}
    sums = np.zeros((2, len(cells) + 1, len(actions)))
    for (row, cell), (column, action) in product(enumerate(cells), enumerate(actions)):
        if own := found.get((cell, action)):
            sums[:, [row, -1], column] += np.array([[own.priced * (own.cost or 0)], [own.priced]])
    return ratio(sums[0], sums[1], ratio(sums[0, -1], sums[1, -1], np.nan))


def _contenders(recipe: Recipe, breaches: Sequence[str | None]) -> list[int]:
    lawful = [column for column, breach in enumerate(breaches) if not breach]
    return [column for column in lawful if recipe.actions[column].name not in recipe.retired] or lawful


def _has_hope(recipe: Recipe, beliefs: Beliefs, breaches: Sequence[str | None]) -> NDArray[np.bool_]:
    """Whether exploring each candidate could pay. Only what other cells say can rule that out: a few scores cannot."""
    has_hope, columns = np.zeros(len(breaches), bool), _contenders(recipe, breaches)
    if columns:
        own = beliefs[columns]
        elsewhere = chance_of_being_best(*replace(own, n=0 * own.n).posterior())
        chance = np.maximum(elsewhere, chance_of_being_best(*own.posterior()))
        is_untried_elsewhere = own.firmness * np.isnan(own.prior) == 0
        has_hope[columns] = is_untried_elsewhere | (chance >= _HOPELESS / len(columns))
    return has_hope


def _chances(
    recipe: Recipe, cell: str, beliefs: Beliefs, breaches: Sequence[str | None], explored: NDArray[np.bool_]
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
    preferred, columns = np.zeros(len(breaches)), _contenders(recipe, breaches)
    preferred[columns] = preferences(recipe.strategy, beliefs[columns])
    chances = with_floors(preferred[open_to], recipe.floor, (explored[open_to] & np.isin(open_to, columns)))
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
