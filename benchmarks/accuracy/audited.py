"""A healthy router's log, reduced in numpy to the counts that `audit` would find on each day."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from benchmarks.accuracy.world import ALPHA, cell_names, zipf
from gvss_cli.core.names import Versioned
from gvss_cli.routing.audit.absences import Absences
from gvss_cli.routing.audit.counts import Counts, Ints, Offers
from gvss_cli.routing.audit.propensities import mismatch_findings
from gvss_cli.routing.audit.results import Finding, Severity
from gvss_cli.routing.audit.run import _FAMILIES_OF_TESTS
from gvss_cli.stats.histogram import Floats

CELLS, PROVIDERS, DAILY = 4, 3, 100
MICROS_APART = 86_400_000_000 // DAILY
NAMES = cell_names(CELLS)
ACTIONS = [Versioned(f"provider-{index}") for index in range(PROVIDERS)]
PROBABILITIES = np.array([np.roll([0.9, 0.05, 0.05], cell) for cell in range(CELLS)])
# How many requests back each of the audit's ages begins.
_AGES, _AGE_STARTS = np.unique(
    (4 * np.log2(np.maximum(MICROS_APART * np.arange(366 * DAILY), 1))).astype(np.intp), return_index=True
)


@dataclass(frozen=True)
class AuditedLog:
    """`pair` is each request's cell * PROVIDERS + provider."""

    pair: Ints
    with_probabilities: bool

    @classmethod
    def draw(cls, rng: np.random.Generator, days: int, actual: Floats = PROBABILITIES) -> "AuditedLog":
        """The router logs PROBABILITIES, and draws from `actual`. Half of the logs have the whole vector."""
        pair = rng.choice(actual.size, days * DAILY, p=(zipf(CELLS)[:, None] * actual).ravel())
        return cls(pair, bool(rng.integers(2)))

    @cached_property
    def _running(self) -> Floats:
        return np.vstack([np.zeros(PROBABILITIES.size), np.eye(PROBABILITIES.size)[self.pair]]).cumsum(axis=0)

    def counts(self, days: int) -> Counts:
        totals = self._running[np.append(np.maximum(days * DAILY - _AGE_STARTS, 0), 0)]
        table = (totals[:-1] - totals[1:]).reshape(-1, CELLS, PROVIDERS)
        age, cell, action = np.nonzero(table)
        n, chance = table[age, cell, action], PROBABILITIES[cell, action]
        sums = {"n": n, "with_propensity": n, "inverse": n / chance, "unplaced": 0 * n}
        sums["listing"] = n * self.with_probabilities
        offers = _offers(table) if self.with_probabilities else None
        return Counts(NAMES, ACTIONS, cell, action, _AGES[age], chance, sums, offers)

    def alarms(self, days: int) -> list[Finding]:
        """The errors and warnings from the tests of propensities and of absences."""
        counts, alpha = self.counts(days), ALPHA / _FAMILIES_OF_TESTS
        findings = [*mismatch_findings(counts, alpha), *Absences(counts, alpha, None, False).findings()]
        return [finding for finding in findings if finding.severity is not Severity.INFO]


def _offers(table: Floats) -> Offers:
    requests = np.broadcast_to(table.sum(axis=2, keepdims=True), table.shape)
    age, cell, key = place = np.nonzero(requests)
    chance, n = PROBABILITIES[cell, key], requests[place]
    return Offers(
        ACTIONS, cell, key, _AGES[age], np.digitize(chance, [0.1, 0.5]), n, n * chance, table[place]
    )


def audit_alarms(days: int, rng: np.random.Generator) -> bool:
    log = AuditedLog.draw(rng, days)
    return any(log.alarms(day) for day in range(1, days + 1))
