"""The tables as users see them, in `sql` and `status`."""

from gvss_cli.core.question import Filters
from gvss_cli.store import fields
from gvss_cli.store.records import Records
from gvss_cli.store.scans import stored_sql
from gvss_cli.store.schema import EXTRA, FIELDS, QUARANTINE, RECORD_KINDS, TABLES
from gvss_cli.store.sql_text import identifier
from gvss_cli.store.views import stored_view


def conditions(records: Records, filters: Filters) -> dict[str, str]:
    """A condition for each table. A --where applies to the kinds of record that have its field."""
    applying: dict[str, list[tuple[str, str]]] = {kind: [] for kind in RECORD_KINDS}
    for name, value in filters.where:
        kinds = [kind for kind in RECORD_KINDS if fields.known_field_sql(records.snapshot, kind, name)]
        for kind in kinds or [max(RECORD_KINDS, key=records.count)]:
            applying[kind].append((name, value))
    return {QUARANTINE: "true"} | {
        kind: records.filter_sql(kind, Filters(filters.since, filters.until, tuple(where)))
        for kind, where in applying.items()
    }


def show_as_plain_tables(records: Records, filters: Filters) -> None:
    """Replace the views with ones whose columns are the fields, the extra fields and `_commit`."""
    wanted = conditions(records, filters)
    for kind in TABLES:
        # With stray times as they were logged, so that their rows can be found.
        records.execute(
            f"CREATE OR REPLACE VIEW {stored_view(kind)} AS FROM {stored_sql(records.snapshot, kind)}"
        )
        spellings: dict[str, list[str]] = {}
        for name in fields.keys_of(records.snapshot, kind, EXTRA):
            spellings.setdefault(name.lower(), []).append(name)
        extras = [
            f"{fields.extra_sql(names)} AS {identifier(names[0].replace(chr(0), '?'))}"
            for lowered, names in spellings.items()
            if lowered != "_commit"
        ]
        columns = ", ".join([*FIELDS[kind], *extras, "_commit"])
        rows = f"FROM ({records.view_sql(kind)}) WHERE {wanted[kind]}"
        records.execute(f"CREATE OR REPLACE VIEW {kind} AS SELECT {columns} {rows}")
