"""The queries that reduce injection records to counts.

Evidence is an independent label on which a fixture's records agree, and each unit of it counts once. Tallies
are split by fold and by field for validation, and by day or commit for the test of change.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from gvss_cli.core.results import Notes
from gvss_cli.evidence.conditions import Condition
from gvss_cli.evidence.injections.names import report_sql
from gvss_cli.evidence.injections.rows import OBSERVATION, TRANSITION, Row, Tally
from gvss_cli.evidence.selection.unit import is_off
from gvss_cli.stats.scan import PERIOD_SECONDS
from gvss_cli.store.fields import keys_of, known_field_sql
from gvss_cli.store.records import Records
from gvss_cli.store.schema import EXTRA, INDEPENDENT_LABEL_SOURCES, INJECTION, ROUTING
from gvss_cli.store.sql_text import any_of, literal

FOLDS = 5
_MOST_EXTRA_FIELDS = 10
_MOST_VALUES = 20
_MOST_VALUES_ASKED = 200
_INDEPENDENT = f"coalesce(label_source IN {INDEPENDENT_LABEL_SOURCES}, false)"
# Records that agree on these describe one image, so their labels must agree too.
_MOMENT = ("fixture_id", "episode_id", "step", "injection_mechanism")
FIXTURE = "fixture_id"
_ROW = "kind, action, state"
_OTHER = "(other)"


@dataclass(frozen=True)
class Pairs:
    """A row's shared units, with the candidate's gain and loss in each category summed over them."""

    shared: int
    gains: dict[str, float]
    losses: dict[str, float]


@dataclass(frozen=True)
class Discount:
    """A record's weight halves with each `half_life` by which it is older than the newest."""

    newest: datetime
    half_life: timedelta

    @property
    def weight_sql(self) -> str:
        age = f"(epoch({literal(self.newest)}) - epoch(time))"
        return f"pow(0.5, least({age} / {literal(self.half_life.total_seconds())}, 1000))"


@dataclass(frozen=True)
class Labelled:
    """Some records with their labels settled. Unless a unit `repeats` an action, each counts in full."""

    records: Records
    condition: Condition
    unit: str | None
    relation: str
    has_units: bool
    repeats: bool

    def tally(self, discount: Discount | None = None) -> Tally:
        return self.tallies("0", discount.weight_sql if discount else "1").get(0, {})

    def tallies(self, part: str, weight: str = "1") -> dict[Any, Tally]:
        """A tally for each value of `part`. A unit counts once in each part in which it occurs."""
        found: dict[Any, Tally] = defaultdict(dict)
        for value, table, action, state, category, count in self.records.rows_once(f"""
            SELECT part, {_ROW}, category, sum(share) FROM {self.units_sql(part, weight)}
            GROUP BY ALL ORDER BY ALL
        """):
            # Discounting can leave a record too little weight to matter.
            if count > 1e-6:
                found[value].setdefault(Row(table, action, state), {})[category] = count
        return dict(found)

    def reports(self) -> set[str]:
        named = self.records.rows(f"SELECT DISTINCT _report FROM {self.relation} WHERE _report IS NOT NULL")
        return {name for (name,) in named}

    def first_states(self) -> dict[str, float]:
        """How many units were seen in each state before an action."""
        counted = "count(DISTINCT _unit) + count(*) FILTER (_unit IS NULL)"
        return dict(self.records.rows(f"SELECT _before, {counted} FROM {self.relation} GROUP BY ALL"))

    def moving_actions(self) -> set[str]:
        """The actions after which some record's state is another."""
        rows = self.records.rows(f"SELECT DISTINCT action FROM {self.relation} WHERE _before != _after")
        return {action for (action,) in rows}

    def reports_by_labelling(self) -> tuple[Tally, Tally]:
        """The reports of the records whose state after the action is known, and of the others.

        By the state before, and under the state '' for all records that were not injected.
        """
        reported = f"FROM {self.steps_sql()} WHERE _report IS NOT NULL"
        by_label: dict[bool, Tally] = {True: {}, False: {}}
        for has_label, action, state, report, count in self.records.rows(f"""
            SELECT _after IS NOT NULL, action, '', _report, count(*) {reported}
                AND coalesce(label_source, '') NOT IN ('injection', 'benchmark') GROUP BY ALL
            UNION ALL
            SELECT _after IS NOT NULL, action, _before, _report, count(*) {reported}
                AND _before IS NOT NULL GROUP BY ALL
        """):
            by_label[has_label].setdefault(Row(OBSERVATION, action, state), {})[report] = count
        return by_label[True], by_label[False]

    def note_left_out(self, notes: Notes) -> int:
        """Count the records that are evidence for no row, by reason. Returns how many are evidence."""
        counts = dict(self.records.rows(f"SELECT _left_out, count(*) FROM {self.relation} GROUP BY ALL"))
        kept: int = counts.pop(None, 0)
        if self.repeats and self.has_steps:
            (visits,) = self.records.rows(f"SELECT count(DISTINCT _seq) FROM {self._outcomes_sql()}")[0]
            counts["repeat_visit"], kept = kept - visits, visits
        for reason, count in counts.items():
            notes.exclude(reason, count)
        if "disputed_label" in counts:
            notes.warn(
                "disputed_labels",
                "Fixtures whose independent labels disagree were left out. Settle them with 'gvss review --label "
                "--disputed', or a record with label_source 'adjudication'. If they are different images, give "
                "each its own fixture_id.",
            )
        return kept

    def units_sql(self, part: str = "0", weight: str = "1") -> str:
        """Each category's `share` of a `_unit`, or of the records that have none."""
        outcomes = self._outcomes_sql(part, weight)
        if not self.repeats:
            return f"(SELECT part, {_ROW}, _unit, category, weight AS share FROM {outcomes})"
        repeats = f"sum(count(*)) OVER (PARTITION BY part, {_ROW}, _unit)"
        return f"""(
            SELECT part, {_ROW}, _unit, category,
                   sum(weight) / CASE WHEN _unit IS NULL THEN 1 ELSE {repeats} END AS share
            FROM {outcomes} GROUP BY part, {_ROW}, _unit, category
        )"""

    def steps_sql(self, episode: str = "episode_id", where: str = "true") -> str:
        """One record for each step. A step is logged once by its loop, and again by each person who labels it."""
        once = f"""QUALIFY {episode} IS NULL OR step IS NULL
                   OR row_number() OVER (PARTITION BY {episode}, step ORDER BY _after IS NULL, _seq) = 1"""
        return f"(SELECT * FROM {self.relation} WHERE {where} {once if self.has_steps else ''})"

    @property
    def has_steps(self) -> bool:
        return any(self.records.has(INJECTION, name) for name in ("episode_id", "step"))

    def _outcomes_sql(self, part: str = "0", weight: str = "1") -> str:
        """One line for each row of the model that a record informs."""
        # An episode that retries until it succeeds returns to a row only after failing. Averaging its visits
        # would overrate the action, while the first visit alone is a fair draw.
        first_visit = f"""
            QUALIFY _unit IS NULL OR 1 = rank() OVER (
                PARTITION BY part, {_ROW}, _unit, fixture_id, episode_id
                ORDER BY step, CASE WHEN episode_id IS NOT NULL AND step IS NULL THEN (time, _seq) END
            )"""
        return f"""(
            SELECT * FROM (
                SELECT {part} AS part, kind, action, _unit, fixture_id, episode_id, step, time, _seq,
                       CASE WHEN kind = '{OBSERVATION}' THEN _after ELSE _before END AS state,
                       CASE WHEN kind = '{OBSERVATION}' THEN _report WHEN NOT _probe THEN _after END
                           AS category,
                       ({weight})::DOUBLE AS weight
                FROM {self.relation}, (VALUES ('{OBSERVATION}'), ('{TRANSITION}')) kinds(kind)
            ) WHERE state IS NOT NULL AND category IS NOT NULL {first_visit if self.repeats and self.has_steps else ""}
        )"""


@dataclass(frozen=True)
class Injections:
    """A store's injection records, read with these probes and report bins."""

    records: Records
    probes: Sequence[str]
    bins: Sequence[float] = ()
    # Where given, all other reports count as one.
    known_reports: Sequence[str] | None = None
    # The field that takes the place of the fixture as the unit of evidence.
    unit: str | None = None
    _read: dict[Condition, Labelled] = field(default_factory=dict, init=False)

    def has(self, column: str) -> bool:
        return self.records.has(INJECTION, column)

    @property
    def unit_sql(self) -> str:
        """A record that lacks the field counts with its fixture. NULL means that it is a unit of its own."""
        named = self.unit and known_field_sql(self.records.snapshot, INJECTION, self.unit)
        return f"coalesce('=' || ({named})::VARCHAR, 'fixture ' || {FIXTURE})" if named else FIXTURE

    @property
    def _report_sql(self) -> str:
        report = report_sql(self.bins)
        if self.known_reports is None:
            return report
        known = ", ".join(map(literal, [*self.known_reports, _OTHER]))
        return f"(CASE WHEN {report} NOT IN ({known}) THEN {literal(_OTHER)} ELSE {report} END)"

    def among(self, condition: Condition) -> Labelled:
        if condition not in self._read:
            unit, named, units, trials = self.unit_sql, 0, 0, 0
            if unit != FIXTURE or self.has(FIXTURE):
                # Hashes keep this small. A collision only sends the records down the slower path.
                named, units, trials = self.records.rows_once(f"""
                    SELECT count(*), count(DISTINCT hash({unit})), count(DISTINCT hash({unit}, action))
                    FROM injection WHERE {condition} AND {unit} IS NOT NULL
                """)[0]
            repeats = units < named if unit == FIXTURE else self.has(FIXTURE)
            relation = labelled_sql(condition, self.probes, self._report_sql, unit, repeats=repeats)
            self._read[condition] = Labelled(
                self.records, condition, self.unit, relation, named > 0, trials < named
            )
        return self._read[condition]

    def pairs(self, baseline: Condition, candidate: Condition) -> dict[Row, Pairs]:
        """The rows in which the two sets of records share units."""
        old, new = self.among(baseline), self.among(candidate)
        if not (old.has_units and new.has_units):
            return {}
        units = (f"SELECT {self.unit_sql} FROM injection WHERE {side}" for side in (baseline, candidate))
        shared_only = " AND ".join(f"_unit IN ({side})" for side in units)
        found: dict[Row, Pairs] = {}
        for table, action, state, category, shared, gain, loss in self.records.rows(f"""
            SELECT {_ROW}, category, sum(sum(before)) OVER (PARTITION BY {_ROW}),
                   sum(greatest(after - before, 0)), sum(greatest(before - after, 0))
            FROM (
                SELECT {_ROW}, _unit, category,
                       sum(share * (1 - side)) AS before, sum(share * side) AS after
                FROM (SELECT 0 AS side, * FROM {old.units_sql()} UNION ALL SELECT 1, * FROM {new.units_sql()})
                WHERE {shared_only} GROUP BY {_ROW}, _unit, category
                WINDOW unit AS (PARTITION BY {_ROW}, _unit)
                QUALIFY min(min(side)) OVER unit < max(max(side)) OVER unit
            ) GROUP BY {_ROW}, category
        """):
            pairs = found.setdefault(Row(table, action, state), Pairs(round(shared), {}, {}))
            pairs.gains[category], pairs.losses[category] = gain, loss
        return found


def labelled_sql(
    condition: Condition, probes: Sequence[str], report: str, unit: str, *, repeats: bool
) -> str:
    """The records with `_unit`, `_probe`, `_before`, `_after`, `_report` and `_left_out`, NULL for evidence.

    The two states are NULL unless an independent label, and no dispute, gives them. A dispute needs a
    fixture that `repeats`.
    """
    probe = any_of(f"action = {literal(name)}" for name in probes)
    unmoved = "(next_label IS NULL OR next_label = failure_label)"
    chosen = f"(SELECT * FROM injection WHERE {condition})"
    as_given = f"(SELECT *, failure_label AS _first, next_label AS _second, false AS _disputed FROM {chosen})"
    return f"""(
        SELECT *, CASE WHEN failure_label IS NULL AND next_label IS NULL THEN 'unlabelled'
                       WHEN NOT {_INDEPENDENT} THEN 'not_independent'
                       WHEN _disputed THEN 'disputed_label'
                       WHEN _after IS NULL THEN 'no_next_label'
                       WHEN _report IS NULL AND (_probe OR _before IS NULL) THEN 'no_report'
                  END AS _left_out
        FROM (
            SELECT *, {unit} AS _unit, {probe} AS _probe, {report} AS _report,
                   CASE WHEN {_INDEPENDENT} AND NOT _disputed THEN _first END AS _before,
                   CASE WHEN {_INDEPENDENT} AND NOT _disputed
                        THEN CASE WHEN {probe} AND {unmoved} THEN _first ELSE _second END
                   END AS _after
            FROM {_adjudicated_sql(chosen) if repeats else as_given}
        )
    )"""


def _adjudicated_sql(chosen: str) -> str:
    """The records with `_first` and `_second`, their labels after adjudication, and `_disputed`."""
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


def injection_unit(records: Records, name: str | None, notes: Notes) -> str | None:
    """The unit that replaces the fixture, if injection records have that field. Routing shares the setting."""
    if name is None or is_off(name):
        return None
    if known_field_sql(records.snapshot, INJECTION, name):
        return name
    if not known_field_sql(records.snapshot, ROUTING, name):
        notes.warn(
            "unit_unused",
            f"No record has the field '{name}', so it is not the unit of evidence: each fixture counts once. "
            "Check --unit, or unit in gvss.toml.",
        )
    return None


def by_fold(labelled: Labelled) -> list[Tally]:
    """A unit or an episode stays in one fold."""
    unit = "coalesce(_unit, episode_id)"
    fold = f"CASE WHEN {unit} IS NULL THEN _draw ELSE gvss_hash({unit}) END % {FOLDS}"
    return list(labelled.tallies(fold).values())


def by_field(labelled: Labelled, asked: Sequence[str]) -> dict[str, dict[Any, Tally]]:
    """By the mechanism, the fields asked for, extra fields with few values, and the state before."""
    records, condition = labelled.records, labelled.condition
    names = ["injection_mechanism", *keys_of(records.snapshot, INJECTION, EXTRA)[:_MOST_EXTRA_FIELDS], *asked]
    columns = {name: f"({records.field_sql(INJECTION, name)})::VARCHAR" for name in names}
    most = {name: _MOST_VALUES_ASKED if name in (*asked, names[0]) else _MOST_VALUES for name in names}
    # The estimate moves with DuckDB's hash, so it only rules out what would be dear to count.
    for count, least, slack in (("approx_count_distinct({})", 1, 3), ("count(DISTINCT {})", 2, 1)):
        counted = ", ".join(["count(*)", *map(count.format, columns.values())])
        _, *sizes = records.rows(f"SELECT {counted} FROM injection WHERE {condition}")[0]
        columns = {
            name: columns[name]
            for name, size in zip(columns, sizes, strict=True)
            if least <= size <= slack * most[name]
        }
    found = {name: labelled.tallies(column) for name, column in columns.items()}
    if records.has(INJECTION, "next_label"):
        found["state_before"] = labelled.tallies("_before")
    return found


@dataclass(frozen=True)
class Periods:
    """Gives each record a period's number. A record with no time has no day."""

    _number: str

    def starting(self, first: int) -> Condition:
        return Condition(f"{self._number} >= {first}")

    def tallies(self, injections: Injections, condition: Condition) -> dict[int | None, Tally]:
        return injections.among(condition).tallies(self._number)

    def share_a_unit(self, injections: Injections, condition: Condition) -> bool:
        query = f"""
            SELECT 1 FROM injection WHERE {condition} AND {injections.unit_sql} IS NOT NULL
            GROUP BY {injections.unit_sql} HAVING min({self._number}) < max({self._number}) LIMIT 1
        """
        return bool(injections.records.rows(query))


DAYS = Periods(f"floor(epoch(time) / {PERIOD_SECONDS})::BIGINT")


def commits_from(first: int) -> Periods:
    """The earlier commits count as part of the first."""
    return Periods(f"greatest(_commit, {first})")
