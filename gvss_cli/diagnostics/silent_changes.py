"""Changes in diagnostic rows that came with no new version."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from gvss_cli.core.question import Method
from gvss_cli.core.times import from_micros
from gvss_cli.diagnostics.row_changes import RowTest, Sides
from gvss_cli.diagnostics.vocabulary import few_enough
from gvss_cli.evidence.conditions import Condition
from gvss_cli.evidence.injections.counts import DAYS, Injections, Periods, commits_from
from gvss_cli.evidence.injections.rows import OBSERVATION, AboutRow, Row, Tally, categories_of
from gvss_cli.stats.days import Calendar, DailySums, Flags
from gvss_cli.stats.histogram import Floats, Histogram, Sample
from gvss_cli.stats.regimes import Found, find_changes
from gvss_cli.stats.scan import PERIOD_SECONDS, Change, boundary_alpha, days_alpha


@dataclass(frozen=True)
class MovedRow(AboutRow):
    tv: float
    # After the change minus before it, by category.
    estimate: dict[str, float]

    @property
    def largest_move(self) -> tuple[str, float]:
        return max(self.estimate.items(), key=lambda move: (round(abs(move[1]), 9), move[1]))


@dataclass(frozen=True)
class SilentChange:
    """Each time is the start of a day, in UTC."""

    first_alarm: datetime
    change_time: datetime
    rows: list[MovedRow]
    # False for a change that was undone within a week, and for its undoing.
    lasted: bool = True


@dataclass(frozen=True)
class ChangeHistory:
    days: int
    changes: list[SilentChange]

    @property
    def lasting(self) -> list[SilentChange]:
        return [change for change in self.changes if change.lasted]


def scan_history(injections: Injections, condition: Condition, alpha: float, margin: float) -> ChangeHistory:
    """Every proven change among the dated records, oldest first."""
    if not injections.has("time"):
        return ChangeHistory(0, [])
    days, found = _scan(injections, condition, DAYS, alpha, margin)
    changes = [
        SilentChange(_day(days[c.first_alarm]), _day(days[c.start]), rows, c.lasted) for c, rows in found
    ]
    return ChangeHistory(len(days), changes)


def last_changed_commit(
    injections: Injections, condition: Condition, since: int, alpha: float, margin: float
) -> int | None:
    """Where there are no days to scan: the commit after `since` with which the latest regime begins."""
    commits, found = _scan(injections, condition, commits_from(since), alpha, margin)
    return commits[found[-1][0].start] if found else None


def within_day_noise(
    injections: Injections, fitted: Mapping[int | None, Tally], later: Condition, alpha: float
) -> set[Row]:
    """The rows in which later records differ from a model's by no more than days differ anyway.

    `fitted` has the model's tally for each day. This is the scan's test on days at the end of a fit, where
    the test on records is the one that pairs fixtures.
    """
    after = DAYS.tallies(injections, later)
    old, new = (sorted(day for day in side if day is not None) for side in (fitted, after))
    if not old or not new or None in after:
        return set()
    scanned = _Series([*(fitted[day] for day in old), *(after[day] for day in new)])
    daily = DailySums.of(scanned.scores, Calendar(np.array(old + new, dtype=float)))
    start, series = len(old), np.arange(len(scanned.series))
    ends = np.full_like(series, len(old + new) - 1)
    rose = daily.means(start, len(old + new)) > daily.means(0, start)
    stands_out = daily.chance(start, ends, series, rose) <= days_alpha(
        alpha / 2 / len(series), start, ends, start
    )
    return {row for row, _ in scanned.series} - {scanned.series[index][0] for index in series[stands_out]}


def _day(number: int) -> datetime:
    return from_micros(number * PERIOD_SECONDS * 1_000_000)


def _scan(
    injections: Injections, condition: Condition, periods: Periods, alpha: float, margin: float
) -> tuple[list[int], list[tuple[Found, list[MovedRow]]]]:
    """The periods that have records, and each change with its rows. After each, the scan starts afresh."""
    tallies = periods.tallies(injections, condition)
    numbers = sorted(number for number in tallies if number is not None)
    if len(numbers) < 2:
        return numbers, []
    scanned = _Series([tallies[number] for number in numbers])
    calendar = Calendar(np.array(numbers, dtype=float) if periods is DAYS else np.full(len(numbers), np.nan))
    found, first, regime = [], 0, 0
    for change in scanned.changes(calendar, alpha, margin):
        start = change.start
        during = condition & periods.starting(numbers[regime]) & ~periods.starting(numbers[change.end] + 1)
        test = RowTest(float(boundary_alpha(alpha, start - first)), Method.ANYTIME, margin)
        if not injections.among(condition).repeats or _holds_for_fixtures(
            injections, during, periods, numbers[start], test
        ):
            found.append((change, scanned.moved(change)))
            regime = start
        first = start
    return numbers, found


def _holds_for_fixtures(
    injections: Injections, during: Condition, periods: Periods, split: int, test: RowTest
) -> bool:
    """The scan counts a fixture once a period. A change must also hold with each counted only once."""
    if not periods.share_a_unit(injections, during):
        return True
    sides = Sides.read(injections, during & ~periods.starting(split), during & periods.starting(split))
    return any(row.changed for row in test.compare(sides, plan=False))


class _Series:
    """Each period's tally, as one series for each category of each row."""

    def __init__(self, tallies: Sequence[Tally]) -> None:
        self.names = categories_of(tallies)
        few_enough("report", self.names[OBSERVATION])
        rows = sorted({row for tally in tallies for row in tally})
        self.series = [(row, name) for row in rows for name in self.names[row.table]]
        sizes = [len(self.names[row.table]) for row in rows]
        self.row_starts = np.cumsum([0, *sizes])[:-1].astype(np.intp)
        self.row_of = np.repeat(np.arange(len(rows)), sizes)
        place = {series: index for index, series in enumerate(self.series)}
        counts = np.zeros((len(tallies), len(self.series)))
        for index, tally in enumerate(tallies):
            for row, by_category in tally.items():
                for name, count in by_category.items():
                    counts[index, place[row, name]] = count
        self.scores = Sample.known(Histogram.binary(counts, self._row_totals(counts)))

    def changes(self, calendar: Calendar, alpha: float, margin: float) -> list[Found]:
        def matters(differences: Floats, _: Floats) -> Flags:
            return self._row_totals(np.abs(differences)) / 2 > margin

        return find_changes(self.scores, calendar, alpha, matters)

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
