"""Approximate bounds that take the mean to be normal. They do not allow for rare values not yet seen."""

import numpy as np
from numpy.typing import ArrayLike

from gvss_cli.stats.histogram import Floats

FEWEST_UNITS = 30
# The sequence is narrowest near this size, and not much wider from a tenth of it to a hundred times.
_TUNED_TO = 500


def t_quantile(error: ArrayLike, degrees: ArrayLike) -> Floats:
    # Importing scipy takes as long as a whole small command, so only those that need it pay.
    from scipy.special import stdtrit

    return np.asarray(-stdtrit(degrees, error))


def normal_radius(variance: Floats, n: Floats, error: float, *, anytime: bool) -> Floats:
    """How far below the mean of n values a one-sided bound lies. `variance` has the divisor n.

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
