"""The queries of an unpaired design: both versions' units within some stretch of time."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from gvss_cli.core.margin import Margin
from gvss_cli.core.names import Versioned
from gvss_cli.evidence.conditions import Condition
from gvss_cli.evidence.gate.raters import with_raters
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.selection.survey import action_sql
from gvss_cli.evidence.units import evidence_units
from gvss_cli.stats.histogram import Floats, ratio
from gvss_cli.stats.matched_sets import Units
from gvss_cli.store.sql_text import literal

DAY_MICROS = 86_400_000_000
LOTS = 2**20
# A long log is thinned by lot. Each version keeps this many units, and each cell enough for an interval of about
# a third of the margin, within the last limit for all cells.
_UNITS_KEPT, _UNITS_PER_VARIANCE, _MOST_UNITS = 100_000, 300, 1_000_000

# In microseconds, with both ends included.
Stretch = tuple[int, int]


@dataclass(frozen=True)
class Served:
    """Counts have a row for the baseline and one for the candidate, and a column for each cell."""

    cells: list[str]
    units: Units
    n: Floats
    # Those that count toward the overall, and the traffic that they stand for.
    n_overall: Floats
    traffic: Floats
    # The baseline's traffic before the candidate began.
    earlier: Floats
    # For each version, the records outside the stretch, and its units in or out of it.
    left_out: Floats
    in_all: Floats
    # The condition that a record is in its version's stretch.
    within: Condition


@dataclass(frozen=True)
class Unpaired:
    selection: Selection
    pair: tuple[Versioned, Versioned]
    margin: Margin
    declared_cells: Collection[str]
    reweighted_cells: Collection[str]
    # For slices, whose records are already thinned and have these columns of raters.
    sliced_raters: list[str] | None = None

    @property
    def is_dated(self) -> bool:
        return self.selection.order.by_time and not self.selection.is_suite

    @property
    def spans(self) -> list[Stretch]:
        return [self.selection.order.span(self.selection.strata_of(action)) for action in self.pair]

    def served(self, old: Stretch | None = None, new: Stretch | None = None) -> Served:
        """Each version's units in its stretch, or all of them."""
        is_sliced = self.sliced_raters is not None
        selection, raters = (
            (self.selection, self.sliced_raters or []) if is_sliced else with_raters(self.selection)
        )
        records, is_new = selection.records, action_sql(self.pair[1])
        within = self._within("_time", old, new)
        selection = replace(
            selection, relation=f"(SELECT *, {self._time()} AS _time FROM {selection.relation})"
        )
        grouped = selection.unit or selection.is_suite
        units = evidence_units(
            selection.where(within) if grouped else selection, self.reweighted_cells, also=["_time", *raters]
        )
        lot = "_draw = min(_draw) OVER (PARTITION BY provider, provider_version, _unit)"
        units = f"""SELECT *, {is_new} AS _is_new, {"true" if grouped else within} AS _within,
                           {lot if selection.unit else "true"} AS _overall FROM {units}"""
        units = records.table(units) if grouped else f"({units})"
        earlier = f"_time < {self.spans[1][0]}" if self.is_dated and not grouped else "false"
        rows = records.rows(f"""
            SELECT task_cell, _is_new, sum(n * within), sum(n * within * overall), sum(total * within * overall),
                   sum(total * earlier), sum(n * (1 - within)), max(largest * within), sum(scores) / sum(n),
                   sum(squares) / sum(n)
            FROM (
                SELECT task_cell, _is_new, _within::INT AS within, _overall::INT AS overall,
                       ({earlier})::INT AS earlier,
                       count(*) AS n, sum(weight) AS total, max(weight) AS largest, sum(worst) AS scores,
                       sum(worst * worst) AS squares
                FROM {units} GROUP BY ALL
            ) GROUP BY 1, 2
        """)
        cells = sorted({row[0] for row in rows} | set(self.declared_cells))
        index, sums = {cell: column for column, cell in enumerate(cells)}, np.zeros((8, 2, len(cells)))
        for cell, side, *values in rows:
            sums[:, int(side), index[cell]] = values
        n, n_overall, traffic, before, outside, largest, mean, square = sums
        left_out, in_all = outside.sum(axis=1), (n + outside).sum(axis=1)
        if selection.unit:
            left_out, in_all = np.transpose(
                records.rows(f"""SELECT count_if(NOT {within}), count(DISTINCT {selection.unit.sql})
                                 FROM {selection.relation} GROUP BY {is_new} ORDER BY {is_new}""")
            )
        kept = shares_kept(n, mean[0], square[0] - mean[0] ** 2, self.margin, selection.reward.scale)
        # Where weights differ, units are thinned to equal chances as well.
        found = self._thinned(units, cells, ratio(1.0 if is_sliced else kept, largest), raters)
        in_stretch = Condition(self._within(self._time(), old, new))
        return Served(cells, found, n, n_overall, traffic, before[0], left_out, in_all, in_stretch)

    def _within(self, time: str, old: Stretch | None, new: Stretch | None) -> str:
        return "CASE WHEN {} THEN {} ELSE {} END".format(
            action_sql(self.pair[1]),
            *(f"{time} BETWEEN {span[0]} AND {span[1]}" if span else "true" for span in (new, old)),
        )

    def _time(self) -> str:
        """A record with no time among dated ones gets one by lot, since leaving it out could flatter its version."""
        if not self.is_dated:
            return "0"
        if all(stratum.dated == stratum.n for stratum in self.selection.strata):
            return "epoch_us(time)"
        old, new = (
            f"{first} + ((_draw >> 32) % {LOTS} / {LOTS} * {last - first})::BIGINT"
            for first, last in self.spans
        )
        return f"coalesce(epoch_us(time), CASE WHEN {action_sql(self.pair[1])} THEN {new} ELSE {old} END)"

    def _thinned(self, units: str, cells: list[str], chances: Floats, raters: list[str]) -> Units:
        """Units of one time, or of none, are put in order by lot, since a file may be sorted by score."""
        quotas = ", ".join(
            f"({literal(cell)}, {index}, {literal(float(old))}, {literal(float(new))})"
            for index, (cell, old, new) in enumerate(zip(cells, *chances, strict=True))
        )
        found = self.selection.records.arrays(f"""
            SELECT _index, _is_new, _time / {DAY_MICROS} AS day, worst::DOUBLE AS worst, best::DOUBLE AS best,
                   _overall, {", ".join(raters)}
            FROM {units} JOIN (VALUES {quotas}) quota(task_cell, _index, _old, _new) USING (task_cell)
            WHERE _within AND (_draw >> 8) % {LOTS} < {LOTS} * weight * CASE WHEN _is_new THEN _new ELSE _old END
            ORDER BY _index, _time, _draw
        """)
        cell, is_new, day, worst, best, is_overall, *by_rater = found.values()
        shape = (len(raters), len(cell))
        return Units(
            cell.astype(np.intp), is_new, day, worst, best, is_overall, np.reshape(by_rater, shape).T
        )


def shares_kept(n: Floats, mean: Floats, variance: Floats, margin: Margin, scale: float) -> Floats:
    """For each version and cell, from its units and the baseline's scores there."""
    margins = np.array([margin.at(score, scale) for score in mean])
    in_cell = np.minimum(
        ratio(_UNITS_PER_VARIANCE * np.maximum(variance, 0.01), margins**2, np.inf), _MOST_UNITS
    )
    wanted = np.minimum(n, in_cell)
    wanted *= np.minimum(ratio(_MOST_UNITS, wanted.sum(axis=1, keepdims=True)), 1)
    return np.minimum(np.maximum(ratio(_UNITS_KEPT, n.sum(axis=1, keepdims=True)), ratio(wanted, n)), 1)
