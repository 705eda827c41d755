"""Changes in diagnostic rows that came with no new version."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from gvss_cli.core.question import Method
from gvss_cli.core.times import from_micros
from gvss_cli.diagnostics.drift import RowTest, Sides
from gvss_cli.diagnostics.evidence import Injections
from gvss_cli.diagnostics.rows import OBSERVATION, Row, Tally, categories_of
from gvss_cli.diagnostics.vocabulary import few_enough
from gvss_cli.stats.histogram import Floats, Histogram, Sample
from gvss_cli.stats.scan import PERIOD_SECONDS, Change, Flags, boundary_alpha, find_change
from gvss_cli.store.sql_text import all_of

_DAY_SQL = f"floor(epoch(time) / {PERIOD_SECONDS})::BIGINT"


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


class _Found(NamedTuple):
    """A change, by the numbers of its periods."""

    first_alarm: int
    start: int
    rows: list[MovedRow]


def scan_history(injections: Injections, condition: str, alpha: float, margin: float) -> History:
    """Every proven change among the dated records, oldest first."""
    if not injections.has("time"):
        return History(0, [])
    days, found = _scan(injections, condition, _DAY_SQL, alpha, margin)
    return History(days, [SilentChange(_day(f.first_alarm), _day(f.start), f.rows) for f in found])


def last_changed_commit(
    injections: Injections, condition: str, since: int, alpha: float, margin: float
) -> int | None:
    """Where there are no days to scan: the commit after `since` with which the latest regime begins."""
    found = _scan(injections, condition, f"greatest(_commit, {since})", alpha, margin)[1]
    return found[-1].start if found else None


def _day(number: int) -> datetime:
    return from_micros(number * PERIOD_SECONDS * 1_000_000)


def _scan(
    injections: Injections, condition: str, period: str, alpha: float, margin: float
) -> tuple[int, list[_Found]]:
    """How many values of `period` have records, and the changes. After each, the scan starts afresh."""
    tallies = injections.among(condition).tallies(period)
    tallies.pop(None, None)
    periods = _Periods(tallies)
    numbers, found, first, regime = periods.numbers, [], 0, 0
    while change := periods.find(first, alpha, margin):
        start = first + change.start
        during = all_of([condition, f"{period} BETWEEN {numbers[regime]} AND {numbers[first + change.end]}"])
        test = RowTest(float(boundary_alpha(alpha, change.start)), Method.ANYTIME, margin)
        if not injections.among(condition).repeats or _holds_for_fixtures(
            injections, during, period, numbers[start], test
        ):
            found.append(_Found(numbers[first + change.first_alarm], numbers[start], periods.moved(change)))
            regime = start
        first = start
    return len(numbers), found


def _holds_for_fixtures(injections: Injections, during: str, period: str, split: int, test: RowTest) -> bool:
    """The scan counts a fixture once a period. A change must also hold with each counted only once."""
    if not injections.records.rows(f"""
        SELECT 1 FROM injection WHERE {during} AND fixture_id IS NOT NULL
        GROUP BY fixture_id HAVING min({period}) < max({period}) LIMIT 1
    """):
        return True
    sides = Sides.read(injections, f"{during} AND {period} < {split}", f"{during} AND {period} >= {split}")
    return any(row.changed for row in test.compare(sides, plan=False))


class _Periods:
    """Each period's tally, as one series for each category of each row."""

    def __init__(self, tallies: dict[int, Tally]) -> None:
        self.numbers = sorted(tallies)
        self.names = categories_of(tallies.values())
        few_enough("report", self.names[OBSERVATION])
        rows = sorted({row for tally in tallies.values() for row in tally})
        self.series = [(row, name) for row in rows for name in self.names[row.table]]
        sizes = [len(self.names[row.table]) for row in rows]
        self.row_starts = np.cumsum([0, *sizes])[:-1].astype(np.intp)
        self.row_of = np.repeat(np.arange(len(rows)), sizes)
        place = {series: index for index, series in enumerate(self.series)}
        self.counts = np.zeros((len(self.numbers), len(self.series)))
        for index, number in enumerate(self.numbers):
            for row, counts in tallies[number].items():
                for name, count in counts.items():
                    self.counts[index, place[row, name]] = count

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
