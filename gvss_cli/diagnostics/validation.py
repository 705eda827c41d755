"""Checks that go into each artifact: held-out likelihood, and states that mix unlike cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gvss_cli.diagnostics.row_changes import RowTest
from gvss_cli.evidence.injections.rows import Row, Tally, units, vector
from gvss_cli.stats.categorical import (
    TwoSamples,
    difference_interval,
    free_categories,
    shares,
    total_variation,
    tv_lower,
)

# Added to each count when predicting, so that a category unseen in training is not infinitely surprising.
_SMOOTHING = 0.5


@dataclass(frozen=True)
class HeldOut:
    """Mean log-likelihood of a held-out sample, in nats; and that of a model that ignores the state."""

    n: float
    log_likelihood: float
    without_states: float


@dataclass(frozen=True)
class Split:
    """Within one row, samples with this value of a field are proven unlike those with the other."""

    table: str
    action: str
    state: str
    field: str
    value: str
    other: str
    tv: float


def held_out(folds: Sequence[Tally], table: str, names: Sequence[str]) -> HeldOut | None:
    rows = sorted({row for fold in folds for row in fold if row.table == table})
    if not rows or len(folds) < 2:
        return None
    tested = np.array([[vector(fold.get(row, {}), names) for row in rows] for fold in folds])
    trained = tested.sum(axis=0) - tested
    same_action = np.array([[row.action == other.action for other in rows] for row in rows], dtype=float)
    scores = (
        float((tested * np.log(shares(counts + _SMOOTHING))).sum() / tested.sum())
        for counts in (trained, same_action @ trained)
    )
    return HeldOut(float(tested.sum()), next(scores), next(scores))


def find_splits(
    by_field: Mapping[str, Mapping[Any, Tally]],
    names: Mapping[str, Sequence[str]],
    test: RowTest,
    *,
    dependent: bool,
) -> list[Split]:
    """Each value of each field against the row's commonest, with the error level shared over them all."""
    pairs = [pair for field, tallies in by_field.items() for pair in _pairs(field, tallies)]
    alpha = test.alpha / max(sum(free_categories(len(names[row.table])) for row, *_ in pairs), 1)
    splits = []
    for table, categories in names.items():
        chosen = [pair for pair in pairs if pair[0].table == table]
        if not chosen:
            continue
        counts = [
            [vector(by_field[field][value][row], categories) for value in values]
            for row, field, *values in chosen
        ]
        first, second = np.array(counts).transpose(1, 0, 2)
        distance = total_variation(shares(first) - shares(second))
        far = np.flatnonzero(distance > test.margin)
        if far.size:
            contrast = TwoSamples(first[far], second[far], independent=not dependent)
            for place in far[tv_lower(*difference_interval(contrast, alpha, test.method)) > 0]:
                row, field, value, other = chosen[place]
                tv = float(distance[place])
                splits.append(Split(row.table, row.action, row.state, field, value, other, tv))
    return sorted(splits, key=lambda split: -split.tv)


def _pairs(field: str, tallies: Mapping[Any, Tally]) -> list[tuple[Row, str, str, str]]:
    sizes: dict[Row, dict[str, float]] = {}
    for value, tally in tallies.items():
        for row in tally if value is not None else ():
            sizes.setdefault(row, {})[value] = units(tally, row)
    pairs = []
    for row, by_value in sizes.items():
        commonest = max(by_value, key=by_value.__getitem__)
        pairs += [(row, field, value, commonest) for value in by_value if value != commonest]
    return pairs
