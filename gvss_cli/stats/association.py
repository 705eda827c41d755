"""Whether the rows and columns of a table of counts go together, against shuffling with both margins fixed."""

import math
from typing import NamedTuple

import numpy as np

from gvss_cli.stats.histogram import Floats


class Excess(NamedTuple):
    """How many more samples fell in some cells than chance gives, and that count's variance under chance.

    Both add up over tables.
    """

    size: float
    variance: float

    @property
    def score(self) -> float:
        """A normal score of the size, at least 0.

        The count is taken to be as skewed as a Poisson count, the most that a sum of indicators can be. So a
        rare outcome that falls in a rare row once or twice proves nothing.
        """
        size = self.size - 0.5
        if size <= 0 or self.variance <= 1e-12:
            return 0.0
        return math.sqrt(max(2 * ((self.variance + size) * math.log1p(size / self.variance) - size), 0))


def excess(counts: Floats, cells: Floats) -> Excess:
    """`cells` is 1 in the cells that count, and 0 elsewhere. The variance is Hoeffding's, and exact."""
    total = float(counts.sum())
    if total < 2:
        return Excess(0.0, 0.0)
    rows, columns = counts.sum(axis=1) / total, counts.sum(axis=0) / total
    centred = cells - (cells @ columns)[:, None] - rows @ cells + rows @ cells @ columns
    variance = float(rows @ np.square(centred) @ columns) * total**2 / (total - 1)
    return Excess(float((counts * centred).sum()), variance)


def cell_score(count: float, in_row: float, in_column: float, total: float) -> float:
    """For one cell, whether it is too full or too empty."""
    if total < 2:
        return 0.0
    expected = in_row * in_column / total
    variance = expected * (total - in_row) * (total - in_column) / (total * (total - 1))
    return Excess(abs(count - expected), variance).score
