"""The cheapest proven policy among a plain mix, a table by cell and a rule of words."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from gvss_cli.core.own_units import OwnUnits
from gvss_cli.core.results import Interval
from gvss_cli.core.text import listed
from gvss_cli.evidence.savings.words import Words, prompts_at, words_in
from gvss_cli.savings.ladder import Rung, climb, ladder_of_cells, ladder_of_words
from gvss_cli.savings.learning import Predictions, predictions
from gvss_cli.savings.setting import Setting
from gvss_cli.stats.histogram import Floats, ratio

RoutesBy = Literal["mix", "cells", "words"]
_WORDS_SHOWN, _EXAMPLES = 8, 2


@dataclass(frozen=True)
class Destination:
    """The words that most favour a model, and prompts that the rule sends to it."""

    model: str
    words: list[str]
    examples: list[str]


@dataclass(frozen=True)
class Candidate:
    """Every figure is of rows that were routed by what the other folds taught."""

    routes_by: RoutesBy
    setting: Setting
    predicted: Predictions
    rung: Rung
    is_proven: bool
    error: float
    words: Words | None

    @cached_property
    def by_row(self) -> Floats:
        return self.rung.shares(self.setting.contrast.trials.cell)

    @property
    def shares(self) -> Floats:
        return self._mean(self.by_row)

    @property
    def cost(self) -> float:
        return float(self._mean(self.by_row * self.setting.costs).sum())

    @property
    def reference_cost(self) -> float:
        setting = self.setting
        return float(self._mean(setting.terms.reference[setting.contrast.trials.cell] * setting.costs).sum())

    @property
    def saving(self) -> float:
        return round(float(1 - ratio(self.cost, self.reference_cost, 1.0)), 9)

    @property
    def saving_give_or_take(self) -> float:
        """Two standard errors, since other prompts will not split exactly as these did."""
        setting, cell = self.setting, self.setting.contrast.trials.cell
        # A table's folds differ only by chance, and it is their mean that is served.
        shares = self.by_row if self.words else self.rung.tables.mean(axis=0)[cell]
        left = ((shares - (1 - self.saving) * setting.terms.reference[cell]) * setting.costs).sum(axis=1)
        return round(2 * setting.contrast.standard_error(left) / self.reference_cost, 6)

    @property
    def change(self) -> float:
        return self._shown(self.setting.contrast.change(self.by_row))

    @property
    def interval(self) -> Interval:
        contrast = self.setting.contrast
        least = contrast.least(self.by_row, self.error, full_range=True)
        return self._shown(least), self._shown(contrast.most(self.by_row, self.error))

    @property
    def margin(self) -> float:
        terms = self.setting.terms
        return self._shown(terms.margin.at(self.setting.contrast.level(), terms.scale))

    @property
    def tells_something(self) -> bool:
        """A rule that wins only by the luck of its bound is no better than the simpler one."""
        if self.routes_by == "mix":
            return True
        return self.setting.contrast.beats_chance(self.by_row, self.shares)

    @property
    def area(self) -> float | None:
        """Under the curve of the gap recovered against the share of calls to the better of two models."""
        trials, scores = self.setting.contrast.trials, self.setting.contrast.scores
        if not (self.words and trials.is_suite and len(trials.models) == 2):
            return None
        order = np.argsort(self.predicted.by_row @ [-1, 1], kind="stable")
        weight, gap = trials.weight[order], (trials.weight * (scores @ [1, -1]))[order]
        area = float(ratio((np.cumsum(gap) - gap / 2) @ weight, gap.sum() * weight.sum(), 0.5))
        return area if gap.sum() >= 0 else 1 - area

    def destinations(self) -> list[Destination]:
        if not self.words:
            return []
        trials, named = self.setting.contrast.trials, self.rung.table_of
        uses = np.bincount(self.words.word, minlength=len(self.words.names))
        # A word's pull toward a model is measured against where the traffic goes on average.
        pull = self.predicted.words - (self.predicted.words @ self.shares)[:, None]
        scores = self.predicted.by_row - self.rung.price_of_money * self.setting.terms.prices
        lead, found = scores - (scores @ self.shares)[:, None], []
        for column in np.unique(named[~np.isin(trials.cell, self.rung.held)]).tolist():
            strongest = np.argsort(-pull[:, column] * uses**0.25, kind="stable")[:_WORDS_SHOWN]
            rows = np.flatnonzero((named == column) & ~np.isin(trials.cell, self.rung.held))
            clearest = trials.row[rows[np.argsort(-lead[rows, column], kind="stable")[:50]]].tolist()
            examples = dict.fromkeys(prompts_at(self.setting.selection.records, trials.prompts, clearest))
            words = [self.words.names[word] for word in strongest if pull[word, column] > 0]
            found.append(Destination(str(trials.models[column]), words, list(examples)[:_EXAMPLES]))
        return found

    def _mean(self, values: Floats) -> Floats:
        weight = self.setting.contrast.trials.weight
        return np.asarray(weight @ values / weight.sum())

    def _shown(self, difference: float) -> float:
        reward = self.setting.selection.reward
        return OwnUnits.of(reward.definition).gain(reward.difference(difference))


def candidates(setting: Setting, alpha: float) -> Iterator[Candidate]:
    """The plain mix first. They share alpha, so that any of them may be taken."""
    trials, terms = setting.contrast.trials, setting.terms
    words, has_cells = words_in(setting.selection.records, trials.prompts), len(np.unique(trials.cell)) > 1
    has_text = words.length[trials.row] > 0
    error = alpha / max(2, 1 + has_cells + bool(words.names))
    for by_cell in (False, True)[: 1 + has_cells]:
        predicted = predictions(trials, setting.contrast.scores, by_cell=by_cell)
        rung, is_proven = climb(
            setting.contrast, terms, ladder_of_cells(setting.contrast, terms, predicted), error
        )
        yield Candidate("cells" if by_cell else "mix", setting, predicted, rung, is_proven, error, None)
    if words.names and has_text.any():
        # The rule will serve only requests that have a prompt, so it is proven on those.
        # It reads no cell, since a service that has prompts may not know their cells.
        contrast = replace(
            setting.contrast, trials=trials.where(has_text), reference=setting.contrast.reference[has_text]
        )
        predicted = predictions(contrast.trials, contrast.scores, by_cell=False, words=words)
        rung, is_proven = climb(contrast, terms, ladder_of_words(contrast, terms, predicted), error)
        own = replace(setting, contrast=contrast, costs=setting.costs[has_text])
        yield Candidate("words", own, predicted, rung, is_proven, error, words)


def cheapest(found: list[Candidate]) -> Candidate | None:
    proven = [one for one in found if one.is_proven and one.saving > 0 and one.tells_something]
    return max(proven, key=lambda one: one.saving, default=None)


def what_is_missing(mix: Candidate) -> tuple[str, str]:
    """Why nothing is proven, and what to do. `mix` is the plain mix, at its first rung if none is proven."""
    setting = mix.setting
    terms, contrast, name = setting.terms, setting.contrast, setting.reference["name"]
    weights = np.bincount(contrast.trials.cell, contrast.trials.weight, len(terms.stay))
    least = np.where(terms.is_open, terms.prices, np.inf).min(axis=1)
    if weights @ least >= weights @ terms.reference @ terms.prices * (1 - 1e-9):
        fix = "Add a cheaper model, or name a dearer one with --against."
        return f"no model that may be used costs less than {name}", fix
    if held := listed(setting.cells[cell] for cell in mix.rung.held):
        return f"the critical cells are not proven ({held})", "Collect more records in those cells."
    fix = "Lower --floor, or widen --margin." if terms.floor else "Widen --margin."
    if mix.is_proven:
        return "exploring costs more than routing saves", fix
    room, unknown = mix.margin + mix.change, contrast.unknown_share(mix.by_row)
    if room <= 0:
        return (
            f"even the safest step seems to lose {-mix.change:.3g}, and the margin is {mix.margin:.3g}",
            fix,
        )
    if unknown > terms.margin.at(contrast.level(), terms.scale) / 4:
        return "too many scores are unknown", setting.selection.unknown_advice
    units, noun = len(np.unique(contrast.trials.unit)), "prompts" if contrast.trials.is_suite else "requests"
    if setting.selection.unit:
        noun = f"values of {setting.selection.unit.name}"
    # At the first rung the bound's width is mostly its allowance for rare losses, which falls as 1 / n.
    needed = float(f"{units * max((mix.change - mix.interval[0]) / room, 1) * 1.5:.2g}")
    reason = f"{units:,} {noun} are too few to rule out a loss of {mix.margin:.3g}"
    how = " 'gvss run --stop never' runs every prompt." * contrast.trials.is_suite
    return reason, f"Collect about {needed:,.0f} {noun} in all for a first saving, or widen --margin.{how}"
