"""Where a model's records lie in a store, and what they amount to."""

from dataclasses import dataclass
from datetime import datetime

from gvss_cli.core.artifacts import Provenance, SavedBoundary


@dataclass(frozen=True)
class Boundary:
    """Records are beyond it if they came in a later commit, or are dated at or after `time`."""

    commit: int
    time: datetime | None = None

    @classmethod
    def of(cls, saved: SavedBoundary) -> "Boundary":
        return cls(saved["commit"], _time(saved["time"]))


@dataclass(frozen=True)
class Window:
    """Where a model's records lie: from `since`, beyond `after` (a proven change), and short of `end`."""

    end: Boundary
    since: datetime | None = None
    after: Boundary | None = None

    @classmethod
    def of(cls, artifact: Provenance) -> "Window":
        saved = artifact["window"]
        after = Boundary.of(saved["after"]) if saved["after"] else None
        return cls(Boundary.of(saved["end"]), _time(saved["since"]), after)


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


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
