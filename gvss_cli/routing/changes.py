"""Changes in a provider's rewards that came with no new version."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np

from gvss_cli.core.margin import Margin
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Notes
from gvss_cli.core.times import from_micros, iso
from gvss_cli.routing.confounding import confounded_cells
from gvss_cli.routing.tally import Tally, tally
from gvss_cli.routing.units import DAY, PAIR_KEYS, merged_units
from gvss_cli.stats.histogram import Histogram, Sample
from gvss_cli.stats.pooled_scan import find_pooled_change
from gvss_cli.stats.scan import PERIOD_SECONDS, Change, find_change
from gvss_cli.store.selection.select import Selection

# Coarser than elsewhere, since there is a histogram for every day.
_EDGES = np.linspace(0, 1, 17)
_BLINDING_SHARE = 0.5


@dataclass(frozen=True)
class MovedCell:
    """`task_cell` is None for a change that shows only in all the cells together."""

    task_cell: str | None
    # After the change minus before it.
    estimate: float


@dataclass(frozen=True)
class RewardChange:
    """Each time is the start of a day, in UTC."""

    first_alarm: datetime
    change_time: datetime
    cells: list[MovedCell]


@dataclass(frozen=True)
class RewardScan:
    """The three fields after `changes` describe the first of them."""

    provider: str
    traffic: str
    days: int
    alarm: bool
    changes: list[RewardChange]
    first_alarm: datetime | None = None
    change_time: datetime | None = None
    cells: list[MovedCell] = field(default_factory=list)
    kind: str = "reward"
    # A change smaller than this share of the reward's range cannot be seen.
    unknown_share: float = 0.0

    @property
    def is_blind(self) -> bool:
        return not self.alarm and self.unknown_share >= _BLINDING_SHARE


def scan_rewards(
    selection: Selection,
    actions: Sequence[Versioned],
    alpha: float,
    margin: Margin,
    reweighted_cells: set[str] | None = None,
) -> list[RewardScan]:
    """One scan for each version, cell by cell, so that a shift in traffic raises no alarm. Each has `alpha`."""
    dated = [
        action for action in actions if any(s.first_time is not None for s in selection.strata_of(action))
    ]
    if not dated:
        return []
    if reweighted_cells is None:
        reweighted_cells = confounded_cells(selection)
    units = merged_units(selection, reweighted_cells, DAY)
    if selection.is_suite:
        # Each prompt is measured against its own mean, so that adding hard prompts is no change.
        centre = (
            "avg((worst + best) / 2) OVER (PARTITION BY task_cell, provider, provider_version, prompt_id)"
        )
        centred = ", ".join(f"({end} - {centre} + 1) / 2 AS {end}" for end in ("worst", "best"))
        units = f"(SELECT * REPLACE ({centred}) FROM {units})"
    daily = tally(
        selection.records,
        f"(FROM {units} WHERE period IS NOT NULL)",
        [*PAIR_KEYS, "period"],
        _EDGES,
        copies="copies",
    )
    return [_scan(selection, daily, action, alpha, margin.largest) for action in dated]


def warn_of_changes(
    selection: Selection, actions: Sequence[Versioned], alpha: float, margin: Margin, notes: Notes
) -> datetime | None:
    """Of changes within the selection, which an average over it would hide. Gives the time of the last."""
    scans = scan_rewards(selection, actions, alpha / max(len(actions), 1), margin)
    for scan in (scan for scan in scans if scan.changes):
        day = iso(scan.changes[-1].change_time)[:10]
        notes.warn(
            "silent_change",
            f"{scan.provider} changed around {day} under the same version, and this answer averages over both "
            f"periods. For the present one, use --since {day}.",
        )
    return max((scan.changes[-1].change_time for scan in scans if scan.changes), default=None)


def _scan(selection: Selection, daily: Tally, action: Versioned, alpha: float, margin: float) -> RewardScan:
    own = [key for key in daily.keys if key[1:3] == action]
    cells, days = sorted({str(key[0]) for key in own}), sorted({int(str(key[3])) for key in own})
    grid = daily.at([(cell, *action, day) for day in days for cell in cells])
    flat, whole = grid.sample, grid.total()
    shape, scale = (len(days), len(cells), len(_EDGES)), selection.reward.scale * (1 + selection.is_suite)
    periods = Sample(*(Histogram(side.mass.reshape(shape), _EDGES) for side in (flat.worst, flat.best)))

    def midnight(index: int) -> datetime:
        return from_micros(days[index] * PERIOD_SECONDS * 1_000_000)

    changes, first = [], 0
    while len(days) - first > 1 and (change := _first_change(periods[first:], alpha, margin / scale)):
        names: list[str | None] = [cells[index] for index in change.series] or [None]
        sizes = change.differences[change.series or [0]] * scale
        moved = [MovedCell(name, float(size)) for name, size in zip(names, sizes, strict=True)]
        changes.append(
            RewardChange(midnight(first + change.first_alarm), midnight(first + change.start), moved)
        )
        first += change.start
    scan = RewardScan(str(action), selection.traffic, len(days), bool(changes), changes)
    scan = replace(
        scan, unknown_share=float((whole.mean("best") - whole.mean("worst"))[0]) * (1 + selection.is_suite)
    )
    return replace(scan, **vars(changes[0])) if changes else scan


def _first_change(periods: Sample, alpha: float, margin: float) -> Change | None:
    """In one cell, or else in all of them together."""
    in_a_cell = find_change(periods, alpha / 2, lambda differences: abs(differences) > margin)
    return in_a_cell or find_pooled_change(periods, alpha / 2, margin)
