"""Bounds on one mean, by the method that the user chose."""

import numpy as np

from gvss_cli.core.question import Method
from gvss_cli.stats.betting import betting_lower
from gvss_cli.stats.histogram import Floats, Histogram, Sample
from gvss_cli.stats.normal import FEWEST_UNITS, normal_radius
from gvss_cli.stats.one_look import gaffke_lower, hoeffding_lower


def lower_bound(sample: Histogram, error: float, method: Method, largest: float = 1.0) -> Floats:
    """Above the mean of X >= 0 with probability at most `error`. Only Hoeffding needs `largest`."""
    if method.is_normal:
        radius = normal_radius(sample.variance, sample.n, error, anytime=method.is_anytime)
        bound, few = np.array(np.maximum(sample.mean - radius, 0)), sample.n < FEWEST_UNITS - 1e-9
        if few.any():
            bound[few] = lower_bound(Histogram(sample.mass[few], sample.points), error, method.exact)
        return bound
    if method is Method.ANYTIME:
        return betting_lower(sample, error)
    if method is Method.ONE_LOOK:
        return gaffke_lower(sample, error)
    return hoeffding_lower(sample, error, largest)


def upper_bound(sample: Histogram, error: float, method: Method) -> Floats:
    """Below the mean of X <= 1 with probability at most `error`."""
    return np.asarray(1 - lower_bound(sample.flipped(), error, method))


def mean_interval(sample: Histogram | Sample, alpha: float, method: Method) -> tuple[Floats, Floats]:
    """An interval for the mean of scores in [0, 1]; [0, 1] where there are none."""
    scores = sample if isinstance(sample, Sample) else Sample.known(sample)
    return lower_bound(scores.worst, alpha / 2, method), upper_bound(scores.best, alpha / 2, method)
