"""The charts of a ranking: quality against cost with its frontier, and each model's interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product
from typing import ClassVar

from gvss_cli.core.text import listed
from gvss_cli.ranking.ranks import Pick, RankedModel, Ranking
from gvss_cli.render import figures
from gvss_cli.render.page import Tone, Toned
from gvss_cli.render.pages import rank
from gvss_cli.render.report.plots import Axis, IntervalPlot, Line, Tick

# The least size of the plot in pixels, on a phone and on a wider screen, and that of a label's letters.
_SCREENS = {"narrow": (250, 336), "wide": (680, 336)}
_LETTER, _LINE, _GAP, _LONGEST_LABEL = 7, 14, 9, 24


@dataclass(frozen=True)
class Dot:
    """Places are percentages, and `y` counts down from the top."""

    name: str
    x: float
    y: float
    top: float
    bottom: float
    is_on_frontier: bool
    tip: str
    # By screen: the label's offset in pixels. A label that would cover another has none.
    labels: dict[str, tuple[int, int]] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return (
            self.name
            if len(self.name) <= _LONGEST_LABEL
            else f"{self.name[: _LONGEST_LABEL - 9]}…{self.name[-8:]}"
        )


@dataclass(frozen=True)
class CostPlot:
    template: ClassVar[str] = "frontier.html"
    title: str
    caption: str
    dots: list[Dot]
    # The frontier's steps, from each of its models to the next dearer one.
    steps: list[tuple[Dot, Dot]]
    costs: list[Tick]
    heights: list[Tick]
    is_logarithmic: bool


def rank_charts(found: Ranking, pick: Pick) -> list[object]:
    """The models' intervals are drawn by themselves only where costs give no plot."""
    models = found.of_group(pick)
    if models[-1].connected > 1:
        return []
    if plot := cost_plot(found, pick):
        return [plot]
    lines = [
        Line(
            m.name,
            m.estimate,
            m.interval,
            Toned(f"rank {rank.rank_range(m)}", _tone(m)),
            "",
            reason=m.reason,
            written=(rank.score(found, m.estimate), rank.bounds(found, m)),
        )
        for m in models
        if m.interval
    ]
    axis = Axis.around(end for line in lines for end in line.interval)
    caption = f"Each bar is a {figures.level(found.parameters['alpha'])} interval."
    return [IntervalPlot(_title(rank.title(found), pick), caption, axis, lines, 0)]


def cost_plot(found: Ranking, pick: Pick) -> CostPlot | None:
    """None unless two models have both a cost and an estimate."""
    models = found.of_group(pick)
    known = [(m, m.cost, m.estimate, m.interval) for m in models if m.interval]
    points = [
        (m, cost * rank.IMAGES, y, ends) for m, cost, y, ends in known if cost is not None and y is not None
    ]
    if len(points) < 2:
        return None
    costs = [cost for _, cost, _, _ in points]
    is_logarithmic = 0 < 10 * min(costs) < max(costs)
    scale = math.log10 if is_logarithmic else float
    across = Axis.around(map(scale, costs if is_logarithmic else [0, *costs]))
    up = Axis.around(end for *_, ends in points for end in ends)
    dots, frontier, place_of = {}, list[str](), {model.name: place for place, model in enumerate(models)}
    for model, cost, estimate, ends in sorted(points, key=lambda point: round(point[1], 9)):
        if is_on_frontier := not frontier or place_of[model.name] < place_of[frontier[-1]]:
            frontier.append(model.name)
        y, bottom, top = (round(100 - up.place(value), 2) for value in (estimate, *ends))
        tip = f"{rank.score(found, estimate)} {rank.bounds(found, model)}, {figures.dollars(cost)}"
        dots[model.name] = Dot(model.name, across.place(scale(cost)), y, top, bottom, is_on_frontier, tip)
    by_rank = [dots[model.name] for model, *_ in points]
    for screen, size in _SCREENS.items():
        _place_labels(sorted(by_rank, key=lambda dot: not dot.is_on_frontier), screen, size)
    caption = (
        f"Each bar is a {figures.level(found.parameters['alpha'])} interval. The line is the frontier: the best "
        "model that each cost buys. A hollow point ranks below a model that costs no more."
    )
    if missing := [model.name for model in models if model.name not in dots]:
        caption += f" Not drawn, for lack of a cost or an estimate: {listed(missing)}."
    return CostPlot(
        _title(f"{rank.title(found)}, against cost", pick),
        caption,
        by_rank,
        list(pairwise(dots[name] for name in frontier)),
        _logarithmic_ticks(across)
        if is_logarithmic
        else [Tick(t.place, f"${t.label}") for t in across.ticks],
        [Tick(round(100 - tick.place, 2), tick.label) for tick in up.ticks],
        is_logarithmic,
    )


def _logarithmic_ticks(axis: Axis) -> list[Tick]:
    powers = range(math.floor(axis.low), math.ceil(axis.high))
    factors = (1, 3) if axis.high - axis.low < 3 else (1,)
    costs = [f * 10.0**p for p in powers for f in factors if axis.low <= math.log10(f) + p <= axis.high]
    return [Tick(axis.place(math.log10(cost)), f"${cost:,g}") for cost in costs]


def _place_labels(dots: Sequence[Dot], screen: str, size: tuple[int, int]) -> None:
    """Each takes the first place beside its point that is inside the plot and covers no point or earlier label."""
    centres = [(dot.x * size[0] / 100, dot.y * size[1] / 100) for dot in dots]
    taken = [(x - 5, x + 5, y) for x, y in centres]
    for dot, (x, y) in zip(dots, centres, strict=True):
        width = _LETTER * len(dot.label)
        for down, side in product((-_LINE // 2 - 2, _LINE // 2 + 2, -_LINE - 4, _LINE + 4), (_GAP, -_GAP)):
            left = x + side - (width if side < 0 else 0)
            is_free = all(left > b or left + width < a or abs(y + down - at) >= _LINE for a, b, at in taken)
            if is_free and 0 <= left <= size[0] - width:
                taken.append((left, left + width, y + down))
                dot.labels[screen] = side, down
                break


def _title(title: str, pick: Pick) -> str:
    return title if pick.group is None else f"{pick.group}: {title}"


def _tone(model: RankedModel) -> Tone:
    return Tone.GOOD if model.ranks == (1, 1) else Tone.PLAIN
