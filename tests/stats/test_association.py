"""Counts in a table against shuffling, with enumeration and Fisher's test as oracles."""

from itertools import permutations, product

import numpy as np
import pytest
from scipy import stats

from gvss_cli.stats.association import cell_score, excess


def test_the_mean_and_variance_are_those_of_every_shuffle():
    rows, columns, cells = np.array([0, 0, 0, 1, 1, 2, 2]), np.array([0, 0, 1, 1, 1, 2, 0]), np.eye(3)
    counts = np.histogram2d(rows, columns, bins=3)[0]
    shuffled = np.array([cells[rows, list(order)].sum() for order in permutations(columns)])
    assert excess(counts, cells) == pytest.approx((np.trace(counts) - shuffled.mean(), shuffled.var()))


@pytest.mark.parametrize("level", [5e-3, 1e-5])
def test_a_cell_is_rejected_no_more_often_than_its_level_and_soon_after_fishers_test(level):
    for total, row_share, column_share in product((40, 400, 4000), (0.025, 0.2, 0.5), (0.025, 0.5, 0.9)):
        in_row, in_column = round(total * row_share), round(total * column_share)
        law = stats.hypergeom(total, in_row, in_column)
        counts = np.arange(np.ceil(law.mean()), law.support()[1] + 1)
        rejected = np.array([cell_score(c, in_row, in_column, total) for c in counts]) > stats.norm.isf(level)
        assert law.pmf(counts)[rejected].sum() <= level
        assert total < 400 or rejected[law.sf(counts - 1) < level**3].all()


@pytest.mark.parametrize("counts", [[[0, 0], [0, 0]], [[1, 0], [0, 0]], [[9, 0], [4, 0]], [[9, 4], [0, 0]]])
def test_a_table_that_cannot_vary_proves_nothing(counts):
    assert excess(np.array(counts, dtype=float), np.eye(2)).score == 0
