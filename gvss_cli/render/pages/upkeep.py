"""The pages of `gvss status` and of the commands that maintain a store."""

from pathlib import Path
from typing import TYPE_CHECKING

from gvss_cli.core.text import counted, listed
from gvss_cli.render.figures import NOT_IDENTIFIED, count
from gvss_cli.render.page import Block, Cell, Page, Table, Tone, Toned, cut, numeric
from gvss_cli.store.status import CommitStatus, Status

if TYPE_CHECKING:
    from gvss_cli.store.compaction import Compaction
    from gvss_cli.store.purging import Purge
    from gvss_cli.store.repairing import Repair
    from gvss_cli.store.retraction import Retraction
    from gvss_cli.store.verification import Verification

_FILES_WORTH_MERGING = 100
_PURGE = "'gvss purge' deletes them for good; until then, --as-of can read them."


def retract_page(result: "Retraction", *, dry_run: bool) -> Page:
    if not result.retracted:
        return Page(
            f"Nothing to do: {_commits(result.already_retracted)} had been retracted.", records=[result]
        )
    answer = f"Retracted {_commits(result.retracted)} in commit {result.commit}: "
    if dry_run:
        answer = f"Would retract {_commits(result.retracted)}: "
    answer += f"{counted(result.removed, 'row')} removed"
    steps = [_PURGE] if result.removed and not dry_run else []
    if result.kept:
        answer += f", and {result.kept:,} kept that {_commits(result.kept_by)} also brought"
        steps.insert(0, f"To remove those too, retract {_commits(result.kept_by)}.")
    return Page(f"{answer}.", Tone.UNSURE if result.kept else Tone.PLAIN, next_steps=steps, records=[result])


def erasure_page(result: "Retraction", *, dry_run: bool) -> Page:
    if not (result.removed or result.also_in):
        step = "Check the value. If those records are still only in a log, ingest it and run this again."
        return Page(
            "No record has that value, so nothing was changed.",
            Tone.UNSURE,
            next_steps=[step],
            records=[result],
        )
    rows = listed(counted(n, f"{kind} record") for kind, n in result.removed_by_kind.items() if n)
    answer = f"{'Would erase' if dry_run else 'Erased'} {rows or 'no current record'}"
    answer += (
        "." if dry_run else f" in commit {result.commit}. Ingesting them again will not bring them back."
    )
    elsewhere = (
        "Clean what gvss cannot: the logs that were ingested, such as the router's own; backups and exports; saved "
        "results and pages; other machines' caches; and a bucket's old versions."
    )
    files = (
        [Table(["Files that also hold them"], [[file] for file in result.also_in])] if result.also_in else []
    )
    first = "Run this again without --dry-run, and then 'gvss purge'." if dry_run else _PURGE
    return Page(answer, blocks=files, next_steps=[first, elsewhere], records=[result])


def compact_page(result: "Compaction") -> Page:
    if not result.files_replaced:
        return Page(
            f"Nothing to merge: the store has {counted(result.files, 'data file')}.", records=[result]
        )
    return Page(
        f"Merged {counted(result.files_replaced, 'file')} into {result.files_written:,} in commit {result.commit}.",
        next_steps=["'gvss purge' deletes the replaced files, once they are an hour old."],
        records=[result],
    )


def verify_page(result: "Verification") -> Page:
    commits, files = counted(result.commits, "commit"), counted(result.files, "data file")
    models, pictures = counted(result.models, "model"), counted(result.pictures, "picture")
    last = f", {models} and {pictures}" if result.pictures else f" and {models}"
    answer = f"The store is intact: {commits}, {files}{last} match their hashes."
    unused = f"'gvss purge' can delete {counted(result.unused_files, 'unused file')}."
    return Page(answer, Tone.GOOD, next_steps=[unused] if result.unused_files else [], records=[result])


def purge_page(result: "Purge", grace: str, *, dry_run: bool) -> Page:
    answer = "Nothing to delete."
    if result.files_deleted:
        verb = "Would delete" if dry_run else "Deleted"
        answer = f"{verb} {counted(result.files_deleted, 'file')} ({file_size(result.bytes_deleted)})."
    waiting = (
        f"{counted(result.files_waiting, 'file')} fell out of use less than {grace} ago. "
        "Purge again later, or with --grace 0s if no other gvss command is running."
    )
    return Page(answer, next_steps=[waiting] if result.files_waiting else [], records=[result])


def repair_page(result: "Repair", *, dry_run: bool) -> Page:
    if not result.faults:
        return Page("Nothing to repair: the store is intact.", Tone.GOOD, records=result.ingest_again)
    blocks: list[Block] = [*cut(result.faults)]
    steps = []
    if result.ingest_again:
        rows = [
            [str(lost.commit), lost.file or "(standard input, or Python)"] for lost in result.ingest_again
        ]
        blocks.append(Table([*numeric("commit"), "file"], rows, title="To ingest again"))
        steps.append(
            "Ingest these files again, with the options that you gave them before. No record is doubled."
        )
    if result.unknown_commits:
        steps.append(
            f"What {_commits(result.unknown_commits)} did is not known. Repeat the ingests, retractions and fits "
            "of that time; 'gvss status' shows the commits before and after."
        )
    if result.models_lost:
        steps.append(f"Run 'gvss fit' to replace {listed(result.models_lost)}.")
    if result.pictures_lost:
        steps.append("Repeat 'gvss run', which draws only the lost pictures again.")
    if dry_run:
        steps = [
            "Restore the files from a backup if you have one. If not, run this again without --dry-run.",
            *steps,
        ]
    parts = [_commits(result.set_aside)] if result.set_aside else []
    parts += [counted(len(result.models_lost), "model")] if result.models_lost else []
    if not parts and not result.rows_lost:
        answer = (
            f"{'A repair would lose' if dry_run else 'The store works again, and lost'} no current record."
        )
        return Page(answer, Tone.GOOD, blocks, steps if result.pictures_lost else [], result.ingest_again)
    answer = f"{'Would set' if dry_run else 'Set'} aside {' and '.join(parts) or 'the lost rows'}"
    if result.rows_lost:
        answer += f", with {counted(result.rows_lost, 'lost row')}"
    if result.rows_withdrawn:
        answer += f" {'and' if result.rows_lost else 'with'} {counted(result.rows_withdrawn, 'intact row')}"
    answer += "." if dry_run else ". The store works again."
    return Page(answer, Tone.UNSURE, blocks, steps, result.ingest_again)


def file_size(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:,.0f} kB"


def _commits(numbers: list[int]) -> str:
    return f"{'commit' if len(numbers) == 1 else 'commits'} {listed(numbers)}"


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
