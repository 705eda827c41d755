"""What the simulations share: cells, rewards and seeds."""

import zlib
from collections.abc import Iterator

import numpy as np

from gvss_cli.stats.histogram import Floats

ALPHA, MARGIN = 0.05, 0.05
BINARY, GRADED = "binary", "graded"
# A graded reward is Beta with this a + b: at a mean of 0.8, its standard deviation is 0.15.
_CONCENTRATION = 6


def zipf(cells: int) -> Floats:
    shares = 1 / np.arange(1.0, cells + 1)
    return np.asarray(shares / shares.sum())


def cell_names(cells: int) -> list[str]:
    return [f"cell-{index:03}" for index in range(cells)]


def cell_means(cells: int) -> Floats:
    """From 0.9 in the busiest cell to 0.6 in the rarest, so that a shift in traffic moves the raw mean."""
    return np.linspace(0.9, 0.6, cells)


def draw_rewards(rng: np.random.Generator, means: Floats, kind: str) -> Floats:
    if kind == BINARY:
        return (rng.random(means.shape) < means).astype(float)
    return rng.beta(_CONCENTRATION * means, _CONCENTRATION * (1 - means))


def generator(case: object, run: int) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(str(case).encode()), run])


def generators(case: object, runs: int) -> Iterator[np.random.Generator]:
    """One for each run, so that fewer runs are the first of more."""
    return (generator(case, run) for run in range(runs))
