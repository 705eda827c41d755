"""The charts on an axis: intervals of policy values and of a gate's differences, and reward over time.

Places on an axis are percentages, so a chart stretches while its text does not.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from typing import ClassVar

from gvss_cli.changes.rewards import RewardScan
from gvss_cli.core.names import Versioned
from gvss_cli.core.own_units import OwnUnits
from gvss_cli.core.question import Traffic
from gvss_cli.core.results import Interval, Json, Verdict
from gvss_cli.core.text import counted, listed
from gvss_cli.evidence.timeline import Series, Timeline
from gvss_cli.gate.results import CellDifference, Comparison, Design, Difference, LimitCheck
from gvss_cli.ope.policies import LOGGED
from gvss_cli.policy.values import JudgedPolicy
from gvss_cli.render import figures
from gvss_cli.render.page import Tone, Toned
from gvss_cli.render.pages.gate import STATUS_TONES, status_of
from gvss_cli.render.pages.rank import IMAGES, per_thousand

MOST_PANELS, MOST_VERSIONS = 36, 4
THIN = 30
_UNITS = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60}
_MOST_STEPS = 4
_MARGIN = 0.04
MOST_LINES = 250


@dataclass(frozen=True)
class Tick:
    place: float
    label: str


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    signed: bool = False

    @classmethod
    def around(cls, values: Iterable[float], *, signed: bool = False, least_span: float = 0.0) -> "Axis":
        ends = list(values) or [0.0, 1.0]
        low, high = min(ends), max(ends)
        span = max(high - low, least_span)
        span = span if span > 1e-9 * max(abs(high), 1) else 0.1 * max(abs(high), 1)
        middle, reach = (low + high) / 2, span * (0.5 + _MARGIN)
        return cls(middle - reach, middle + reach, signed)

    def place(self, value: float) -> float:
        """From 0 to 100; a value beyond the axis stops at its end."""
        return round(100 * min(max((value - self.low) / (self.high - self.low), 0), 1), 2)

    @property
    def ticks(self) -> list[Tick]:
        least = (self.high - self.low) / (_MOST_STEPS + 1)
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        decimals = max(-math.floor(math.log10(step) + 1e-9), 0)
        multiples = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        sign = "+" if self.signed else ""
        return [
            Tick(self.place(index * step), f"{index * step:{sign},.{decimals}f}" if index else "0")
            for index in multiples
        ]


@dataclass(frozen=True)
class Line:
    """With no `estimate`, the interval is only what cannot be ruled out, and is drawn as a hatched band."""

    label: str
    estimate: float | None
    interval: Interval
    status: Toned
    detail: str
    is_reference: bool = False
    reason: str | None = None
    # The estimate and the interval as text, where three decimals do not suit them.
    written: tuple[str, str] | None = None


@dataclass(frozen=True)
class IntervalPlot:
    """`solid` and `dashed` are rules across every line."""

    template: ClassVar[str] = "intervals.html"
    title: str
    caption: str
    axis: Axis
    lines: list[Line]
    left_out: int
    solid: Tick | None = None
    dashed: Tick | None = None
    verdict: Toned | None = None
    limits: Sequence[tuple[Toned, LimitCheck]] = ()


def policy_plot(values: Sequence[JudgedPolicy], parameters: Json) -> IntervalPlot:
    sign = 1 if OwnUnits.of(parameters["utility"]).less_is_better else -1
    ranked = sorted(values, key=lambda v: (v.policy != LOGGED, v.estimate is None, sign * (v.estimate or 0)))
    lines = [
        Line(v.policy, v.estimate, v.interval, _gain(v), _policy_detail(v), v.policy == LOGGED, v.reason)
        for v in ranked
    ]
    axis = _axis([line.interval for line in lines])
    logged = next((value.estimate for value in values if value.policy == LOGGED), None)
    caption = figures.guarantee(parameters, together=False)
    return IntervalPlot(
        f"Mean {parameters['metric']} under each policy",
        caption if logged is None else f"{caption} The dashed line is what the logged policy earned.",
        axis,
        lines[:MOST_LINES],
        len(lines[MOST_LINES:]),
        dashed=None if logged is None else Tick(axis.place(logged), LOGGED),
    )


def gate_plot(comparison: Comparison) -> IntervalPlot:
    cells = sorted(
        comparison.cells,
        key=lambda cell: (list(STATUS_TONES).index(cell.status), not cell.critical, cell.estimate or 0),
    )
    lines = [_difference("Overall", comparison.whole, comparison.unit, is_reference=True)]
    lines += [_difference(cell.task_cell, cell, comparison.unit) for cell in cells if len(cells) > 1]
    informative = [line.interval for line in lines if line.estimate is not None] or [lines[0].interval]
    axis = _axis([*informative, (-comparison.margin, 0)], signed=True)
    population = "suite" if comparison.traffic is Traffic.SUITE else f"{comparison.traffic} traffic"
    judged = "" if comparison.metric == "reward" else f" on {comparison.metric}"
    tally = listed(f"{n:,} {status}" for status, n in Counter(line.status.text for line in lines[1:]).items())
    return IntervalPlot(
        f"{comparison.baseline} → {comparison.candidate}{judged}, "
        f"{'paired ' if comparison.design is Design.PAIRED else ''}{population}",
        (f"Cells: {tally}. " if tally else "")
        + "Candidate minus baseline. Left of the dashed line, a loss is more than the margin of "
        f"{comparison.margin:g}. With {figures.level(comparison.alpha)} confidence, each true change is inside "
        "its interval.",
        axis,
        lines[:MOST_LINES],
        len(lines[MOST_LINES:]),
        solid=Tick(axis.place(0), "no change"),
        dashed=Tick(axis.place(-comparison.margin), "margin"),
        verdict=_label(comparison.verdict),
        limits=[(_label(limit.verdict), limit) for limit in comparison.limits],
    )


def _label(verdict: Verdict) -> Toned:
    return Toned(verdict, figures.VERDICT_TONES[verdict])


def _axis(intervals: Sequence[Interval], *, signed: bool = False) -> Axis:
    return Axis.around((end for interval in intervals for end in interval), signed=signed)


def _difference(label: str, part: Difference, unit: str, *, is_reference: bool = False) -> Line:
    detail = counted(part.n_candidate, unit)
    if isinstance(part, CellDifference) and part.critical:
        detail += ", critical"
    status = Toned(status_of(part).text.lower(), STATUS_TONES[part.status])
    return Line(label, part.estimate, part.deciding_interval, status, detail, is_reference, part.reason)


def _gain(value: JudgedPolicy) -> Toned:
    low, high = value.gain.interval
    if value.estimate is None:
        return Toned("unknown" if value.supported else "unsupported", Tone.UNSURE)
    if value.policy == LOGGED:
        return Toned("as it ran")
    if value.gain.estimate is None or low <= 0 <= high:
        return Toned("not proven")
    return Toned("better", Tone.GOOD) if low > 0 else Toned("worse", Tone.BAD)


def _policy_detail(value: JudgedPolicy) -> str:
    if value.estimate is None:
        return f"{figures.percent(value.unsupported_mass)} of it is untried" if value.unsupported_mass else ""
    facts = []
    if value.policy != LOGGED and value.gain.estimate is not None:
        facts.append(f"gain {figures.number(value.gain.estimate, signed=True)}")
    if value.cost is not None:
        facts.append(f"{per_thousand(value.cost)} per {IMAGES:,}")
    return ", ".join(facts) or f"effective n {figures.count(value.effective_n)}"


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


def trends(timeline: Timeline, scans: Sequence[RewardScan], parameters: Json) -> Trends:
    """A panel for each provider, all on the same axes: first those with an alarm or a new version, then the busiest."""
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
    units = OwnUnits.of(parameters["utility"])
    known = [units.value(mean.estimate) for mean in means if mean.estimate is not None]
    frame = _Frame(
        Axis(first.timestamp(), last.timestamp() + timeline.period.total_seconds()),
        Axis.around(known, least_span=0.2 * max(map(abs, known), default=0)),
        timeline.period,
        units,
    )
    return Trends(
        f"Mean {parameters['metric']} per {_period_name(timeline.period)}",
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
    units: OwnUnits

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
        points = {}
        for mean in series.periods:
            value = None if mean.estimate is None else self.units.value(mean.estimate)
            points[mean.start] = Point(
                self.time.place(mean.start.timestamp() + self.period.total_seconds() / 2),
                None if value is None else round(100 - self.height.place(value), 2),
                mean.n < THIN,
                f"{self.date(mean.start)}: {'unknown' if value is None else figures.number(value)}, n {mean.n:,}",
            )
        known = [start for start, point in points.items() if point.y is not None]
        segments = [(points[a], points[b]) for a, b in pairwise(known) if b - a == self.period]
        return Curve(series.action.version or "", list(points.values()), segments)


def _period_name(period: timedelta) -> str:
    seconds = int(period.total_seconds())
    unit = next(unit for unit, length in _UNITS.items() if seconds % length == 0)
    return counted(seconds // _UNITS[unit], unit).removeprefix("1 ")
