"""What holds now. A claim must hold on the whole log, and on the records since the last change that lasted."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Protocol

import numpy as np

from gvss_cli.changes.rewards import ModelChange, changes_in
from gvss_cli.core.margin import Margin
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Notes
from gvss_cli.core.times import iso
from gvss_cli.core.windows import Boundary, Window
from gvss_cli.evidence.daily import DailyScores, daily_scores, hourly_scores
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.selection.survey import DAY_MICROS, Order

# A version can be arbitrarily close to its limit, so no change is too small to matter.
_ANY_SIZE = Margin(0.0, None)
_NEW_PRICE = 0.25
# More records may move a change's likeliest day by about this much.
SAME_CHANGE = timedelta(days=2)


class DatedChange(Protocol):
    @property
    def change_time(self) -> datetime | None: ...
    @property
    def lasted(self) -> bool: ...


def lasting_changes(selection: Selection, action: Versioned, alpha: float, margin: Margin) -> list[datetime]:
    """When the version's scores changed and did not come back, oldest first."""
    scores, starts = scores_over_time(selection, action)
    found = changes_in(scores, alpha, margin, scale := selection.reward.scale)
    if selection.reward.name == "cost":
        # A price does not move this much from day to day by chance, so skip the test on days. A new price is then found
        # on its first day.
        undated = replace(scores, calendar=replace(scores.calendar, days=np.full(len(starts), np.nan)))
        found += changes_in(undated, alpha, Margin(scale, _NEW_PRICE), scale)
    return sorted({starts[change.start] for change in found if change.lasted})


def limit_since(measured: Selection, action: Versioned, alpha: float) -> datetime | None:
    """When what a limit measures last changed, if it did. The limit must also hold since then.

    `measured` has the limited quantity, such as the cost, as its score.
    """
    return max(lasting_changes(measured, action, alpha, _ANY_SIZE), default=None)


def has_days(selection: Selection) -> bool:
    first, last = Order(by_time=True).span(selection.strata)
    return selection.is_suite or last - first > 2 * DAY_MICROS


def scores_over_time(selection: Selection, action: Versioned) -> tuple[DailyScores, list[datetime]]:
    """By day or, in a log too short to have days to judge by, by hour. Also gives the start of each period."""
    if not has_days(selection):
        return hourly_scores(selection, action)
    daily = daily_scores(selection, action)
    return daily, list(filter(None, map(daily.midnight, range(len(daily.units)))))


def cut_at(change: ModelChange, selection: Selection, fitted: Window | None) -> Boundary:
    """The boundary from which a model uses records after this change."""
    if fitted and not change.change_time:
        return fitted.end
    return Boundary(selection.records.commit or 0, change.change_time)


def was_undone(cut: datetime, changes: Iterable[DatedChange]) -> bool:
    """Whether the change at `cut` turned out not to last, which a fit made during an outage could not know.

    `changes` are those of the whole log.
    """
    return any(not c.lasted and c.change_time and abs(c.change_time - cut) <= SAME_CHANGE for c in changes)


def note_passing(subject: str, changes: Iterable[DatedChange], notes: Notes) -> None:
    if days := [iso(c.change_time)[:10] for c in changes if c.change_time and not c.lasted]:
        notes.warn(
            "passing_change",
            f"{subject} changed around {days[0]}, but that did not last, so no record is left out for it.",
        )
