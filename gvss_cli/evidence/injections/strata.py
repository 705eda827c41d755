"""The queries behind validation: tallies by fold, and by each field that might split a state."""

from collections.abc import Sequence
from typing import Any

from gvss_cli.evidence.conditions import Condition
from gvss_cli.evidence.injections.counts import Injections
from gvss_cli.evidence.injections.rows import Tally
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
