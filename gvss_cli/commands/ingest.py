"""gvss ingest: append logs to the store."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.mapping_options import MappingOptions
from gvss_cli.commands.support.options import CommonOptions, option
from gvss_cli.commands.support.reply import Reply
from gvss_cli.core.results import Notes
from gvss_cli.render.page import printable

app = typer.Typer()


@command(app, "ingest", Panel.START, example="gvss ingest export.csv --map provider=Model --dry-run")
def ingest(
    files: Annotated[
        list[Path],
        typer.Argument(help="Files, folders or globs; - is stdin.", metavar="FILE", readable=False),
    ],
    reading: MappingOptions,
    common: CommonOptions,
    quarantine: Annotated[
        bool, option("Add the good rows, and set the bad ones aside.", None, None, "--quarantine")
    ] = False,
    growing: Annotated[
        bool, option("The log is being written: take only lines that have ended.", None, None, "--growing")
    ] = False,
    dry_run: Annotated[
        bool, option("Show how the files would be read, and store nothing.", None, None, "--dry-run")
    ] = False,
) -> Reply:
    """Append logs to the store: JSON Lines, CSV or Parquet. Ingesting twice adds nothing."""
    from gvss_cli.ingest.pipeline import ingest_files
    from gvss_cli.render.pages.ingest import ingest_page

    mapping, notes = reading.mapping(common.settings), Notes()
    with _progress_bar() as progress:
        result = ingest_files(
            common.store_path,
            files,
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
        "quarantine": quarantine,
        "dry_run": dry_run,
    }
    reply = Reply("ingest", result, ingest_page(result), result.commit, parameters, notes, exact=True)
    reply.needs_attention = result.quarantined > 0
    return reply


@contextmanager
def _progress_bar() -> Iterator[Callable[[str, float], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Reading", total=1)
        # Short of 1, so that the clock runs on while ids are checked.
        yield lambda file, share: bar.update(task, description=printable(file), completed=min(share, 0.99))
