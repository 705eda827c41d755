"""The one scan that serves every policy: sums by cell, version, fold and bins of 1/propensity and score."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from gvss_cli.core.errors import InputError
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Notes
from gvss_cli.core.text import counted
from gvss_cli.evidence.conditions import EVERY_RECORD, Condition
from gvss_cli.evidence.like_requests import (
    FOLD_AND_BIN,
    SCORE_BINS,
    cuts_of,
    has_few_propensities,
    like_requests,
    segment_sql,
)
from gvss_cli.evidence.periods import Span
from gvss_cli.evidence.propensities.offers import Chance, chances, offered
from gvss_cli.evidence.selection.reward import FAILED
from gvss_cli.evidence.selection.select import CERTAIN, Selection
from gvss_cli.evidence.unit_shares import with_shares
from gvss_cli.stats.histogram import Floats
from gvss_cli.stats.propensities import BINS_PER_DOUBLING, Draws, Ints
from gvss_cli.store.sql_text import one_of

UNKNOWN_BIN = -1
_BINS_PER_DOUBLING = 2 * BINS_PER_DOUBLING


@dataclass(frozen=True)
class Groups:
    """One entry a group. u is 1/propensity and r the score; sums are weighted by the records' weights."""

    cell: Ints
    action: Ints
    segment: Ints
    fold: Ints
    score_bin: Ints
    certain: Ints  # 1 where the propensity was 1 or absent, and no `probabilities` were logged
    count: Floats
    weight: Floats
    weight_squared: Floats
    largest_weight: Floats
    u: Floats
    u_squared: Floats
    least_u: Floats
    largest_u: Floats
    r: Floats
    ur: Floats

    def __getitem__(self, keep: NDArray[np.bool_]) -> "Groups":
        return Groups(**{item.name: getattr(self, item.name)[keep] for item in fields(self)})


@dataclass(frozen=True)
class Log:
    """A record's segment is the number of `cuts` that it comes after."""

    cells: list[str]
    actions: list[Versioned]
    cuts: list[int]
    groups: Groups
    chances: list[Chance]
    # Under a unit: SQL for the groups' rows, each the mean of one unit's like requests.
    parts: str | None = None
    # Whether the groups hold every selected record, each with its propensity and by its share of its unit.
    is_complete: bool = False

    def within(self, span: Span) -> "Log":
        if span == Span():
            return self
        first = 0 if span.after is None else self.cuts.index(span.after) + 1
        last = len(self.cuts) if span.through is None else self.cuts.index(span.through)
        groups = self.groups[(self.groups.segment >= first) & (self.groups.segment <= last)]
        return replace(
            self,
            groups=groups,
            chances=[c for c in self.chances if first <= c.segment <= last],
            parts=self.parts and f"(FROM {self.parts} WHERE segment BETWEEN {first} AND {last})",
        )

    def draws(self) -> Draws | None:
        if not self.is_complete:
            return None
        groups, names = self.groups, list(map(str, self.actions))
        sums = groups.weight, groups.u, np.zeros_like(groups.u)
        return Draws(self.cells, names, groups.cell, groups.action, *sums, offered(self.chances, self.cells))

    def by_cell(self, values: Floats) -> Floats:
        return np.bincount(self.groups.cell, values, len(self.cells)).astype(float)

    def by_pair(self, values: Floats) -> Floats:
        """Sums as a table of cells by actions."""
        shape = len(self.cells), len(self.actions)
        slot = self.groups.cell * shape[1] + self.groups.action
        return np.bincount(slot, values, shape[0] * shape[1]).astype(float).reshape(shape)


def usable_records(selection: Selection, notes: Notes) -> Condition:
    """The records that can be reweighted."""
    strata = selection.strata
    lacking = sum(stratum.n - stratum.with_propensity for stratum in strata)
    if not lacking or not selection.has_propensities:
        return EVERY_RECORD
    lacking, failed = selection.records.rows(
        f"SELECT count(*), count(failure_status) FROM {selection.relation} WHERE propensity IS NULL"
    )[0]
    # Leaving out failures would flatter their providers, so those stay, as requests with no choice.
    if 2 * failed > lacking or not lacking:
        return EVERY_RECORD
    notes.exclude("no_propensity", lacking)
    notes.warn(
        "missing_propensity",
        f"Left out for having no propensity: {counted(lacking, 'record')}. The values describe the rest.",
    )
    return Condition("propensity IS NOT NULL")


def lost_failures(selection: Selection, *, by_version: bool) -> dict[str, float]:
    """Failed calls that the weights miss, because the log lacks their propensity or their version.

    Gives, by provider, about what share of the requests those calls would stand for if it got them all.
    Records that lack a propensity whether or not they failed flatter nobody, so only the excess counts.
    """
    strata = selection.strata
    named = {s.action.name for s in strata if s.action.version and by_version}
    unplaced = sorted({s.action.name for s in strata if s.failed and not s.action.version} & named)
    lacks_propensity = any(s.failed and s.with_propensity < s.n for s in strata)
    if not (selection.has_propensities and (unplaced or lacks_propensity)):
        return {}
    is_unplaced = f"provider_version IS NULL AND {one_of('provider', unplaced)}" if unplaced else "false"
    order, relation = selection.order.sql, selection.relation
    rows = selection.records.rows_once(f"""
        SELECT provider, count(*), coalesce(sum(1 / propensity) FILTER ({FAILED} AND {is_unplaced}), 0),
               count(*) FILTER (propensity IS NULL AND {FAILED})
                   - count(*) FILTER (propensity IS NULL AND NOT {FAILED})
                   * count(propensity) FILTER ({FAILED}) / greatest(count(propensity) FILTER (NOT {FAILED}), 1),
               coalesce(avg(1 / propensity), 1)
        FROM {relation} WHERE {order} >= (SELECT min({order}) FROM {relation} WHERE propensity IS NOT NULL)
        GROUP BY provider
    """)
    total = sum(row[1] for row in rows)
    return {name: (reach + max(excess, 0) * weight) / total for name, _, reach, excess, weight in rows}


def reduce_log(
    selection: Selection,
    condition: Condition,
    spans: Sequence[Span],
    column: str | None = None,
    *,
    within_cells: bool = False,
) -> Log:
    """With `column`, u is that field over the propensity: the importance weight itself.

    A unit has a weight of 1 in all or, `within_cells`, in each of its cells.
    """
    records, cuts = selection.records, cuts_of(spans)
    segment = segment_sql(selection, cuts)
    relation = f"(FROM {selection.relation} WHERE weight > 0 AND {condition})"
    numerator = _checked_column(selection, relation, column) if column else "1::INT"
    has_chances = records.has("routing", "probabilities") and not column
    unlisted, parts = "probabilities IS NULL" if has_chances else "true", None
    if selection.unit:
        usable = selection if condition == EVERY_RECORD else selection.where(condition)
        relation = f"""(
            SELECT * REPLACE (weight * _share AS weight) FROM {with_shares(usable, within_cells=within_cells)}
            WHERE weight > 0
        )"""
        parts = records.table(f"""
            SELECT _unit, _unit_draw, task_cell, provider, provider_version, {segment} AS segment, propensity,
                   {numerator} AS numerator, {unlisted} AS unlisted, score IS NULL AS is_unknown, count(*) AS requests,
                   sum(weight) AS weight, sum(weight * score) / sum(weight) AS score
            FROM {relation} request GROUP BY ALL
        """)
        alike = f"""
            SELECT *, _unit_draw & 1 AS fold, floor(score * {SCORE_BINS}) AS bin, weight AS w, 1 AS n,
                   coalesce(score, 0) AS known
            FROM {parts}
        """
    elif not column and not selection.is_weighted and has_few_propensities(records):
        alike = f"SELECT *, 1 AS numerator, 1::DOUBLE AS w FROM {like_requests(selection, cuts)} WHERE {condition}"
    else:
        alike = f"""
            SELECT task_cell, provider, provider_version, {segment} AS segment, {FOLD_AND_BIN}, propensity,
                   {numerator} AS numerator, {unlisted} AS unlisted, weight AS w, 1 AS n, coalesce(score, 0) AS known
            FROM {relation}
        """
    table = records.table(f"""
        SELECT task_cell, provider, provider_version, segment, fold::TINYINT AS fold,
               coalesce(bin, {UNKNOWN_BIN})::TINYINT AS score_bin,
               coalesce(propensity, 1) >= {CERTAIN} AND unlisted AS certain,
               sum({"requests" if parts else "n"})::DOUBLE AS count,
               sum(n * w) AS weight, sum(n * w * w) AS weight_squared,
               max(w) AS largest_weight, sum(n * w * inverse) AS u, sum(n * (w * inverse) * (w * inverse)) AS u_squared,
               min(inverse) AS least_u, max(inverse) AS largest_u,
               sum(w * known) AS r, sum(w * inverse * known) AS ur
        FROM (SELECT *, numerator / greatest(coalesce(propensity, 1), 1e-30) AS inverse FROM ({alike}))
        GROUP BY task_cell, provider, provider_version, segment, fold, score_bin, certain,
                 floor({_BINS_PER_DOUBLING} * log2(inverse + 1e-30))::SMALLINT
        """)
    cells = [cell for (cell,) in records.rows(f"SELECT DISTINCT task_cell FROM {table} ORDER BY ALL")]
    actions = records.rows(f"SELECT DISTINCT provider, provider_version FROM {table} ORDER BY ALL")
    columns = records.arrays(f"""
        SELECT dense_rank() OVER (ORDER BY task_cell) - 1 AS cell,
               dense_rank() OVER (ORDER BY provider, provider_version) - 1 AS action,
               COLUMNS(* EXCLUDE (task_cell, provider, provider_version, certain)), certain::INT AS certain
        FROM {table}
    """)
    groups = Groups(**{name: np.asarray(values) for name, values in columns.items()})
    listed = chances(records, relation, segment) if has_chances else []
    is_complete = not (column or within_cells or selection.is_weighted) and all(
        stratum.with_propensity == stratum.n for stratum in selection.strata
    )
    return Log(cells, [Versioned(*action) for action in actions], cuts, groups, listed, parts, is_complete)


def _checked_column(selection: Selection, relation: str, column: str) -> str:
    value = f"TRY_CAST({selection.records.field_sql('routing', column)} AS DOUBLE)"
    bad = selection.records.rows(
        f"SELECT count(*) FROM {relation} WHERE NOT coalesce({value} BETWEEN 0 AND 1, false)"
    )
    if bad[0][0]:
        raise InputError(
            "bad_policy",
            f"column:{column} is absent or not between 0 and 1 in {counted(bad[0][0], 'record')}. It must hold "
            "the target's probability of the logged choice; --where or --since can leave those records out.",
        )
    return value
