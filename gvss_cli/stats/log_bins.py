"""Histograms of importance weights, whose edges grow by a constant factor."""

from typing import NamedTuple

import numpy as np

from gvss_cli.stats.histogram import Floats, Histogram

EDGES_PER_DOUBLING = 16
SMALLEST_EDGE = 2.0**-7


class Values(NamedTuple):
    values: Floats
    mass: Floats

    def histogram(self, shift: float = 0) -> Histogram:
        """Of the values plus `shift`, which must make them non-negative."""
        above = log_edges(max(self.values.max(initial=0), SMALLEST_EDGE))
        edges = np.concatenate([-log_edges(shift)[:0:-1], above]) if shift else above
        return Histogram(Histogram.of(self.values, self.mass, edges).mass, edges + shift)


def log_edges(top: float) -> Floats:
    """0, then steps of about 4% that include 1, then `top` itself."""
    first, last = np.log2(SMALLEST_EDGE) * EDGES_PER_DOUBLING, np.log2(top) * EDGES_PER_DOUBLING
    return np.concatenate([[0], 2 ** (np.arange(first, last - 1e-6) / EDGES_PER_DOUBLING), [top]])
