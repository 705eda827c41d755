import numpy as np
import pytest
from scipy import stats

from gvss_cli.core.question import Method
from gvss_cli.stats.betting import averaged_lower
from gvss_cli.stats.bounds import lower_bound, mean_interval
from gvss_cli.stats.histogram import SCORE_EDGES, Histogram, Sample
from tests.stats import oracles


def exact(values):
    return Histogram(np.ones(len(values)), np.asarray(values, dtype=float))


@pytest.mark.parametrize(
    ("successes", "trials", "expected"),
    [(90, 100, (0.77264, 0.97210)), (900, 1000, (0.86474, 0.93055)), (0, 20, (0, 0.24927))],
)
def test_anytime_check_values(successes, trials, expected):
    found = mean_interval(Histogram.binary(successes, trials), 0.05, Method.ANYTIME)
    assert found == pytest.approx(expected, abs=6e-6)


def test_one_look_check_value():
    found = mean_interval(Histogram.binary(90, 100), 0.05, Method.ONE_LOOK)
    assert found == pytest.approx((0.8238, 0.9510), abs=6e-5)


def test_hoeffding_is_the_textbook_radius():
    low, high = mean_interval(Histogram.binary(500, 1000), 0.05, Method.HOEFFDING)
    assert high - low == pytest.approx(2 * np.sqrt(np.log(40) / 2000))


@pytest.mark.parametrize("n", [1, 3, 40, 2000])
@pytest.mark.parametrize("error", [0.25, 0.025, 1e-6])
def test_anytime_agrees_with_direct_root_finding_on_unbounded_values(n, error):
    values = np.random.default_rng(n).lognormal(0, 2, n)
    found = lower_bound(exact(values), error, Method.ANYTIME)
    assert found == pytest.approx(oracles.betting_lower(values, error), rel=1e-6, abs=1e-11)


@pytest.mark.parametrize("trials", [1, 2, 5, 30, 1000, 10_000_000])
@pytest.mark.parametrize("alpha", [0.05, 1e-4])
def test_one_look_is_clopper_pearson_on_binary_data(trials, alpha):
    successes = np.unique(np.clip([1, 2, trials // 2, trials - 1, trials], 1, trials))
    found = lower_bound(Histogram.binary(successes, trials), alpha / 2, Method.ONE_LOOK)
    tail = stats.beta.cdf(found, successes, trials - successes + 1)
    assert tail == pytest.approx(alpha / 2, rel=0.1)


def test_one_look_agrees_with_sampled_dirichlet_quantiles():
    rng = np.random.default_rng(1)
    values = rng.beta(4, 1.5, 30)
    found = lower_bound(exact(values), 0.025, Method.ONE_LOOK)
    assert found == pytest.approx(oracles.gaffke_lower(values, 0.025, rng), abs=0.001)


@pytest.mark.parametrize("method", Method)
def test_degenerate_samples(method):
    low, high = mean_interval(Histogram.binary([0, 0, 1, 50], [0, 1, 1, 50]), 0.05, method)
    assert (low[0], high[0]) == (0, 1)
    assert low[1] == 0 and high[2] == 1
    assert 0.5 < low[3] < 1 and high[3] == 1
    assert mean_interval(Histogram.of([]), 0.05, method) == (0, 1)


@pytest.mark.parametrize("method", Method)
def test_more_data_narrows_without_a_floor_from_the_bins(method):
    constant = Histogram.of([0.7071]).scaled([10, 1e3, 1e5, 1e7])
    low, high = mean_interval(constant, 0.05, method)
    assert (np.diff(high - low) < 0).all()
    assert (low < 0.7071).all() and (high > 0.7071).all()
    assert high[-1] - low[-1] < 0.001


def test_binning_keeps_the_mean_and_only_widens():
    values = np.random.default_rng(2).beta(5, 2, 300)
    binned = Histogram.of(values)
    assert binned.mean == pytest.approx(values.mean())
    assert lower_bound(binned, 0.025, Method.ANYTIME) <= lower_bound(exact(values), 0.025, Method.ANYTIME)


def test_unknown_scores_widen_by_their_share():
    sample = Sample(Histogram.binary(4e6, 1e7), Histogram.binary(9e6, 1e7))
    assert mean_interval(sample, 0.05, Method.ANYTIME) == pytest.approx((0.4, 0.9), abs=0.001)


def test_averaging_identical_variants_changes_nothing():
    sample = Histogram.binary(90, 100)
    assert averaged_lower([(sample, 0.0)] * 3, 0.025) == pytest.approx(0.77264, abs=6e-6)


@pytest.mark.slow
def test_anytime_covers_over_a_hundred_looks():
    successes = np.random.default_rng(3).binomial(30, 0.9, (400, 100)).cumsum(axis=1)
    low, high = mean_interval(Histogram.binary(successes, 30 * np.arange(1, 101)), 0.05, Method.ANYTIME)
    assert ((low > 0.9) | (high < 0.9)).any(axis=1).mean() <= 0.05


@pytest.mark.parametrize("method", [Method.ONE_LOOK, Method.HOEFFDING])
@pytest.mark.parametrize("n", [10, 200])
def test_one_look_covers_skewed_scores(method, n):
    chances = np.zeros(len(SCORE_EDGES))
    chances[[0, 56, 58]] = 0.03, 0.5, 0.47
    counts = np.random.default_rng(4).multinomial(n, chances, 2000).astype(float)
    low, high = mean_interval(Histogram(counts, SCORE_EDGES), 0.05, method)
    truth = chances @ SCORE_EDGES
    assert ((low > truth) | (high < truth)).mean() <= 0.05
