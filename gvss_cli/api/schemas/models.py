"""The keys of each kind of model artifact."""

from datetime import datetime

from gvss_cli.api.schemas.reflection import Shape, shape_of
from gvss_cli.capability.cells import CellCapability
from gvss_cli.core.results import Json, Notice
from gvss_cli.core.windows import Window
from gvss_cli.diagnostics.tables import ModelRow
from gvss_cli.diagnostics.validation import Split
from gvss_cli.diagnostics.vocabulary import Vocabulary
from gvss_cli.policy.table import Table

LINEAGE: Shape = {
    "id": str,
    "kind": str,
    "name": str,
    "version_key": Json,
    "parent_model_id": str | None,
    "records": int,
    "validity_interval": tuple[datetime | None, datetime | None],
    "created_at": datetime,
}
EVERY_MODEL: Shape = LINEAGE | {
    "schema": str,
    "data_delta": {"records": int, "commits_added": list[int], "commits_dropped": list[int]},
    "parameters": Json,
    "records_digest": str,
    "calibration_data_refs": list[int],
    "window": Window,
    "gvss_version": str,
    "method_version": int,
    "provenance_hash": str,
}
TABLES: dict[str, Shape] = {
    "capability-model": {
        "utility": Json | None,
        "cells": [shape_of(CellCapability) | {"eligible": bool, "breach": str | None}],
    },
    "diagnostic-model": shape_of(Vocabulary)
    | {
        "reports": list[str],
        "reports_given": str,
        "observation_rows": list[ModelRow],
        "transition_rows": list[ModelRow],
        "has_fixtures": bool,
        "assumptions": list[str],
        "validation": {
            "held_out": Json,
            "fields_tested": list[str],
            "splits": list[Split],
            "states_to_split": list[str],
            "doubts": list[Notice],
        },
        "latent": Json | None,
    },
    "policy-model": {"utility": Json | None} | shape_of(Table),
}
