"""Changes in a provider's rewards that came with no new version."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from gvss_cli.core.margin import Margin
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Notes
from gvss_cli.core.text import listed
from gvss_cli.core.times import iso
from gvss_cli.evidence.conditions import Condition
from gvss_cli.evidence.daily import DailyScores, daily_scores
from gvss_cli.evidence.gate.recency import unplaced_loss, young_loss
from gvss_cli.evidence.model_records import Fit
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.stats.days import Flags
from gvss_cli.stats.histogram import Floats
from gvss_cli.stats.regimes import Found, find_changes

# With this share of the rewards unknown, no change could be seen.
_BLINDING_SHARE = 0.5
# Fewer later records than this may just be waiting for their scores.
_FEW_LATER = 100


@dataclass(frozen=True)
class MovedCell:
    """`task_cell` is None for a change in all the cells together."""

    task_cell: str | None
    # After the change minus before it.
    estimate: float


@dataclass(frozen=True)
class RewardChange:
    """Each time is the start of a day, in UTC."""

    first_alarm: datetime
    change_time: datetime
    cells: list[MovedCell]
    # False for a change that was undone within a week, and for its undoing.
    lasted: bool = True


@dataclass(frozen=True)
class RewardScan:
    provider: str
    traffic: str
    days: int
    alarm: bool
    changes: list[RewardChange]
    kind: str = "reward"
    # A change smaller than this share of the reward's range cannot be seen.
    unknown_share: float = 0.0
    metric: str = "reward"

    @property
    def is_blind(self) -> bool:
        return not self.alarm and self.unknown_share >= _BLINDING_SHARE


@dataclass(frozen=True)
class ModelChange:
    """`change_time` is None for a change at the end of the fit, where that is not the start of a day."""

    first_alarm: datetime | None
    change_time: datetime | None
    cells: list[MovedCell]
    lasted: bool


@dataclass(frozen=True)
class ModelHistory:
    """A version's changes, among a model's records and the later ones."""

    changes: list[ModelChange]
    cells: list[str]
    later_units: int
    later_unknown_share: float

    @property
    def lasting(self) -> list[ModelChange]:
        return [change for change in self.changes if change.lasted]


def scan_rewards(
    selection: Selection, actions: Sequence[Versioned], alpha: float, margin: Margin, *, passing: bool = False
) -> list[RewardScan]:
    """One scan for each version, cell by cell, so that a shift in traffic raises no alarm. Each has `alpha`.

    It gives the changes that lasted, and with `passing` the others too.
    """
    return [
        _scan(selection, action, alpha, margin, passing)
        for action in actions
        if any(stratum.first_time is not None for stratum in selection.strata_of(action))
    ]


def model_history(
    selection: Selection, action: Versioned, alpha: float, margin: Margin, fit: Fit | None
) -> ModelHistory:
    """The same scan, with the end of a fit as one more boundary."""
    daily = daily_scores(selection, action, fit)
    days, first_later = daily.calendar.days, daily.later.count(False)
    changes = []
    for found in changes_in(daily, alpha, margin, selection.reward.scale):
        is_within_a_day = found.start == first_later and not (days[:first_later] < days[first_later]).all()
        alarm = daily.midnight(found.first_alarm)
        start = None if is_within_a_day else daily.midnight(found.start)
        changes.append(ModelChange(alarm, start, _moved_cells(selection, daily, found), found.lasted))
    later = int(daily.units[first_later:].sum())
    return ModelHistory(changes, daily.cells, later, daily.unknown_share(first_later))


def is_blind(later_records: int, unknown_share: float) -> bool:
    """Whether a model has many later records, but too few with a known reward to show a change."""
    return later_records >= _FEW_LATER and unknown_share >= _BLINDING_SHARE


def unseen_loss(
    selection: Selection, actions: Sequence[Versioned], later: Condition, margin: Margin
) -> tuple[str, str] | None:
    """Why a model cannot be called valid though the records that test it agree with it, and what to do."""
    if failing := [a.name for a in actions if unplaced_loss(selection, a.name, later) > margin.largest]:
        reason = f"More calls to {listed(failing)} now fail with no version or encoder."
        return reason, "Log those on failed calls too."
    if fallen := [action for action in actions if young_loss(selection, action) > margin.largest]:
        reason = f"The newest requests to {listed(fallen)} do worse than older ones did at their age."
        return reason, "Find out what changed, and check again once their outcomes have come."
    return None


def blindness(unknown_share: float) -> tuple[str, str]:
    """What to tell the user when too many rewards are unknown: the reason, and the remedy."""
    reason = f"The reward is unknown in {unknown_share:.0%} of the later records, so no change could be seen."
    return (
        reason,
        "Score more calls, or use --settle if scores come late, or --missing random if those scored are typical.",
    )


def changes_in(daily: DailyScores, alpha: float, margin: Margin, scale: float) -> list[Found]:
    """`scale` is the reward's range."""

    def matters(differences: Floats, before: Floats) -> Flags:
        least = margin.at(1.0, scale)
        margins = least if margin.share is None else np.minimum(least, margin.share * before)
        return np.asarray(np.abs(differences) * daily.calendar.scale > margins)

    return find_changes(daily.scores, daily.calendar, alpha, matters, pooled=True)


def warn_of_changes(
    selection: Selection, actions: Sequence[Versioned], alpha: float, margin: Margin, notes: Notes
) -> None:
    """Warns of lasting changes within the selection, which an average over it would hide."""
    scans = scan_rewards(selection, actions, alpha / max(len(actions), 1), margin)
    for scan in (scan for scan in scans if scan.changes):
        day = iso(scan.changes[-1].change_time)[:10]
        notes.warn(
            "silent_change",
            f"{scan.provider} changed around {day} under the same version, and this answer averages over both "
            f"periods. For the present one, use --since {day}.",
        )


def _scan(selection: Selection, action: Versioned, alpha: float, margin: Margin, passing: bool) -> RewardScan:
    daily = daily_scores(selection, action)
    changes = [
        RewardChange(alarm, start, _moved_cells(selection, daily, found), found.lasted)
        for found in changes_in(daily, alpha, margin, selection.reward.scale)
        if (passing or found.lasted)
        and (alarm := daily.midnight(found.first_alarm))
        and (start := daily.midnight(found.start))
    ]
    days, unknown, metric = len(daily.calendar.days), daily.unknown_share(), selection.reward.name
    return RewardScan(
        str(action), selection.traffic, days, bool(changes), changes, unknown_share=unknown, metric=metric
    )


def _moved_cells(selection: Selection, daily: DailyScores, found: Found) -> list[MovedCell]:
    scale = selection.reward.scale * daily.calendar.scale
    cells = [MovedCell(daily.cells[index], float(found.differences[index] * scale)) for index in found.series]
    return cells if found.overall is None else [*cells, MovedCell(None, found.overall * scale)]
