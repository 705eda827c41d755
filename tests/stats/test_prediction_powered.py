import numpy as np
import pytest
from scipy import stats

from gvss_cli.core.question import Method
from gvss_cli.stats.differences import Differences
from gvss_cli.stats.histogram import PAIR_EDGES, Histogram, Sample
from gvss_cli.stats.prediction_powered import Gain, correlation, gain, sharpened
from gvss_cli.stats.sampling_checks import rank_sum_p, side_effect, uneven_groups_p


def interval(people, judge, *, uses_judge=True):
    """People rated the first prompts."""
    pairs = Histogram.of((people + 1) / 2, 1.0, PAIR_EDGES, sample=np.zeros(len(people)), samples=1)
    plain = Differences(Sample.known(pairs), *np.zeros((5, 1)))
    found = (
        gain((people, people), judge[: len(people)], np.ones(len(people)), judge) if uses_judge else Gain()
    )
    return np.ravel(sharpened(plain, [found]).interval(0.05, Method.NORMAL))


def world(rng, agreement, rated, *, votes=False):
    """People's mean change is 0, and the judge thinks that the candidate is better."""
    shared = rng.normal(size=2000)
    people = agreement * shared + np.sqrt(1 - agreement**2) * rng.normal(size=2000)
    return (np.sign(people) * (abs(people) > 0.3) if votes else people / 5)[:rated], 0.1 + shared / 8


def test_the_interval_is_that_of_a_regression_at_the_populations_mean():
    people, judge = world(np.random.default_rng(0), 0.7, 200)
    line = stats.linregress(judge[:200] - judge.mean(), people)
    radius = stats.t.ppf(0.975, 198) * np.sqrt(line.intercept_stderr**2 + line.slope**2 * judge.var() / 2000)
    low, high = interval(people, judge)
    assert (low + high) / 2 == pytest.approx(line.intercept, abs=1e-9)
    assert (high - low) / 2 == pytest.approx(radius, rel=0.01)
    assert correlation(people, judge[:200], np.ones(200)) == pytest.approx(line.rvalue)


@pytest.mark.slow
@pytest.mark.parametrize("votes", [False, True])
@pytest.mark.parametrize(("agreement", "rated", "width"), [(0, 30, 1.0), (0.5, 60, 0.93), (0.9, 60, 0.68)])
@pytest.mark.rates
def test_it_covers_the_truth_however_biased_the_judge_is(agreement, rated, width, votes):
    rng = np.random.default_rng(5)
    worlds = [world(rng, agreement, rated, votes=votes) for _ in range(1000)]
    found = np.array([interval(*one) for one in worlds])
    plain = np.array([interval(*one, uses_judge=False) for one in worlds])
    misses, plain_misses = (np.mean((ends[:, 0] > 0) | (ends[:, 1] < 0)) for ends in (found, plain))
    # Student's interval itself misses a little more than 5% on few votes, and the judge must not add to that.
    assert misses <= max(plain_misses, 0.05) + 0.01
    assert np.diff(found).mean() <= width * np.diff(plain).mean()


def test_a_judge_that_says_nothing_changes_nothing():
    people, judge = world(np.random.default_rng(2), 0.9, 40)
    ones = np.ones(40)
    assert gain((people, people), ones, ones, np.ones(100)) == Gain()
    assert gain((ones, ones), judge[:40], ones, judge) == Gain()
    assert gain((people[:5], people[:5]), judge[:5], ones[:5], judge) == Gain()
    assert gain((people, people), judge[:40], ones, judge[:40]) == Gain()
    assert correlation(people, ones, ones) is None


def test_the_checks_of_a_sample_agree_with_scipy():
    rng = np.random.default_rng(3)
    values, drawn = rng.integers(0, 5, 200) / 4, rng.random(200) < 0.3
    expected = stats.mannwhitneyu(values[drawn], values[~drawn], use_continuity=False).pvalue
    assert rank_sum_p(values, drawn) == pytest.approx(expected)
    group = (values > 0.5).astype(int)
    table = stats.contingency.crosstab(group, drawn).count
    tail = min(stats.fisher_exact(table, side).pvalue for side in ("less", "greater"))
    assert uneven_groups_p(group, drawn) == pytest.approx(2 * tail)
    assert (
        rank_sum_p(values, drawn | True)
        == rank_sum_p(0 * values, drawn)
        == uneven_groups_p(0 * group, drawn)
        == 1
    )


@pytest.mark.parametrize(("liking", "least", "most"), [(0, 0, 0.02), (0.15, 0.9, 1)])
def test_a_liking_for_the_left_is_told_from_a_better_version_that_is_mostly_there(liking, least, most):
    rng, alarms = np.random.default_rng(4), []
    for _ in range(500):
        on_left = rng.random(300) < 0.7
        # Five voters who always agree are one piece of evidence.
        won = rng.random(300) < 0.7 + np.where(on_left, liking, -liking)
        counts = 5.0 * np.array([on_left, ~on_left])
        alarms.append(side_effect(counts, counts * won)[1] < 0.01)
    assert least <= np.mean(alarms) <= most
