import numpy as np
import pytest

from gvss_cli.core.question import Method
from gvss_cli.stats.histogram import PAIR_EDGES, Histogram, Sample
from gvss_cli.stats.two_sample import Paired, Unpaired
from tests.stats import oracles


def binary(successes, trials):
    return Sample.known(Histogram.binary(successes, trials))


def test_paired_check_value():
    pairs = Histogram.of([0, 0.5, 1], [30, 245, 25], PAIR_EDGES)
    found = Paired(Sample.known(pairs)).interval(0.05, Method.ONE_LOOK)
    assert found == pytest.approx((-0.069, 0.035), abs=6e-4)


@pytest.mark.parametrize(
    ("baseline", "candidate"),
    [
        ((90, 100), (70, 100)),
        ((900, 1000), (4, 5)),
        ((0, 30), (30, 30)),
        ((30, 30), (0, 400)),
        ((1, 2), (1, 3)),
    ],
)
@pytest.mark.slow
@pytest.mark.rates
def test_anytime_agrees_with_direct_minimisation(baseline, candidate):
    low, high = Unpaired(binary(*baseline), binary(*candidate)).interval(0.05, Method.ANYTIME)
    old, new = (np.arange(trials) < successes for successes, trials in (baseline, candidate))
    old, new = old.astype(float), new.astype(float)
    if old.all() and not new.any():
        assert low == -1
    else:
        expected = oracles.difference_lower(new, old, 0.025)
        assert expected - 0.001 <= low <= expected + 1e-6
    if new.all() and not old.any():
        assert high == 1
    else:
        expected = -oracles.difference_lower(old, new, 0.025)
        assert expected - 1e-6 <= high <= expected + 0.001


def test_hoeffding_is_the_sum_of_two_radii():
    low, high = Unpaired(binary(100, 200), binary(400, 800)).interval(0.05, Method.HOEFFDING)
    radius = np.sqrt(np.log(4 / 0.05) / 400) + np.sqrt(np.log(4 / 0.05) / 1600)
    assert (low, high) == pytest.approx((-radius, radius))


@pytest.mark.parametrize("method", Method)
def test_an_empty_side_leaves_its_mean_free(method):
    assert Unpaired(binary(0, 0), binary(0, 0)).interval(0.05, method) == (-1, 1)
    low, high = Unpaired(binary(8e5, 1e6), binary(0, 0)).interval(0.05, method)
    assert low < -0.8 and high > 0.2
    assert (low, high) == pytest.approx((-0.8, 0.2), abs=0.003)


@pytest.mark.slow
def test_anytime_covers_over_many_looks_with_unequal_sizes():
    rng = np.random.default_rng(5)
    looks = np.arange(1, 21)
    old = binary(rng.binomial(200, 0.9, (200, 20)).cumsum(axis=1), 200 * looks)
    new = binary(rng.binomial(20, 0.8, (200, 20)).cumsum(axis=1), 20 * looks)
    low, high = Unpaired(old, new).interval(0.05, Method.ANYTIME)
    assert ((low > -0.1) | (high < -0.1)).any(axis=1).mean() <= 0.05


@pytest.mark.parametrize("n", [15, 300])
def test_one_look_covers(n):
    rng = np.random.default_rng(6)
    old, new = binary(rng.binomial(n, 0.9, 4000), n), binary(rng.binomial(n, 0.6, 4000), n)
    low, high = Unpaired(old, new).interval(0.05, Method.ONE_LOOK)
    assert ((low > -0.3) | (high < -0.3)).mean() <= 0.05
