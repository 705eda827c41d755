"""Where the next calibration samples should go, and how far they are from GVSS-10's T3 certificate."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, log, sqrt

import numpy as np

from gvss_cli.capability.results import CapabilityMap, MappedCell
from gvss_cli.core.errors import NoEvidenceError
from gvss_cli.core.names import Versioned
from gvss_cli.evidence.coverage import Support
from gvss_cli.stats.allocation import allocate


@dataclass(frozen=True)
class Allocation:
    task_cell: str
    provider: str
    provider_version: str | None
    samples: int
    n: int
    traffic_share: float
    cost: float | None
    # Its share of the cell's samples, which is the chance to draw it with and to log.
    propensity: float


@dataclass(frozen=True)
class Certificate:
    """With `samples_per_pair` in every pair, all estimates are within `epsilon` at once."""

    epsilon: float
    pairs: int
    samples_per_pair: int
    samples_missing: int
    samples_missing_after: int
    # What the least sampled pair certifies; None while that is no narrower than the reward's range.
    epsilon_now: float | None
    epsilon_after: float | None


@dataclass(frozen=True)
class CalibrationPlan:
    budget: int
    allocations: list[Allocation]
    cost: float | None
    open_cells: list[str]
    certificate: Certificate


def plan_calibration(
    mapped: CapabilityMap, budget: int, epsilon: float, alpha: float, scale: float
) -> CalibrationPlan:
    """The regret bound is about the sum of traffic / sqrt(n), which is least with n in step with traffic^(2/3).

    Only contenders in open choices count, and pairs with no score. With none, every pair does.
    """
    choices = {choice.task_cell: choice for choice in mapped.choices}
    pairs = [cell for cell in mapped.cells if cell.in_use and cell.eligible]
    if not pairs:
        raise NoEvidenceError("nothing_eligible", "No provider is within the limits. Raise them.")
    open_cells = [name for name, choice in choices.items() if len(choice.contenders) > 1]
    is_open = [
        not c.scored
        or (len(choices[c.task_cell].contenders) > 1 and str(c.action) in choices[c.task_cell].contenders)
        for c in pairs
    ]
    shares, held = np.array([(choices[cell.task_cell].share, cell.scored) for cell in pairs]).T
    samples = allocate(np.cbrt(shares * is_open if any(is_open) else shares), held, budget)
    usual = _usual_costs(mapped.cells)
    planned = [(cell, int(more)) for cell, more in zip(pairs, samples, strict=True) if more]
    in_cell: Counter[str] = Counter()
    for cell, more in planned:
        in_cell[cell.task_cell] += more
    allocations = [
        Allocation(
            cell.task_cell,
            *cell.action,
            samples=more,
            n=cell.scored,
            traffic_share=choices[cell.task_cell].share,
            cost=_cost(cell, more, usual),
            propensity=more / in_cell[cell.task_cell],
        )
        for cell, more in planned
    ]
    # T3 is about plain means of random requests.
    fair = held * [cell.support is Support.RANDOMIZED and not cell.reweighted for cell in pairs]
    costs = [allocation.cost for allocation in allocations if allocation.cost is not None]
    return CalibrationPlan(
        budget,
        sorted(allocations, key=lambda allocation: -allocation.samples),
        sum(costs) if len(costs) == len(allocations) else None,
        open_cells,
        _certificate(fair.tolist(), (fair + samples).tolist(), epsilon, alpha, scale),
    )


def _certificate(
    now: list[float], after: list[float], epsilon: float, alpha: float, scale: float
) -> Certificate:
    work = log(2 * len(now) / alpha) / 2
    needed = ceil(work * (scale / epsilon) ** 2)

    def missing(counts: list[float]) -> int:
        return int(sum(max(needed - n, 0) for n in counts))

    def radius(counts: list[float]) -> float | None:
        return scale * sqrt(work / min(counts)) if min(counts) > work else None

    return Certificate(epsilon, len(now), needed, missing(now), missing(after), radius(now), radius(after))


def _usual_costs(cells: Sequence[MappedCell]) -> dict[Versioned, float]:
    priced: dict[Versioned, list[tuple[float, int]]] = {}
    for cell in cells:
        if cell.cost is not None:
            priced.setdefault(cell.action, []).append((cell.cost, cell.n))
    return {action: sum(c * n for c, n in own) / sum(n for _, n in own) for action, own in priced.items()}


def _cost(cell: MappedCell, samples: int, usual: dict[Versioned, float]) -> float | None:
    each = usual.get(cell.action) if cell.cost is None else cell.cost
    return None if each is None else samples * each
