"""How one file tells its versions apart."""

from collections.abc import Sequence

from gvss_cli.core.names import Versioned
from gvss_cli.evidence.conditions import Condition
from gvss_cli.store.fields import keys_of
from gvss_cli.store.records import Records
from gvss_cli.store.schema import EXTRA, ROUTING
from gvss_cli.store.sql_text import equals


def versions_named(records: Records) -> list[Versioned]:
    query = "SELECT DISTINCT provider, provider_version FROM routing WHERE provider IS NOT NULL ORDER BY ALL"
    return [Versioned(*row) for row in records.rows(query)]


def fields_naming(records: Records, names: Sequence[str]) -> dict[str, list[Condition]]:
    """The fields that have each of `names` among their values, with a condition for each name."""
    found = {}
    for field in ("provider", "provider_version", *keys_of(records.snapshot, ROUTING, EXTRA)):
        conditions = [Condition(equals(records.field_sql(ROUTING, field), name)) for name in names]
        if all(records.rows(f"SELECT {', '.join(f'bool_or({c})' for c in conditions)} FROM routing")[0]):
            found[field] = conditions
    return found
