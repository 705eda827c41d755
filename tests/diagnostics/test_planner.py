"""The planner, the certificate and the belief bounds, against independent oracles."""

from itertools import product

import numpy as np
import pytest

from benchmarks.diagnostic import COSTS, LOOP, PRIOR, errors_of, fitted, injected
from gvss_cli.diagnostics.belief import belief_bounds, one_step_bound
from gvss_cli.diagnostics.control import expected_cost, paper_gap, robust_policy, worst_cost
from gvss_cli.diagnostics.kernels import Costs, Kernel, Kernels
from gvss_cli.diagnostics.policy_search import Planner


def random_world(rng, slack=0.0, actions=2, states=3, reports=2):
    points = (
        rng.dirichlet(np.ones(states), (actions, states)),
        rng.dirichlet(np.ones(reports), (actions, states)),
    )
    known = np.ones((actions, states), dtype=bool)
    kernels = Kernels(*(Kernel(p, np.maximum(p - slack, 0), np.minimum(p + slack, 1), known) for p in points))
    costs = Costs(rng.random((actions, states)) / 3, 10 * rng.random(states))
    return kernels, costs, rng.dirichlet(np.ones(states))


def inside(rng, kernels, slack):
    """Another model, each of whose probabilities is within the slack."""
    points = kernels.transitions.point, kernels.observations.point
    corners = (np.eye(p.shape[2])[rng.integers(p.shape[2], size=p.shape[:2])] for p in points)
    return Kernels(*(Kernel.exact((1 - slack) * p + slack * c) for p, c in zip(points, corners, strict=True)))


def every_policys_costs(kernels, costs, horizon):
    """Monahan's enumeration: one vector of costs by state for each policy tree."""
    if not horizon:
        return [costs.stopping]
    later, found = every_policys_costs(kernels, costs, horizon - 1), [costs.stopping]
    for action, (moves, reports) in enumerate(
        zip(kernels.transitions.point, kernels.observations.point, strict=True)
    ):
        for choice in product(later, repeat=reports.shape[1]):
            found.append(costs.acting[action] + moves @ (reports * np.transpose(choice)).sum(axis=1))
    return found


def posterior(kernels, belief, steps):
    for action, report in steps:
        belief = belief @ kernels.transitions.point[action] * kernels.observations.point[action, :, report]
    return belief / belief.sum()


@pytest.mark.parametrize(("horizon", "value"), [(1, -1), (2, -2), (3, 2.72), (4, 2.42125), (5, 3.60915)])
def test_the_tiger_problem_has_its_known_values(horizon, value):
    reset, prior = np.full((2, 2), 0.5), np.array([0.5, 0.5])
    kernels = Kernels(
        Kernel.exact(np.array([np.eye(2), reset, reset])),
        Kernel.exact(np.array([[[0.85, 0.15], [0.15, 0.85]], reset, reset])),
    )
    costs = Costs(np.array([[1.0, 1], [100, -10], [-10, 100]]), np.zeros(2), may_stop=False)
    policy = Planner(kernels, costs).policy(prior, horizon)
    assert -expected_cost(policy, kernels, costs, prior) == pytest.approx(value, abs=1e-5)


def test_the_planner_finds_the_best_of_all_policies():
    rng = np.random.default_rng(0)
    for _ in range(10):
        kernels, costs, prior = random_world(rng)
        best = min(prior @ vector for vector in every_policys_costs(kernels, costs, 3))
        policy = Planner(kernels, costs).policy(prior, 3)
        assert expected_cost(policy, kernels, costs, prior) == pytest.approx(best)


def test_t9_and_c1_bound_the_cost_under_every_model_in_the_boxes():
    rng, slack = np.random.default_rng(1), 0.1
    for _ in range(10):
        kernels, costs, prior = random_world(rng, slack)
        nominal = Planner(kernels, costs).policy(prior, 3)
        robust = robust_policy(nominal, kernels, costs, prior, 3)
        papers = expected_cost(nominal, kernels, costs, prior) + paper_gap(nominal, kernels, costs, 3)
        bounds = [worst_cost(policy, kernels, costs, prior) for policy in (robust, nominal)]
        assert bounds[0] <= bounds[1] + 1e-9 <= papers + 2e-9
        for _ in range(20):
            other = inside(rng, kernels, slack)
            for policy, bound in zip((robust, nominal), bounds, strict=True):
                assert expected_cost(policy, other, costs, prior) <= bound + 1e-9


def test_t8_and_the_belief_bounds_hold_for_every_model_in_the_boxes():
    rng, slack = np.random.default_rng(2), 0.03
    for length in (1, 1, 1, 2, 4, 12):
        kernels, _, prior = random_world(rng, slack)
        steps = rng.integers(2, size=(length, 2)).tolist()
        low, high = belief_bounds([kernels] * len(steps), prior, steps)
        assert (high - low).mean() < 0.6
        for _ in range(50):
            other = inside(rng, kernels, slack)
            belief = posterior(other, prior, steps)
            assert (low <= belief + 1e-9).all() and (belief <= high + 1e-9).all()
            moved = (
                np.abs(posterior(other, prior, steps[:1]) - posterior(kernels, prior, steps[:1])).sum() / 2
            )
            assert moved <= one_step_bound(kernels, prior, *steps[0])


def test_with_few_samples_the_robust_policy_has_a_lower_certificate():
    kernels = fitted(*injected(np.random.default_rng(3), LOOP, 20)).kernels
    nominal = Planner(kernels, COSTS).policy(PRIOR, 4)
    robust = robust_policy(nominal, kernels, COSTS, PRIOR, 4)
    assert worst_cost(robust, kernels, COSTS, PRIOR) < worst_cost(nominal, kernels, COSTS, PRIOR) - 0.5


@pytest.mark.slow
def test_errors_fall_as_samples_grow_and_the_guarantees_hold():
    rng = np.random.default_rng(4)
    trials = [[errors_of(rng, samples) for _ in range(20)] for samples in (20, 200, 5000)]
    for error in ("transition", "observation", "belief", "policy_cost", "certificate_gap"):
        few, some, many = (np.mean([getattr(trial, error) for trial in group]) for group in trials)
        assert few > some > many >= -1e-9, error
    for guarantee in ("rows_covered", "belief_covered", "cost_covered"):
        assert np.mean([getattr(trial, guarantee) for group in trials for trial in group]) >= 0.95
