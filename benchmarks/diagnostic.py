"""Diagnostic models on a simulated repair loop whose truth is known: errors, guarantees, drift and speed.

Run it as `python -m benchmarks.diagnostic [errors|planning|drift|speed ...] [--runs N]`.
"""

import argparse
import multiprocessing
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

import numpy as np

from gvss_cli.core.question import Method
from gvss_cli.core.results import plain
from gvss_cli.diagnostics import plan
from gvss_cli.diagnostics.baum_welch import UNKNOWN, Laws, expect, maximise
from gvss_cli.diagnostics.belief import belief_bounds
from gvss_cli.diagnostics.certificate import expected_cost, worst_cost
from gvss_cli.diagnostics.episodes import distinct_episodes
from gvss_cli.diagnostics.kernels import Costs, Kernel, Kernels, Model
from gvss_cli.diagnostics.planner import Planner
from gvss_cli.diagnostics.rows import OBSERVATION, TRANSITION, Row
from gvss_cli.diagnostics.tables import model_rows, model_tables
from gvss_cli.diagnostics.vocabulary import Vocabulary
from gvss_cli.simulate.injection_world import (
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
        Row(table, ACTIONS[a], STATES[k]): dict(zip(names, counts[a, k].tolist(), strict=True))
        for table, counts, names in ((TRANSITION, moves, STATES), (OBSERVATION, reports, REPORTS))
        for a, k in np.argwhere(counts.any(axis=2))
        if table == OBSERVATION or ACTIONS[a] not in PROBES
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
    low, high = belief_bounds(kernels, PRIOR, steps)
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

    def matters(differences: Floats) -> np.ndarray:
        by_row = total_variation(differences.reshape(len(differences), -1, len(REPORTS)))
        return np.repeat(by_row > MARGIN, len(REPORTS), axis=1)

    periods = Histogram.binary(counts.reshape(len(days), -1), trials.reshape(len(days), -1))
    return find_change(Sample.known(periods), ALPHA, matters)


def report_errors(rng: np.random.Generator, runs: int) -> None:
    for samples in (30, 100, 1000, 10_000):
        trials = [vars(errors_of(rng, samples)) for _ in range(runs)]
        print(f"{samples:,} injections for each action and state:")
        for name in trials[0]:
            print(f"  {name:16} {_mean([trial[name] for trial in trials])}")


def report_planning(rng: np.random.Generator, runs: int, pilot: int = 50, budget: int = 9600) -> None:
    """The certificate's gap over the true cost after a pilot, and after a budget spent in either way."""
    gaps: dict[str, list[float]] = {"pilot": [], "uniform": [], "planned": []}
    for _ in range(runs):
        first = injected(rng, LOOP, pilot)
        weights = plan.sensitivity(fitted(*first), COSTS, PRIOR, HORIZON).ravel()
        planned = allocate(weights, np.full(weights.size, float(pilot)), budget).reshape(SHAPE)
        for name, samples in (("pilot", 0), ("uniform", budget // weights.size), ("planned", planned)):
            more = injected(rng, LOOP, samples)
            kernels = fitted(first[0] + more[0], first[1] + more[1]).kernels
            certified = worst_cost(Planner(kernels, COSTS).policy(PRIOR, HORIZON), kernels, COSTS, PRIOR)
            gaps[name].append(certified - true_cost(kernels, LOOP))
    print(f"Certificate minus true cost, with {budget:,} injections after {pilot} for each action and state:")
    for name, values in gaps.items():
        print(f"  {name:16} {_mean(values)}")


def report_drift(rng: np.random.Generator, runs: int, daily: int = 5, changes_on: int = 90) -> None:
    """The evaluator begins to pass 30% of two kinds of failure. The scan runs every day."""
    changed = LOOP.blind_to("constraint", "compilation", share=0.3)
    best = true_cost(exact(changed), changed)
    stale = true_cost(exact(LOOP), changed) - best
    found: dict[str, list[float]] = {
        name: []
        for name in ("false alarm a year", "detected", "delay in days", "error in date", "days to recover")
    }
    for _ in range(runs):
        healthy = np.array([injected(rng, LOOP, daily)[1] for _ in range(365)])
        found["false alarm a year"].append(scanned(healthy) is not None)
        after = [injected(rng, changed, daily) for _ in range(120)]
        change = scanned(np.concatenate([healthy[:changes_on], [reports for _, reports in after]]))
        found["detected"].append(change is not None and change.first_alarm >= changes_on)
        if change:
            found["delay in days"].append(change.first_alarm + 1 - changes_on)
            found["error in date"].append(abs(change.start - changes_on))
            found["days to recover"].append(
                _recovery(after, changed, best + stale / 2, change.first_alarm - changes_on)
            )
    print(
        f"Drift, at {daily} injections a day for each action and state; a stale model costs {stale:.3f} more:"
    )
    for name, values in found.items():
        print(f"  {name:18} {_mean(values)}")


def _recovery(after: list[tuple[Floats, Floats]], loop: Loop, target: float, alarm: int) -> int:
    """Days from the change until a refit, made weekly after the alarm, halves the stale model's extra cost."""
    for days in range(max(alarm, 0) + 1, len(after), 7):
        totals = (np.sum(part, axis=0) for part in zip(*after[:days], strict=True))
        if true_cost(fitted(*totals).kernels, loop) <= target:
            return days
    return len(after)


def report_speed(rng: np.random.Generator, _: int) -> None:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        ours, megabytes = pool.apply(_latent_iteration)
    theirs = _hmmlearn_iteration()
    print(f"Latent iteration, 100,000 episodes of 8 steps: {ours:.3f} s in {megabytes:.0f} MB")
    print(f"  hmmlearn, with one action: {theirs:.3f} s, {theirs / ours:.1f} times as long")
    with tempfile.TemporaryDirectory() as folder:
        for setup in ("simulate injections --out .", "ingest injections.jsonl", "fit --out models"):
            _seconds(setup, folder)
        pairs = [
            (_seconds("control diagnostic- --horizon 5", folder), _seconds("status", folder))
            for _ in range(5)
        ]
    control, status = (statistics.median(times) for times in zip(*pairs, strict=True))
    print(
        f"control, 8 states, 6 actions, 4 reports, horizon 5: {control:.2f} s, {control / status:.1f} times status"
    )


def _walks(episodes: int = 100_000, steps: int = 8) -> np.ndarray:
    rng = np.random.default_rng(0)
    state, walked = rng.integers(len(STATES), size=episodes), np.full((episodes, steps, 4), UNKNOWN)
    for step in range(steps):
        walked[:, step, 0] = rng.integers(len(ACTIONS), size=episodes)
        state, walked[:, step, 1] = LOOP.step(rng, walked[:, step, 0], state)
    return walked


def _latent_iteration() -> tuple[float, float]:
    steps = _walks().reshape(-1, 4)
    batches = list(distinct_episodes(steps, np.arange(0, len(steps), 8)).batches())
    laws, times = Laws(PRIOR, LOOP.transitions, LOOP.observations), []
    for _ in range(5):
        start = time.perf_counter()
        laws = maximise(expect(batches, laws)[0], np.isin(ACTIONS, PROBES))
        times.append(time.perf_counter() - start)
    return statistics.median(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _hmmlearn_iteration() -> float:
    """The faster of its two implementations."""
    from hmmlearn.hmm import CategoricalHMM

    reports, times = _walks()[:, :, 1], []
    for implementation in ("scaling", "log"):
        model = CategoricalHMM(
            len(STATES), n_iter=2, tol=-np.inf, implementation=implementation, random_state=0
        )
        start = time.perf_counter()
        model.fit(reports.reshape(-1, 1), np.full(len(reports), 8))
        times.append((time.perf_counter() - start) / 2)
    return min(times)


def _seconds(arguments: str, folder: str) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "gvss_cli", *arguments.split()], cwd=folder, check=True, capture_output=True
    )
    return time.perf_counter() - start


def _mean(values: list[float]) -> str:
    return f"{np.mean(values):.4f} +- {np.std(values) / np.sqrt(len(values)):.4f}"


def main() -> None:
    parts = {
        "errors": report_errors,
        "planning": report_planning,
        "drift": report_drift,
        "speed": report_speed,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--runs", type=int, default=500)
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](np.random.default_rng(0), arguments.runs)


if __name__ == "__main__":
    main()
