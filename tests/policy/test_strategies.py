"""From beliefs to probabilities."""

import numpy as np
import pytest

from gvss_cli.models.policy_table import Strategy
from gvss_cli.policy.beliefs import Beliefs, preferences, with_floors


def binary(successes, trials):
    n = np.array(trials, dtype=float)
    mean = np.array(successes) / np.maximum(n, 1)
    return Beliefs(n, mean, mean, np.full(len(n), np.nan))


@pytest.mark.parametrize(
    ("successes", "trials"),
    [([7, 5, 0], [10, 10, 0]), ([0, 0], [50, 5]), ([90_000, 89_900, 3], [100_000, 100_000, 3])],
)
def test_thompson_probabilities_agree_with_sampling_the_posteriors(successes, trials):
    wins, losses = np.array(successes), np.subtract(trials, successes)
    draws = np.random.default_rng(0).beta(wins + 1, losses + 1, (100_000, len(wins)))
    sampled = np.bincount(draws.argmax(axis=1), minlength=len(wins)) / len(draws)
    assert preferences(Strategy.THOMPSON, binary(successes, trials)) == pytest.approx(sampled, abs=0.006)


def test_greedy_takes_the_best_mean_and_ucb_the_least_known():
    beliefs = binary([600, 2], [1000, 4])
    assert preferences(Strategy.GREEDY, beliefs).tolist() == [1, 0]
    assert preferences(Strategy.UCB, beliefs).tolist() == [0, 1]


@pytest.mark.parametrize("strategy", Strategy)
def test_ties_and_no_evidence_are_shared_evenly(strategy):
    for successes, trials in (([0, 0], [0, 0]), ([10**7] * 2, [10**7] * 2), ([0, 0], [9, 9]), ([3], [5])):
        assert preferences(strategy, binary(successes, trials)) == pytest.approx(1 / len(trials))


def test_floors_hold_and_the_written_probabilities_sum_to_one():
    rng = np.random.default_rng(0)
    for size in rng.integers(1, 12, 200):
        floor, explored = round(rng.random() / size, 4), rng.random(size) < 0.3
        chances = with_floors(rng.dirichlet(np.full(size, 0.2)), floor, explored)
        assert chances.sum() == pytest.approx(1, abs=1e-12) and chances.min() >= floor
        assert (chances[explored] >= 0.5 / size - 1e-6).all()
