"""Which injection records: conditions on them, and how many meet one."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from gvss_cli.core.question import Filters
from gvss_cli.core.windows import RecordsUsed
from gvss_cli.evidence.conditions import Condition, passing
from gvss_cli.evidence.injections.keys import field_sql
from gvss_cli.evidence.model_records import records_used
from gvss_cli.store.records import Records
from gvss_cli.store.schema import INJECTION
from gvss_cli.store.sql_text import one_of

DATED = Condition("time IS NOT NULL")

_COLUMNS_READ = (
    "failure_label",
    "next_label",
    "action",
    "report",
    "label_source",
    "fixture_id",
    "episode_id",
    "step",
    "injection_mechanism",
    "synthetic_or_real",
)


class Extent(NamedTuple):
    n: int
    first: datetime | None
    last: datetime | None


def of_actions(names: Iterable[str]) -> Condition:
    return Condition(one_of("action", names))


def from_commit(commit: int) -> Condition:
    return Condition(f"_commit >= {commit}")


def in_population(records: Records, where: Sequence[tuple[str, str]]) -> Condition:
    """A saved filter. Another store may lack one of its fields, and then has no such record."""
    if any(field_sql(records, name).startswith("NULL") for name, _ in where):
        return Condition("false")
    return passing(records, INJECTION, Filters(where=tuple(where)))


def extent(records: Records, condition: Condition) -> Extent:
    query = f"SELECT count(*), min(time), max(time) FROM injection WHERE {condition}"
    count, *ends = records.rows_once(query)[0]
    return Extent(count, *(end.replace(tzinfo=UTC) if end else None for end in ends))


def injections_used(records: Records, condition: Condition) -> RecordsUsed:
    return records_used(records, f"(SELECT * FROM injection WHERE {condition})", _COLUMNS_READ)
