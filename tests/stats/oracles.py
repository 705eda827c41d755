"""The bounds written the slow, direct way, with scipy's solvers and none of the product's code."""

import numpy as np
from scipy import optimize, special

_Z = 4 - np.arange(32) / 2
_BETS = np.append(special.expit(_Z), 0)
_SHAPE = 1 / (1 + ((_Z + 1) / 3) ** 2)
_PRIOR = np.append(0.9 * _SHAPE / _SHAPE.sum(), 0.1)


def log_wealth(values, mean):
    return special.logsumexp(np.log1p(np.outer(_BETS, np.asarray(values) / mean - 1)).sum(axis=1), b=_PRIOR)


def betting_lower(values, error):
    def excess(mean):
        return log_wealth(values, mean) + np.log(error)

    return optimize.brentq(excess, 1e-12, np.mean(values), xtol=1e-13) if excess(1e-12) > 0 else 0.0


def difference_lower(candidate, baseline, error):
    """The largest d for which every pair of means (m + d, m) is rejected."""

    def excess(d):
        means = np.linspace(max(0, -d) + 1e-9, min(1, 1 - d) - 1e-9, 200)

        def joint(m):
            return log_wealth(candidate, m + d) + log_wealth(1 - baseline, 1 - m)

        best = int(np.argmin([joint(m) for m in means]))
        bracket = means[max(best - 1, 0)], means[min(best + 1, len(means) - 1)]
        found = optimize.minimize_scalar(joint, bounds=bracket, options={"xatol": 1e-10})
        return found.fun + np.log(error)

    return optimize.brentq(excess, -1 + 1e-6, min(np.mean(candidate) - np.mean(baseline), 0.999), xtol=1e-7)


def gaffke_lower(values, error, rng):
    weights = rng.exponential(size=(100_000, len(values) + 1))
    return np.quantile(weights[:, 1:] @ values / weights.sum(axis=1), error)
