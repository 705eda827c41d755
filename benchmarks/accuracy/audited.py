"""A healthy router's log, reduced in numpy to the counts that `audit` would find on each day.

The providers are equally good, but each has a favourite cell, so their raw means differ. Any claim that one
leads is false, and the raw order is always there to be reversed: the hardest healthy case.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import cast

import numpy as np

from benchmarks.accuracy.figures import outcome, rate
from benchmarks.accuracy.figures import table as markdown_table
from benchmarks.accuracy.world import ALPHA, BINARY, cell_means, cell_names, draw_rewards, generators, zipf
from gvss_cli.audit.absences import Absences
from gvss_cli.audit.propensities import mismatch_findings, overlap_findings
from gvss_cli.audit.results import AuditFinding, Severity
from gvss_cli.audit.run import (
    _FAMILIES_OF_TESTS,
    bias_findings,
    feedback_findings,
    leaderboard,
    reversal_findings,
    task_mixes,
)
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Method
from gvss_cli.core.results import Notes
from gvss_cli.core.table_files import ANY_CELL
from gvss_cli.evidence.like_requests import SCORE_BINS
from gvss_cli.evidence.ope.weighted_groups import Groups, Log
from gvss_cli.evidence.periods import Span
from gvss_cli.evidence.propensities.offers import Chance
from gvss_cli.evidence.request_counts import Counts, Ints, Offers
from gvss_cli.evidence.selection.reward import Reward
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.ope.live import LiveEvaluation
from gvss_cli.ope.policies import Policy
from gvss_cli.ope.results import PolicyValue
from gvss_cli.stats.histogram import Floats, ratio

CELLS, PROVIDERS, DAILY, REVIEWED = 4, 3, 100, 0.1
MICROS_APART = 86_400_000_000 // DAILY
NAMES = cell_names(CELLS)
ACTIONS = [Versioned(f"provider-{index}") for index in range(PROVIDERS)]
PROBABILITIES = np.array([np.roll([0.9, 0.05, 0.05], cell) for cell in range(CELLS)])
EQUAL_MEANS = np.tile(cell_means(CELLS)[:, None], PROVIDERS)
# How many requests back each of the audit's ages begins.
_AGES, _AGE_STARTS = np.unique(
    (4 * np.log2(np.maximum(MICROS_APART * np.arange(366 * DAILY), 1))).astype(np.intp), return_index=True
)
_ALPHA = ALPHA / _FAMILIES_OF_TESTS
# All that is read of a selection once its scans are done.
_SELECTION = cast(
    Selection,
    SimpleNamespace(
        reward=Reward(), actions=ACTIONS, is_suite=False, strata=[], has_propensities=False, unit=None
    ),
)
# Bounds at these levels lie about four standard errors out, so nearer estimates need none.
_SCREEN = 3
_FEW = 10


@dataclass(frozen=True)
class AuditedLog:
    """`pair` is each request's cell * PROVIDERS + provider."""

    pair: Ints
    reward: Floats
    reviewed: Floats
    with_probabilities: bool

    @classmethod
    def draw(
        cls, rng: np.random.Generator, days: int, actual: Floats = PROBABILITIES, means: Floats = EQUAL_MEANS
    ) -> "AuditedLog":
        """The router logs PROBABILITIES, and draws from `actual`. Half of the logs have the whole vector."""
        pair = rng.choice(actual.size, days * DAILY, p=(zipf(CELLS)[:, None] * actual).ravel())
        reviewed = draw_rewards(rng, np.full(len(pair), REVIEWED), BINARY)
        return cls(pair, draw_rewards(rng, means.ravel()[pair], BINARY), reviewed, bool(rng.integers(2)))

    def alarms(self, days: int, *, screened: bool = True) -> list[AuditFinding]:
        """The errors and warnings. The costly tests run only on days that could give one, unless told."""
        counts = self._counts(days)
        mismatches = mismatch_findings(counts, ALPHA, None)
        obstacles = [*mismatches, *Absences(counts, _ALPHA, None, False).findings()]
        findings = [*obstacles, *overlap_findings(counts, None)]
        if not screened or _reviews_may_differ(counts):
            findings += feedback_findings(counts, _ALPHA, is_weighted_for=False)
        if not screened or mismatches or _board_may_warn(counts):
            values, mixes = self.values(days), task_mixes(counts, _ALPHA)
            board = leaderboard(_SELECTION, counts, values, "wrong propensities" if mismatches else None)
            findings += [
                *reversal_findings(board, values, mixes, _SELECTION.reward),
                *bias_findings(mixes, board, obstacles),
            ]
        return [finding for finding in findings if finding.severity is not Severity.INFO]

    def values(self, days: int) -> dict[Versioned, PolicyValue]:
        """Of always choosing each provider. Records take the two folds in turn."""
        size = days * DAILY
        key = (2 * self.pair[:size] + self.reward[:size].astype(np.intp)) * 2 + np.arange(size) % 2
        table = np.bincount(key, minlength=4 * PROBABILITIES.size).reshape(CELLS, PROVIDERS, 2, 2)
        cell, action, score, fold = place = np.nonzero(table)
        n, u, zeros = table[place].astype(float), 1 / PROBABILITIES[cell, action], np.zeros_like(cell)
        keys = cell, action, zeros, fold, score * SCORE_BINS, zeros
        groups = Groups(*keys, n, n, n, np.ones_like(n), n * u, n * u**2, u, u, n * score, n * u * score)
        chances = [
            Chance(name, 0, offered, float(own.sum()), least)
            for name, own, row in zip(NAMES, table, PROBABILITIES, strict=True)
            for offered, least in [(None, 1.0), *zip(map(str, ACTIONS), row, strict=True)]
        ]
        log = Log(NAMES, ACTIONS, [], groups, chances * self.with_probabilities)
        evaluation = LiveEvaluation(_SELECTION, _ALPHA / PROVIDERS, Method.ANYTIME, None, Notes())
        return {
            action: evaluation._value(Policy(str(action), {ANY_CELL: {action: 1.0}}), log, Span(), None)
            for action in ACTIONS
        }

    @cached_property
    def _running(self) -> Floats:
        """By request and pair, the requests, rewards and reviews so far."""
        added = np.zeros((len(self.pair) + 1, PROBABILITIES.size, 3))
        each = np.column_stack([np.ones(len(self.pair)), self.reward, self.reviewed])
        added[1 + np.arange(len(self.pair)), self.pair] = each
        return added.cumsum(axis=0)

    def _counts(self, days: int) -> Counts:
        totals = self._running[np.append(np.maximum(days * DAILY - _AGE_STARTS, 0), 0)]
        table = (totals[:-1] - totals[1:]).reshape(-1, CELLS, PROVIDERS, 3)
        age, cell, action = np.nonzero(table[..., 0])
        (n, score, reviewed), chance = table[age, cell, action].T, PROBABILITIES[cell, action]
        sums = dict.fromkeys(("n", "with_propensity", "evaluated", "known"), n)
        sums |= dict.fromkeys(("unplaced", "failed", "certain"), 0 * n)
        sums |= {"inverse": n / chance, "listing": n * self.with_probabilities}
        sums |= {"score": score, "reviewed": reviewed}
        offers = _offers(table[..., 0]) if self.with_probabilities else None
        return Counts(NAMES, ACTIONS, cell, action, _AGES[age], chance, sums, offers)


def _offers(table: Floats) -> Offers:
    requests = np.broadcast_to(table.sum(axis=2, keepdims=True), table.shape)
    age, cell, key = place = np.nonzero(requests)
    chance, n = PROBABILITIES[cell, key], requests[place]
    return Offers(
        ACTIONS, cell, key, _AGES[age], np.digitize(chance, [0.1, 0.5]), n, n * chance, table[place]
    )


def _reviews_may_differ(counts: Counts) -> bool:
    reviewed = counts.by_pair("reviewed")
    for axis in (0, 1):
        n = counts.n.sum(axis=axis)
        rates = ratio(reviewed.sum(axis=axis), n)
        reach = _SCREEN * np.sqrt(ratio(rates * (1 - rates), n))
        if (rates - reach).max() > (rates + reach).min():
            return True
    return False


def _board_may_warn(counts: Counts) -> bool:
    """A warning needs a hole, or each of two corrected values to be outside the other's interval."""
    if counts.n.min() < _FEW:
        return True
    means, mix = counts.by_pair("score") / counts.n, counts.n.sum(axis=1) / counts.n.sum()
    values, errors = mix @ means, np.sqrt(mix**2 @ (means * (1 - means) / counts.n))
    return bool((values[:, None] - values > _SCREEN * np.maximum(errors[:, None], errors)).any())


def audit_alarms(days: int, rng: np.random.Generator) -> bool:
    log = AuditedLog.draw(rng, days)
    return any(log.alarms(day) for day in range(1, days + 1))


def tables(runs: int) -> Iterator[str]:
    case = "`audit --fail-on warning`"
    alarms = rate([audit_alarms(365, rng) for rng in generators(case, runs)])
    rows = [[case, alarms, outcome(alarms.value <= ALPHA)]]
    yield markdown_table(
        "Healthy years with a false alarm, in daily audits", ["Monitor", "Years", "At most 5%"], rows
    )
