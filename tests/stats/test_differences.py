from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import stats

from gvss_cli.core.question import Method
from gvss_cli.gate.design import day_effects
from gvss_cli.gate.mix import TrafficMix, balance
from gvss_cli.gate.weighing import rater_offsets
from gvss_cli.stats.bounds import mean_interval, normal_radius
from gvss_cli.stats.histogram import Histogram
from gvss_cli.stats.matched_sets import (
    Means,
    Rows,
    Sets,
    matched_sets,
    matched_units,
    neighbours,
    unlike_times,
)
from gvss_cli.stats.small_cells import anytime_sign_flip_p, pooled_p, sign_flip_p


def units(is_new, scores, time=None, cell=None):
    n, scores = len(scores), np.asarray(scores, float)
    cell, time = np.zeros(n, int) if cell is None else cell, np.zeros(n) if time is None else time
    overall, raters = np.ones(n, bool), np.zeros((n, 0))
    return Rows(
        cell, np.asarray(is_new, bool), time, scores, scores, overall, raters, np.arange(n), np.ones(n)
    )


def test_the_sign_flip_test_counts_every_choice_of_signs():
    differences = np.array([-0.6, -0.3, -0.3, 0.1, -0.2, 0, 0.25, -0.45, -0.05])
    sums = np.array(list(product((-1, 1), repeat=len(differences)))) @ differences
    assert sign_flip_p(differences) == pytest.approx(np.mean(sums <= differences.sum() + 1e-9))


def test_on_binary_scores_it_is_mcnemars():
    differences = np.repeat([-1.0, 0, 1], [17, 60, 6])
    assert sign_flip_p(differences) == pytest.approx(stats.binomtest(6, 23, alternative="less").pvalue)


@pytest.mark.parametrize("test", [sign_flip_p, anytime_sign_flip_p])
@pytest.mark.parametrize("differences", [[], [0, 0], [0.3] * 5])
def test_no_loss_is_no_evidence(test, differences):
    assert test(np.array(differences, float)) == pytest.approx(1)


def test_the_anytime_sign_flip_test_holds_at_every_size_and_finds_a_collapse():
    suites = np.random.default_rng(0).normal(0, 0.2, (200, 40))
    ever = [any(anytime_sign_flip_p(suite[:n]) <= 0.05 for n in range(1, 41)) for suite in suites]
    assert np.mean(ever) <= 0.05 and anytime_sign_flip_p(suites[0, :20] / 2 - 0.3) < 0.001


def test_the_normal_interval_is_students():
    scores = np.random.default_rng(0).integers(0, 65, 40) / 64
    expected = stats.ttest_1samp(scores, 0).confidence_interval()
    assert mean_interval(Histogram.of(scores), 0.05, Method.NORMAL) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("method", [Method.NORMAL, Method.NORMAL_ANYTIME])
def test_equal_or_few_values_give_no_narrow_normal_interval(method):
    low, high = mean_interval(Histogram.of([0.5] * 100), 0.05, method)
    assert high - low > 0.005
    for few in (Histogram.of([0.4, 0.5] * 14), Histogram.of([])):
        assert mean_interval(few, 0.05, method) == mean_interval(few, 0.05, method.exact)


def test_the_normal_sequence_holds_at_every_size():
    values, n = np.random.default_rng(0).random((400, 3000)), np.arange(1.0, 3001)
    mean = values.cumsum(axis=1) / n
    radius = normal_radius((values**2).cumsum(axis=1) / n - mean**2, n, 0.025, anytime=True)
    assert 0.005 < (abs(mean - 0.5) > radius)[:, 29:].any(axis=1).mean() <= 0.05


def test_each_unit_of_the_rarer_version_gets_a_share_of_the_other():
    served = units([0, 0, 1, 0, 0, 1, 0], [0.1, 0.2, 0.9, 0.3, 0.6, 0.7, 0.8])
    sets, _ = matched_sets(served, neighbours(served))
    assert sets.new.worst == pytest.approx([0.9, 0.7]) and sets.old.worst == pytest.approx([0.2, 0.7])
    assert np.average(sets.old.worst, weights=sets.old.size) == pytest.approx(0.4)


def test_new_units_only_add_sets_and_a_lone_version_gives_none():
    rng = np.random.default_rng(0)
    served = units(rng.random(640) < 0.2, rng.random(640))
    early = served[np.arange(640) < 320]
    first, whole = (matched_sets(part, neighbours(part))[0].old.worst for part in (early, served))
    assert whole[: len(first)] == pytest.approx(first)
    for lone in (served[served.is_new], served[np.zeros(640, bool)]):
        assert not matched_sets(lone, neighbours(lone))[0].cell.size


def days_effects(scores, day, is_new):
    served = units(is_new, scores, day + 0.1)
    influence = np.where(is_new, 1, is_new.sum() / max((~is_new).sum(), 1))
    return np.ravel(day_effects(served, np.zeros(len(day), bool), influence, served.cell, 1))


def test_the_days_error_is_the_spread_of_differences_between_equal_stretches():
    rng, day = np.random.default_rng(0), np.repeat(np.arange(29), 200)
    differences, errors = [], []
    for _ in range(200):
        effects = rng.normal(0, 0.04, 29)
        errors.append(days_effects(0.6 + effects[day] + rng.normal(0, 0.1, len(day)), day, day == 28)[0])
        differences.append(effects[28] - effects[:28].mean())
    assert np.median(errors) == pytest.approx(0.04 * np.sqrt(1 + 1 / 28), rel=0.15)
    assert np.mean(np.abs(differences) > 1.96 * np.array(errors)) <= 0.08


def test_one_day_of_baseline_still_allows_for_a_good_or_bad_day():
    day = np.repeat([0, 1], 500)
    error, trend = days_effects(np.full(1000, 0.7), day, day == 1)
    assert 0.025 < error < 0.05 and trend == 0
    assert not days_effects(np.zeros(0), day[:0], day[:0] == 1).any()


def test_a_trend_is_that_of_least_squares_carried_on_to_the_candidates_days():
    day = np.repeat(np.arange(28), 200)
    scores = 0.6 + 0.004 * day + np.random.default_rng(0).normal(0, 0.05, len(day))
    slope = stats.linregress(day[day < 21], scores[day < 21]).slope
    assert days_effects(scores, day, day >= 21)[1] == pytest.approx(slope * 14, rel=0.02)


def test_users_are_measured_against_the_baseline_of_their_own_time():
    rng, is_late = np.random.default_rng(0), np.arange(4000) >= 2000
    user = rng.integers(400, size=4000)
    is_new, scores = user < np.where(is_late, 200, 40), 0.5 + 0.2 * is_late + rng.normal(0, 0.1, 4000)
    served, group = replace(units(is_new, scores), unit=user), is_late.astype(int)
    sets, influence = matched_units(served, group)
    plain = sets.new.worst.mean() - np.average(sets.old.worst, weights=sets.old.size)
    shift, _ = unlike_times(served, group, influence, served.cell, 1)
    left = scores - np.array([scores[~is_new & (group == own)].mean() for own in (0, 1)])[group]
    old, new = (
        np.mean([left[side & (user == one)].mean() for one in set(user[side])]) for side in (~is_new, is_new)
    )
    assert plain > 0.1 and plain + shift[0] == pytest.approx(new - old)


@pytest.mark.parametrize("losses", [2, 4, 8])
def test_the_pooled_test_is_at_least_the_binomial_tail(losses):
    own, pool = np.repeat([-1.0, 0], [losses, 8 - losses]), np.repeat([-1.0, 0], [20, 80])
    exact = stats.binom.sf(losses - 1, 8, 0.2)
    found = pooled_p(own, pool, pool.mean())
    assert found >= exact * 0.999 and (losses < 8 or found == pytest.approx(exact))


def test_the_pooled_test_holds_its_level_on_skewed_differences():
    draws = np.where(np.random.default_rng(0).random((400, 12, 15)) < 0.2, 0.4, -0.1)
    assert np.mean([pooled_p(cells[0], cells.ravel(), 0) <= 0.05 for cells in draws]) <= 0.05
    assert pooled_p(np.zeros(3), np.zeros(10), 0) == pytest.approx(1)


def test_raters_offsets_are_those_of_least_squares():
    rng = np.random.default_rng(0)
    shares = rng.choice([-1.0, 0, 1], 200, p=[0.1, 0.3, 0.6])
    differences, ones = 0.12 * shares + rng.normal(0, 0.1, 200), np.ones(200)
    old, new = Means(0 * ones, 0 * ones, ones), Means(differences, differences, ones)
    sets = Sets(np.zeros(200, int), ones, old, new, 0 * ones, ones, np.column_stack([shares, -shares]))
    found, line = (
        rater_offsets(sets, sets.raters.mean(axis=0, keepdims=True)),
        stats.linregress(shares, differences),
    )
    assert differences.mean() + found.shift == pytest.approx([line.intercept])
    assert found.error == pytest.approx([line.stderr * shares.mean()]) and not found.slack.any()


def test_cells_with_too_many_sets_are_scaled_down_and_what_others_lack_is_left_open():
    mix = TrafficMix("declared", np.array([0.5, 0.48, 0.02]), np.inf)
    found = balance(np.array([5000.0, 960, 0]), mix, 0.05)
    assert found.kept == pytest.approx([0.2, 1, 0]) and found.gap == pytest.approx(0.02)
    assert balance(np.zeros(3), mix, 0.05).gap == 1
