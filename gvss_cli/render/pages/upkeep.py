"""The pages of `retract`, `compact`, `verify` and `purge`."""

from typing import TYPE_CHECKING

from gvss_cli.core.text import counted, listed
from gvss_cli.render.page import Page, Tone

if TYPE_CHECKING:
    from gvss_cli.store.compaction import Compaction
    from gvss_cli.store.purging import Purge
    from gvss_cli.store.retraction import Retraction
    from gvss_cli.store.verification import Verification


def retract_page(result: "Retraction") -> Page:
    if not result.retracted:
        return Page(
            f"Nothing to do: {_commits(result.already_retracted)} had been retracted.", records=[result]
        )
    answer = f"Retracted {_commits(result.retracted)} in commit {result.commit}: "
    answer += f"{counted(result.removed, 'row')} removed"
    steps = (
        ["'gvss purge' deletes them for good; until then, --as-of can read them."] if result.removed else []
    )
    if result.kept:
        answer += f", and {result.kept:,} kept that {_commits(result.kept_by)} also brought"
        steps.insert(0, f"To remove those too, retract {_commits(result.kept_by)}.")
    return Page(f"{answer}.", Tone.UNSURE if result.kept else Tone.PLAIN, next_steps=steps, records=[result])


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
    parts = (
        counted(result.commits, "commit"),
        counted(result.files, "data file"),
        counted(result.models, "model"),
    )
    steps = (
        [f"'gvss purge' can delete {counted(result.unused_files, 'unused file')}."]
        if result.unused_files
        else []
    )
    return Page(
        "The store is intact: {}, {} and {} match their hashes.".format(*parts),
        Tone.GOOD,
        (),
        steps,
        [result],
    )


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


def file_size(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:,.0f} kB"


def _commits(numbers: list[int]) -> str:
    return f"{'commit' if len(numbers) == 1 else 'commits'} {listed(numbers)}"
