"""The capability map, and the choices that follow from it."""

from dataclasses import dataclass, field, replace

from gvss_cli.capability.cells import CellCapability
from gvss_cli.core.own_units import OwnUnits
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
    # Against the step before, for one request.
    saves: float = 0.0
    loses: float = 0.0


@dataclass(frozen=True)
class CapabilityMap:
    cells: list[MappedCell]
    choices: list[Choice]
    regions: list[Region]
    prices: list[PriceStep]
    # Of always taking `best`, per request at the observed mix of cells.
    regret_bound: float | None
    parameters: Json = field(repr=False)

    def in_own_units(self) -> "CapabilityMap":
        """With a metric's figures as it was logged, in place of scores from 0 to 1."""
        units = OwnUnits.of(self.parameters["utility"])

        def value(score: float | None) -> float | None:
            return None if score is None else units.value(score)

        def gain(difference: float | None) -> float | None:
            return None if difference is None else units.gain(difference)

        cells = [
            replace(
                cell,
                estimate=value(cell.estimate),
                interval=units.interval(cell.interval),
                prior=value(cell.prior),
                transfer_bound=gain(cell.transfer_bound),
            )
            for cell in self.cells
        ]
        choices = [replace(choice, regret_bound=gain(choice.regret_bound)) for choice in self.choices]
        prices = [replace(s, price=units.gain(s.price), loses=units.gain(s.loses)) for s in self.prices]
        return replace(
            self, cells=cells, choices=choices, prices=prices, regret_bound=gain(self.regret_bound)
        )

    @property
    def best_first(self) -> list[MappedCell]:
        sign = 1 if OwnUnits.of(self.parameters["utility"]).less_is_better else -1
        return sorted(self.cells, key=lambda cell: (cell.estimate is None, sign * (cell.estimate or 0)))

    @property
    def has_rivals(self) -> bool:
        return len(self.regions) > 1
