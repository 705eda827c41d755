import numpy as np
import pytest
from scipy import linalg, stats

from gvss_cli.stats import days as module
from gvss_cli.stats.days import Calendar, DailySums, variance_of_mean
from gvss_cli.stats.histogram import Histogram, Sample
from gvss_cli.stats.regimes import find_changes
from gvss_cli.stats.scan import days_alpha, records_alpha


def chance_of_a_fall(means, start, days=None):
    means = np.asarray(means, dtype=float)[:, None]
    calendar = Calendar.daily(len(means)) if days is None else Calendar(np.array(days, dtype=float))
    daily = DailySums(np.full_like(means, 100), 100 * means, 0 * means, calendar)
    return daily.chance(start, np.array([len(means) - 1]), np.array([0]), np.array([False]))[0]


def changes(rates, n=2000, seed=0):
    rates = np.reshape(rates, (len(rates), -1))
    periods = Sample.known(Histogram.binary(np.random.default_rng(seed).binomial(n, rates), n))
    calendar = Calendar.daily(len(rates))
    return find_changes(periods, calendar, 0.05, lambda change, _: abs(change) > 0.05, pooled=True)


@pytest.mark.parametrize(("before", "after"), [(14, 3), (56, 7)])
def test_with_nothing_assumed_it_is_least_squares(monkeypatch, before, after):
    monkeypatch.setattr(module, "_ASSUMED_DAYS", 1e-9)
    monkeypatch.setattr(module, "_MOST_CORRELATION", 0)
    day = np.arange(before + after)
    means = (
        np.random.default_rng(0).normal(0.7, 0.02, len(day)) - 0.06 * (day % 7 > 4) - 0.03 * (day >= before)
    )
    design = np.eye(7)[day % 7] if before >= 21 else np.ones((len(day), 1))
    fitted, (squares,), rank, _ = np.linalg.lstsq(design[:before], means[:before])
    later = design[before:].mean(axis=0)
    leverage = later @ np.linalg.inv(design[:before].T @ design[:before]) @ later
    score = (means[before:].mean() - later @ fitted) / np.sqrt(
        squares / (before - rank) * (1 / after + leverage)
    )
    assert chance_of_a_fall(means, before) == pytest.approx(stats.t.cdf(score, before - rank))


@pytest.mark.parametrize(("days", "correlation"), [(1, 0.5), (3, 0.5), (40, 0.9), (5, 0.0)])
def test_the_variance_of_correlated_days_is_that_of_their_covariance_matrix(days, correlation):
    matrix = linalg.toeplitz(correlation ** np.arange(days))
    assert variance_of_mean(np.array(days), np.array(correlation)) == pytest.approx(matrix.mean())


def test_equal_days_do_not_make_every_step_certain():
    assert chance_of_a_fall([0.7] * 5 + [0.69], 5) > 0.1
    assert chance_of_a_fall([1] * 5 + [1], 5) == 0.5 and chance_of_a_fall([1] * 5 + [0.5], 5) < 1e-9


@pytest.mark.parametrize("days", [(np.nan, np.nan), (0, np.nan), (np.nan, 0), (3, 3)])
def test_with_no_days_to_judge_by_the_records_decide(days):
    assert chance_of_a_fall([0.7, 0.69], 1, days) == 0


def test_the_error_level_is_shared_out():
    assert records_alpha(0.05, np.arange(1, 10**6), fit_end=40).sum() < 0.05
    ends = 8 + np.array([*range(1, 11), 12, 14, 17, 21, 25, 30])
    assert days_alpha(0.05, 9, ends, None).sum() < records_alpha(0.05, np.array([9]), None)[0]


@pytest.mark.parametrize("history", [1, 2, 5, 12])
def test_a_young_log_alarms_on_the_day_of_a_collapse(history):
    (change,) = changes([0.75] * history + [0.35])
    assert change.start == change.first_alarm == history and change.lasted


@pytest.mark.parametrize(
    ("rates", "lasted"),
    [
        ([0.2] * 2 + [0.8] * 10, [False, False]),
        ([0.2] * 12 + [0.8] * 10, [True, True]),
        ([0.1] * 2 + [0.4] * 10, [True, True]),
    ],
)
def test_a_change_lasted_unless_it_was_undone_within_a_week(rates, lasted):
    assert [change.lasted for change in changes([0.8] * 30 + rates)] == lasted


def test_a_change_in_all_series_is_not_taken_for_that_of_the_few_that_prove_it():
    rates = np.full((40, 12), 0.8) - 0.1 * (np.arange(40) >= 30)[:, None]
    rates[30:, 0] = 0.4
    (change,) = changes(rates, n=20)
    assert 0 in change.series and change.overall == pytest.approx(-0.125, abs=0.04)
