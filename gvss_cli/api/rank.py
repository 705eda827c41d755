from gvss_cli.api.operation import operation
from gvss_cli.api.result import Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.core.errors import UsageError


@operation
def rank(store: Workspace) -> Result:
    """Not built yet."""
    raise UsageError("bad_option", "gvss rank is not built yet.")
