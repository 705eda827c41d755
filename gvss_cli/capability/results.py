"""The capability map, and the choices that follow from it."""

from dataclasses import dataclass, field

from gvss_cli.capability.cells import CellCapability
from gvss_cli.core.results import Json


@dataclass(frozen=True)
class MappedCell(CellCapability):
    # False for a version that has been replaced: it is shown, and never chosen.
    in_use: bool = True
    eligible: bool = True
    breach: str | None = None
    prior: float | None = None
    transferred_from: str | None = None
    transfer_bound: float | None = None


@dataclass(frozen=True)
class Choice:
    """`contenders` may be the best, for all that the intervals show; `best` is the first of them."""

    task_cell: str
    share: float
    best: str | None
    separated: bool
    contenders: list[str]
    pareto: list[str]
    regret_bound: float | None
    # False if the router picked some candidate's requests itself, so that they may be the easier ones.
    randomized: bool
    reason: str | None = None


@dataclass(frozen=True)
class Region:
    """The cells in which a version is best, proven best, or possibly best; `share` is of traffic."""

    provider: str
    provider_version: str | None
    best: list[str]
    separated: list[str]
    contending: list[str]
    pareto: list[str]
    share: float


@dataclass(frozen=True)
class PriceStep:
    """From this price on, `best` has the highest estimate of quality minus price times cost."""

    task_cell: str
    price: float
    best: str


@dataclass(frozen=True)
class CapabilityMap:
    cells: list[MappedCell]
    choices: list[Choice]
    regions: list[Region]
    prices: list[PriceStep]
    # Of always taking `best`, per request at the observed mix of cells.
    regret_bound: float | None
    parameters: Json = field(repr=False)
