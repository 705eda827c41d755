"""The tables as commands see them: with defaults, and with outcomes applied."""

from gvss_cli.core.names import Versioned
from gvss_cli.store.outcomes import matched_sql, with_outcomes_sql
from gvss_cli.store.schema import (
    EXTRA,
    FIELDS,
    INJECTION,
    OUTCOME,
    OUTCOME_FIELDS,
    ROUTING,
    ROUTING_DEFAULTS,
    stored_columns,
)
from gvss_cli.store.snapshot import Snapshot

_DEFAULTS = {
    ROUTING: {
        **ROUTING_DEFAULTS,
        "reward": "coalesce(reward, CASE WHEN failure_status IS NOT NULL THEN 0 ELSE acceptance END)",
    },
    INJECTION: {
        "synthetic_or_real": "coalesce(synthetic_or_real, "
        "CASE WHEN label_source IN ('injection', 'benchmark') THEN 'synthetic' ELSE 'real' END)"
    },
    # An outcome stores 'ok', so that it can overrule an earlier failure.
    OUTCOME: {"failure_status": "nullif(failure_status, 'ok')"},
}


def present_columns(snapshot: Snapshot, kind: str) -> set[str]:
    """The columns of a view that may hold a value."""
    if not snapshot.contents[kind].rows:
        return set()
    columns = snapshot.contents[kind].columns | {"_commit", "_seq", "_draw"}
    if kind == INJECTION:
        columns.add("synthetic_or_real")
    if kind == ROUTING:
        columns |= {"task_cell", "traffic"} | (snapshot.contents[OUTCOME].columns & set(OUTCOME_FIELDS))
        if columns & {"failure_status", "accepted"}:
            columns.add("reward")
    return columns


def stored_view(kind: str) -> str:
    return f"_stored_{kind}"


def view_sql(
    snapshot: Snapshot, kind: str, evaluator: Versioned | None = None, matched: str | None = None
) -> str:
    """A query over the stored views."""
    relation = _with_constants(snapshot, kind)
    if kind == ROUTING and snapshot.contents[OUTCOME].rows:
        outcomes = _with_constants(snapshot, OUTCOME)
        relation = with_outcomes_sql(
            relation, outcomes, snapshot.contents[OUTCOME].columns, evaluator, matched
        )
    elif kind == ROUTING:
        relation = f"(SELECT *, accepted::INTEGER AS acceptance FROM {relation})"
    present, types = present_columns(snapshot, kind), stored_columns(kind)
    derived = _DEFAULTS.get(kind, {}) | {"_draw": "coalesce(_draw, gvss_hash(_seq + 1))"}
    if kind == ROUTING and not snapshot.contents[kind].may_have_cell("all"):
        # A bare column keeps its Parquet dictionary, which makes grouping by it a third quicker.
        del derived["task_cell"]
    columns = (
        f"{derived.get(name, name) if name in present else f'NULL::{types[name]}'} AS {name}"
        for name in (*FIELDS[kind], EXTRA, "_commit", "_seq", "_draw")
    )
    return f"SELECT {', '.join(columns)} FROM {relation}"


def matched_outcomes_sql(snapshot: Snapshot, evaluator: Versioned | None) -> str:
    requests, outcomes = (_with_constants(snapshot, kind) for kind in (ROUTING, OUTCOME))
    return matched_sql(requests, outcomes, snapshot.contents[OUTCOME].columns, evaluator)


def _with_constants(snapshot: Snapshot, kind: str) -> str:
    """The stored rows, with a constant for each column that is NULL throughout, so that it is never read."""
    filled = snapshot.contents[kind].columns | {"_commit", "_seq"}
    if "id" in filled:
        filled.add("_draw")
    columns = (
        name if name in filled else f"NULL::{type_} AS {name}" for name, type_ in stored_columns(kind).items()
    )
    return f"(SELECT {', '.join(columns)} FROM {stored_view(kind)})"
