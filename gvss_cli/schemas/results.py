"""The keys of each command's JSON document."""

from datetime import datetime
from typing import Any

from gvss_cli.core.results import Json, Notice, Verdict
from gvss_cli.diagnostics.belief import Diagnosis
from gvss_cli.diagnostics.control import Control
from gvss_cli.diagnostics.coverage import CoverageRow
from gvss_cli.diagnostics.diff import RowDiff
from gvss_cli.diagnostics.plan import DiagnosticPlan
from gvss_cli.diagnostics.transfer import TransferRow
from gvss_cli.ingest.result import IngestResult
from gvss_cli.lifecycle.diagnostic_drift import DiagnosticComparison, RowScan
from gvss_cli.lifecycle.differences import CellChange, FieldChange, ProbabilityChange
from gvss_cli.lifecycle.policy_values import JudgedPolicy
from gvss_cli.lifecycle.registry import Fitted
from gvss_cli.lifecycle.silence import Arrival
from gvss_cli.lifecycle.staleness import ModelStatus
from gvss_cli.render.report.document import SectionSummary
from gvss_cli.routing.attribution.credit import Attribution
from gvss_cli.routing.audit.results import Audit
from gvss_cli.routing.changes import RewardScan
from gvss_cli.routing.choice.results import CapabilityMap
from gvss_cli.routing.coverage import CellCoverage
from gvss_cli.routing.fallback.value import Fallbacks
from gvss_cli.routing.gate.results import Comparison
from gvss_cli.routing.planning.calibration import CalibrationPlan
from gvss_cli.routing.planning.suite_size import SuitePlan
from gvss_cli.schemas import models
from gvss_cli.schemas.reflection import Shape, shape_of
from gvss_cli.simulate.files import Simulation
from gvss_cli.store.compaction import Compaction
from gvss_cli.store.purging import Purge
from gvss_cli.store.retraction import Retraction
from gvss_cli.store.status import Status
from gvss_cli.store.user_sql import QueryResult
from gvss_cli.store.verification import Verification

ENVELOPE: Shape = {
    "schema": str,
    "commit": int | None,
    "parameters": Json,
    "excluded": dict[str, int],
    "warnings": list[Notice],
}
_FROM_A_MODEL: Shape = {"model": str, "evidence": str}
_SAVED: Shape = {"id": str, "kind": str, "gvss_version": str, "provenance_hash": str}

REQUIRED: dict[str, Shape] = {
    "attribute": shape_of(Attribution),
    "audit": shape_of(Audit),
    "capability": shape_of(CapabilityMap),
    "compact": shape_of(Compaction),
    "control": _FROM_A_MODEL | shape_of(Control),
    "coverage": {"cells": list[CellCoverage], "rows": list[CoverageRow]},
    "demo": {"steps": [{"story": str, "command": str, "exit_code": int, "output": str}]},
    "diagnose": _FROM_A_MODEL | shape_of(Diagnosis),
    "drift-test": {"verdict": Verdict, "comparisons": list[Comparison | DiagnosticComparison]},
    "error": {"error": {"code": str, "message": str}},
    "fallback": shape_of(Fallbacks),
    "fit": {"models": list[Fitted]},
    "ingest": shape_of(IngestResult),
    "init": {"path": str | None, "text": str},
    "model": models.EVERY_MODEL | {"model": Json},
    "model-diff": {
        "old": str,
        "new": str,
        "kind": str,
        "fields": list[FieldChange],
        "cells": list[CellChange],
        "rows": list[RowDiff],
        "probabilities": list[ProbabilityChange],
    },
    "model-export": {"id": str, "to": str, "path": str | None, "text": str | None},
    "models": {"models": [models.LINEAGE | {"path": str}]},
    "ope": {"policies": list[JudgedPolicy], "verdict": Verdict | None},
    "plan-diagnostic": shape_of(DiagnosticPlan),
    "plan-routing": shape_of(CalibrationPlan),
    "plan-suite": shape_of(SuitePlan),
    "purge": shape_of(Purge),
    "report": {"path": str | None, "sections": list[SectionSummary]},
    "retract": shape_of(Retraction),
    "route": {
        "id": str,
        "time": datetime,
        "task_cell": str,
        "provider": str,
        "provider_version": str | None,
        "propensity": float,
        "probabilities": dict[str, float],
        "policy_version": str,
    },
    "scenarios": {"scenarios": [{"scenario": str, "summary": str}]},
    "schema": {"$schema": str, "title": str},
    "schemas": {"schemas": [{"kind": str, "describes": str}]},
    "simulate": shape_of(Simulation),
    "sql": shape_of(QueryResult),
    "stale": {"models": list[ModelStatus], "arrivals": list[Arrival]},
    "status": shape_of(Status),
    "transfer": {"rows": list[TransferRow]},
    "verify": shape_of(Verification),
}

# Keys that only some runs give.
OPTIONAL: dict[str, Shape] = {
    "drift-test": _SAVED | {"alarm": bool, "scans": list[RewardScan | RowScan]},
    "model": {key: Any for tables in models.TABLES.values() for key in tables},
    "ope": _SAVED,
    "report": {"html": str},
    "route": {"encoder_version": str},
    "stale": _SAVED,
}
