"""Any exception as an error that has a message and an exit code."""

import traceback

from gvss_cli.core.errors import GvssError, file_error


def as_fault(error: Exception) -> GvssError:
    if isinstance(error, GvssError):
        return error
    if isinstance(error, OSError):
        return file_error(error)
    traceback.print_exception(error)
    return GvssError("bug", f"This is a bug in gvss ({type(error).__name__}: {error}). Please report it.")
