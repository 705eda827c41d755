"""The tables as commands see them: with defaults, and with outcomes applied."""

from collections.abc import Callable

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

# Outcomes are sparse where there are this many requests, at most this share have one, and each takes few bytes.
_MANY_REQUESTS, _SPARSE_SHARE, _NARROW_BYTES = 200_000, 0.25, 128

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


def view_sql(snapshot: Snapshot, kind: str, relation: str | None = None) -> str:
    """A query over the stored views. `relation` is the requests with outcomes applied, where that is done."""
    if relation is None:
        relation = _requests(snapshot) if kind == ROUTING else _with_constants(snapshot, kind)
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


def has_sparse_outcomes(snapshot: Snapshot) -> bool:
    """Whether copying the requests that have outcomes costs less than looking outcomes up in every scan."""
    requests, outcomes = (snapshot.contents[kind].rows for kind in (ROUTING, OUTCOME))
    if requests < _MANY_REQUESTS or not 0 < outcomes <= _SPARSE_SHARE * requests:
        return False
    return sum(file.size for file in snapshot.files_of(ROUTING)) <= _NARROW_BYTES * requests


def joined_once_sql(snapshot: Snapshot, evaluator: Versioned | None, table: Callable[[str], str]) -> str:
    """The `routing` view for an answer of several scans, of each of which a join on ids would be most.

    `table` stores a query's result, and gives its name.
    """
    requests, outcomes = (_with_constants(snapshot, kind) for kind in (ROUTING, OUTCOME))
    join = requests, outcomes, snapshot.contents[OUTCOME].columns, evaluator
    if not has_sparse_outcomes(snapshot):
        return view_sql(snapshot, ROUTING, with_outcomes_sql(*join, table(matched_sql(*join))))
    # The requests that have outcomes are copied, and the rest are read in place. A query for scored requests then
    # reads little more than the copy, and any other tests one bit of a mask where it would probe a large table.
    filled = _filled(snapshot, ROUTING) | (present_columns(snapshot, ROUTING) & set(OUTCOME_FIELDS))
    names = ", ".join([*sorted(filled), "acceptance"])
    copy = table(f"SELECT {names} FROM {with_outcomes_sql(*join, keeps_others=False)}")
    masks = table(f"""
        SELECT _block, coalesce(_mask, 0) AS _mask
        FROM range({snapshot.next_seq[ROUTING] // 64 + 1}) blocks(_block) LEFT JOIN (
            SELECT _seq >> 6 AS _block, bit_or(1::UBIGINT << (_seq & 63)::UBIGINT) AS _mask FROM {copy} GROUP BY 1
        ) USING (_block)
    """)
    both = f"""(
        SELECT {names} FROM {_as_logged(snapshot)} JOIN {masks} ON _block = _seq >> 6
        WHERE (_mask >> (_seq & 63)::UBIGINT) & 1 = 0 UNION ALL FROM {copy}
    )"""
    return view_sql(snapshot, ROUTING, f"(SELECT {_columns(ROUTING, filled)}, acceptance FROM {both})")


def _requests(snapshot: Snapshot) -> str:
    if not snapshot.contents[OUTCOME].rows:
        return _as_logged(snapshot)
    requests, outcomes = (_with_constants(snapshot, kind) for kind in (ROUTING, OUTCOME))
    return with_outcomes_sql(requests, outcomes, snapshot.contents[OUTCOME].columns, None)


def _as_logged(snapshot: Snapshot) -> str:
    return f"(SELECT *, accepted::INTEGER AS acceptance FROM {_with_constants(snapshot, ROUTING)})"


def _with_constants(snapshot: Snapshot, kind: str) -> str:
    """The stored rows, with a constant for each column that is NULL throughout, so that it is never read."""
    return f"(SELECT {_columns(kind, _filled(snapshot, kind))} FROM {stored_view(kind)})"


def _filled(snapshot: Snapshot, kind: str) -> set[str]:
    filled = snapshot.contents[kind].columns | {"_commit", "_seq"}
    return filled | {"_draw"} if "id" in filled else filled


def _columns(kind: str, filled: set[str]) -> str:
    types = stored_columns(kind)
    return ", ".join(name if name in filled else f"NULL::{types[name]} AS {name}" for name in types)
