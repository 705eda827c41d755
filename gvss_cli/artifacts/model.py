"""What every model artifact holds besides its tables: the records behind it, and its lineage."""

from dataclasses import dataclass
from datetime import datetime

from gvss_cli import __version__
from gvss_cli.artifacts.envelope import FORMAT_VERSION, artifact_id, sealed
from gvss_cli.core.results import Json, plain
from gvss_cli.core.times import now

MODEL_KINDS = ("diagnostic", "capability", "policy")


@dataclass(frozen=True)
class Boundary:
    """Records are beyond it if they came in a later commit, or are dated at or after `time`."""

    commit: int
    time: datetime | None = None


@dataclass(frozen=True)
class Window:
    """Where a model's records lie: from `since`, beyond `after` (a proven change), and short of `end`."""

    end: Boundary
    since: datetime | None = None
    after: Boundary | None = None

    @classmethod
    def of(cls, artifact: Json) -> "Window":
        saved = artifact["window"]
        after = _boundary(saved["after"]) if saved["after"] else None
        return cls(_boundary(saved["end"]), _time(saved["since"]), after)


@dataclass(frozen=True)
class RecordsUsed:
    """`digest` stands for their content, whatever their order and however they were split into files."""

    by_commit: dict[int, int]
    digest: str
    first_time: datetime | None
    last_time: datetime | None

    @property
    def count(self) -> int:
        return sum(self.by_commit.values())


@dataclass(frozen=True)
class Draft:
    """A fitted model that has no id or parent yet.

    `parameters` are part of the id, so they hold nothing that moves with the clock; `window` is not.
    Raise `method_version` whenever the same records would give other tables.
    """

    kind: str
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


def model_artifact(draft: Draft, model_id: str, parent: Json | None) -> Json:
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


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def _boundary(saved: Json) -> Boundary:
    return Boundary(saved["commit"], _time(saved["time"]))
