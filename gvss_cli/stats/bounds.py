"""Bounds on one mean, by the method that the user chose."""

import numpy as np
from numpy.typing import ArrayLike

from gvss_cli.core.question import Method
from gvss_cli.stats.betting import betting_lower
from gvss_cli.stats.histogram import Floats, Histogram, Sample
from gvss_cli.stats.one_look import gaffke_lower, hoeffding_lower

# A smaller sample gets the exact bound in place of the normal one.
FEWEST_UNITS = 30
# The normal sequence is narrowest near this size, and not much wider from a tenth of it to a hundred times.
_TUNED_TO = 500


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


def t_quantile(error: ArrayLike, degrees: ArrayLike) -> Floats:
    # Importing scipy takes as long as a whole small command, so only those that need it pay.
    from scipy.special import stdtrit

    return np.asarray(-stdtrit(degrees, error))


def normal_radius(variance: Floats, n: Floats, error: float, *, anytime: bool) -> Floats:
    """How far below the mean of n values a one-sided bound lies. `variance` has the divisor n.

    It is approximate: it takes the mean to be normal, and does not allow for rare values not yet seen.
    For one look it is Student's; for any number, the asymptotic confidence sequence of Waudby-Smith and others.
    """
    n = np.maximum(n, 2)
    # As if at least one value differed by a quarter of the range, so that equal values never look exact.
    standard_error = np.sqrt(np.maximum(variance, 1 / (16 * n)) / (n - 1))
    if not anytime:
        return np.asarray(t_quantile(error, n - 1) * standard_error)
    cost = -2 * np.log(2 * error)
    mixed = n * (cost + np.log(cost + 1)) / _TUNED_TO
    return np.asarray(standard_error * np.sqrt((1 + 1 / mixed) * (np.log(mixed + 1) + cost)))
