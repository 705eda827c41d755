"""What a call to each model costs now."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from math import inf
from typing import NamedTuple

from gvss_cli.core.errors import UsageError, suggest
from gvss_cli.core.names import Versioned
from gvss_cli.evidence.selection.select import Selection

_RECENT_CALLS, _FEWEST_CALLS = 100, 20
_STANDARD_ERRORS = 4
# Prices that are logged to a few digits differ by less than this share.
_ROUNDING = 0.01


class LoggedPrice(NamedTuple):
    mean: float
    # The mean of the latest calls, and how far from the price chance alone could put that.
    recent: float
    slack: float

    def differs_from(self, price: float) -> bool:
        return abs(self.recent - price) > self.slack + _ROUNDING * price

    @property
    def now(self) -> float:
        return self.recent if self.differs_from(self.mean) else self.mean


@dataclass(frozen=True)
class Prices:
    """--price comes first. Then a router's log says what a call costs today.

    A suite's costs are from when it ran, so there gvss.toml comes before them.
    """

    given: Mapping[str, float] = field(default_factory=dict)
    listed: Mapping[str, float] = field(default_factory=dict)
    logged: Mapping[Versioned, LoggedPrice] = field(default_factory=dict)
    is_suite: bool = False

    def check(self, models: Iterable[Versioned]) -> None:
        known = {name for model in models for name in (model.name, str(model))}
        for name in sorted(self.given.keys() - known):
            raise UsageError("unknown_provider", f"--price: no record is of '{name}'. {suggest(name, known)}")

    def with_costs_of(self, selection: Selection) -> "Prices":
        return replace(self, logged=logged_prices(selection), is_suite=selection.is_suite)

    def of(self, model: Versioned, mean_cost: float | None = None) -> float | None:
        """`mean_cost` is that of a part of the records, such as one cell. It stands unless the price has changed."""
        cost, listed = mean_cost, price_of(model, self.listed)
        if (logged := self.logged.get(model)) and (cost is None or logged.now != logged.mean):
            cost = logged.now
        sources = price_of(model, self.given), *((listed, cost) if self.is_suite else (cost, listed))
        return next((price for price in sources if price is not None), None)


def price_of(model: Versioned, prices: Mapping[str, float]) -> float | None:
    return prices.get(str(model), prices.get(model.name))


def logged_prices(selection: Selection) -> dict[Versioned, LoggedPrice]:
    """Weighted by propensity, since a router may send a model only the requests that cost little."""
    if not selection.records.has("routing", "cost"):
        return {}
    rows = selection.records.rows_once(f"""
        SELECT provider, provider_version, mean, sum(call.cost * call.reach) / sum(call.reach),
               sqrt(var_pop(call.cost) * sum(call.reach ^ 2)) / sum(call.reach), count(*)
        FROM (
            SELECT provider, provider_version, weighted_avg(cost, reach) AS mean,
                   unnest(arg_max({{cost: cost, reach: reach}}, ({selection.order.sql}, _seq), {_RECENT_CALLS})) AS call
            FROM (SELECT *, 1 / greatest(coalesce(propensity, 1), 1e-30) AS reach FROM {selection.relation})
            WHERE cost IS NOT NULL GROUP BY 1, 2
        ) GROUP BY provider, provider_version, mean
    """)
    return {
        # A suite's order is that of its prompts, and its last ones are no sample of them.
        Versioned(name, version): LoggedPrice(
            round(mean, 12),
            round(mean if selection.is_suite else recent, 12),
            _STANDARD_ERRORS * error if n >= _FEWEST_CALLS else inf,
        )
        for name, version, mean, recent, error, n in rows
    }
