"""The tables of one situation: its rows, its rows for each try, what its actions cost, and how its loop starts.

A situation is all of a model's records, or those with one value of a field.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from gvss_cli.core.artifacts import SavedCost, SavedStart
from gvss_cli.core.question import Method
from gvss_cli.core.results import Json
from gvss_cli.diagnostics.history import History, find_history, retries_get_harder
from gvss_cli.diagnostics.tables import Loan, ModelRow, Prior, interval_count, model_rows
from gvss_cli.diagnostics.vocabulary import Vocabulary
from gvss_cli.evidence.injections.counts import Discount, Labelled
from gvss_cli.evidence.injections.episodes import (
    LoggedCost,
    Start,
    StepCounts,
    by_try,
    count_steps,
    logged_costs,
    read_start,
)
from gvss_cli.evidence.injections.rows import (
    OBSERVATION,
    TABLES,
    TRANSITION,
    Identification,
    Row,
    Tally,
    vector,
    whole,
)
from gvss_cli.stats.bounds import hoeffding_radius
from gvss_cli.stats.categorical import free_categories, share_interval, shares, tv_upper

# A row with fewer samples takes the rest of this many from the pooled estimate.
_THIN = 10
# The part of alpha for the starting states, and for costs that vary, where a model has them.
_ALPHA_SHARE = 0.1

_Value = TypeVar("_Value")
_Rows = dict[Row, ModelRow]


@dataclass(frozen=True)
class Situation:
    labelled: Labelled
    rows: _Rows
    steps: dict[int | None, StepCounts]
    history: History
    costs: dict[str, SavedCost]
    start: SavedStart | None
    alpha: float
    # The part of alpha that its transition rows spend. Rows by try share the same part.
    transitions_alpha: float
    by_try: Sequence[_Rows] = ()

    def saved(self) -> Json:
        return {
            **{f"{table}_rows": list(_of_table(self.rows, table).values()) for table in TABLES},
            "transition_rows_by_try": [list(rows.values()) for rows in self.by_try],
            "costs": self.costs,
            "start": self.start,
            "history": self.history,
        }


@dataclass(frozen=True)
class Fitter:
    vocabulary: Vocabulary
    reports: Sequence[str]
    method: Method
    prior: Prior
    discount: Discount | None

    def situation(self, labelled: Labelled, tally: Tally, alpha: float, loan: Loan) -> Situation:
        """All of its intervals hold together with probability 1 - alpha."""
        start, costs = read_start(labelled, self.discount), logged_costs(labelled)
        costs_vary = any(cost.least < cost.most for cost in costs.values())
        left = alpha * (1 - _ALPHA_SHARE * (bool(start) + costs_vary))
        rows = model_rows(tally, self.vocabulary, self.reports, left, self.method, self.prior, loan)
        steps, evidence = count_steps(labelled), loan.tally | tally
        moves, tests = (
            interval_count(part, self.vocabulary, self.reports)
            for part in (_of_table(evidence, TRANSITION), evidence)
        )
        return Situation(
            labelled=labelled,
            rows=rows,
            steps=steps,
            history=find_history(steps[None], rows, alpha),
            costs=saved_costs(costs, alpha),
            start=self._start(start, alpha * _ALPHA_SHARE) if start else None,
            alpha=alpha,
            transitions_alpha=left * moves / max(tests, 1),
        )

    def within(self, pooled: Situation, labelled: Labelled, alpha: float) -> Situation:
        """The situation of some of the pooled records."""
        own = self.situation(labelled, labelled.tally(self.discount), alpha, Loan())
        start = own.start
        if pooled.start:
            start = start or self._start(
                Start(pooled.start["action"], pooled.start["is_repeated"], {}), alpha
            )
            start = start | {"estimate": _filled(start["estimate"], start["n"], pooled.start["estimate"])}
        own = replace(
            own, rows=_borrowing(own.rows, pooled.rows), costs=pooled.costs | own.costs, start=start
        )
        return self.with_tries(own, is_asked=bool(pooled.by_try))

    def with_tries(self, own: Situation, *, is_asked: bool) -> Situation:
        """With transition rows for each try, if they are asked for or the episodes show that tries matter."""
        of_reports = [found for found in own.history.dependences if found.table == OBSERVATION]
        is_refuted = len(of_reports) < len(own.history.dependences)
        if not (is_asked or is_refuted or retries_get_harder(own.steps[None], own.alpha)):
            return own
        if not (tallies := by_try(own.labelled, self.discount)):
            return own
        each = []
        tests = sum(interval_count(tally, self.vocabulary, ()) for tally in tallies)
        level = (own.transitions_alpha or own.alpha) / tests
        for tries, tally in enumerate(tallies):
            alpha = level * max(interval_count(tally, self.vocabulary, ()), 1)
            rows = model_rows(tally, self.vocabulary, (), alpha, self.method, self.prior)
            steps = own.steps.get(tries, {})
            for found in find_history(steps, rows, own.alpha).dependences:
                groups = steps[found.row][found.field].values()
                rows[found.row] = self._covering(rows[found.row], groups, level, found.evidence)
            each.append(_borrowing(rows, own.rows))
        return replace(own, by_try=each, history=replace(own.history, dependences=of_reports))

    def _covering(
        self, row: ModelRow, groups: Iterable[Mapping[str, float]], level: float, why: str
    ) -> ModelRow:
        """A row that still depends on earlier steps, with intervals that hold whichever came before."""
        states = self.vocabulary.states
        lows, highs = share_interval(
            np.array([vector(group, states) for group in groups]), level, self.method
        )
        own_low, own_high = np.transpose([row.interval[state] for state in states])
        low, high = np.minimum(lows.min(axis=0), own_low), np.maximum(highs.max(axis=0), own_high)
        estimate = vector(row.estimate or {}, states)
        return replace(
            row,
            interval=dict(zip(states, zip(low, high, strict=True), strict=True)),
            tv_radius=float(tv_upper(low - estimate, high - estimate)),
            reason=f"Its intervals are widened, since {why}.",
        )

    def _start(self, start: Start, alpha: float) -> SavedStart:
        states = self.vocabulary.states
        counts = vector(start.states, states)
        low, high = share_interval(counts, alpha / free_categories(len(states)), self.method)
        return {
            "action": start.action,
            "is_repeated": start.is_repeated,
            "n": whole(float(counts.sum())),
            "estimate": dict(zip(states, shares(counts), strict=True)) if counts.any() else None,
            "interval": dict(zip(states, zip(low, high, strict=True), strict=True)),
        }


def saved_costs(costs: Mapping[str, LoggedCost], alpha: float) -> dict[str, SavedCost]:
    """The bound on each mean is Hoeffding's, and assumes that costs stay within the range that was logged."""
    saved: dict[str, SavedCost] = {}
    for action, (n, mean, least, most) in costs.items():
        radius = (most - least) * float(hoeffding_radius(n, alpha * _ALPHA_SHARE / len(costs)))
        saved[action] = {"n": n, "mean": mean, "upper": max(min(mean + radius, most), mean)}
    return saved


def _of_table(rows: Mapping[Row, _Value], table: str) -> dict[Row, _Value]:
    return {row: value for row, value in rows.items() if row.table == table}


def _borrowing(rows: _Rows, pooled: _Rows) -> _Rows:
    """A thin row borrows an estimate. Its interval stays its own, since nothing says that situations are alike."""
    found = dict(rows)
    for row, own in rows.items():
        if own.n < _THIN and (lent := pooled[row].estimate):
            found[row] = replace(
                own,
                estimate=_filled(own.estimate, own.n, lent),
                identification=own.identification if own.n else Identification.TRANSFERRED,
                reason=f"With under {_THIN} samples, its estimate borrows from the pooled row.",
            )
    return found


def _filled(
    own: dict[str, float] | None, n: float, pooled: dict[str, float] | None
) -> dict[str, float] | None:
    if not own or not pooled:
        return own or pooled
    weight = min(n / _THIN, 1)
    return {name: weight * share + (1 - weight) * pooled[name] for name, share in own.items()}
