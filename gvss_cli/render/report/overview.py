"""What the report is drawn from: every command's default answer."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from gvss_cli.audit.results import Audit
from gvss_cli.capability.results import CapabilityMap
from gvss_cli.changes.rewards import RewardScan
from gvss_cli.core.errors import GvssError
from gvss_cli.core.question import Filters, Scoring
from gvss_cli.core.results import Json, Notes
from gvss_cli.diagnostics.comparisons import RowScan
from gvss_cli.diagnostics.coverage import CoverageRow
from gvss_cli.evidence.coverage import CellCoverage
from gvss_cli.evidence.selection.survey import Stratum
from gvss_cli.evidence.timeline import Timeline
from gvss_cli.gate.drift_test import Drift
from gvss_cli.models.lineage import Lineage
from gvss_cli.models.staleness import ModelStatus
from gvss_cli.policy.values import JudgedPolicy
from gvss_cli.render.page import Page

Drawn = TypeVar("Drawn", covariant=True)


@dataclass(frozen=True)
class Part(Generic[Drawn]):
    """One command's result, or the fault with which it refused."""

    result: Drawn | None
    fault: GvssError | None
    page: Page
    notes: Notes


@dataclass(frozen=True)
class Overview:
    commit: int | None
    parameters: Json
    filters: Filters
    scoring: Scoring
    strata: list[Stratum]
    injections: int
    coverage: Part[tuple[list[CellCoverage], list[CoverageRow]]]
    gate: Part[Drift]
    policies: Part[list[JudgedPolicy]]
    capability: Part[CapabilityMap]
    audit: Part[Audit]
    scans: Part[list[RewardScan | RowScan]]
    statuses: Part[list[ModelStatus]]
    timeline: Timeline | None
    lineages: list[Lineage]
