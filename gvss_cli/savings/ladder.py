"""A ladder of ever cheaper policies, and the highest rung of it that is proven.

The order is fixed without the scores that test it, and the climb stops at the first rung that is not proven.
So all the rungs together cost one error level.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gvss_cli.core.margin import Margin
from gvss_cli.evidence.savings.trials import FOLDS
from gvss_cli.savings.contrast import Contrast
from gvss_cli.savings.learning import Predictions
from gvss_cli.stats.histogram import Floats, ratio
from gvss_cli.stats.matched_sets import Flags, Ints

_RUNGS = 100
_BISECTIONS = 24
# The prices of money are found on at most this many rows.
_SAMPLED_ROWS = 2000


@dataclass(frozen=True)
class Terms:
    """What every rung keeps to. Tables are by cell and model, and their last cell stands for any other."""

    prices: Floats
    is_open: Flags
    reference: Floats
    floor: float
    margin: Margin
    # The range of the reward.
    scale: float
    critical: list[int]
    # Whether `reference` is the reference itself, and not only the average of a router that looks at more.
    is_exact: bool

    @cached_property
    def stay(self) -> Floats:
        """The reference, less the models that may not be used."""
        allowed = self.reference * self.is_open
        evenly = self.is_open / self.is_open.sum(axis=1, keepdims=True)
        return ratio(allowed, allowed.sum(axis=1, keepdims=True), evenly)

    def served(self, tables: Floats, held: list[int]) -> Floats:
        """With the floor. A held cell stays with the reference, and so does any cell that might be one."""
        floors = self.floor * self.is_open
        served = floors + (1 - floors.sum(axis=1, keepdims=True)) * tables
        for cell in [*held, -1] if held else []:
            served[..., cell, :] = self.stay[cell]
        return np.asarray(served)


@dataclass(frozen=True)
class Rung:
    # Several tables by cell and model, and the one that serves each row: its fold's, or that of the model it names.
    tables: Floats
    table_of: Ints
    # For a rule of words: the score that a dollar is worth.
    price_of_money: float = 0.0
    # The critical cells that are not proven here, and stay with the reference.
    held: tuple[int, ...] = ()

    def shares(self, cell: Ints) -> Floats:
        return np.asarray(
            self.tables.reshape(-1, self.tables.shape[2])[self.table_of * self.tables.shape[1] + cell]
        )


def ladder_of_cells(contrast: Contrast, terms: Terms, found: Predictions) -> Iterator[Rung]:
    """Each fold's table mixes the two choices between which the rung's bill falls."""
    trials, choices = contrast.trials, np.eye(len(terms.prices))
    weights = np.bincount(trials.cell, trials.weight, len(terms.reference)) / trials.weight.sum()
    folds = []
    for fold in range(FOLDS):
        gains = np.where(terms.is_open, found.by_cell[fold], -np.inf)
        dear, cheap, step = _brackets(gains, weights, np.arange(len(weights)), terms)
        ends = [choices[_chosen(gains, terms.prices, price)] for price in (dear, cheap)]
        ends[0][dear < 0] = terms.stay
        folds.append(ends[0] + step[:, None, None] * (ends[1] - ends[0]))
    return (Rung(tables, trials.fold) for tables in np.stack(folds, axis=1))


def ladder_of_words(contrast: Contrast, terms: Terms, found: Predictions) -> Iterator[Rung]:
    trials = contrast.trials
    gains = np.where(terms.is_open[trials.cell], found.by_row, -np.inf)
    rows = np.random.default_rng(0).permutation(len(gains))[:_SAMPLED_ROWS]
    weights = trials.weight[rows] / trials.weight[rows].sum()
    named = np.where(terms.is_open.T[:, :, None], np.eye(len(terms.prices))[:, None, :], terms.stay)
    for dear, cheap, step in zip(*_brackets(gains[rows], weights, trials.cell[rows], terms), strict=True):
        tables = terms.stay + (step if dear < 0 else 1.0) * (named - terms.stay)
        yield Rung(tables, np.argmax(gains - cheap * terms.prices, axis=1).astype(np.int32), float(cheap))


def climb(contrast: Contrast, terms: Terms, ladder: Iterator[Rung], error: float) -> tuple[Rung, bool]:
    """The cheapest proven rung, as it would be served, and True; or else the first rung, and False."""
    cell, margin = contrast.trials.cell, terms.margin.at(contrast.level(), terms.scale)
    margins = {own: terms.margin.at(contrast.level(cell == own), terms.scale) for own in terms.critical}
    can_hold = np.asarray(terms.is_exact & np.isclose(terms.stay, terms.reference).all(axis=1))
    held: list[int] = []
    climbed: list[tuple[float, Rung]] = []
    for plain in ladder:
        if free := [own for own in terms.critical if own not in held]:
            shares = replace(plain, tables=terms.served(plain.tables, [])).shares(cell)
            held += [c for c in free if contrast.least(shares, error / len(margins), cell == c) < -margins[c]]
        rung = replace(plain, tables=terms.served(plain.tables, held), held=tuple(held))
        shares = rung.shares(cell)
        # Where each user counts once, the heavy ones could hide a loss on most of the requests.
        least = min(contrast.least(shares, error), contrast.change(shares, by_request=True))
        if least < -margin or not can_hold[held].all():
            break
        climbed.append((float(contrast.trials.weight @ shares @ terms.prices), rung))
    # A small enough step is within the margin whatever the scores are. It does not count as a finding.
    for _, top in sorted(climbed, key=lambda step: step[0]):
        if contrast.least(top.shares(cell), error, full_range=True) >= -margin:
            return top, True
    return (climbed[0][1] if climbed else rung), False


def _chosen(gains: Floats, prices: Floats, prices_of_money: Floats) -> Ints:
    return np.asarray(np.argmax(gains - np.maximum(prices_of_money, 0)[:, None, None] * prices, axis=2))


def _brackets(gains: Floats, weights: Floats, cell: Ints, terms: Terms) -> tuple[Floats, Floats, Floats]:
    """For each rung, the prices of money just short of its bill and just past it, and how far between it lies.

    The bills fall evenly from the reference's to the least. A price of -1 stands for the reference itself.
    """

    def bills(prices_of_money: Floats) -> Floats:
        return np.asarray(terms.prices[_chosen(gains, terms.prices, prices_of_money)] @ weights)

    start = weights @ terms.stay[cell] @ terms.prices
    least = weights @ np.where(terms.is_open, terms.prices, np.inf).min(axis=1)[cell]
    targets = np.linspace(start, least, _RUNGS + 1)[1:] + 1e-12 * start
    low, high = (np.full(_RUNGS, end / (terms.prices.max() or 1)) for end in (1e-6, 1e6))
    needs_no_price = bills(low) <= targets
    for _ in range(_BISECTIONS):
        middle = np.sqrt(low * high)
        is_enough = bills(middle) <= targets
        low, high = np.where(is_enough, low, middle), np.where(is_enough, middle, high)
    dear = np.where(needs_no_price, start, bills(low))
    return (
        np.where(needs_no_price, -1.0, low),
        high,
        ratio(dear - targets, dear - bills(high), 1.0).clip(0, 1),
    )
