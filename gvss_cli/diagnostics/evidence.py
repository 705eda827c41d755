"""The queries that reduce injection records to counts: independent labels only, each fixture once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gvss_cli.core.results import Notes
from gvss_cli.diagnostics.bins import report_sql
from gvss_cli.diagnostics.rows import OBSERVATION, TRANSITION, Row, Tally
from gvss_cli.store.records import Records
from gvss_cli.store.schema import INDEPENDENT_LABEL_SOURCES, INJECTION
from gvss_cli.store.sql_text import any_of, literal

_INDEPENDENT = f"coalesce(label_source IN {INDEPENDENT_LABEL_SOURCES}, false)"
# Records that agree on these describe one image, so their labels must agree too.
_MOMENT = ("fixture_id", "episode_id", "step", "injection_mechanism")
_ROW = "kind, action, state"


@dataclass(frozen=True)
class Pairs:
    """A row's shared fixtures, with the candidate's gain and loss in each category summed over them."""

    shared: int
    gains: dict[str, float]
    losses: dict[str, float]


@dataclass(frozen=True)
class Injections:
    """A store's injection records, read with these probes and report bins. Conditions are on `injection`."""

    records: Records
    probes: Sequence[str]
    bins: Sequence[float] = ()

    def has(self, column: str) -> bool:
        return self.records.has(INJECTION, column)

    def has_fixtures(self, condition: str) -> bool:
        return bool(
            self.records.rows(
                f"SELECT 1 FROM injection WHERE ({condition}) AND fixture_id IS NOT NULL LIMIT 1"
            )
        )

    def reports(self, condition: str) -> set[str]:
        named = f"SELECT DISTINCT {report_sql(self.bins)} FROM injection WHERE {condition}"
        return {name for (name,) in self.records.rows(named) if name is not None}

    def first_states(self, condition: str) -> dict[str, float]:
        """How many fixtures were seen in each state before an action."""
        labelled = self.labelled_sql(condition)
        counted = "count(DISTINCT fixture_id) + count(*) FILTER (fixture_id IS NULL)"
        return dict(self.records.rows(f"SELECT _before, {counted} FROM {labelled} GROUP BY ALL"))

    def tally(self, condition: str, weight: str = "1") -> Tally:
        return self.tallies(self.labelled_sql(condition), "0", weight).get(0, {})

    def tallies(self, labelled: str, part: str, weight: str = "1") -> dict[Any, Tally]:
        """A tally for each value of `part`. A fixture counts once in each part in which it occurs."""
        found: dict[Any, Tally] = defaultdict(dict)
        for value, table, action, state, category, count in self.records.rows(f"""
            SELECT part, {_ROW}, category, sum(share) FROM {self.units_sql(labelled, part, weight)}
            WHERE share > 0 GROUP BY ALL ORDER BY ALL
        """):
            found[value].setdefault(Row(table, action, state), {})[category] = count
        return dict(found)

    def pairs(self, baseline: str, candidate: str) -> dict[Row, Pairs]:
        """The rows in which the two sets of records share fixtures."""
        if not self.has("fixture_id"):
            return {}
        old, new = (self.units_sql(self.labelled_sql(side)) for side in (baseline, candidate))
        found: dict[Row, Pairs] = {}
        for table, action, state, category, shared, gain, loss in self.records.rows(f"""
            SELECT {_ROW}, category, sum(sum(before)) OVER (PARTITION BY {_ROW}),
                   sum(greatest(after - before, 0)), sum(greatest(before - after, 0))
            FROM (
                SELECT {_ROW}, fixture_id, category,
                       sum(share * (1 - side)) AS before, sum(share * side) AS after
                FROM (SELECT 0 AS side, * FROM {old} UNION ALL SELECT 1, * FROM {new})
                WHERE fixture_id IS NOT NULL GROUP BY {_ROW}, fixture_id, category
                WINDOW fixture AS (PARTITION BY {_ROW}, fixture_id)
                QUALIFY min(min(side)) OVER fixture < max(max(side)) OVER fixture
            ) GROUP BY {_ROW}, category
        """):
            pairs = found.setdefault(Row(table, action, state), Pairs(round(shared), {}, {}))
            pairs.gains[category], pairs.losses[category] = gain, loss
        return found

    def note_left_out(self, condition: str, notes: Notes) -> int:
        """Count the records that are evidence for no row, by reason. Returns how many are evidence."""
        labelled = self.labelled_sql(condition)
        counts = dict(self.records.rows(f"SELECT _left_out, count(*) FROM {labelled} GROUP BY ALL"))
        kept: int = counts.pop(None, 0)
        if self._has_revisits:
            (visits,) = self.records.rows(f"SELECT count(DISTINCT _seq) FROM {self._outcomes_sql(labelled)}")[
                0
            ]
            counts["repeat_visit"], kept = kept - visits, visits
        for reason, count in counts.items():
            notes.exclude(reason, count)
        if "disputed_label" in counts:
            notes.warn(
                "disputed_labels",
                "Fixtures whose independent labels disagree were left out. Add a record with label_source "
                "'adjudication', or, if they are different images, give each its own fixture_id.",
            )
        return kept

    def labelled_sql(self, condition: str) -> str:
        """The records with `_before`, `_after`, `_report` and `_left_out`, which is NULL for evidence.

        The two states are NULL unless an independent label, and no dispute, gives them.
        """
        probe = any_of(f"action = {literal(name)}" for name in self.probes)
        unmoved = "(next_label IS NULL OR next_label = failure_label)"
        return f"""(
            SELECT *, CASE WHEN failure_label IS NULL AND next_label IS NULL THEN 'unlabelled'
                           WHEN NOT {_INDEPENDENT} THEN 'not_independent'
                           WHEN _disputed THEN 'disputed_label'
                           WHEN _after IS NULL THEN 'no_next_label'
                           WHEN _report IS NULL AND (_probe OR _before IS NULL) THEN 'no_report'
                      END AS _left_out
            FROM (
                SELECT *, {probe} AS _probe, {report_sql(self.bins)} AS _report,
                       CASE WHEN {_INDEPENDENT} AND NOT _disputed THEN _first END AS _before,
                       CASE WHEN {_INDEPENDENT} AND NOT _disputed
                            THEN CASE WHEN {probe} AND {unmoved} THEN _first ELSE _second END
                       END AS _after
                FROM {self._adjudicated_sql(condition)}
            )
        )"""

    def units_sql(self, labelled: str, part: str = "0", weight: str = "1") -> str:
        """Each category's `share` of a fixture, or its count among the records that have no fixture."""
        outcomes = self._outcomes_sql(labelled, part, weight)
        repeats = f"sum(count(*)) OVER (PARTITION BY part, {_ROW}, fixture_id)"
        divisor = f"CASE WHEN fixture_id IS NULL THEN 1 ELSE {repeats} END" if self.has("fixture_id") else "1"
        return f"""(
            SELECT part, {_ROW}, fixture_id, category, sum(weight) / {divisor} AS share
            FROM {outcomes} GROUP BY part, {_ROW}, fixture_id, category
        )"""

    @property
    def _has_revisits(self) -> bool:
        return self.has("fixture_id") and (self.has("episode_id") or self.has("step"))

    def _outcomes_sql(self, labelled: str, part: str = "0", weight: str = "1") -> str:
        """One line for each row of the model that a record informs."""
        # An episode that retries until it succeeds returns to a row only after failing. Averaging its visits
        # would overrate the action, while the first visit alone is a fair draw.
        first_visit = f"""
            QUALIFY fixture_id IS NULL OR 1 = rank() OVER (
                PARTITION BY part, {_ROW}, fixture_id, episode_id
                ORDER BY step, CASE WHEN episode_id IS NOT NULL AND step IS NULL THEN (time, _seq) END
            )"""
        return f"""(
            SELECT * FROM (
                SELECT {part} AS part, kind, action, fixture_id, episode_id, step, time, _seq,
                       CASE WHEN kind = '{OBSERVATION}' THEN _after ELSE _before END AS state,
                       CASE WHEN kind = '{OBSERVATION}' THEN _report WHEN NOT _probe THEN _after END
                           AS category,
                       ({weight})::DOUBLE AS weight
                FROM {labelled}, (VALUES ('{OBSERVATION}'), ('{TRANSITION}')) kinds(kind)
            ) WHERE state IS NOT NULL AND category IS NOT NULL {first_visit if self._has_revisits else ""}
        )"""

    def _adjudicated_sql(self, condition: str) -> str:
        """The records with `_first` and `_second`, their labels after adjudication, and `_disputed`."""
        chosen = f"(SELECT * FROM injection WHERE {condition})"
        if not self.has("fixture_id"):
            as_given = "failure_label AS _first, next_label AS _second, false AS _disputed"
            return f"(SELECT *, {as_given} FROM {chosen})"
        # Outside one step of one episode, a fixture's next_label may differ by chance.
        outcome = "CASE WHEN episode_id IS NOT NULL THEN next_label END"
        same = " AND ".join(f"{name} IS NOT DISTINCT FROM _{name}" for name in _MOMENT)
        return f"""(
            SELECT chosen.*, coalesce(_first_ruling, failure_label) AS _first,
                   coalesce(_second_ruling, next_label) AS _second,
                   coalesce(_first_differs AND _first_ruling IS NULL, false)
                   OR coalesce(_second_differs AND _second_ruling IS NULL, false) AS _disputed
            FROM {chosen} chosen LEFT JOIN (
                SELECT {", ".join(f"{name} AS _{name}" for name in _MOMENT)},
                       {_dispute_sql("failure_label", "_first")}, {_dispute_sql(outcome, "_second")}
                FROM {chosen}
                WHERE {_INDEPENDENT} AND fixture_id IS NOT NULL AND (episode_id IS NULL OR step IS NOT NULL)
                GROUP BY {", ".join(_MOMENT)} HAVING _first_differs OR _second_differs
            ) ON {same}
        )"""


def _dispute_sql(label: str, name: str) -> str:
    ruling = f"CASE WHEN label_source = 'adjudication' THEN {label} END"
    return f"""min({label}) <> max({label}) AS {name}_differs,
               CASE WHEN min({ruling}) = max({ruling}) THEN min({ruling}) END AS {name}_ruling"""
