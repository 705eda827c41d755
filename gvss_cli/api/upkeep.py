"""compact, retract, purge, verify and repair."""

import re
from datetime import timedelta
from typing import Annotated

from gvss_cli.api import values
from gvss_cli.api.operation import Option, operation
from gvss_cli.api.result import Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.core.errors import UsageError
from gvss_cli.render.pages.upkeep import (
    compact_page,
    erasure_page,
    purge_page,
    repair_page,
    retract_page,
    verify_page,
)
from gvss_cli.store import compaction, erasure, purging, repairing, retraction, verification


class CompactResult(Result, compaction.Compaction):
    KIND = "compact"


class RetractResult(Result, retraction.Retraction):
    KIND = "retract"


class PurgeResult(Result, purging.Purge):
    KIND = "purge"


class VerifyResult(Result, verification.Verification):
    KIND = "verify"


class RepairResult(Result, repairing.Repair):
    KIND = "repair"


@operation
def compact(store: Workspace) -> CompactResult:
    """Merge small files, so that queries run faster. No result changes."""
    found = compaction.compact(store.writable_location)
    return CompactResult.of(compact_page(found), found.commit, **vars(found))


@operation
def retract(
    store: Workspace,
    *commits: Annotated[str | int, Option("Commits, or ranges such as 4-9.", "COMMIT")],
    where: Annotated[
        values.Assignments | None,
        Option("Erase the records with this value, and their outcomes, for good; repeatable.", "FIELD=VALUE"),
    ] = None,
    dry_run: Annotated[bool, Option("Say what would go, and change nothing.")] = False,
) -> RetractResult:
    """Undo an ingest with a new commit, or erase one user's records."""
    texts, pairs = values.names(commits), values.assignments(where, "--where")
    if bool(texts) == bool(pairs):
        raise UsageError(
            "usage",
            "Name either the commits to retract, which 'gvss status' lists, or records, with --where FIELD=VALUE.",
        )
    if pairs:
        found = erasure.erase(store.writable_location, list(pairs), dry_run=dry_run)
        page = erasure_page(found, dry_run=dry_run)
    else:
        found = retraction.retract(store.writable_location, list(map(_numbers, texts)), dry_run=dry_run)
        page = retract_page(found, dry_run=dry_run)
    # The values are left out, since a job's output is often kept.
    parameters = {"commits": texts, "where": [name for name, _ in pairs], "dry_run": dry_run}
    return RetractResult.of(page, found.commit, parameters, **vars(found))


@operation
def purge(
    store: Workspace,
    *,
    grace: Annotated[
        values.Age, Option("Keep replaced and orphaned files this long, for running commands.", "AGE")
    ] = "1h",
    dry_run: Annotated[bool, Option("Say what would go, and delete nothing.")] = False,
) -> PurgeResult:
    """Delete retracted records, and replaced and orphaned files, for good."""
    kept_for = values.age(grace, "--grace")
    found = purging.purge(
        store.writable_location, timedelta(hours=1) if kept_for is None else kept_for, dry_run=dry_run
    )
    page = purge_page(found, str(grace), dry_run=dry_run)
    return PurgeResult.of(page, found.commit, {"grace": grace, "dry_run": dry_run}, **vars(found))


@operation
def verify(store: Workspace) -> VerifyResult:
    """Check the hash of every commit, data file, model and picture."""
    found = verification.verify(store.location)
    return VerifyResult.of(verify_page(found), found.commit, **vars(found))


@operation
def repair(
    store: Workspace,
    *,
    dry_run: Annotated[bool, Option("Say what would be set aside, and change nothing.")] = False,
) -> RepairResult:
    """Mend a damaged store, not images: set aside what is lost, and say what to ingest again."""
    found = repairing.repair(store.writable_location, dry_run=dry_run)
    page, parameters = repair_page(found, dry_run=dry_run), {"dry_run": dry_run}
    return RepairResult.of(page, found.commit, parameters, needs_attention=bool(found.faults), **vars(found))


def _numbers(text: str) -> range:
    match = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", text.strip())
    if match and (numbers := range(int(match[1]), int(match[2] or match[1]) + 1)):
        return numbers
    raise UsageError(
        "bad_option", f"'{text}' is not a commit's number, or a range such as 4-9. See 'gvss status'."
    )
