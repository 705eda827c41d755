import numpy as np
import pytest
from scipy.optimize import linprog

from gvss_cli.core.question import Method
from gvss_cli.stats.categorical import (
    PairedSamples,
    TwoSamples,
    difference_interval,
    distance_bound,
    extreme_mean,
    share_interval,
    total_variation,
    tv_lower,
    tv_upper,
)

OLD, NEW = np.array([0.4, 0.3, 0.2, 0.1]), np.array([0.3, 0.4, 0.15, 0.15])


def drawn(design, rng, runs, n=200):
    """The same random number decides a unit's category under both laws, unless the samples are independent."""
    luck = rng.random((runs, n))
    old = np.eye(4)[np.searchsorted(OLD.cumsum(), luck)]
    luck = {"independent": rng.random((runs, n)), "opposed": 1 - luck, "paired": luck}[design]
    new = np.eye(4)[np.searchsorted(NEW.cumsum(), luck)]
    if design != "paired":
        return TwoSamples(old.sum(axis=1), new.sum(axis=1), design == "independent")
    gains, losses = (np.maximum(sign * (new - old), 0).sum(axis=1) for sign in (1, -1))
    return PairedSamples(gains, losses, np.full(runs, float(n)), np.zeros(runs))


def test_the_extreme_mean_is_the_linear_programs():
    rng = np.random.default_rng(0)
    for _ in range(20):
        law, values = rng.dirichlet(np.ones(5)), rng.normal(size=5)
        low, high = law * rng.random(5), np.minimum(law + rng.random(5) / 4, 1)
        best = linprog(-values, A_eq=np.ones((1, 5)), b_eq=[1], bounds=list(zip(low, high, strict=True)))
        assert extreme_mean(low, high, values) == pytest.approx(-best.fun)


@pytest.mark.parametrize("method", list(Method))
def test_an_empty_row_may_be_anything(method):
    low, high = share_interval(np.zeros((1, 3)), 0.05, method)
    assert (low == 0).all() and (high == 1).all()


@pytest.mark.parametrize("method", [Method.ONE_LOOK, Method.ANYTIME])
@pytest.mark.parametrize("design", ["independent", "opposed", "paired"])
def test_differences_and_distances_are_covered(design, method):
    # One look is nearly exact, so it takes many runs to tell its coverage from 95%.
    runs = 1500 if method is Method.ONE_LOOK else 60
    contrast, distance = drawn(design, np.random.default_rng(1), runs), total_variation(NEW - OLD)
    low, high = difference_interval(contrast, 0.05 / 4, method)
    assert ((low <= NEW - OLD) & (high >= NEW - OLD)).all(axis=1).mean() >= 0.95
    assert (tv_lower(low, high) <= distance).mean() >= 0.95
    bounds = distance_bound(contrast, 0.05, method)
    assert (bounds >= distance).mean() >= 0.95
    assert bounds.mean() < tv_upper(low, high).mean()


def test_identical_pairs_leave_only_the_chance_of_an_unseen_move():
    same = PairedSamples(np.zeros((1, 5)), np.zeros((1, 5)), np.array([100.0]), np.zeros(1))
    assert distance_bound(same, 0.05, Method.ONE_LOOK) == pytest.approx(1 - 0.05 ** (1 / 100), abs=0.002)


def test_too_many_categories_give_no_bound_of_their_own():
    assert distance_bound(TwoSamples(np.ones((1, 40)), np.ones((1, 40)), True), 0.05, Method.ONE_LOOK) == 1
