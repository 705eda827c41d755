"""What an importer can work out only from several records, which may have come in different ingests."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gvss_cli.ingest.drafts import Draft
from gvss_cli.ingest.importers.otel import RESPONSE_ID
from gvss_cli.ingest.mapping import Mapping, Origin
from gvss_cli.store.database import Database
from gvss_cli.store.schema import EXTRA, OUTCOME, ROUTING


def unsettled_fields(mapping: Mapping) -> tuple[str, ...]:
    """Fields that can differ between two copies of one record."""
    if mapping.origin is Origin.REPLICATE:
        return "time", "latency"  # Its webhooks and its list need not round times alike.
    return ("attempt",) if _numbers_attempts(mapping) else ()


def linked(database: Database, draft: Draft, stored: str, staged: Draft, mapping: Mapping) -> Draft:
    """`stored` and `staged` are the routing records in the store and in this ingest."""
    if draft.kind == ROUTING and _numbers_attempts(mapping):
        return _with_column(database, draft, "attempt", _attempts(draft, stored))
    if draft.kind == OUTCOME and mapping.origin is Origin.OTEL:
        requests = f"(SELECT id, {EXTRA} FROM {stored}"
        requests += f" UNION ALL SELECT id, {EXTRA} FROM {staged.sql})" if staged.rows else ")"
        return _with_column(database, draft, "routing_id", _spans_of_responses(draft, requests))
    return draft


def _numbers_attempts(mapping: Mapping) -> bool:
    return mapping.origin is Origin.LITELLM and "attempt" not in (
        *mapping.columns,
        *mapping.constants,
        *mapping.dropped,
    )


def _attempts(draft: Draft, stored: str) -> str:
    return f"""
        SELECT place, row_number() OVER (PARTITION BY lineage_id ORDER BY time, place NULLS FIRST) AS value
        FROM (
            SELECT lineage_id, time, file_row_number AS place FROM {draft.sql} WHERE lineage_id IS NOT NULL
            UNION ALL
            SELECT lineage_id, time, NULL FROM {stored} WHERE lineage_id IN (SELECT lineage_id FROM {draft.sql})
        )"""


def _spans_of_responses(draft: Draft, requests: str) -> str:
    """An evaluation that names only a response, or a span that is no call, goes to that response's call."""
    response = f"{EXTRA}['{RESPONSE_ID}']"
    return f"""
        SELECT place, min(id) AS value
        FROM (
            SELECT file_row_number AS place, {response} AS response FROM {draft.sql}
            WHERE routing_id NOT IN (SELECT id FROM {requests} WHERE id IS NOT NULL)
        ) JOIN (SELECT id, {response} AS response FROM {requests}) USING (response)
        GROUP BY place"""


def _with_column(database: Database, draft: Draft, name: str, changes: str) -> Draft:
    """The draft with the column's `value` set at each `place`."""
    with database.explained():
        found = database.connection.sql(f"FROM ({changes}) WHERE place IS NOT NULL").to_arrow_table()
    source = np.full(draft.rows, -1)
    source[found["place"].to_numpy()] = np.arange(len(found))
    changed = Draft(draft.kind, draft.path.parent)
    for start, rows in draft.parts():
        wanted = source[start : start + len(rows)]
        values = found["value"].take(pa.array(wanted, mask=wanted < 0)).cast(rows[name].type)
        changed.add(rows.set_column(rows.column_names.index(name), name, pc.coalesce(values, rows[name])))
    return changed.close()
