"""Which records: conditions that a feature can name and combine without writing SQL."""

from dataclasses import dataclass
from datetime import datetime

from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Filters
from gvss_cli.store.records import Records
from gvss_cli.store.sql_text import equals, literal


@dataclass(frozen=True)
class Condition:
    """As text, it is SQL that can stand anywhere in an expression."""

    _sql: str

    def __str__(self) -> str:
        return f"({self._sql})"

    def __and__(self, other: "Condition") -> "Condition":
        return Condition(f"{self} AND {other}")

    def __or__(self, other: "Condition") -> "Condition":
        return Condition(f"{self} OR {other}")

    def __invert__(self) -> "Condition":
        return Condition(f"NOT {self}")


EVERY_RECORD = Condition("true")


def passing(records: Records, kind: str, filters: Filters) -> Condition:
    """Raises UsageError where --where names a field that this kind of record lacks."""
    return Condition(records.filter_sql(kind, filters))


def of_provider(name: str | None) -> Condition:
    return Condition(equals("provider", name))


def of_version(action: Versioned) -> Condition:
    return Condition(f"provider = {literal(action.name)} AND {equals('provider_version', action.version)}")


def of_encoder(version: str | None) -> Condition:
    return Condition(equals("encoder_version", version))


def in_cell(cell: str) -> Condition:
    return Condition(f"task_cell = {literal(cell)}")


def in_commit(commit: int) -> Condition:
    return Condition(f"_commit = {commit}")


def dated_from(time: datetime) -> Condition:
    return Condition(f"time >= {literal(time)}")


def dated_before(time: datetime) -> Condition:
    return Condition(f"time < {literal(time)}")
