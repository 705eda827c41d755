"""Two versions' records as a table of plain numbers: version, unit, cell, time, score and who rated it."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from gvss_cli.core.margin import Margin
from gvss_cli.core.names import Pair
from gvss_cli.evidence.conditions import Condition
from gvss_cli.evidence.selection.instruments import evaluator_sql
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.selection.survey import DAY_MICROS, action_sql
from gvss_cli.evidence.units import evidence_units
from gvss_cli.stats.histogram import Floats, ratio
from gvss_cli.stats.matched_sets import Rows
from gvss_cli.store.fields import keys_of
from gvss_cli.store.schema import EXTRA, OUTCOME, ROUTING, spelled_like
from gvss_cli.store.sql_text import literal

LOTS = 2**20
# A long log is thinned by lot. Each version keeps _UNITS_KEPT units, and each cell enough for an interval of about a
# third of the margin. All cells together keep at most _MOST_UNITS.
_UNITS_KEPT, _UNITS_PER_VARIANCE, _MOST_UNITS = 100_000, 300, 1_000_000
# A unit's requests make one row in each of about this many periods, so that a burst cannot fill a group by itself.
_PERIODS = 500
_FEWEST_REQUESTS_KEPT = 4
# The habits of other raters than these count as noise.
_MOST_RATERS, _FEWEST_RATINGS = 40, 5
_SCORED = "_evaluated AND score IS NOT NULL"

# In microseconds, with both ends included.
Stretch = tuple[int, int]


@dataclass(frozen=True)
class EvidenceTable:
    """Counts have a row for the baseline and one for the candidate, and a column for each cell."""

    cells: list[str]
    rows: Rows
    n: Floats
    # The units that count toward the overall, and the traffic that they stand for.
    n_overall: Floats
    traffic: Floats
    # The baseline's traffic before the candidate began.
    earlier: Floats
    # For each version, the records outside its stretch, and its units in or out of it.
    left_out: Floats
    in_all: Floats
    # None where the records have no times to go by.
    stretches: tuple[Stretch | None, Stretch | None]
    # The condition that a record is in its version's stretch.
    within: Condition


@dataclass(frozen=True)
class TableReader:
    selection: Selection
    pair: Pair
    margin: Margin
    declared_cells: Collection[str] = ()
    reweighted_cells: Collection[str] = ()
    # For slices, whose records are already thinned and have these columns of raters.
    sliced_raters: list[str] | None = None

    @property
    def is_dated(self) -> bool:
        return self.selection.order.by_time and not self.selection.is_suite

    @property
    def spans(self) -> list[Stretch]:
        return [self.selection.order.span(self.selection.strata_of(action)) for action in self.pair]

    def read(self, old: Stretch | None = None, new: Stretch | None = None) -> EvidenceTable:
        """Each version's records in its stretch, or all of them."""
        is_sliced = self.sliced_raters is not None
        selection, raters = (
            (self.selection, self.sliced_raters or []) if is_sliced else with_raters(self.selection)
        )
        records, is_new = selection.records, action_sql(self.pair[1])
        within = self._within("_time", old, new)
        timed = replace(selection, relation=f"(SELECT *, {self._time()} AS _time FROM {selection.relation})")
        grouped = selection.unit or selection.is_suite
        source = timed.where(within) if grouped else timed
        units = evidence_units(source, self.reweighted_cells, also=["_time", *raters])
        overall = "true"
        if selection.unit:
            # A unit counts toward the overall in one of its cells, drawn in proportion to its requests there. The draw
            # is a hash of its name, so the order of the records has no effect.
            lap = "-ln((gvss_hash(row(_unit, task_cell)) + 1.0) / 2 ^ 64) / parts"
            overall = f"{lap} = min({lap}) OVER (PARTITION BY provider, provider_version, _unit)"
            units = f"(SELECT * REPLACE (gvss_hash(_unit) AS _draw) FROM {units})"
        units = f"""SELECT *, {is_new} AS _is_new, {"true" if grouped else within} AS _within,
                           {overall} AS _overall FROM {units}"""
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
        cells = sorted({row[0] for row in rows} | set(self.declared_cells)) or ["all"]
        index, sums = {cell: column for column, cell in enumerate(cells)}, np.zeros((8, 2, len(cells)))
        for cell, side, *values in rows:
            sums[:, int(side), index[cell]] = values
        n, n_overall, traffic, before, outside, largest, mean, square = sums
        left_out, in_all = outside.sum(axis=1), (n + outside).sum(axis=1)
        if selection.unit:
            left_out, in_all = np.transpose(
                records.rows(f"""SELECT count_if(NOT {within}), count(DISTINCT {selection.unit.sql})
                                 FROM {timed.relation} GROUP BY {is_new} ORDER BY {is_new}""")
            )
        kept = shares_kept(n, mean[0], square[0] - mean[0] ** 2, self.margin, selection.reward.scale)
        # Where weights differ, units are thinned to equal chances as well.
        thinned = _thinned_sql(units, cells, ratio(1.0 if is_sliced else kept, largest))
        if selection.unit and self.is_dated:
            thinned = self._visits_sql(source, records.table(thinned), raters)
        found, in_stretch = _rows(selection, thinned, raters), Condition(self._within(self._time(), old, new))
        stretches = old, new or (old and self.spans[1])
        return EvidenceTable(
            cells, found, n, n_overall, traffic, before[0], left_out, in_all, stretches, in_stretch
        )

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

    def _visits_sql(self, source: Selection, units: str, raters: list[str]) -> str:
        """The kept units' requests, averaged within short periods. In a long log, heavy units keep only some."""
        assert source.unit
        ((count, requests),) = source.records.rows(f"SELECT count(*), coalesce(sum(parts), 0) FROM {units}")
        most = requests if requests <= _MOST_UNITS else max(_MOST_UNITS // count, _FEWEST_REQUESTS_KEPT)
        # Periods divide the quarters of a day, within which a cut-over is matched.
        (first, last), quarter = self.spans[1], DAY_MICROS // 4
        length = quarter // 2 ** int(np.clip(np.log2(quarter * _PERIODS / max(last - first, 1)), 0, 10))
        own = evidence_units(replace(source, unit=None), self.reweighted_cells)
        means = ", ".join(
            f"weighted_avg(own.{name}, own.weight) AS {name}" for name in ("_time", "worst", "best", *raters)
        )
        return f"""
            SELECT _index, _is_new, _overall, kept._draw AS _draw, {means}, 1 AS weight,
                   sum(own.weight * greatest(parts / {most}, 1)) AS parts
            FROM (SELECT *, {source.unit.sql} AS _unit, {action_sql(self.pair[1])} AS _is_new FROM {own}) own
            JOIN {units} kept USING (task_cell, _is_new, _unit)
            WHERE (own._draw >> 8) % {LOTS} * parts < {LOTS * most}
            GROUP BY 1, 2, 3, 4, own._time // {length}
        """


def _thinned_sql(units: str, cells: list[str], chances: Floats) -> str:
    quotas = ", ".join(
        f"({literal(cell)}, {index}, {literal(float(old))}, {literal(float(new))})"
        for index, (cell, old, new) in enumerate(zip(cells, *chances, strict=True))
    )
    return f"""
        FROM {units} JOIN (VALUES {quotas}) quota(task_cell, _index, _old, _new) USING (task_cell)
        WHERE _within AND (_draw >> 8) % {LOTS} < {LOTS} * weight * CASE WHEN _is_new THEN _new ELSE _old END
    """


def _rows(selection: Selection, query: str, raters: list[str]) -> Rows:
    """Rows of one time, or of none, are sorted and then shuffled, so the order of a file has no effect."""
    of_unit = "(_draw >> 1)::BIGINT, (parts * weight)::DOUBLE" if selection.unit else "0 AS unit, 1 AS weight"
    found = selection.records.arrays(f"""
        SELECT _index, _is_new, _time / {DAY_MICROS}, worst::DOUBLE, best::DOUBLE, _overall, {of_unit},
               {", ".join(raters)}
        FROM ({query}) ORDER BY 1, 3, 2, 4, 5, 7
    """)
    cell, is_new, day, worst, best, is_overall, unit, weight, *by_rater = found.values()
    shares = np.reshape(by_rater, (len(raters), len(cell))).T
    rows = Rows(cell.astype(np.intp), is_new, day, worst, best, is_overall, shares, unit, weight)
    is_later = (np.diff(cell, prepend=-1) != 0) | (np.diff(day, prepend=-1) != 0)
    if is_later.all():
        return rows
    return rows[np.argsort(np.cumsum(is_later) + np.random.default_rng(0).random(len(cell)))]


def shares_kept(n: Floats, mean: Floats, variance: Floats, margin: Margin, scale: float) -> Floats:
    """The share of units that thinning keeps, by version and cell. `mean` and `variance` are the baseline's."""
    margins = np.array([margin.at(score, scale) for score in mean])
    in_cell = np.minimum(
        ratio(_UNITS_PER_VARIANCE * np.maximum(variance, 0.01), margins**2, np.inf), _MOST_UNITS
    )
    wanted = np.minimum(n, in_cell)
    wanted *= np.minimum(ratio(_MOST_UNITS, wanted.sum(axis=1, keepdims=True)), 1)
    return np.minimum(np.maximum(ratio(_UNITS_KEPT, n.sum(axis=1, keepdims=True)), ratio(wanted, n)), 1)


def with_raters(selection: Selection) -> tuple[Selection, list[str]]:
    """Adds a column for each of the busiest raters: how much more of the record's score is theirs than usual.

    A rater is named on an outcome, or in a field of the request. A failed or unscored call has none.
    """
    records, rated = selection.records, []
    if not selection.reward.from_evaluator:
        return selection, []
    scored = f"(FROM {selection.relation} WHERE {_SCORED})"
    if records.has(OUTCOME, "rater"):
        # An outcome that names no evaluator counts as being from its request's evaluator.
        own = f"{evaluator_sql([selection.evaluator])} OR" if selection.evaluator else "true OR"
        rated.append(f"""SELECT _seq, rater FROM (SELECT id, _seq FROM {scored}) JOIN (
            SELECT routing_id, rater FROM outcome
            WHERE ({own} coalesce(evaluator, evaluator_version) IS NULL)
                  AND (reward IS NOT NULL OR accepted IS NOT NULL OR quality_metrics IS NOT NULL)
        ) ON id = routing_id""")
    if spelled_like("rater", keys_of(records.snapshot, ROUTING, EXTRA)):
        field = records.field_sql(ROUTING, "rater")
        rated.append(f"SELECT _seq, {field} AS rater FROM {scored} WHERE {field} IS NOT NULL")
    if not rated:
        return selection, []
    ratings = records.table(f"""
        SELECT *, 1 / count(*) OVER (PARTITION BY _seq) AS share
        FROM (SELECT DISTINCT * FROM ({" UNION ALL ".join(rated)}))
    """)
    busiest = records.rows(f"""
        SELECT rater, sum(share) / (SELECT count(*) FROM {scored}) FROM {ratings} WHERE rater IS NOT NULL
        GROUP BY rater HAVING count(*) >= {_FEWEST_RATINGS} ORDER BY count(*) DESC, rater LIMIT {_MOST_RATERS}
    """)
    if not busiest:
        return selection, []
    names = [f"_rater_{index}" for index in range(len(busiest))]
    shares = ", ".join(
        f"sum(share) FILTER (rater = {literal(rater)}) AS {name}_share"
        for name, (rater, _) in zip(names, busiest, strict=True)
    )
    columns = ", ".join(
        f"CASE WHEN {_SCORED} THEN coalesce({name}_share, 0) - {literal(usual)} ELSE 0 END AS {name}"
        for name, (_, usual) in zip(names, busiest, strict=True)
    )
    relation = f"""(
        SELECT *, {columns} FROM {selection.relation}
        LEFT JOIN (SELECT _seq, {shares} FROM {ratings} GROUP BY _seq) USING (_seq)
    )"""
    return replace(selection, relation=relation), names
