"""What every model artifact holds besides its tables: the records behind it, and its lineage."""

from dataclasses import dataclass
from typing import get_args

from gvss_cli import __version__
from gvss_cli.core.artifacts import Artifact, ModelKind
from gvss_cli.core.results import Json, plain
from gvss_cli.core.sealing import FORMAT_VERSION, artifact_id, sealed
from gvss_cli.core.times import now
from gvss_cli.core.windows import RecordsUsed, Window

MODEL_KINDS = get_args(ModelKind)


@dataclass(frozen=True)
class Draft:
    """A fitted model that has no id or parent yet.

    `parameters` are part of the id, so they hold nothing that moves with the clock; `window` is not.
    Raise `method_version` whenever the same records would give other tables.
    """

    kind: ModelKind
    name: str
    method_version: int
    version_key: Json
    parameters: Json
    window: Window
    used: RecordsUsed
    tables: Json

    def identity(self, *more: object) -> str:
        inputs = [self.name, self.method_version, self.version_key, self.parameters]
        return artifact_id(self.kind, [*inputs, self.used.count, self.used.digest, *more])


def model_artifact(draft: Draft, model_id: str, parent: Artifact | None) -> Json:
    earlier = set(parent["calibration_data_refs"]) if parent else set()
    commits = sorted(draft.used.by_commit)
    content = {
        "schema": f"gvss.{draft.kind}-model/{FORMAT_VERSION}",
        "id": model_id,
        "kind": draft.kind,
        "name": draft.name,
        "version_key": draft.version_key,
        "parent_model_id": parent["id"] if parent else None,
        "data_delta": {
            "records": draft.used.count - (parent["records"] if parent else 0),
            "commits_added": sorted(set(commits) - earlier),
            "commits_dropped": sorted(earlier - set(commits)),
        },
        "parameters": draft.parameters,
        "records": draft.used.count,
        "records_digest": draft.used.digest,
        "calibration_data_refs": commits,
        "window": draft.window,
        "validity_interval": [draft.used.first_time, draft.used.last_time],
        "created_at": now().replace(microsecond=0),
        "gvss_version": __version__,
        "method_version": draft.method_version,
    }
    return sealed(plain(content | draft.tables))
