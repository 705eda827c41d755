"""The page of `gvss status`."""

from pathlib import Path

from gvss_cli.core.text import counted, listed
from gvss_cli.render.figures import NOT_IDENTIFIED, count
from gvss_cli.render.page import Cell, Page, Table, Tone, Toned, numeric
from gvss_cli.render.pages.upkeep import file_size
from gvss_cli.store.status import CommitStatus, Status

_FILES_WORTH_MERGING = 100


def status_page(status: Status, commit: int) -> Page:
    kinds = Table(
        ["kind", *numeric("records"), "first (UTC)", "last (UTC)"],
        [[t.kind, count(t.records), _minute(t.first_time), _minute(t.last_time)] for t in status.tables],
    )
    providers = Table(
        ["provider", "version", *numeric("records")],
        [[p.provider, p.provider_version or NOT_IDENTIFIED, count(p.records)] for p in status.providers],
        caption=f"In {counted(status.task_cells, 'task cell')}.",
        most_rows=20,
    )
    commits = Table(
        [*numeric("commit"), "time (UTC)", "operation", *numeric("rows"), "what"],
        [_commit_row(entry) for entry in status.commits],
        most_rows=None,
    )
    holdings = [counted(rows, f"{kind} record") for kind, rows in status.records.items() if rows] or [
        "no records"
    ]
    holdings += [counted(status.models, "model")] if status.models else []
    answer = (
        f"At commit {commit}, {status.store} holds {', '.join(holdings)} "
        f"({counted(status.files, 'data file')}, {file_size(status.bytes)})."
    )
    blocks = [table for table in (kinds, providers, commits) if table.rows]
    return Page(answer, Tone.PLAIN, blocks, _next_steps(status), status.tables)


def _commit_row(entry: CommitStatus) -> list[Cell]:
    what = listed((Path(file).name for file in entry.files), most=2) or entry.model or ""
    return [
        str(entry.commit),
        _minute(entry.time),
        Toned("ingest, retracted", Tone.FAINT) if entry.retracted else entry.operation,
        count(entry.rows) if entry.operation in ("ingest", "retract", "repair") else "",
        f"commit {listed(entry.retracts)}" if entry.retracts else what,
    ]


def _next_steps(status: Status) -> list[str]:
    steps = []
    if status.unmatched_outcomes:
        steps.append(
            f"No request matches {counted(status.unmatched_outcomes, 'outcome')}. Ingest the requests, "
            "or check that routing_id is the request's id."
        )
    if status.quarantined:
        steps.append(f'gvss sql "SELECT * FROM quarantine" shows {counted(status.quarantined, "bad row")}.')
    if status.files > _FILES_WORTH_MERGING and status.bytes < status.files * 1e6:
        steps.append("'gvss compact' merges the small files, which makes queries faster.")
    return steps


def _minute(time: str | None) -> str:
    return time[:16].replace("T", " ") if time else NOT_IDENTIFIED
