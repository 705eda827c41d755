"""A mean from a few true values and many predictions of them (prediction-powered inference, power-tuned)."""

from dataclasses import dataclass, replace

import numpy as np

from gvss_cli.stats.bounds import FEWEST_UNITS
from gvss_cli.stats.differences import Differences
from gvss_cli.stats.histogram import PAIR_EDGES, Floats, Histogram, Sample

_NO_SPREAD = 1e-12


@dataclass(frozen=True)
class Gain:
    """How predictions improve a sample's mean: a shift, the share of its variance that is left, and their own error."""

    shift: float = 0.0
    variance_left: float = 1.0
    error: float = 0.0


def correlation(first: Floats, second: Floats, weight: Floats) -> float | None:
    if len(first) < 3:
        return None
    moments = np.cov(first, second, aweights=weight, bias=True)
    if moments.diagonal().min() < _NO_SPREAD:
        return None
    return float(np.clip(moments[0, 1] / np.sqrt(moments.diagonal().prod()), -1, 1))


def gain(ends: tuple[Floats, Floats], predicted: Floats, weight: Floats, population: Floats) -> Gain:
    """`ends` are the sample's least and greatest possible values. `population` has every prediction, theirs too.

    The estimate is the sample's mean, less a slope times how far its predictions are from the population's.
    """
    n, middle = len(predicted), (ends[0] + ends[1]) / 2
    if n < FEWEST_UNITS or correlation(middle, predicted, weight) is None:
        return Gain()

    def variance(values: Floats) -> float:
        return float(np.cov(values, aweights=weight, bias=True))

    slope = np.cov(middle, predicted, aweights=weight, bias=True)[0, 1] / variance(predicted)
    shift = slope * (population.mean() - np.average(predicted, weights=weight))
    # The slope takes a degree of freedom, and its own error counts as far as there are unrated predictions.
    fitted = (n - 1) / (n - 2) * (1 + (1 - n / len(population)) / (n - 3))
    left = fitted * max(variance(end - slope * predicted) / max(variance(end), _NO_SPREAD) for end in ends)
    error = abs(slope) * np.sqrt(population.var() / len(population))
    is_sharper = left * variance(middle) / n + error**2 < variance(middle) / n
    return Gain(float(shift), float(left), float(error)) if is_sharper else Gain()


def sharpened(change: Differences, gains: list[Gain]) -> Differences:
    """Applies the gains to the differences. Use the result only with the normal bound.

    It narrows each sample around its mean, which is valid only for a bound that reads just size, mean and variance.
    """
    spread = np.sqrt([[row.variance_left] for row in gains])

    def drawn_in(pairs: Histogram) -> Histogram:
        mean, rows = pairs.mean[:, None], np.repeat(np.arange(len(gains)), len(pairs.points))
        points = (mean + spread * (pairs.points - mean)).ravel()
        return Histogram.of(points, pairs.mass.ravel(), PAIR_EDGES, sample=rows, samples=len(gains))

    return replace(
        change,
        pairs=Sample(drawn_in(change.pairs.worst), drawn_in(change.pairs.best)),
        shift=change.shift + [row.shift for row in gains],
        shared_error=np.hypot(change.shared_error, [row.error for row in gains]),
    )
