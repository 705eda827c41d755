"""From one cell's estimates and intervals to its best provider (GVSS-10 T4, T7 and T8)."""

from collections.abc import Sequence

from gvss_cli.capability.results import Choice, MappedCell, PriceStep, Region
from gvss_cli.core.names import Versioned
from gvss_cli.evidence.coverage import Support
from gvss_cli.stats.propensities import REFUTED

# Threads sum in varying order, which must not break a tie.
_DIGITS = 10


def choose(task_cell: str, share: float, candidates: Sequence[MappedCell]) -> Choice:
    estimated = sorted(
        (cell for cell in candidates if cell.estimate is not None),
        key=lambda cell: (-_quality(cell), cell.cost or 0),
    )
    ranked = estimated + [cell for cell in candidates if cell.estimate is None]
    bar = max((cell.interval[0] for cell in ranked), default=0.0)
    contenders = [cell for cell in ranked if cell.interval[1] >= bar]
    names = [str(cell.action) for cell in contenders]
    randomized = all(cell.support is not Support.OBSERVED_NONRANDOM for cell in candidates)
    if any(cell.reason == REFUTED for cell in candidates):
        return Choice(task_cell, share, None, False, names, [], None, randomized, REFUTED)
    if not contenders or (
        contenders[0].estimate is None and (len(contenders) > 1 or not contenders[0].scored)
    ):
        reason = "no contender has an estimate" if candidates else "no provider is within the limits"
        return Choice(task_cell, share, None, False, names, [], None, randomized, reason)
    best = contenders[0]
    regret = max([0.0, *(cell.interval[1] - best.interval[0] for cell in ranked if cell is not best)])
    pareto = [str(cell.action) for cell in _undominated(estimated)]
    return Choice(task_cell, share, names[0], len(contenders) == 1, names, pareto, regret, randomized)


def price_steps(candidates: Sequence[MappedCell], price_now: float) -> list[PriceStep]:
    """The upper envelope of the lines quality - price * cost. `price_now` is in the estimates already."""
    lines = [
        (_quality(cell) + price_now * cell.cost, round(cell.cost, _DIGITS), cell)
        for cell in candidates
        if cell.estimate is not None and cell.cost is not None
    ]
    if not lines or len(lines) < sum(cell.estimate is not None for cell in candidates):
        return []
    quality, cost, leader = max(lines, key=lambda line: (line[0], -line[1]))
    steps = [PriceStep(leader.task_cell, 0.0, str(leader.action))]
    while crossings := [((quality - q) / (cost - c), c, q, cell) for q, c, cell in lines if c < cost]:
        price, cost, quality, leader = min(crossings, key=lambda crossing: crossing[:2])
        steps.append(PriceStep(leader.task_cell, price, str(leader.action)))
    return steps


def region(action: Versioned, choices: Sequence[Choice]) -> Region:
    name = str(action)
    won = [choice for choice in choices if choice.best == name]
    return Region(
        *action,
        best=[choice.task_cell for choice in won],
        separated=[choice.task_cell for choice in won if choice.separated],
        contending=[choice.task_cell for choice in choices if name in choice.contenders],
        pareto=[choice.task_cell for choice in choices if name in choice.pareto],
        share=sum((choice.share for choice in won), 0.0),
    )


def _quality(cell: MappedCell) -> float:
    return round(cell.estimate or 0.0, _DIGITS)


def _undominated(cells: Sequence[MappedCell]) -> list[MappedCell]:
    """By estimate, cost and latency. A measure that some version lacks is left out for all."""
    measures = [name for name in ("cost", "latency") if all(getattr(c, name) is not None for c in cells)]
    losses = [(-_quality(c), *(round(getattr(c, name), _DIGITS) for name in measures)) for c in cells]
    return [
        cell
        for cell, own in zip(cells, losses, strict=True)
        if not any(other != own and all(a <= b for a, b in zip(other, own, strict=True)) for other in losses)
    ]
