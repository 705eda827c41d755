import numpy as np

from gvss_cli.stats.allocation import allocate


def one_at_a_time(weights, held, budget, costs):
    samples = np.zeros(len(weights), dtype=int)
    while rows := [r for r in range(len(weights)) if weights[r] and costs[r] <= budget - samples @ costs]:
        samples[min(rows, key=lambda r: (np.sqrt(held[r] + samples[r]) / weights[r], -weights[r]))] += 1
    return samples


def test_the_allocation_is_the_rule_applied_one_sample_at_a_time():
    rng = np.random.default_rng(0)
    for _ in range(50):
        weights, held = rng.random(6) * (rng.random(6) < 0.8), rng.choice([0.0, 0, 3, 40], 6)
        budget, costs = int(rng.integers(150)), rng.choice([1.0, 1, 2.5, 9], 6)
        assert (allocate(weights, held, budget, costs) == one_at_a_time(weights, held, budget, costs)).all()


def test_from_nothing_a_large_budget_follows_the_squared_weights():
    assert allocate(np.array([1.0, 2, 3]), np.zeros(3), 14e7).tolist() == [1e7, 4e7, 9e7]


def test_ties_and_decimal_costs_leave_nothing_unspent():
    assert allocate(np.ones(7), np.zeros(7), 100).sum() == 100
    assert allocate(np.ones(2), np.zeros(2), 0.3, np.full(2, 0.1)).sum() == 3


def test_with_no_weight_nothing_is_spent():
    assert not allocate(np.zeros(2), np.zeros(2), 10).any()
