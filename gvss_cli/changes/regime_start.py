"""Where a model's records begin: after the last change that lasted."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Protocol

from gvss_cli.changes.rewards import ModelChange
from gvss_cli.core.results import Notes
from gvss_cli.core.times import iso
from gvss_cli.core.windows import Boundary, Window
from gvss_cli.evidence.selection.select import Selection

# More records may move a change's likeliest day by about this much.
SAME_CHANGE = timedelta(days=2)


class DatedChange(Protocol):
    @property
    def change_time(self) -> datetime | None: ...
    @property
    def lasted(self) -> bool: ...


def cut_at(change: ModelChange, selection: Selection, fitted: Window | None) -> Boundary:
    if fitted and not change.change_time:
        return fitted.end
    return Boundary(selection.records.commit or 0, change.change_time)


def was_undone(cut: datetime, changes: Iterable[DatedChange]) -> bool:
    """A fit during an outage cannot know that it will end. `changes` are those of the whole log."""
    return any(not c.lasted and c.change_time and abs(c.change_time - cut) <= SAME_CHANGE for c in changes)


def note_passing(subject: str, changes: Iterable[DatedChange], notes: Notes) -> None:
    if days := [iso(c.change_time)[:10] for c in changes if c.change_time and not c.lasted]:
        notes.warn(
            "passing_change",
            f"{subject} changed around {days[0]}, but that did not last, so no record is left out for it.",
        )
