"""The unit of evidence among injection records: the field that was named, else the fixture."""

from gvss_cli.core.errors import UsageError
from gvss_cli.core.results import Notes
from gvss_cli.evidence.selection.unit import is_off
from gvss_cli.store.records import Records
from gvss_cli.store.schema import INJECTION, ROUTING

FIXTURE = "fixture_id"


def injection_unit(records: Records, name: str | None, notes: Notes) -> str | None:
    """The name, if injection records have that field. One setting serves routing records too."""
    if name is None or is_off(name):
        return None
    if _field_sql(records, INJECTION, name):
        return name
    if not _field_sql(records, ROUTING, name):
        notes.warn(
            "unit_unused",
            f"No record has the field '{name}', so it is not the unit of evidence: each fixture counts once. "
            "Check --unit, or unit in gvss.toml.",
        )
    return None


def unit_sql(records: Records, name: str | None) -> str:
    """A record that lacks the field counts with its fixture. NULL means that it is a unit of its own."""
    field = name and _field_sql(records, INJECTION, name)
    return f"coalesce('=' || ({field})::VARCHAR, 'fixture ' || {FIXTURE})" if field else FIXTURE


def _field_sql(records: Records, kind: str, name: str) -> str | None:
    try:
        return records.field_sql(kind, name)
    except UsageError:
        return None
