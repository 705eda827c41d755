"""The stretches of a log in which a provider version had no chance."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from gvss_cli.core.names import Versioned
from gvss_cli.core.text import counted
from gvss_cli.core.times import from_micros, iso
from gvss_cli.evidence.periods import Span
from gvss_cli.evidence.propensities.offers import entries_sql
from gvss_cli.evidence.selection.select import CERTAIN, Selection
from gvss_cli.evidence.selection.survey import action_sql
from gvss_cli.evidence.unit_shares import units_per_request
from gvss_cli.store.sql_text import one_of

# An outage that lies within one slice of the log is not found, and moves no estimate by much.
_SLICES = 1000
_MOST_NAMED = 5
# Requests that lack a provider now and then, as for their size, fall in a row this seldom.
_BY_CHANCE = 0.01
# Whether a record shows who had no chance.
_SHOWS_DENIAL = f"(probabilities IS NOT NULL OR coalesce(propensity >= {CERTAIN}, false))"


@dataclass(frozen=True)
class Outage:
    """From the first of the requests to the last. A log without times has only their number."""

    provider: str
    provider_version: str | None
    since: datetime | None
    until: datetime | None
    requests: int

    def __str__(self) -> str:
        when = f", from {iso(self.since)} to {iso(self.until)}" if self.since and self.until else " in a row"
        action = Versioned(self.provider, self.provider_version)
        return f"{action} was not on offer for {counted(self.requests, 'request')}{when}"


def outages(selection: Selection, action: Versioned, cells: Collection[str], span: Span) -> list[Outage]:
    """The longest runs of these cells' requests that neither went to the version nor listed it."""
    where = f"{one_of('task_cell', sorted(cells))} AND {span.sql(selection.order.sql)}"
    slices = _slices(selection, action, cells, span)
    least = min((s.least_propensity for s in selection.strata_of(action) if s.least_propensity), default=0.0)
    requests, units = slices["requests"].sum(), units_per_request(selection)
    if not slices["open"].any():
        return []

    def is_too_long(length: float, denied: float) -> bool:
        surprise = denied * np.log(requests / max(slices["denied"].sum(), 1)) + (length - denied) * least
        return bool(surprise * units >= np.log(requests / _BY_CHANCE))

    # A run lies between the last sign of the version in one slice, and the first in the next that has any.
    marked = np.flatnonzero(slices["open"])
    afters, befores = [None, *slices["last"][marked].tolist()], [*slices["first"][marked].tolist(), None]
    lacking = slices["requests"] - slices["open"]
    runs = []
    for start, end, after, before in zip([0, *marked], [*marked, len(lacking)], afters, befores, strict=True):
        at_most = lacking[start : end + 1].sum(), slices["denied"][start : end + 1].sum()
        if is_too_long(*at_most):
            runs.append((at_most[::-1], Span(after, None if before is None else before - 1)))
    longest = [run for _, run in sorted(runs, key=lambda run: run[0], reverse=True)[: 2 * _MOST_NAMED]]
    found = [row for row in _measured(selection, where, longest) if row[0] and is_too_long(*row[:2])]

    def time(place: int) -> datetime | None:
        return from_micros(place) if selection.order.by_time else None

    named = sorted(sorted(found, reverse=True)[:_MOST_NAMED], key=lambda row: row[2])
    return [Outage(*action, time(first), time(last), length) for length, _, first, last in named]


def _slices(
    selection: Selection, action: Versioned, cells: Collection[str], span: Span
) -> dict[str, np.ndarray]:
    """By slice: requests, those `open` to the version with the first and last, and those shown to deny it."""
    order, (start, end) = selection.order.sql, selection.order.span(selection.strata)
    table = selection.records.table(f"""
        SELECT ({order} - {start}) // {(end - start) // _SLICES + 1} AS slice, task_cell, provider,
               provider_version, probabilities, {_SHOWS_DENIAL} AS is_known,
               count(*) AS n, min({order}) AS first, max({order}) AS last
        FROM {selection.relation} WHERE {order} >= {start} AND {span.sql(order)} GROUP BY ALL
    """)
    listings = f"(SELECT DISTINCT probabilities, '' AS provider, '' AS provider_version FROM {table})"
    keys = one_of("key", sorted({str(action), str(Versioned(action.name))}))
    columns = selection.records.arrays(f"""
        SELECT sum(n)::BIGINT AS requests, sum(n * is_open::INT)::BIGINT AS open,
               sum(n * (is_known AND NOT is_open)::INT)::BIGINT AS denied,
               coalesce(min(first) FILTER (is_open), 0) AS first, coalesce(max(last) FILTER (is_open), 0) AS last
        FROM (
            SELECT *, {action_sql(action)} OR coalesce(probabilities IN (
                SELECT probabilities FROM {entries_sql(listings)} WHERE {keys} AND value > 0
            ), false) AS is_open
            FROM {table} WHERE {one_of("task_cell", sorted(cells))}
        ) GROUP BY slice ORDER BY slice
    """)
    return {name: np.asarray(values) for name, values in columns.items()}


def _measured(selection: Selection, where: str, runs: list[Span]) -> list[tuple[int, int, int, int]]:
    """Each run's requests, those of them that show the denial, and the places of the first and the last."""
    if not runs:
        return []
    order, start = selection.order.sql, selection.order.span(selection.strata)[0]
    which = " ".join(f"WHEN {run.sql(order)} THEN {index}" for index, run in enumerate(runs))
    return selection.records.rows(f"""
        SELECT count(*), count(*) FILTER ({_SHOWS_DENIAL}), min({order}), max({order})
        FROM (SELECT *, CASE {which} END AS _run FROM {selection.relation} WHERE {where} AND {order} >= {start})
        WHERE _run IS NOT NULL GROUP BY _run
    """)
