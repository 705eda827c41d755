"""Where the current regime of a version key begins: after its last proven change."""

from datetime import UTC, datetime

from gvss_cli.artifacts.model import Boundary, Window
from gvss_cli.core.question import Method
from gvss_cli.core.results import Json, plain
from gvss_cli.core.text import listed
from gvss_cli.core.times import iso
from gvss_cli.diagnostics.changes import scan_history
from gvss_cli.diagnostics.drift import RowTest
from gvss_cli.diagnostics.evidence import Injections
from gvss_cli.diagnostics.keys import key_label
from gvss_cli.diagnostics.rows import row_name
from gvss_cli.lifecycle.contract import Inquiry
from gvss_cli.lifecycle.diagnostic_records import KIND_NAME, SavedModel
from gvss_cli.lifecycle.usage import beyond_sql, filter_parameters
from gvss_cli.store.records import Records
from gvss_cli.store.sql_text import all_of


def regime_start(
    inquiry: Inquiry, injections: Injections, key: Json, name: str, chosen: str
) -> Boundary | None:
    """`chosen` selects the key's records. Pooled versions are a mixture on request, and are left so."""
    if inquiry.filters.pool_versions:
        return None
    records, margin, alpha = inquiry.records, inquiry.settings.gate.tv_margin, inquiry.confidence.alpha / 2
    parent = _parent(inquiry, key, name)
    start = Window.of(parent.artifact).after if parent else None
    if start and not count_and_times(records, all_of([chosen, beyond_sql(start)]))[0]:
        # The filters ask about the time before the change.
        parent, start = None, None
    remaining, message = all_of([chosen, beyond_sql(start)]), None

    history = scan_history(injections, remaining, alpha, margin)
    if changes := history.changes:
        start = Boundary(records.commit or 0, changes[-1].change_time)
        moved = listed((row_name(row.table, row.action, row.state) for row in changes[-1].rows), 3)
        message = f"changed around {iso(changes[-1].change_time)[:10]} with no new version ({moved})"
    if parent and history.days < 2 and (commit := parent.changed_commit(remaining, alpha, margin)):
        start, message = Boundary(commit - 1, None), f"changed in commit {commit} with no new version"
    elif parent:
        later = all_of([remaining, parent.later_sql])
        count, first_time, _ = count_and_times(records, later)
        # Of two proven boundaries, the later one leaves fewer old records in.
        if count and (not changes or (first_time and first_time >= changes[-1].change_time)):
            rows = RowTest(alpha, Method.ANYTIME, margin).compare(parent.against(later), plan=False)
            if moved := listed((row.row for row in rows if row.changed), 3):
                start = Window.of(parent.artifact).end
                message = f"has changed since {parent.artifact['id']} with no new version ({moved})"
    if message:
        inquiry.notes.warn(
            "change_detected",
            f"The diagnostic model for {key_label(key)} {message}. Only later records are used.",
        )
    return start


def count_and_times(records: Records, condition: str) -> tuple[int, datetime | None, datetime | None]:
    """How many injection records meet the condition, and their first and last times."""
    count, *ends = records.rows(f"SELECT count(*), min(time), max(time) FROM injection WHERE {condition}")[0]
    first, last = (end.replace(tzinfo=UTC) if end else None for end in ends)
    return count, first, last


def _parent(inquiry: Inquiry, key: Json, name: str) -> SavedModel | None:
    """The newest model of the same population. What retracted records proved is no longer proven."""
    population = plain(filter_parameters(inquiry.filters))
    for artifact in inquiry.registry.newest_first(KIND_NAME, name):
        same = artifact["version_key"] == key and population.items() <= artifact["parameters"].items()
        if same and not inquiry.registry.retracted_commits(artifact):
            return SavedModel(artifact, inquiry.records, inquiry.registry)
    return None
