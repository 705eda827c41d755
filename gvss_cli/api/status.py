from typing import Annotated, Unpack

from gvss_cli.api.operation import Option, ignore, operation
from gvss_cli.api.options import RecordOptions
from gvss_cli.api.result import Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.core.results import Notes
from gvss_cli.render.pages.upkeep import status_page
from gvss_cli.store.status import Status, read_status


class StatusResult(Result, Status):
    KIND = "status"


@operation
def status(
    store: Workspace,
    *,
    commits: Annotated[int, Option("How many of the latest commits to list.", "N", least=0)] = 10,
    **options: Unpack[RecordOptions],
) -> StatusResult:
    """Show what is stored: records, providers and the latest commits."""
    filters, as_of, notes = store.filters(options), store.commit_of(options), Notes()
    ignore(notes, options, "pool_versions", when="on status")
    commit, found = read_status(store.location, as_of, filters, commits, store.settings.cells)
    parameters = {"filters": filters, "as_of": as_of}
    return StatusResult.of(status_page(found, commit), commit, parameters, notes, **vars(found))
