"""Changes in diagnostic rows that came with no new version."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from gvss_cli.core.question import Method
from gvss_cli.core.times import from_micros
from gvss_cli.diagnostics.drift import RowTest, Sides
from gvss_cli.diagnostics.evidence import Injections
from gvss_cli.diagnostics.rows import OBSERVATION, Row, Tally, categories_of
from gvss_cli.diagnostics.vocabulary import few_enough
from gvss_cli.stats.histogram import Floats, Histogram, Sample
from gvss_cli.stats.scan import PERIOD_SECONDS, Change, Flags, boundary_alpha, find_change
from gvss_cli.store.sql_text import all_of, literal

_PERIOD_MICROS = PERIOD_SECONDS * 1_000_000
_PERIOD_SQL = f"floor(epoch(time) / {PERIOD_SECONDS})::BIGINT"


@dataclass(frozen=True)
class MovedRow:
    table: str
    action: str
    state: str
    tv: float
    # After the change minus before it, by category.
    estimate: dict[str, float]


@dataclass(frozen=True)
class SilentChange:
    """Each time is the start of a day, in UTC."""

    first_alarm: datetime
    change_time: datetime
    rows: list[MovedRow]


@dataclass(frozen=True)
class History:
    days: int
    changes: list[SilentChange]


def scan_history(injections: Injections, condition: str, alpha: float, margin: float) -> History:
    """Every proven change among the dated records, oldest first. After each, the scan starts afresh."""
    if not injections.has("time"):
        return History(0, [])
    daily = injections.among(condition).tallies(_PERIOD_SQL)
    daily.pop(None, None)
    days = _Days(daily)
    changes: list[SilentChange] = []
    first = regime = 0
    while change := days.find(first, alpha, margin):
        start = first + change.start
        stretch = days.time(regime), days.time(start), days.time(first + change.end, 1)
        if _holds_for_fixtures(
            injections, condition, stretch, float(boundary_alpha(alpha, change.start)), margin
        ):
            changes.append(
                SilentChange(days.time(first + change.first_alarm), stretch[1], days.moved(change))
            )
            regime = start
        first = start
    return History(len(daily), changes)


def _holds_for_fixtures(
    injections: Injections, condition: str, stretch: tuple[datetime, ...], alpha: float, margin: float
) -> bool:
    """The scan counts a fixture once a day. A change must also hold with each counted only once."""
    if not injections.among(condition).repeats:
        return True
    since, split, until = map(literal, stretch)
    during = all_of([condition, f"time >= {since}", f"time < {until}"])
    if not injections.records.rows(f"""
        SELECT 1 FROM injection WHERE {during} AND fixture_id IS NOT NULL
        GROUP BY fixture_id HAVING min({_PERIOD_SQL}) < max({_PERIOD_SQL}) LIMIT 1
    """):
        return True
    sides = Sides.read(injections, f"{during} AND time < {split}", f"{during} AND time >= {split}")
    return any(row.changed for row in RowTest(alpha, Method.ANYTIME, margin).compare(sides, plan=False))


class _Days:
    """Daily tallies as one series for each category of each row."""

    def __init__(self, daily: dict[int, Tally]) -> None:
        self.days = sorted(daily)
        self.names = categories_of(daily.values())
        few_enough("report", self.names[OBSERVATION])
        rows = sorted({row for tally in daily.values() for row in tally})
        self.series = [(row, name) for row in rows for name in self.names[row.table]]
        sizes = [len(self.names[row.table]) for row in rows]
        self.row_starts = np.cumsum([0, *sizes])[:-1].astype(np.intp)
        self.row_of = np.repeat(np.arange(len(rows)), sizes)
        place = {series: index for index, series in enumerate(self.series)}
        self.counts = np.zeros((len(self.days), len(self.series)))
        for index, day in enumerate(self.days):
            for row, counts in daily[day].items():
                for name, count in counts.items():
                    self.counts[index, place[row, name]] = count

    def time(self, index: int, later: int = 0) -> datetime:
        return from_micros((self.days[index] + later) * _PERIOD_MICROS)

    def find(self, first: int, alpha: float, margin: float) -> Change | None:
        def matters(differences: Floats) -> Flags:
            return self._row_totals(np.abs(differences)) / 2 > margin

        counts = self.counts[first:]
        if len(counts) < 2:
            return None
        return find_change(Sample.known(Histogram.binary(counts, self._row_totals(counts))), alpha, matters)

    def moved(self, change: Change) -> list[MovedRow]:
        estimates: dict[Row, dict[str, float]] = {self.series[index][0]: {} for index in change.series}
        for (row, name), difference in zip(self.series, change.differences.tolist(), strict=True):
            if row in estimates:
                estimates[row][name] = difference
        rows = [MovedRow(*row, sum(map(abs, moves.values())) / 2, moves) for row, moves in estimates.items()]
        return sorted(rows, key=lambda row: -row.tv)

    def _row_totals(self, values: Floats) -> Floats:
        """For each series, the sum over its row's categories."""
        return np.add.reduceat(values, self.row_starts, axis=-1)[..., self.row_of]
