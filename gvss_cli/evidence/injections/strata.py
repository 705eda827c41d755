"""Tallies by part: by fold and by field, for validation, and by day or commit, for the test of change."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gvss_cli.evidence.conditions import Condition
from gvss_cli.evidence.injections.counts import Injections
from gvss_cli.evidence.injections.rows import Tally
from gvss_cli.stats.scan import PERIOD_SECONDS
from gvss_cli.store.fields import keys_of
from gvss_cli.store.schema import EXTRA, INJECTION

FOLDS = 5
_MOST_EXTRA_FIELDS = 10
_MOST_VALUES = 20
_MOST_VALUES_ASKED = 200


def by_fold(injections: Injections, condition: Condition) -> list[Tally]:
    """A unit or an episode stays in one fold."""
    unit = "coalesce(_unit, episode_id)"
    fold = f"CASE WHEN {unit} IS NULL THEN _draw ELSE gvss_hash({unit}) END % {FOLDS}"
    return list(injections.among(condition).tallies(fold).values())


def by_field(
    injections: Injections, condition: Condition, asked: Sequence[str]
) -> dict[str, dict[Any, Tally]]:
    """By the mechanism, the fields asked for, extra fields with few values, and the state before."""
    records, labelled = injections.records, injections.among(condition)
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
    if injections.has("next_label"):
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
