"""What a policy would cost for a request."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping

import numpy as np

from gvss_cli.core.names import Versioned
from gvss_cli.evidence.like_requests import BILLED, cost_totals
from gvss_cli.evidence.selection.select import Selection

_REACH = "1 / greatest(coalesce(propensity, 1), 1e-30)"


def table_cost(
    selection: Selection, choice: Callable[[str], Mapping[Versioned, float] | None]
) -> float | None:
    """A version that logged no cost in a cell costs there what it does in the others."""
    rows = selection.records.rows_once(f"""
        SELECT task_cell, provider, provider_version, sum(n), sum(priced), sum(spent * {_REACH}),
               sum(billed * {_REACH}), sum(spent) / greatest(sum(billed), 1)
        FROM {cost_totals(selection)} GROUP BY ALL
    """)
    sums: dict[tuple[str | None, Versioned], np.ndarray] = defaultdict(lambda: np.zeros(2))
    requests, logged = Counter[str](), defaultdict[str, float](float)
    for cell, provider, version, n, priced, total, reach, mean in rows:
        requests[cell] += n
        logged[cell] += n * mean if priced or reach else np.nan
        for place in (cell, None) if priced else ():
            sums[place, Versioned(provider, version)] += total, reach
    bill = 0.0
    for cell, n in requests.items():
        shares = choice(cell)
        bill += logged[cell] if shares is None else 0.0
        for model, share in (shares or {}).items():
            total, reach = sums.get((cell, model), sums.get((None, model), (np.nan, 1.0)))
            bill += n * share * total / reach
    return None if np.isnan(bill) else float(bill / requests.total())


def column_cost(selection: Selection, column: str) -> float | None:
    weight = f"TRY_CAST({selection.records.field_sql('routing', column)} AS DOUBLE) * {_REACH}"
    ((cost,),) = selection.records.rows(f"""
        SELECT sum({BILLED} * {weight}) / nullif(sum({weight}) FILTER ({BILLED} IS NOT NULL), 0)
        FROM {selection.relation}
    """)
    return None if cost is None else float(cost)
