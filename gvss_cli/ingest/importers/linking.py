"""What an importer can work out only from several records, which may have come in different ingests."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gvss_cli.ingest.drafts import Draft
from gvss_cli.ingest.importers.litellm import DEPLOYMENT
from gvss_cli.ingest.importers.otel import EVALUATION, RESPONSE_ID
from gvss_cli.ingest.mapping import Mapping, Origin
from gvss_cli.store.database import Database
from gvss_cli.store.scans import stored_sql
from gvss_cli.store.schema import EXTRA, OUTCOME, ROUTING, UNKNOWN_PROVIDER
from gvss_cli.store.snapshot import Snapshot
from gvss_cli.store.sql_text import literal, one_of


def unsettled_fields(mapping: Mapping) -> tuple[str, ...]:
    """Fields that can differ between two copies of one record."""
    if mapping.origin is Origin.REPLICATE:
        return "time", "latency"  # Its webhooks and its list need not round times alike.
    if mapping.origin is Origin.PROMPTFOO:
        return ("time",)  # Its JSON has one, and its JSON Lines none.
    if mapping.origin is Origin.LITELLM:
        # The functions below may change these. Calls that were stored before gvss kept `model_id` lack it.
        return *_left_to_importer(mapping, "attempt", "provider", "provider_version", "cost"), EXTRA
    return ()


def linked(database: Database, draft: Draft, snapshot: Snapshot, staged: Draft, mapping: Mapping) -> Draft:
    """`staged` holds the routing records of this ingest."""
    stored = stored_sql(snapshot, ROUTING)
    if draft.kind == ROUTING and mapping.origin is Origin.LITELLM:
        if _left_to_importer(mapping, "attempt"):
            draft = _changed(database, draft, _attempts(draft, stored))
        if "failure_status" in draft.columns and _left_to_importer(mapping, "provider"):
            draft = _changed(database, draft, _deployments_that_failed(draft, stored, mapping))
        if "failure_status" in draft.columns and _left_to_importer(mapping, "cost"):
            draft = _changed(database, draft, _failures_of_unpriced_models(draft, stored))
    if draft.kind == OUTCOME and mapping.origin is Origin.OTEL:
        requests = f"(SELECT id, {EXTRA} FROM {stored}"
        requests += f" UNION ALL SELECT id, {EXTRA} FROM {staged.sql})" if staged.rows else ")"
        draft = _changed(database, draft, _spans_of_responses(draft, requests))
        if _left_to_importer(mapping, "reward"):
            draft = _changed(database, draft, _rival_evaluations(draft, stored_sql(snapshot, OUTCOME)))
    return draft


def _left_to_importer(mapping: Mapping, *names: str) -> list[str]:
    return [name for name in names if name not in (*mapping.columns, *mapping.constants, *mapping.dropped)]


def _attempts(draft: Draft, stored: str) -> str:
    return f"""
        SELECT place, row_number() OVER (PARTITION BY lineage_id ORDER BY time, place NULLS FIRST) AS attempt
        FROM (
            SELECT lineage_id, time, file_row_number AS place FROM {draft.sql} WHERE lineage_id IS NOT NULL
            UNION ALL
            SELECT lineage_id, time, NULL FROM {stored} WHERE lineage_id IN (SELECT lineage_id FROM {draft.sql})
        )"""


def _calls(draft: Draft, stored: str, columns: str) -> str:
    return f"(SELECT {columns} FROM {draft.sql} UNION ALL SELECT {columns} FROM {stored})"


def _deployments_that_failed(draft: Draft, stored: str, mapping: Mapping) -> str:
    """A failure that names only its group goes to the model that its deployment served nearest in time.

    Otherwise it keeps its name only if that is also a model's, as a call that worked or an alias shows.
    """
    deployment, unknown = f"{EXTRA}['{DEPLOYMENT}']", literal(UNKNOWN_PROVIDER)
    is_unnamed = f"""coalesce(provider = {unknown}
        OR failure_status IS NOT NULL AND {EXTRA}['model'] = {EXTRA}['model_group'], false)"""
    calls = _calls(draft, stored, f"provider, provider_version, time, failure_status, {EXTRA}")
    aliased = [alias.name for alias in mapping.aliases.values()]
    is_model = f"f.provider IN (SELECT provider FROM {calls} WHERE failure_status IS NULL)"
    is_model += f" OR {one_of('f.provider', aliased)}" if aliased else ""
    return f"""
        SELECT place, coalesce(d.provider, CASE WHEN {is_model} THEN f.provider ELSE {unknown} END) AS provider,
            CASE WHEN d.provider IS NULL THEN f.provider_version ELSE d.provider_version END AS provider_version
        FROM (
            SELECT file_row_number AS place, provider, provider_version, time, {deployment} AS deployment
            FROM {draft.sql} WHERE {is_unnamed}
        ) f LEFT JOIN (
            SELECT {deployment} AS deployment, provider, provider_version,
                epoch(min(time)) AS since, epoch(max(time)) AS until
            FROM {calls} WHERE NOT {is_unnamed} GROUP BY ALL
        ) d USING (deployment)
        QUALIFY 1 = row_number() OVER (
            PARTITION BY place
            ORDER BY greatest(since - epoch(time), epoch(time) - until), d.provider, d.provider_version
        )"""


def _failures_of_unpriced_models(draft: Draft, stored: str) -> str:
    """SQL that blanks the zero cost of failures where the model has no other known cost, or it would look free."""
    return f"""
        SELECT file_row_number AS place, NULL::DOUBLE AS cost FROM {draft.sql} f
        WHERE cost = 0 AND provider != {literal(UNKNOWN_PROVIDER)} AND NOT EXISTS (
            FROM {_calls(draft, stored, "provider, provider_version, cost")} c
            WHERE c.cost > 0 AND c.provider = f.provider AND c.provider_version IS NOT DISTINCT FROM f.provider_version
        )"""


def _spans_of_responses(draft: Draft, requests: str) -> str:
    """An evaluation that names only a response, or a span that is no call, goes to that response's call."""
    response = f"{EXTRA}['{RESPONSE_ID}']"
    return f"""
        SELECT place, min(id) AS routing_id
        FROM (
            SELECT file_row_number AS place, {response} AS response FROM {draft.sql}
            WHERE routing_id NOT IN (SELECT id FROM {requests} WHERE id IS NOT NULL)
        ) JOIN (SELECT id, {response} AS response FROM {requests}) USING (response)
        GROUP BY place"""


def _rival_evaluations(draft: Draft, stored: str) -> str:
    """SQL that blanks the reward if there are several kinds of evaluation, since none is known to be the one."""
    name = f"{EXTRA}['{EVALUATION}']"
    return f"""
        SELECT file_row_number AS place, NULL::DOUBLE AS reward, NULL::BOOLEAN AS accepted, NULL::VARCHAR AS evaluator
        FROM {draft.sql} WHERE (SELECT count(DISTINCT {name}) FROM {_calls(draft, stored, EXTRA)}) > 1"""


def _changed(database: Database, draft: Draft, changes: str) -> Draft:
    """The draft with the other columns of `changes` set at each `place`."""
    with database.explained():
        found = database.relation(f"FROM ({changes}) WHERE place IS NOT NULL").to_arrow_table()
    if not len(found):
        return draft
    source = np.full(draft.rows, -1)
    source[found["place"].to_numpy()] = np.arange(len(found))

    def change(rows: pa.Table, places: slice) -> pa.Table:
        columns, wanted = {name: rows[name] for name in rows.column_names}, source[places]
        for name in found.drop_columns("place").column_names:
            values = found[name].take(pa.array(wanted, mask=wanted < 0)).cast(rows[name].type)
            columns[name] = pc.if_else(wanted < 0, rows[name], values)
        return pa.table(columns)

    return draft.rewritten(change)
