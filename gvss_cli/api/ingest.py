from collections.abc import Callable
from typing import Annotated, Unpack

from gvss_cli.api import values
from gvss_cli.api.mapping_options import MappingOptions, mapping_of
from gvss_cli.api.operation import Option, operation
from gvss_cli.api.result import Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.core.errors import UsageError
from gvss_cli.core.results import Notes
from gvss_cli.ingest import result
from gvss_cli.ingest.frames import Source
from gvss_cli.ingest.pipeline import ingest_files
from gvss_cli.ingest.staging import OVERDUE
from gvss_cli.render.pages.ingest import ingest_page

# Rows may be lost, doubled or misplaced, which even a quiet run reports.
_URGENT = (OVERDUE, "mapping_changed", "source_changed", "rows_in_a_cell", "future_times")


class IngestResult(Result, result.IngestResult):
    KIND, IS_EXACT = "ingest", True


@operation
def ingest(
    store: Workspace,
    *sources: Annotated[Source, Option("Files, folders or globs; - is stdin.", "FILE")],
    wide: Annotated[
        values.Names | None,
        Option("A column of scores that stands for a provider; repeatable.", "COLUMN", "Reading files"),
    ] = None,
    quarantine: Annotated[bool, Option("Add the good rows, and set the bad ones aside.")] = False,
    growing: Annotated[bool, Option("The log is being written: take only lines that have ended.")] = False,
    dry_run: Annotated[bool, Option("Show how the files would be read, and store nothing.")] = False,
    progress: Callable[[str, float], None] | None = None,
    **options: Unpack[MappingOptions],
) -> IngestResult:
    """Append logs to the store: JSON, CSV, Parquet or workbooks. Ingesting twice adds nothing.

    In Python, a source may also be a table, such as a data frame, or some dicts.
    """
    if not sources:
        raise UsageError("usage", "Name the files to ingest. See 'gvss ingest --help'.")
    mapping, notes = mapping_of(options, store.settings, wide), Notes()
    found = ingest_files(
        store.writable_location,
        sources,
        mapping,
        notes,
        quarantine=quarantine,
        growing=growing,
        dry_run=dry_run,
        progress=progress,
    )
    parameters = {
        "from": mapping.origin,
        "kind": mapping.kind,
        "map": mapping.columns,
        "set": mapping.constants,
        "reward_scale": mapping.reward_scale,
        "drop": mapping.dropped,
        "recode": mapping.recodes,
        "wide": mapping.wide,
        "sheet": mapping.sheet,
        "records": mapping.records,
        "quarantine": quarantine,
        "dry_run": dry_run,
    }
    return IngestResult.of(
        ingest_page(found),
        found.commit,
        parameters,
        notes,
        needs_attention=found.quarantined > 0 or any(notice.code in _URGENT for notice in notes.warnings),
        **vars(found),
    )
