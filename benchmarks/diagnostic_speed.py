"""The speed of the latent fit against hmmlearn's, and of `control` against `status`, on a simulated loop.

Run it as `python -m benchmarks.diagnostic_speed [--episodes N]`.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Cost, compile_package, gvss, in_pairs
from gvss_cli.diagnostics.baum_welch import Laws, batches_of, expect, maximise
from gvss_cli.evidence.injections.episodes import UNKNOWN, distinct_episodes
from gvss_cli.simulate.injections import ACTIONS, PROBES, STATES, repair_loop

_STEPS = 8


def clocked(work: Callable[[], object]) -> Cost:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return Cost(time.perf_counter() - wall, time.process_time() - cpu, 0)


def walks(episodes: int) -> np.ndarray:
    """Unlabelled steps under random actions, by episode and position."""
    rng, loop = np.random.default_rng(0), repair_loop()
    state, walked = rng.integers(len(STATES), size=episodes), np.full((episodes, _STEPS, 4), UNKNOWN)
    for step in range(_STEPS):
        walked[:, step, 0] = rng.integers(len(ACTIONS), size=episodes)
        state, walked[:, step, 1] = loop.step(rng, walked[:, step, 0], state)
    return walked


def latent_iteration(episodes: int) -> None:
    """hmmlearn has no actions, so it fits the reports alone, in its scaling implementation."""
    from hmmlearn.hmm import CategoricalHMM

    walked, loop = walks(episodes), repair_loop()
    batches = list(batches_of(distinct_episodes(walked.reshape(-1, 4), np.arange(episodes) * _STEPS)))
    laws = Laws(np.full(len(STATES), 1 / len(STATES)), loop.transitions, loop.observations)
    theirs = partial(CategoricalHMM, len(STATES), n_iter=1, implementation="scaling", random_state=0)
    ours, base = in_pairs(
        lambda: clocked(lambda: maximise(expect(batches, laws)[0], np.isin(ACTIONS, PROBES))),
        lambda: clocked(lambda: theirs().fit(walked[:, :, 1].reshape(-1, 1), np.full(episodes, _STEPS))),
        3,
    )
    print(
        f"latent iteration on {episodes:,} episodes of {_STEPS} steps: {ours.wall:.3f} s against hmmlearn's "
        f"{base.wall:.2f} s, {base.wall / ours.wall:.1f} times as fast (CPU {base.cpu / ours.cpu:.1f} times; "
        "target 5)",
        flush=True,
    )


def simulated(scenario: str, folder: Path, *options: str) -> tuple[str | Path, ...]:
    """The options that name a store of this scenario's records."""
    gvss("simulate", scenario, "--out", folder, *options)
    place = "--store", folder / "store", "--config", folder / "gvss.toml"
    gvss("ingest", *folder.glob("*.jsonl"), *place)
    return place


def latent_fit(folder: Path, episodes: int) -> None:
    place = simulated("hidden-states", folder, "--records", str(episodes * _STEPS))
    cost = gvss("fit", "diagnostic", "--latent", "--restarts", "2", *place)
    print(
        f"fit --latent --restarts 2 on as many: {cost.wall:.1f} s, {cost.megabytes:,.0f} MB (target 1,024)",
        flush=True,
    )


def control(folder: Path) -> None:
    place = simulated("injections", folder)
    gvss("fit", *place)
    ours, base = in_pairs(
        lambda: gvss("control", "diagnostic-", "--horizon", "5", *place), lambda: gvss("status", *place), 5
    )
    print(
        f"control of 8 states, 6 actions and 4 reports at horizon 5, against status: {ours.wall:.2f} s against "
        f"{base.wall:.2f} s, {ours.wall / base.wall:.2f} times (CPU {ours.cpu / base.cpu:.2f} times; target 10)",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=100_000)
    episodes = parser.parse_args().episodes
    compile_package()
    # A child's peak memory counts its parent's, so the commands run while this process is still small.
    with tempfile.TemporaryDirectory() as name:
        control(Path(name) / "control")
        latent_fit(Path(name) / "latent", episodes)
    latent_iteration(episodes)


if __name__ == "__main__":
    main()
