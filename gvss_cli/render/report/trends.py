"""Reward over time: one small panel for each provider, all on the same axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from typing import ClassVar

from gvss_cli.changes.rewards import RewardScan
from gvss_cli.core.names import Versioned
from gvss_cli.core.text import counted
from gvss_cli.evidence.timeline import Series, Timeline
from gvss_cli.render import figures
from gvss_cli.render.report.axis import Axis, Tick

MOST_PANELS, MOST_VERSIONS = 36, 4
THIN = 30
_UNITS = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60}


@dataclass(frozen=True)
class Point:
    """`y` counts down from the top. It is None where the period's rewards are unknown."""

    x: float
    y: float | None
    is_thin: bool
    tip: str


@dataclass(frozen=True)
class Curve:
    version: str
    points: list[Point]
    # Only neighbouring periods are joined, so a gap in the log is a gap in the line.
    segments: list[tuple[Point, Point]]


@dataclass(frozen=True)
class Panel:
    provider: str
    curves: list[Curve]
    releases: list[Tick]
    alarms: list[Tick]
    older_versions: int


@dataclass(frozen=True)
class Trends:
    template: ClassVar[str] = "trends.html"
    title: str
    panels: list[Panel]
    left_out: int
    heights: list[Tick]
    dates: tuple[str, str]
    thin: int = THIN


def trends(timeline: Timeline, scans: Sequence[RewardScan], metric: str) -> Trends:
    """Providers with an alarm or a new version come first, then the busiest."""
    by_provider: dict[str, list[Series]] = {}
    for series in timeline.series:
        by_provider.setdefault(series.action.name, []).append(series)
    changes: dict[str, list[datetime]] = {}
    for scan in (scan for scan in scans if scan.provider):
        changes.setdefault(Versioned.parse(scan.provider).name, []).extend(
            c.change_time for c in scan.changes
        )

    def interest(name: str) -> tuple[bool, bool, int]:
        own = by_provider[name]
        return bool(changes.get(name)), len(own) > 1, sum(mean.n for series in own for mean in series.periods)

    names = sorted(sorted(by_provider), key=interest, reverse=True)
    means = [mean for name in names[:MOST_PANELS] for series in by_provider[name] for mean in series.periods]
    first, last = min(mean.start for mean in means), max(mean.start for mean in means)
    known = [mean.estimate for mean in means if mean.estimate is not None]
    frame = _Frame(
        Axis(first.timestamp(), last.timestamp() + timeline.period.total_seconds()),
        Axis.around(known, least_span=0.2 * max(map(abs, known), default=0)),
        timeline.period,
    )
    return Trends(
        f"Mean {metric} per {_period_name(timeline.period)}",
        [frame.panel(name, by_provider[name], changes.get(name, [])) for name in names[:MOST_PANELS]],
        len(names[MOST_PANELS:]),
        [Tick(round(100 - tick.place, 2), tick.label) for tick in frame.height.ticks],
        (frame.date(first), frame.date(last)),
    )


@dataclass(frozen=True)
class _Frame:
    time: Axis
    height: Axis
    period: timedelta

    def panel(self, provider: str, versions: list[Series], changes: list[datetime]) -> Panel:
        shown = versions[-MOST_VERSIONS:]
        releases = [
            self._mark(s.first_seen, s.action.version or "no version") for s in shown if s is not versions[0]
        ]
        alarms = [self._mark(time, "alarm") for time in changes]
        return Panel(provider, [self._curve(s) for s in shown], releases, alarms, len(versions) - len(shown))

    def date(self, time: datetime) -> str:
        return time.date().isoformat() + (f" {time:%H:%M}" if self.period < timedelta(days=1) else "")

    def _mark(self, time: datetime, label: str) -> Tick:
        return Tick(self.time.place(time.timestamp()), label)

    def _curve(self, series: Series) -> Curve:
        points = {
            mean.start: Point(
                self.time.place(mean.start.timestamp() + self.period.total_seconds() / 2),
                None if mean.estimate is None else round(100 - self.height.place(mean.estimate), 2),
                mean.n < THIN,
                f"{self.date(mean.start)}: "
                f"{'unknown' if mean.estimate is None else figures.number(mean.estimate)}, n {mean.n:,}",
            )
            for mean in series.periods
        }
        known = [start for start, point in points.items() if point.y is not None]
        segments = [(points[a], points[b]) for a, b in pairwise(known) if b - a == self.period]
        return Curve(series.action.version or "", list(points.values()), segments)


def _period_name(period: timedelta) -> str:
    seconds = int(period.total_seconds())
    unit = next(unit for unit, length in _UNITS.items() if seconds % length == 0)
    return counted(seconds // _UNITS[unit], unit).removeprefix("1 ")
