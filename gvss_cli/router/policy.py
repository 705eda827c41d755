"""The policy in force, ready to draw from."""

from functools import lru_cache
from typing import TYPE_CHECKING

from gvss_cli.core.cell_rules import CellRules
from gvss_cli.core.errors import UsageError, suggest
from gvss_cli.core.names import Versioned
from gvss_cli.core.table_files import ANY_CELL
from gvss_cli.core.text import listed
from gvss_cli.core.word_rule import WordRule, own_cell
from gvss_cli.router import rows
from gvss_cli.router.choice import Job
from gvss_cli.router.offers import Lineup, Offer, Shares, eligible, version_named
from gvss_cli.router.reports import Reports

if TYPE_CHECKING:
    from gvss_cli.core.artifacts import PolicyArtifact

NO_POLICY = "uniform"
_MOST_OFFERS = 4096


class Policy:
    """It never changes, so a request that took it sees one policy throughout."""

    def __init__(self, lineup: Lineup, artifact: "PolicyArtifact | None" = None) -> None:
        self.version = artifact["id"] if artifact else NO_POLICY
        self.encoder_version = artifact["version_key"]["encoder_version"] if artifact else None
        self.rules = CellRules.from_saved(artifact.get("cell_rules", []) if artifact else [])
        self.words = WordRule(artifact["word_rule"]) if artifact and "word_rule" in artifact else None
        savings = artifact.get("savings") if artifact else None
        self.needs_cells = not savings or savings["routes_by"] == "cells" or bool(savings["held_cells"])
        self._lineup, self._reports = lineup, Reports()
        tables = artifact["probabilities"] if artifact else {}
        self._tables = {cell: lineup.shares(_parsed(shares)) for cell, shares in tables.items()}
        self._default = lineup.shares(_parsed(artifact["default"])) if artifact else {}
        self._named = list(map(version_named, artifact["version_key"]["providers"])) if artifact else []
        self._even = lineup.even_shares(self._named)
        self._barred = _barred(artifact) if artifact else {}
        self._offer = lru_cache(maxsize=_MOST_OFFERS)(self._new_offer)

    def offer(self, job: Job, failed: tuple[Versioned, ...]) -> Offer:
        cell = job.policy_cell if job.policy_cell in self._tables else None
        return self._offer(cell, job.available, failed, job.is_by_name)

    def has_cell(self, cell: str) -> bool:
        return cell in self._tables

    def warn_of_differences(self) -> None:
        heirs = [heir for version in self._named for heir in self._lineup.heirs(version)]
        if lacking := [version for version in self._named if not self._lineup.heirs(version)]:
            self._reports.warn(
                "lacking",
                f"{self.version} routes to {listed(lacking)}, which this router lacks. The others share that traffic.",
            )
        if idle := [p for p in self._lineup.providers if heirs and not any(p.covers(v) for v in heirs)]:
            self._reports.warn(
                "idle",
                f"{self.version} does not name {listed(idle)}, which gets traffic only when no other provider can. "
                "To add a provider, name every one with 'gvss fit policy --provider'.",
            )

    def _new_offer(
        self,
        cell: str | None,
        available: frozenset[str] | None,
        failed: tuple[Versioned, ...],
        is_by_name: bool,
    ) -> Offer:
        if not self._even:
            raise no_providers()
        names = None if available is None else list(map(version_named, available))
        for name in names or ():
            if self._lineup.providers and not any(name.covers(version) for version in self._even):
                known = suggest(str(name), map(str, self._even))
                self._reports.warn(
                    str(name), f"'{name}' is given as available, and is not a provider. {known}"
                )
        wanted, even = self._default if cell is None else self._tables[cell], self._even
        if is_by_name:
            wanted, even = self._lineup.by_name(wanted), self._lineup.by_name(even)
        if failed and (barred := self._barred.get(cell)):
            even = {v: share for v, share in even.items() if wanted.get(v) or v.name not in barred}
        versions = eligible(even, names, failed)
        # Serving the request comes first, even where the policy gives nothing to those who are left.
        for shares in (wanted, even):
            if left := {version: shares[version] for version in versions if shares.get(version)}:
                return Offer(left, self.version)
        return Offer(dict.fromkeys(versions, 1.0), self.version)


def no_providers(cause: str | None = None) -> UsageError:
    cause = cause or "There is no policy yet."
    return UsageError("no_providers", f"{cause} Name the providers, as in providers=['flux@1.1'].")


def _barred(artifact: "PolicyArtifact") -> dict[str | None, set[str]]:
    """The providers that a limit rules out, by cell. None stands for a new cell, and has all of them."""
    barred: dict[str | None, set[str]] = {}
    for entry in (entry for entry in artifact.get("cells", []) if entry.get("breach")):
        for cell in (entry["task_cell"], None):
            barred.setdefault(cell, set()).add(entry["provider"])
    if "word_rule" in artifact:
        own = {
            cell: None if own_cell(cell) == ANY_CELL else own_cell(cell) for cell in artifact["probabilities"]
        }
        barred |= {cell: barred[own[cell]] for cell in own if own[cell] in barred}
    return barred


def _parsed(shares: dict[str, float]) -> Shares:
    return {version_named(name): rows.number(name, share, most=1) for name, share in shares.items()}
