import os
from pathlib import Path
from typing import Annotated

from gvss_cli.api.operation import Option, operation
from gvss_cli.api.options import FileOption
from gvss_cli.api.result import Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.core.errors import UsageError
from gvss_cli.core.files import write_atomically
from gvss_cli.core.locations import Location
from gvss_cli.core.results import Notes
from gvss_cli.core.settings import DEFAULT_FILE, DiagnosticSettings, Settings
from gvss_cli.diagnostics.vocabulary import Vocabulary, vocabulary_of
from gvss_cli.evidence.contents import Inventory, take_inventory
from gvss_cli.render.page import Page
from gvss_cli.render.starter import starter_text
from gvss_cli.store import log
from gvss_cli.store.records import open_records


class InitResult(Result):
    KIND = "init"
    path: str | None
    text: str


@operation
def init(
    store: Workspace,
    *,
    out: Annotated[
        FileOption | None, Option("Where to write; --config or gvss.toml by default, - for stdout.", "FILE")
    ] = None,
    force: Annotated[bool, Option("Replace the file if it is there.")] = False,
) -> InitResult:
    """Write a commented gvss.toml from what the store holds."""
    path = Path(out or store.config or DEFAULT_FILE)
    is_printed = str(path) == "-"
    if os.path.isfile(path) and not (force or is_printed):  # noqa: PTH113 (Path.is_file can raise)
        raise UsageError(
            "file_exists",
            f"{path} is there already. Replace it with --force, or see what would be written with --out -.",
        )
    notes, folder = Notes(), _folder(store, path)
    records = open_records(folder, store.as_of) if log.exists(folder) else None
    inventory = take_inventory(records) if records else Inventory()
    named = os.path.relpath(folder, path.parent) if isinstance(folder, Path) else str(folder)
    text = starter_text(inventory, _vocabulary(inventory, notes), named)
    if not is_printed:
        write_atomically(path, text)

    source = (
        f"from the store at {folder}" if records else f"with examples, since there is no store at {folder}"
    )
    steps = ["Remove the # from the settings that you want."]
    if folder != Path(Settings.store):
        steps.append("Remove it from `store`, or other commands will need --store.")
    found = {"path": None if is_printed else str(path), "text": text}
    page = Page(f"Wrote {path}, {source}.", next_steps=steps, records=[found])
    commit, verbatim = records.commit if records else None, text if is_printed else None
    return InitResult.of(page, commit, {}, notes, verbatim=verbatim, needs_attention=is_printed, **found)


def _vocabulary(inventory: Inventory, notes: Notes) -> Vocabulary | None:
    try:
        return vocabulary_of(inventory.names, DiagnosticSettings(), Notes()) if inventory.names else None
    except UsageError as fault:
        notes.warn(fault.code, fault.message)
        return None


def _folder(store: Workspace, written: Path) -> Location:
    """The store's location, even if the settings file that is about to be written is missing or unreadable."""
    try:
        return store.location
    except UsageError:
        if os.path.realpath(written) != os.path.realpath(store.config or DEFAULT_FILE):
            raise
        return store.named_location or Path(Settings.store)
