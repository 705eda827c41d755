"""Bounds on one mean, by the method that the user chose."""

from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from gvss_cli.core.question import Method
from gvss_cli.stats.betting import betting_lower
from gvss_cli.stats.histogram import Floats, Histogram, Sample, ratio

_BISECTIONS = 40
_LOG_RANGE = 80.0
# A smaller sample gets the exact bound in place of the normal one.
FEWEST_UNITS = 30
# The normal sequence is narrowest near this size, and not much wider from a tenth of it to a hundred times.
_TUNED_TO = 500


def lower_bound(sample: Histogram, error: float, method: Method, largest: float = 1.0) -> Floats:
    """A lower bound on the mean of X >= 0, wrong with probability at most `error`. Only Hoeffding needs `largest`."""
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
    """An upper bound on the mean of X <= 1, wrong with probability at most `error`."""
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
