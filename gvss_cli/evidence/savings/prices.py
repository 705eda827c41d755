"""What a call to each model costs now, going by the log."""

from math import inf
from typing import NamedTuple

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
