"""Diagnostic models on a simulated repair loop whose truth is known: errors, planning and drift.

Run it as `python -m benchmarks.diagnostic [--only errors|planning|drift] [--runs N]`.
"""

import argparse
from dataclasses import dataclass

import numpy as np

from benchmarks.accuracy.figures import mean, rate, table
from gvss_cli.core.question import Method
from gvss_cli.core.results import plain
from gvss_cli.diagnostics.belief import belief_bounds
from gvss_cli.diagnostics.control import expected_cost, worst_cost
from gvss_cli.diagnostics.kernels import Costs, Kernel, Kernels, Model
from gvss_cli.diagnostics.plan import sensitivity
from gvss_cli.diagnostics.policy_search import Planner
from gvss_cli.diagnostics.tables import model_rows, model_tables
from gvss_cli.diagnostics.vocabulary import Vocabulary
from gvss_cli.evidence.injections.rows import OBSERVATION, TRANSITION, Row
from gvss_cli.simulate.injections import (
    ACTION_COSTS,
    ACTIONS,
    PROBES,
    REPORTS,
    STATES,
    Loop,
    repair_loop,
    stop_costs,
)
from gvss_cli.stats.allocation import allocate
from gvss_cli.stats.categorical import shares, total_variation
from gvss_cli.stats.histogram import Floats, Histogram, Sample
from gvss_cli.stats.scan import Change, find_change

ALPHA, HORIZON, MARGIN = 0.05, 3, 0.1
LOOP = repair_loop()
VOCABULARY = Vocabulary(list(STATES), list(ACTIONS), list(PROBES), [], [])
PRIOR = np.full(len(STATES), 1 / len(STATES))
COSTS = Costs(np.outer(list(ACTION_COSTS.values()), np.ones(len(STATES))), np.array([*stop_costs().values()]))
SHAPE = len(ACTIONS), len(STATES)


@dataclass(frozen=True)
class Errors:
    """GVSS-07's sections 63 to 65 for one fitted model, and whether each guarantee held."""

    transition: float
    observation: float
    belief: float
    policy_cost: float
    certificate_gap: float
    rows_covered: bool
    belief_covered: bool
    cost_covered: bool


def exact(loop: Loop) -> Kernels:
    return Kernels(Kernel.exact(loop.transitions), Kernel.exact(loop.observations))


def injected(rng: np.random.Generator, loop: Loop, samples: Floats | int) -> tuple[Floats, Floats]:
    """The counts of transitions and of reports, from this many injections of each action in each state."""
    moves = rng.multinomial(np.broadcast_to(samples, SHAPE).astype(int), loop.transitions)
    return moves.astype(float), rng.multinomial(moves.sum(axis=1), loop.observations).astype(float)


def fitted(moves: Floats, reports: Floats) -> Model:
    tally = {
        Row(kind, ACTIONS[a], STATES[k]): dict(zip(names, counts[a, k].tolist(), strict=True))
        for kind, counts, names in ((TRANSITION, moves, STATES), (OBSERVATION, reports, REPORTS))
        for a, k in np.argwhere(counts.any(axis=2))
        if kind == OBSERVATION or ACTIONS[a] not in PROBES
    }
    rows = model_rows(tally, VOCABULARY, REPORTS, ALPHA, Method.ONE_LOOK)
    return Model.of(plain(model_tables(rows, VOCABULARY, REPORTS)))


def true_cost(planned_on: Kernels, loop: Loop) -> float:
    return expected_cost(Planner(planned_on, COSTS).policy(PRIOR, HORIZON), exact(loop), COSTS, PRIOR)


def errors_of(rng: np.random.Generator, samples: int) -> Errors:
    kernels, truth = fitted(*injected(rng, LOOP, samples)).kernels, exact(LOOP)
    policy = Planner(kernels, COSTS).policy(PRIOR, HORIZON)
    cost, certified = expected_cost(policy, truth, COSTS, PRIOR), worst_cost(policy, kernels, COSTS, PRIOR)
    state, steps, belief, true_belief = rng.integers(len(STATES), size=1), [], PRIOR, PRIOR
    for action in rng.integers(len(ACTIONS), size=(HORIZON, 1)):
        state, report = LOOP.step(rng, action, state)
        steps.append((int(action[0]), int(report[0])))
        belief = Planner(kernels, COSTS).posteriors(belief[None], action)[0, report[0]]
        true_belief = shares(true_belief @ truth.steps[steps[-1]])
    low, high = belief_bounds([kernels] * len(steps), PRIOR, steps)
    tables = [(kernels.transitions, LOOP.transitions), (kernels.observations, LOOP.observations)]
    return Errors(
        *(float(total_variation(kernel.point - true).max()) for kernel, true in tables),
        belief=float(total_variation(belief - true_belief)),
        policy_cost=cost - true_cost(truth, LOOP),
        certificate_gap=certified - cost,
        rows_covered=all(((k.low <= true + 1e-9) & (true <= k.high + 1e-9)).all() for k, true in tables),
        belief_covered=bool(((low <= true_belief + 1e-9) & (true_belief <= high + 1e-9)).all()),
        cost_covered=cost <= certified,
    )


def scanned(days: Floats) -> Change | None:
    """`days` are counts of reports, by day, action, state and report."""
    counts = days.reshape(len(days), -1, len(REPORTS))
    trials = np.broadcast_to(counts.sum(axis=2, keepdims=True), counts.shape)

    def matters(differences: Floats, _: Floats) -> np.ndarray:
        by_row = total_variation(differences.reshape(len(differences), -1, len(REPORTS)))
        return np.repeat(by_row > MARGIN, len(REPORTS), axis=1)

    periods = Histogram.binary(counts.reshape(len(days), -1), trials.reshape(len(days), -1))
    return find_change(Sample.known(periods), ALPHA, matters)


def error_table(rng: np.random.Generator, runs: int) -> str:
    rows = []
    for samples in (30, 100, 1000, 10_000):
        trials = [errors_of(rng, samples) for _ in range(runs)]
        errors = ("transition", "observation", "belief", "policy_cost", "certificate_gap")
        means = (mean([vars(trial)[name] for trial in trials], ".4f") for name in errors)
        rows.append([f"{samples:,}", *means, rate([trial.belief_covered for trial in trials])])
    header = ["Injections a row", "T", "Q", "Belief", "Policy cost", "Certificate", "Belief in bounds"]
    return table("Errors", header, rows)


def planning_table(rng: np.random.Generator, runs: int, pilot: int = 50, budget: int = 9600) -> str:
    """A pilot in every row, and then a budget spent in either way."""
    best = true_cost(exact(LOOP), LOOP)
    found: dict[str, list[tuple[float, float]]] = {"Pilot alone": [], "Uniform": [], "Planned": []}
    for _ in range(runs):
        first = injected(rng, LOOP, pilot)
        weights = sensitivity(fitted(*first), COSTS, PRIOR, HORIZON).ravel()
        planned = allocate(weights, np.full(weights.size, float(pilot)), budget).reshape(SHAPE)
        for name, samples in zip(found, (0, budget // weights.size, planned), strict=True):
            more = injected(rng, LOOP, samples)
            kernels = fitted(first[0] + more[0], first[1] + more[1]).kernels
            policy = Planner(kernels, COSTS).policy(PRIOR, HORIZON)
            cost = expected_cost(policy, exact(LOOP), COSTS, PRIOR)
            found[name].append((cost - best, worst_cost(policy, kernels, COSTS, PRIOR) - cost))
    rows = ([name, *(mean(each, ".4f") for each in np.transpose(pairs))] for name, pairs in found.items())
    title = f"{budget:,} injections after a pilot of {pilot} a row"
    return table(title, ["Sampling", "Policy cost", "Certificate"], rows)


def drift_table(rng: np.random.Generator, runs: int, daily: int = 5, changes_on: int = 90) -> str:
    """The evaluator begins to pass 30% of two kinds of failure. The scan runs every day."""
    changed = LOOP.blind_to("constraint", "compilation", share=0.3)
    best = true_cost(exact(changed), changed)
    stale = true_cost(exact(LOOP), changed) - best
    false_alarms, detected, days = [], [], []
    for _ in range(runs):
        healthy = np.array([injected(rng, LOOP, daily)[1] for _ in range(365)])
        false_alarms.append(scanned(healthy) is not None)
        after = [injected(rng, changed, daily) for _ in range(120)]
        change = scanned(np.concatenate([healthy[:changes_on], [reports for _, reports in after]]))
        detected.append(change is not None and change.first_alarm >= changes_on)
        if change and detected[-1]:
            alarm = change.first_alarm - changes_on
            recovery = _recovery(after, changed, best + stale / 2, alarm)
            days.append((alarm + 1, abs(change.start - changes_on), recovery))
    names = "Days to the alarm", "Error in the date, in days", "Days to recover"
    rows = [
        ["A false alarm in a steady year", rate(false_alarms)],
        ["Change detected", rate(detected)],
        *([name, mean(each, ".2f")] for name, each in zip(names, np.transpose(days), strict=True)),
    ]
    title = f"Drift at {daily} injections a row a day, which makes the old policy cost {stale:.3f} more"
    return table(title, ["Figure", "Mean"], rows)


def _recovery(after: list[tuple[Floats, Floats]], loop: Loop, target: float, alarm: int) -> int:
    """Days from the change until a refit, made weekly after the alarm, halves the stale model's extra cost."""
    for days in range(alarm + 1, len(after), 7):
        totals = (np.sum(part, axis=0) for part in zip(*after[:days], strict=True))
        if true_cost(fitted(*totals).kernels, loop) <= target:
            return days
    return len(after)


def main() -> None:
    parts = {"errors": error_table, "planning": planning_table, "drift": drift_table}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=parts, help="repeatable")
    parser.add_argument("--runs", type=int, default=100)
    options = parser.parse_args()
    for name in options.only or parts:
        print(parts[name](np.random.default_rng(0), options.runs), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
