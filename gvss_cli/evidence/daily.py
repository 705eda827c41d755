"""Each version's scores by day and cell: the one reduction behind every test for change in rewards."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from gvss_cli.core.names import Versioned
from gvss_cli.core.times import from_micros
from gvss_cli.evidence.conditions import of_version
from gvss_cli.evidence.confounding import confounded_cells
from gvss_cli.evidence.model_records import Fit
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.tally import Tally, tally
from gvss_cli.evidence.units import DAY, PAIR_KEYS, merged_units
from gvss_cli.stats.days import Calendar
from gvss_cli.stats.histogram import Floats, Histogram, Sample, ratio
from gvss_cli.stats.scan import PERIOD_SECONDS
from gvss_cli.store.sql_text import literal

# Coarser than elsewhere, since there is a histogram for every day.
_EDGES = np.linspace(0, 1, 17)
_UNDATED = -(2**28)


@dataclass(frozen=True)
class DailyScores:
    """`scores` has the shape (period, cell, point), and `units` (period, cell)."""

    cells: list[str]
    scores: Sample
    units: Floats
    calendar: Calendar
    # Whether each period came after the fit.
    later: Sequence[bool]

    def midnight(self, period: int) -> datetime | None:
        day = self.calendar.days[period]
        return None if np.isnan(day) else from_micros(int(day) * PERIOD_SECONDS * 1_000_000)

    def unknown_share(self, first: int = 0) -> float:
        worst, best = self.scores.worst[first:], self.scores.best[first:]
        unknown = ((best.mass - worst.mass) @ _EDGES).sum()
        return float(ratio(unknown, worst.n.sum())) * self.calendar.scale


def daily_scores(selection: Selection, action: Versioned, fit: Fit | None = None) -> DailyScores:
    """The days that have records. With `fit`, those that it used come first, and then the later ones.

    Undated records then make a period of their own, before the first day or after the last.
    """
    if fit is None:
        tallied = _tally(selection, DAY)
        periods = {day: (False, day) for day in _periods(tallied, action)}
    else:
        side = f"CASE WHEN {fit.later} THEN 1 WHEN {fit.used} THEN 0 END"
        tallied = _tally(selection, f"2 * coalesce({DAY}, {_UNDATED}) + {side}")
        periods = {code: (bool(code % 2), code // 2) for code in _periods(tallied, action)}
    order = sorted(periods, key=lambda code: (periods[code][0], periods[code] == (True, _UNDATED), code))
    days = np.array([periods[code][1] for code in order], dtype=float)
    days[days == _UNDATED] = np.nan
    return _grid(selection, tallied, action, order, days, [periods[code][0] for code in order])


def hourly_scores(selection: Selection, action: Versioned) -> tuple[DailyScores, list[datetime]]:
    """For a log too short to have days to judge by. Also gives the start of each period."""
    tallied = _tally(selection, "floor(epoch(time) / 3600)::INT")
    hours = _periods(tallied, action)
    grid = _grid(selection, tallied, action, hours, np.full(len(hours), np.nan), [False] * len(hours))
    return grid, [from_micros(hour * 3600 * 1_000_000) for hour in hours]


def history_of(selection: Selection, action: Versioned, first: int, last: int) -> Selection:
    """A selection that has the version's records from `first` to `last`.

    If the whole selection gives the same days and none of its cells is reweighted, it is returned as it is, so that one
    scan serves every version.
    """
    began, ended = selection.order.span(selection.strata_of(action))
    is_summed = selection.relation in selection.totals and not selection.unit
    if first <= began and ended <= last and is_summed and not confounded_cells(selection):
        return selection
    return selection.where(of_version(action)).between(first, last)


def as_one_version(selection: Selection, label: Versioned) -> Selection:
    """All the records under one label. They are marked as having no propensities, so that nothing is reweighted."""
    renamed = f"{literal(label.name)} AS provider, {literal(label.version)}::VARCHAR AS provider_version"
    strata = [replace(stratum, action=label, with_propensity=0) for stratum in selection.strata]
    relation = f"(SELECT * REPLACE ({renamed}) FROM {selection.relation})"
    return replace(selection, relation=relation, strata=strata)


def _tally(selection: Selection, period: str) -> Tally:
    units, also = merged_units(selection, confounded_cells(selection), period), []
    if selection.is_suite:
        # Each prompt is measured against its own mean, so that adding hard prompts is no change.
        own = "_unit" if selection.unit else "prompt_id"
        centre = f"avg((worst + best) / 2) OVER (PARTITION BY {', '.join(PAIR_KEYS)}, {own})"
        centred = ", ".join(f"({end} - {centre} + 1) / 2 AS {end}" for end in ("worst", "best"))
        units, also = f"(SELECT * REPLACE ({centred}), {centre} AS centre FROM {units})", ["centre"]
    kept = f"(FROM {units} WHERE period IS NOT NULL)"
    return tally(selection.records, kept, [*PAIR_KEYS, "period"], _EDGES, also, copies="copies")


def _periods(tallied: Tally, action: Versioned) -> list[int]:
    return sorted({int(str(key[3])) for key in tallied.keys_of(action)})


def _grid(
    selection: Selection,
    tallied: Tally,
    action: Versioned,
    periods: list[int],
    days: Floats,
    later: list[bool],
) -> DailyScores:
    cells = sorted({str(key[0]) for key in tallied.keys_of(action)})
    grid = tallied.at([(cell, *action, period) for period in periods for cell in cells])
    shape, flat = (len(periods), len(cells)), grid.sample
    scores = Sample(
        *(Histogram(h.mass.reshape(*shape, len(_EDGES)), _EDGES) for h in (flat.worst, flat.best))
    )
    fit_end = later.index(True) if len(set(later)) == 2 else None
    calendar = Calendar(days, fit_end)
    if selection.is_suite:
        centres, weights = (grid.sums[name].reshape(shape).sum(axis=0) for name in ("centre", "weight"))
        calendar = Calendar(days, fit_end, scale=2, offsets=ratio(centres, weights) - 1)
    return DailyScores(cells, scores, grid.n.reshape(shape), calendar, later)
