import os
from pathlib import Path
from typing import Annotated

import typer

from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.options import CommonOptions, option
from gvss_cli.commands.support.reply import Reply
from gvss_cli.core.errors import UsageError
from gvss_cli.core.files import write_atomically
from gvss_cli.core.results import Notes
from gvss_cli.core.settings import DEFAULT_FILE, Settings
from gvss_cli.render.page import Page

app = typer.Typer()


@command(app, "init", Panel.START, example="gvss init --out -")
def init(
    common: CommonOptions,
    out: Annotated[
        Path | None, option("Where to write; --config or gvss.toml by default, - for stdout.", "FILE")
    ] = None,
    force: Annotated[bool, option("Replace the file if it is there.", None, None, "--force")] = False,
) -> Reply:
    """Write a commented gvss.toml from what the store holds."""
    from gvss_cli.lifecycle.inventory import Inventory, take_inventory
    from gvss_cli.render.starter import starter_text
    from gvss_cli.store import log
    from gvss_cli.store.records import open_records

    path = out or common.config or DEFAULT_FILE
    is_printed = str(path) == "-"
    if os.path.isfile(path) and not (force or is_printed):  # noqa: PTH113 (Path.is_file can raise)
        raise UsageError(
            "file_exists",
            f"{path} is there already. Replace it with --force, or see what would be written with --out -.",
        )
    notes, store = Notes(), _store(common, path)
    records = open_records(store) if log.exists(store) else None
    inventory = take_inventory(records, notes) if records else Inventory()
    text = starter_text(inventory, os.path.relpath(store, path.parent))
    if not is_printed:
        write_atomically(path, text)

    source = f"from the store at {store}" if records else f"with examples, since there is no store at {store}"
    steps = ["Remove the # from the settings that you want."]
    if store != Path(Settings.store):
        steps.append("Remove it from `store`, or other commands will need --store.")
    result = {"path": None if is_printed else str(path), "text": text}
    page = Page(f"Wrote {path}, {source}.", next_steps=steps, records=[result])
    commit, raw = records.commit if records else None, text if is_printed else None
    return Reply("init", result, page, commit, notes=notes, raw=raw, needs_attention=is_printed)


def _store(common: CommonOptions, written: Path) -> Path:
    """The settings that are about to be written need not be there yet, or be readable."""
    try:
        return common.store_path
    except UsageError:
        if os.path.realpath(written) != os.path.realpath(common.config or DEFAULT_FILE):
            raise
        return common.store or Path(Settings.store)
