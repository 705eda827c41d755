import numpy as np
import pytest

from gvss_cli.core.question import Method
from gvss_cli.stats.histogram import Histogram, Sample
from gvss_cli.stats.scan import boundary_alpha, find_change, proven_higher
from gvss_cli.stats.two_sample import Unpaired


def days(rng, rates, n=50):
    return Sample.known(Histogram.binary(rng.binomial(n, rates), n))


def stepped(after, day=60, length=100):
    rates = np.full((length, 6), 0.8)
    rates[day:, 2] = after
    return rates


def test_the_boundaries_share_one_error_level_for_ever():
    assert 0.0499 < boundary_alpha(0.05, np.arange(1, 10**6)).sum() < 0.05


def test_the_exact_test_agrees_with_the_two_sample_interval():
    rng = np.random.default_rng(0)
    sizes = rng.choice([5, 50, 500, 50_000], (2, 150))
    higher, lower = (
        Histogram.binary(rng.binomial(n, rate), n) for n, rate in zip(sizes, (0.7, 0.5), strict=True)
    )
    low, _ = Unpaired(Sample.known(lower), Sample.known(higher)).interval(0.002, Method.ANYTIME)
    proven, clear = proven_higher(higher, lower, np.full(150, -np.log(0.001))), np.abs(low) > 0.003
    assert (proven == (low > 0))[clear].all() and 10 < proven.sum() < 140


@pytest.mark.slow
def test_a_healthy_year_rarely_raises_an_alarm():
    rng = np.random.default_rng(1)
    rates = np.tile([0.02, 0.2, 0.5, 0.9], (365, 1))
    assert sum(find_change(days(rng, rates), 0.05) is not None for _ in range(60)) <= 3


@pytest.mark.parametrize("after", [0.6, 0.95])
def test_a_change_either_way_is_found_soon_and_dated(after):
    change = find_change(days(np.random.default_rng(2), stepped(after)), 0.05)
    assert abs(change.start - 60) <= 1 and 60 <= change.first_alarm <= 68 and change.series == [2]
    assert change.differences[2] == pytest.approx(after - 0.8, abs=0.04)


def test_the_first_alarm_is_the_same_whenever_one_looks():
    log = days(np.random.default_rng(3), stepped(0.7))
    alarm = find_change(log, 0.05).first_alarm
    assert find_change(log[:alarm], 0.05) is None
    assert find_change(log[: alarm + 1], 0.05).first_alarm == alarm


def test_a_change_that_was_undone_is_still_reported():
    rates = stepped(0.4)
    rates[65:] = 0.8
    change = find_change(days(np.random.default_rng(4), rates), 0.05)
    assert (change.start, change.end) == (60, 64)


def test_a_small_shift_in_graded_scores_is_found():
    scores = np.random.default_rng(5).beta(32, 8, (40, 100)) - 0.03 * (np.arange(40) >= 25)[:, None]
    by_day = Histogram.of(scores.ravel(), sample=np.repeat(np.arange(40), 100), samples=40)
    assert find_change(Sample.known(Histogram(by_day.mass[:, None], by_day.points)), 0.05).start == 25


def test_a_margin_or_unknown_scores_withhold_the_alarm():
    log = days(np.random.default_rng(6), stepped(0.7), n=1000)
    assert find_change(log, 0.05, lambda change, _: np.abs(change) > 0.15) is None
    assert find_change(Sample(log.worst, Histogram.binary(np.full((100, 6), 900), 1000)), 0.05) is None


@pytest.mark.parametrize("shape", [(0, 3), (1, 3), (5, 0), (5, 3)])
def test_no_records_raise_no_alarm(shape):
    assert find_change(Sample.known(Histogram.binary(np.zeros(shape), 0)), 0.05) is None
