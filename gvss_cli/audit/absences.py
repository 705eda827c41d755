"""Providers that a cell never saw, has stopped seeing, or that have had no traffic at all."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gvss_cli.audit.results import AuditFinding, Severity
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Json
from gvss_cli.core.text import listed
from gvss_cli.evidence.request_counts import Counts
from gvss_cli.stats.histogram import Floats
from gvss_cli.store.schema import UNKNOWN_PROVIDER

_NO_CHANCE = 1e-4
# A provider that was off offer for fewer requests than this may have been down for a moment.
_LASTING = 30
_COLLAPSE = 10
_SHOWN = 100
_GIVE_A_FLOOR = "Give every provider a small chance in every cell, as 'gvss fit policy' does"


@dataclass(frozen=True)
class Absences:
    """Judged by provider, since one version replacing another, or a canary in a few cells, is no fault."""

    counts: Counts
    alpha: float
    floor: float | None
    is_suite: bool

    @cached_property
    def _ages(self) -> int:
        return int(self.counts.age.max()) + 1

    @cached_property
    def _n(self) -> Floats:
        """Counts of requests, with the axes (cell, action, age)."""
        table = np.zeros((*self.counts.n.shape, self._ages))
        np.add.at(table, (self.counts.cell, self.counts.action, self.counts.age), self.counts.sums["n"])
        return table

    @cached_property
    def _least(self) -> Floats:
        table = np.full(self._n.shape, np.inf)
        logged = self.counts.sums["with_propensity"] > 0
        place = (self.counts.cell[logged], self.counts.action[logged], self.counts.age[logged])
        np.minimum.at(table, place, self.counts.least[logged])
        return table

    @cached_property
    def _listing(self) -> Floats:
        """Counts of the requests that logged `probabilities`, with the axes (cell, age)."""
        table = np.zeros((len(self.counts.cells), self._ages))
        np.add.at(table, (self.counts.cell, self.counts.age), self.counts.sums["listing"])
        return table

    @cached_property
    def _least_anywhere(self) -> float:
        return float(self.counts.least.min())

    def findings(self) -> Iterator[AuditFinding]:
        holes: list[Json] = []
        starved: list[Json] = []
        providers = sorted({action.name for action in self.counts.actions} - {UNKNOWN_PROVIDER})
        alpha = self.alpha / max(len(providers) * len(self.counts.cells), 1)
        for provider in providers:
            own = self._n[:, [action.name == provider for action in self.counts.actions]].sum(axis=1)
            chances, joined = self._chances(provider), int(np.flatnonzero(own.any(axis=0))[-1])
            for row, cell in enumerate(self.counts.cells):
                served = np.flatnonzero(own[row])
                since = int(served[0]) if served.size else joined
                requests = round(self._n[row, :, :since].sum())
                # The k-th gap between a provider's requests has 1/(k (k + 1)) of the error level.
                gap = own[row].sum() + 1
                share = own[row].sum() / self._n[row].sum() if served.size else own.sum() / self._n.sum()
                proven = self._is_shut_out(row, since, chances[row], share, alpha / (gap * (gap + 1)))
                entry = {"task_cell": cell, "provider": provider, "requests_since": requests}
                if not served.size:
                    holes.append(entry | {"proven": proven or self.is_suite})
                elif proven and not self.is_suite:
                    starved.append(entry)
        yield from _hole_findings(holes, is_suite=self.is_suite)
        if starved:
            message = (
                f"Traffic has stopped for {_places(starved)}, so nothing can correct its estimate there."
            )
            fix = f"{_GIVE_A_FLOOR}. If it was retired, audit with --since."
            yield AuditFinding("starvation", Severity.WARNING, message, fix, {"pairs": starved[:_SHOWN]})

    def _chances(self, provider: str) -> Floats:
        """The sum of the provider's logged probabilities, with the axes (cell, age)."""
        table, offers = np.zeros_like(self._listing), self.counts.offers
        if offers:
            own = np.array([key.name == provider for key in offers.keys])[offers.key]
            np.add.at(table, (offers.cell[own], offers.age[own]), offers.chance[own])
        return table

    def _is_shut_out(self, row: int, since: int, chances: Floats, share: float, error: float) -> bool:
        """Whether an absence from the cell's requests younger than `since` is more than bad luck."""
        requests = self._n[row, :, :since].sum()
        if requests < _LASTING:
            return False
        if np.isclose(self._listing[row, :since].sum(), requests, rtol=1e-12):
            # The last few requests on offer may be old, so look at the newest half of the absence.
            recent = int(np.searchsorted(self._listing[row].cumsum(), requests / 2)) + 1
            return bool(chances[:recent].sum() < _NO_CHANCE * self._listing[row, :recent].sum())
        least = self._least[row, :, :since].min(axis=1)
        left_over = 1 - least[np.isfinite(least)].sum()
        if abs(left_over) < _NO_CHANCE:
            return True
        chance = self.floor or min(self._least_anywhere, share / _COLLAPSE, left_over if left_over > 0 else 1)
        return bool(requests * chance >= -np.log(error))


def _hole_findings(holes: list[Json], *, is_suite: bool) -> Iterator[AuditFinding]:
    if proven := [hole for hole in holes if hole["proven"]]:
        yield AuditFinding(
            "support_hole",
            Severity.WARNING,
            f"There is no record of {_places(proven)}, so no policy that routes there can be judged.",
            "Run every prompt on every provider." if is_suite else f"{_GIVE_A_FLOOR}.",
            {"pairs": proven[:_SHOWN]},
        )
    if waiting := [hole for hole in holes if not hole["proven"]]:
        yield AuditFinding(
            "support_hole",
            Severity.INFO,
            f"There is no record yet of {_places(waiting)}, which may be chance.",
            "Wait for more traffic, or see 'gvss plan routing --budget 500'.",
            {"pairs": waiting[:_SHOWN]},
        )


def cold_start_findings(counts: Counts, known: Collection[Versioned]) -> Iterator[AuditFinding]:
    """`known` are the versions that are declared, or that have records in other traffic."""
    offers, served = counts.offers, {action.name for action in counts.actions}
    chances = dict(zip(offers.keys, np.bincount(offers.key, offers.chance), strict=True)) if offers else {}
    cold = {
        name
        for name in (*known, *chances)
        if name not in counts.actions and (name.version or name.name not in served)
    }
    # A provider on offer will be drawn in time, and a version that waits for its release is no fault.
    on_offer = {key.name for key, chance in chances.items() if chance > 0}
    shut_out = {name for name in cold if name.name not in served | on_offer}
    for severity, names in ((Severity.WARNING, shut_out), (Severity.INFO, cold - shut_out)):
        if ordered := [str(name) for name in sorted(names, key=Versioned.sort_key)]:
            yield AuditFinding(
                "cold_start",
                severity,
                f"No request has gone to {listed(ordered)}, so this traffic says nothing of it.",
                "Give it some with 'gvss fit policy', or see 'gvss plan routing --budget 500'.",
                {"providers": ordered},
            )


def _places(pairs: list[Json]) -> str:
    return listed((f"{pair['provider']} in {pair['task_cell']}" for pair in pairs), most=4)
