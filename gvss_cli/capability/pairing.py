"""Compares a suite's models prompt by prompt, as the gate does, so that hard and easy prompts cancel out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Confidence, Method
from gvss_cli.evidence.prompt_table import PromptTable, prompt_table
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.gate.weighing import rater_offsets
from gvss_cli.stats.differences import Differences
from gvss_cli.stats.histogram import PAIR_EDGES, Floats, Histogram, Sample, ratio
from gvss_cli.stats.matched_sets import Flags, Ints, Means, Sets, row_means

_ROWS_AT_ONCE = 2000
_ROUNDS = 30
_BINS = len(PAIR_EDGES)

# A model's column in the table, or one for each cell.
Columns = int | Ints


@dataclass(frozen=True)
class PairBounds:
    """On the first model's mean score less the second's. Each array is by pair and cell."""

    low: Floats
    high: Floats
    # The prompts that both ran.
    shared: Floats


def pair_bounds(
    table: PromptTable, pairs: Sequence[tuple[Columns, int]], error: float, method: Method
) -> PairBounds:
    """Each end is wrong with probability at most `error`. With no shared prompt, the ends are -1 and 1."""
    cells, found = len(table.cells), []
    step = max(_ROWS_AT_ONCE // cells, 1)
    # Bounds are much quicker in batches, and the batches keep memory flat.
    for start in range(0, len(pairs), step):
        summaries = (_summary(table, *pair) for pair in pairs[start : start + step])
        worst, best, shift, slack, spread, shared = map(np.concatenate, zip(*summaries, strict=True))
        sample = Sample(Histogram(worst, PAIR_EDGES), Histogram(best, PAIR_EDGES))
        change = Differences(sample, 0 * shift, shift, slack, slack, spread)
        found.append([change.lower(error, method), change.upper(error, method), shared])
    return PairBounds(*np.hstack(found).reshape(3, len(pairs), cells))


def _summary(table: PromptTable, first: Columns, second: int) -> tuple[Floats, ...]:
    """By cell: the differences' histograms at worst and at best, the raters' effect, and the shared prompts."""
    cells = len(table.cells)

    def own(values: np.ndarray) -> np.ndarray:
        if isinstance(first, int):
            return values[:, first]
        return values[np.arange(len(values)), first[table.cell]]

    both = own(table.ran) & table.ran[:, second]
    weight = np.maximum(own(table.weight), table.weight[:, second])
    if (skipped := (own(table.skipped) | table.skipped[:, second])[both]).any():
        alike = 4 * table.cell + own(table.failed) + 2 * table.failed[:, second]
        weight[both] = _standing_in(weight[both], skipped, alike[both])
        both &= weight > 0
    # A slice copies nothing.
    kept = slice(None) if both.all() else both
    cell, weight = table.cell[kept], weight[kept]
    new = Means(own(table.worst)[kept], own(table.best)[kept], weight)
    old = Means(table.worst[kept, second], table.best[kept, second], weight)
    unused = np.broadcast_to(0.0, len(cell))
    sets = Sets(cell, weight, old, new, unused, unused, (own(table.raters) - table.raters[:, second])[kept])
    if table.has_units:
        sets = sets.merged(table.unit[kept] * cells + cell)
    shift = slack = spread = np.zeros(cells)
    if sets.raters.size:
        raters = rater_offsets(sets, row_means(sets.raters, sets.cell, cells, sets.weight))
        shift, slack, spread = raters.shift, raters.slack, raters.error
    return *_histograms(sets, cells), shift, slack, spread, np.bincount(cell, None, cells).astype(float)


def _standing_in(weight: Floats, skipped: Flags, alike: Ints) -> Floats:
    """Scored prompts stand for the skipped ones that are alike in their cell and in who failed them."""
    scored = np.bincount(alike, weight * ~skipped)[alike]
    return ratio(weight * ~skipped * np.bincount(alike)[alike], scored, 1.0)


def _histograms(sets: Sets, cells: int) -> tuple[Floats, Floats]:
    """The masses of `Sets.histograms`, from each bin's mean, which is several times quicker."""
    largest = np.ones(cells)
    if sets.weight.max(initial=1) > 1:
        np.maximum.at(largest, sets.cell, sets.weight)

    def masses(difference: Floats) -> Floats:
        slot = sets.cell * _BINS + ((difference + 1) * (_BINS // 2)).astype(np.intp)
        mass, total = (
            np.bincount(slot, part, cells * _BINS) for part in (sets.weight, sets.weight * difference)
        )
        row = np.arange(cells).repeat(_BINS)
        # No prompt may count more than once.
        return Histogram.of(
            (ratio(total, mass) + 1) / 2, mass / largest[row], PAIR_EDGES, sample=row, samples=cells
        ).mass

    worst, best = sets.new.worst - sets.old.best, sets.new.best - sets.old.worst
    return (found := masses(worst)), found if np.array_equal(worst, best) else masses(best)


def leads_by_cell(
    selection: Selection, leaders: Mapping[str, Versioned], confidence: Confidence
) -> dict[str, dict[Versioned, float]]:
    """The least by which each cell's leader beats each model that mostly ran the same prompts, itself included.

    A claim is wrong only if some model's bound against the true best is, so each cell has one test for each rival.
    """
    table = prompt_table(selection, models := selection.actions)
    if len(models) < 2 or not table.cells:
        return {}
    column_of = {model: column for column, model in enumerate(models)}
    leader = np.array([column_of.get(leaders.get(cell, models[0]), 0) for cell in table.cells])
    error = confidence.alpha / len(table.cells) / max(len(models) - 1, 2)
    pairs = [(leader, column) for column in range(len(models))]
    bounds = pair_bounds(table, pairs, error, confidence.method_for(fixed_size=True))
    ran = table.by_cell(table.ran)
    is_paired = np.minimum(ran, ran[np.arange(len(ran)), leader, None]) < 2 * bounds.shared.T
    return {
        cell: {
            model: selection.reward.difference(bounds.low[column, row]) if model != leaders[cell] else 0.0
            for column, model in enumerate(models)
            if is_paired[row, column]
        }
        for row, cell in enumerate(table.cells)
        if leaders.get(cell) in column_of
    }


def on_equal_prompts(table: PromptTable) -> tuple[Floats, Floats]:
    """By cell and model: its mean, had it run all of the cell's prompts, and the variance that is its own.

    A score is fitted as its prompt's level plus its model's lead. The variance is of what that leaves, so two
    models' variances add up to that of their difference on a prompt. It is NaN unless most prompts are shared.
    """
    is_known = table.best - table.worst < 1 - 1e-9
    score = ratio(table.worst, 1 - table.best + table.worst) * is_known
    models, prompts = is_known.sum(axis=1), table.by_cell(is_known)
    lead = np.zeros_like(prompts)
    for _ in range(1 if is_known.all() else _ROUNDS):
        level = ratio((score - lead[table.cell] * is_known).sum(axis=1), models)[:, None]
        lead = ratio(table.by_cell((score - level) * is_known), prompts)
    is_shared = is_known & (models > 1)[:, None]
    squares = (score - level - lead[table.cell]) ** 2 * ratio(models, models - 1)[:, None]
    shared = table.by_cell(is_shared)
    variance = ratio(
        table.by_cell(squares * is_shared), np.where(2 * shared > prompts, shared - 1, 0), np.nan
    )
    usual = row_means(level, table.cell, len(table.cells), (models > 0) * 1.0)
    return np.where(prompts > 0, usual + lead, np.nan), variance
