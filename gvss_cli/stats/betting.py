"""The anytime bound: a fixed mixture of bets against each value that the mean might have.

For X >= 0 and a candidate mean m, a bet c multiplies wealth by 1 + c (X/m - 1). At the true mean the
mixture's wealth is a non-negative martingale, so by Ville's inequality it ever reaches 1/a with
probability at most a. The bets never change, so the order of the records is irrelevant, and no state is
kept between runs. Nine tenths of the wealth is spread over 32 bets, c = 1 / (1 + exp(j/2 - 4)).
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from gvss_cli.stats.histogram import Floats, Histogram

_LOGITS = 4 - np.arange(32) / 2
_BETS = 1 / (1 + np.exp(-_LOGITS))
_PRIOR = 1 / (1 + ((_LOGITS + 1) / 3) ** 2)
# This share is never bet. It stops a large sample's losses from cancelling a small one's gains.
_KEPT = 0.1
_LOG_PRIOR = np.log((1 - _KEPT) * _PRIOR / _PRIOR.sum())
# Against a margin, differences with little spread call for the largest bet there is. This gives it a third more.
BOLD_PRIOR = np.logaddexp(
    _LOG_PRIOR + np.log(2 / 3), np.where(_LOGITS == 4, np.log((1 - _KEPT) / 3), -np.inf)
)
LEAST_LOG_WEALTH = float(np.log(_KEPT))

_SMALLEST_MEAN = 1e-12
_TOLERANCE = 1e-6
_MOST_STEPS = 200
_ROWS_AT_ONCE = 64

Rows = NDArray[np.intp]
# Takes the rows still unsolved and a mean for each; gives log wealth and its slope.
WealthCurve = Callable[[Rows, Floats], tuple[Floats, Floats]]


def log_wealth(
    mass: Floats, points: Floats, mean: Floats, prior: Floats = _LOG_PRIOR
) -> tuple[Floats, Floats]:
    """The log wealth of each row against its `mean`, and its slope in the mean."""
    values, slopes = np.empty(len(mean)), np.empty(len(mean))
    for start in range(0, len(mean), _ROWS_AT_ONCE):
        block = slice(start, start + _ROWS_AT_ONCE)
        relative = points / mean[block, None]
        growth = _BETS[:, None] * (relative[:, None, :] - 1)
        by_bet = prior + (np.log1p(growth) @ mass[block, :, None])[..., 0]
        slope_by_bet = -_BETS * ((1 / (1 + growth)) @ (mass[block] * relative)[..., None])[..., 0]
        peak = np.maximum(by_bet.max(axis=1), LEAST_LOG_WEALTH)
        shares = np.exp(by_bet - peak[:, None])
        total = shares.sum(axis=1) + np.exp(LEAST_LOG_WEALTH - peak)
        values[block] = peak + np.log(total)
        slopes[block] = (shares * slope_by_bet).sum(axis=1) / total / mean[block]
    return values, slopes


def wealth_curve(rows: Histogram, prior: Floats = _LOG_PRIOR) -> WealthCurve:
    return lambda which, mean: log_wealth(rows.mass[which], rows.points, mean, prior)


def first_guess(rows: Histogram, threshold: Floats | float) -> Floats:
    """A normal approximation to the bound, from which a few Newton steps reach it."""
    mean, variance, n = rows.mean, rows.variance, np.maximum(rows.n, 1)
    cost = np.maximum(threshold, 0) + 2
    return np.asarray(np.maximum(mean - np.sqrt(2 * cost * variance / n) - mean * cost / n, mean / 10))


def largest_rejected(
    curve: WealthCurve, threshold: Floats, guess: Floats, ceiling: Floats
) -> tuple[Floats, Floats]:
    """The largest mean up to `ceiling` whose log wealth reaches `threshold`, else 0; and the slope there.

    Log wealth is convex and decreasing, so a Newton step never lands beyond the answer. The result is
    the furthest such landing, and so errs only on the safe side.
    """
    low, high = np.zeros(len(guess)), ceiling.astype(float)
    trial, slopes = np.clip(guess, _SMALLEST_MEAN, None), np.zeros(len(guess))
    unsolved = np.flatnonzero(high > _SMALLEST_MEAN)
    for _ in range(_MOST_STEPS):
        if not unsolved.size:
            break
        mean = trial[unsolved]
        value, slope = curve(unsolved, mean)
        excess = value - threshold[unsolved]
        step = excess / np.maximum(-slope, 1e-200)
        top = np.where(excess < 0, np.minimum(mean, high[unsolved]), high[unsolved])
        bottom = np.clip(mean + step, low[unsolved], top)
        low[unsolved], high[unsolved], slopes[unsolved] = bottom, top, slope
        # Near zero the curve is so steep that Newton crawls; halve the bracket in logs there.
        crawling = bottom < top / 8
        trial[unsolved] = np.where(crawling, np.maximum(np.sqrt(bottom * top), top / 8), bottom)
        solved = (np.abs(excess) < _TOLERANCE) | (top - bottom <= 1e-10 * top) | (top < _SMALLEST_MEAN)
        unsolved = unsolved[~solved]
    return low, slopes


def betting_lower(sample: Histogram, error: float, prior: Floats = _LOG_PRIOR) -> Floats:
    """A lower bound on the mean of X >= 0 that holds at every sample size at once."""
    rows = sample.as_rows()
    threshold = np.full(len(rows.mass), -np.log(error))
    bound, _ = largest_rejected(wealth_curve(rows, prior), threshold, first_guess(rows, threshold), rows.mean)
    return bound.reshape(sample.n.shape)


def averaged_lower(variants: Sequence[tuple[Histogram, float]], error: float) -> float:
    """A lower bound on V from several non-negative variables, each with mean V + its shift.

    Their wealths are averaged, which costs a constant factor and follows whichever varies least.
    """
    shifted = [(sample.as_rows(), shift) for sample, shift in variants]

    def curve(_: Rows, mean: Floats) -> tuple[Floats, Floats]:
        values, slopes = np.stack(
            [log_wealth(s.mass, s.points, mean + shift) for s, shift in shifted], axis=1
        )
        total = np.logaddexp.reduce(values)
        return total - np.log(len(shifted)), (np.exp(values - total) * slopes).sum(axis=0)

    threshold = np.array([-np.log(error)])
    guess = np.max([first_guess(sample, threshold) - shift for sample, shift in shifted], axis=0)
    ceiling = np.max([sample.mean - shift for sample, shift in shifted], axis=0)
    return float(largest_rejected(curve, threshold, guess, np.maximum(ceiling, 0))[0][0])
