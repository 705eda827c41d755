"""The audit's charts: its findings, and the raw leaderboard joined to the corrected one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from gvss_cli.audit.results import AuditFinding, Standing
from gvss_cli.core.names import Versioned
from gvss_cli.render.page import Toned
from gvss_cli.render.pages.audit import SEVERITY_TONES


@dataclass(frozen=True)
class Findings:
    template: ClassVar[str] = "findings.html"
    most: ClassVar[int] = 60
    items: list[tuple[Toned, AuditFinding]]


@dataclass(frozen=True)
class Ranking:
    """The same versions in two orders."""

    template: ClassVar[str] = "ranking.html"
    most: ClassVar[int] = 40
    raw: list[str]
    corrected: list[str]
    standings: dict[str, Standing]

    @property
    def reasons(self) -> list[str]:
        """The first few reasons for which a version has no corrected value."""
        uncorrected = (entry for entry in self.standings.values() if entry.corrected is None)
        return list(dict.fromkeys(entry.reason for entry in uncorrected if entry.reason))[:3]


def findings(found: Sequence[AuditFinding]) -> Findings:
    return Findings(
        [(Toned(finding.severity, SEVERITY_TONES[finding.severity]), finding) for finding in found]
    )


def ranking(leaderboard: Sequence[Standing]) -> Ranking:
    standings = {str(Versioned(entry.provider, entry.provider_version)): entry for entry in leaderboard}
    raw = sorted(standings, key=lambda name: standings[name].raw_rank or len(standings) + 1)
    return Ranking(raw, list(standings), standings)
