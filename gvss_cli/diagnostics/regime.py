"""Where the current regime of a version key begins: after its last change that lasted."""

from dataclasses import replace
from datetime import datetime, timedelta

from gvss_cli.changes.present import note_passing, was_undone
from gvss_cli.core.question import Method
from gvss_cli.core.results import Json, plain
from gvss_cli.core.text import listed
from gvss_cli.core.times import iso
from gvss_cli.core.windows import Boundary, Window
from gvss_cli.diagnostics.row_changes import RowChange, RowTest
from gvss_cli.diagnostics.saved_model import KIND_NAME, SavedModel
from gvss_cli.diagnostics.silent_changes import ChangeHistory, scan_history, within_day_noise
from gvss_cli.evidence.conditions import Condition
from gvss_cli.evidence.injections.counts import DAYS, Injections
from gvss_cli.evidence.injections.keys import extent, key_label
from gvss_cli.evidence.injections.rows import saved_tally
from gvss_cli.evidence.model_records import filter_parameters, since_change
from gvss_cli.models.contract import Inquiry
from gvss_cli.stats.scan import PERIOD_SECONDS


def regime_start(
    inquiry: Inquiry, injections: Injections, key: Json, name: str, chosen: Condition
) -> Boundary | None:
    """`chosen` selects the key's records. Pooled versions are a mixture on request, and are left so."""
    if inquiry.filters.pool_versions:
        return None
    records, margin, alpha = inquiry.records, inquiry.settings.gate.tv_margin, inquiry.confidence.alpha / 2
    parent = _parent(inquiry, key, name)
    start = Window.of(parent.artifact).after if parent else None
    if start and not extent(records, chosen & since_change(start)).n:
        # The filters ask about the time before the change.
        parent, start = None, None
    began = parent and parent.artifact["validity_interval"][0]
    if start and began:
        whole = scan_history(injections, chosen, alpha, margin)
        start = None if was_undone(datetime.fromisoformat(began), whole.changes) else start
    remaining, message = chosen & since_change(start), None

    history = scan_history(injections, remaining, alpha, margin)
    note_passing(f"The diagnostic model for {key_label(key)}", history.changes, inquiry.notes)
    if changes := history.lasting:
        start = Boundary(records.commit or 0, changes[-1].change_time)
        moved = listed((row.row for row in changes[-1].rows), 3)
        message = f"changed around {iso(changes[-1].change_time)[:10]} with no new version ({moved})"
    if parent and history.days < 2 and (commit := parent.changed_commit(remaining, alpha, margin)):
        start, message = Boundary(commit - 1, None), f"changed in commit {commit} with no new version"
    elif parent:
        later = remaining & parent.later
        count, first_time, _ = extent(records, later)
        # Of two proven boundaries, the later one leaves fewer old records in.
        if count and (not changes or (first_time and first_time >= changes[-1].change_time)):
            rows = RowTest(alpha, Method.ANYTIME, margin).compare(parent.against(later), plan=False)
            rows = apart_from_day_noise(parent, rows, later, history, alpha)
            if moved := listed((row.row for row in rows if row.changed), 3):
                start = Window.of(parent.artifact).end
                message = f"has changed since {parent.artifact['id']} with no new version ({moved})"
    if message:
        inquiry.notes.warn(
            "change_detected",
            f"The diagnostic model for {key_label(key)} {message}. Only later records are used.",
        )
    return start


def apart_from_day_noise(
    model: SavedModel, rows: list[RowChange], later: Condition, history: ChangeHistory, alpha: float
) -> list[RowChange]:
    """Of a model against later records: a row has `changed` only if that stands out among days, and lasted."""
    last = model.artifact["validity_interval"][1]
    if not last or not any(row.changed for row in rows):
        return rows
    ended = datetime.fromisoformat(last)
    recent = [change for change in history.changes if change.first_alarm > ended - timedelta(days=1)]
    if any(change.lasted for change in recent):
        return rows
    if recent:
        return [replace(row, changed=False) for row in rows]
    fitted = DAYS.tallies(model.injections, model.used) if model.is_held else {}
    # Another store's model counts as one day.
    fitted = fitted or {int(ended.timestamp() // PERIOD_SECONDS): saved_tally(model.artifact)}
    ordinary = within_day_noise(model.injections, fitted, later, alpha)
    return [replace(row, changed=False) if row.row in ordinary else row for row in rows]


def _parent(inquiry: Inquiry, key: Json, name: str) -> SavedModel | None:
    """The newest model of the same population. What retracted records proved is no longer proven."""
    population = plain(filter_parameters(inquiry.filters))
    for artifact in inquiry.registry.newest_first(KIND_NAME, name):
        same = artifact["version_key"] == key and population.items() <= artifact["parameters"].items()
        if same and not inquiry.registry.retracted_commits(artifact):
            return SavedModel(artifact, inquiry)
    return None
