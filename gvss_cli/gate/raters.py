"""Some raters are kinder than others, so a version can look better for having met more of the kind ones."""

from dataclasses import dataclass

import numpy as np

from gvss_cli.stats.histogram import Floats
from gvss_cli.stats.matched_sets import Sets, row_means


@dataclass(frozen=True)
class Offsets:
    """For each row: what to add to its difference, that estimate's error, and what no estimate can reach."""

    shift: Floats
    error: Floats
    slack: Floats


def rater_offsets(sets: Sets, imbalance: Floats) -> Offsets:
    """`imbalance` has each row's mean of `sets.raters`.

    Least squares within each cell gives the raters' offsets from how the differences vary with who rated each side.
    Where it cannot, as when each version had its own raters, an offset could be the whole range.
    """
    if not imbalance.any():
        return Offsets(*np.zeros((3, len(imbalance))))
    known = sets.old.best - sets.old.worst + sets.new.best - sets.new.worst < 1e-9
    cell, table = sets.cell[known], np.column_stack([sets.new.worst - sets.old.worst, sets.raters])[known]
    centred = table - row_means(table, cell, cell.max(initial=0) + 1, np.ones(len(cell)))[cell]
    differences, raters = centred[:, 0], centred[:, 1:]
    strengths, directions = np.linalg.eigh(raters.T @ raters)
    degrees = len(cell) - len(np.unique(cell)) - np.count_nonzero(strengths > 1e-6)
    is_measured = (strengths > 1e-6) & (degrees > 0)
    measured = directions[:, is_measured]
    inverse = measured / strengths[is_measured] @ measured.T
    offsets = inverse @ raters.T @ differences
    noise = ((differences - raters @ offsets) ** 2).sum() / max(degrees, 1)
    return Offsets(
        -imbalance @ offsets,
        np.sqrt(noise * np.maximum((imbalance @ inverse * imbalance).sum(axis=1), 0)),
        abs(imbalance - imbalance @ measured @ measured.T).sum(axis=1).round(9),
    )
