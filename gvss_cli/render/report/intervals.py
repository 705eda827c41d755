"""Interval plots: policy values, and a gate's differences."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from gvss_cli.core.question import Traffic
from gvss_cli.core.results import Interval, Json, Verdict
from gvss_cli.core.text import counted, listed
from gvss_cli.gate.results import CellDifference, Comparison, Design, Difference, LimitCheck
from gvss_cli.ope.policies import LOGGED
from gvss_cli.ope.results import PolicyValue
from gvss_cli.render import figures
from gvss_cli.render.page import Tone, Toned
from gvss_cli.render.pages.gate import STATUS_TONES, status_of
from gvss_cli.render.report.axis import Axis, Tick

MOST_LINES = 250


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


def policy_plot(values: Sequence[PolicyValue], parameters: Json) -> IntervalPlot:
    ranked = sorted(
        values, key=lambda value: (value.policy != LOGGED, value.estimate is None, -(value.estimate or 0))
    )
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


def _gain(value: PolicyValue) -> Toned:
    low, high = value.gain.interval
    if value.estimate is None:
        return Toned("unknown" if value.supported else "unsupported", Tone.UNSURE)
    if value.policy == LOGGED:
        return Toned("as it ran")
    if value.gain.estimate is None or low <= 0 <= high:
        return Toned("not proven")
    return Toned("better", Tone.GOOD) if low > 0 else Toned("worse", Tone.BAD)


def _policy_detail(value: PolicyValue) -> str:
    if value.estimate is None:
        return f"{figures.percent(value.unsupported_mass)} of it is untried" if value.unsupported_mass else ""
    detail = f"effective n {figures.count(value.effective_n)}"
    if value.policy == LOGGED or value.gain.estimate is None:
        return detail
    return f"gain {figures.number(value.gain.estimate, signed=True)}, {detail}"
