"""Bounds for a sample whose size was fixed in advance."""

from statistics import NormalDist

import numpy as np

from gvss_cli.stats.histogram import Floats, Histogram, ratio

_BISECTIONS = 40
_LOG_RANGE = 80.0


def gaffke_lower(sample: Histogram, error: float) -> Floats:
    """Gaffke's lower bound on the mean of X >= 0; on binary data, Clopper and Pearson's.

    One observation at 0 is added, and the bound is a quantile of the Dirichlet-weighted mean. The
    saddle-point approximation gives its tail without sampling.
    """
    rows = sample.as_rows()
    informative = rows.mean > 1e-12
    mass = np.column_stack([rows.mass[informative], np.ones(informative.sum())])
    points = np.append(rows.points, 0.0)
    wanted = -NormalDist().inv_cdf(error)

    centre = Histogram(mass, points).mean
    spread = np.sqrt((mass * (points - centre[:, None]) ** 2).sum(axis=1))
    # Stop short of the sample mean, where the approximation is unstable.
    high = np.log(50 * spread)
    low = high - _LOG_RANGE
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        in_tail = _saddle_point(mass, points, np.exp(middle))[1] >= wanted
        low, high = np.where(in_tail, middle, low), np.where(in_tail, high, middle)

    bound = np.zeros(len(rows.mass))
    bound[informative] = _saddle_point(mass, points, np.exp(low))[0]
    return bound.reshape(sample.n.shape)


def _saddle_point(mass: Floats, points: Floats, tilt: Floats) -> tuple[Floats, Floats]:
    """The mean whose saddle point is at `tilt`, and the normal score of the tail below that mean.

    Weights proportional to mass / (x + tilt) solve the saddle-point equation, so one search suffices.
    """
    moved = points + tilt[:, None]
    mean = (mass * points / moved).sum(axis=1) / (mass / moved).sum(axis=1)
    factor = moved / (mean + tilt)[:, None]
    root = np.sqrt(np.maximum(2 * (mass * np.log(factor)).sum(axis=1), 1e-300))
    score = np.sqrt(np.maximum((mass * (1 - 1 / factor) ** 2).sum(axis=1), 1e-300))
    return mean, root + np.log(score / root) / root


def hoeffding_radius(n: Floats | float, error: float) -> Floats:
    """The one-sided radius for values in [0, 1]; infinite with no data."""
    return np.sqrt(ratio(-np.log(error), 2 * np.asarray(n), np.inf))


def hoeffding_lower(sample: Histogram, error: float, largest: float = 1.0) -> Floats:
    return np.asarray(np.maximum(sample.mean - largest * hoeffding_radius(sample.n, error), 0))
