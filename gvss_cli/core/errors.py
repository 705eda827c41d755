"""Exit codes, and the errors that a user can cause."""

import difflib
from collections.abc import Iterable
from enum import IntEnum
from typing import Any

from gvss_cli.core.text import listed


class Exit(IntEnum):
    OK = 0
    FINDING = 1
    USAGE = 2
    NO_ANSWER = 3
    BAD_INPUT = 4
    BUG = 5


class GvssError(Exception):
    """A fault that is shown as one message, which names the cause and the fix."""

    exit_code = Exit.BUG

    def __init__(self, code: str, message: str, **details: Any) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.details = details

    def __reduce__(self) -> tuple[Any, ...]:
        """So that it can come back from a worker process."""
        return type(self), (self.code, self.message), vars(self)


class UsageError(GvssError):
    """Wrong options or configuration."""

    exit_code = Exit.USAGE


class NoEvidenceError(GvssError):
    """There are no records or models from which to answer."""

    exit_code = Exit.NO_ANSWER


class InputError(GvssError):
    """Bad input, a missing or damaged store, or a file that cannot be read or written."""

    exit_code = Exit.BAD_INPUT


def file_error(error: OSError) -> InputError:
    return InputError("file_error", f"{error.filename or 'Output'}: {error.strerror or error}.")


def suggest(name: str, known: Iterable[str]) -> str:
    """The sentence that follows an unknown name: the nearest known one, and the others."""
    names = sorted(set(known))
    if not names:
        return "There are none."
    folded = {candidate.casefold(): candidate for candidate in names}
    nearest = difflib.get_close_matches(name.casefold(), folded, n=1)
    guess = f"Did you mean '{folded[nearest[0]]}'? " if nearest else ""
    return f"{guess}Known: {listed(names, most=20)}."


def extra(name: str) -> str:
    """What to install, and how. gvss is in no package index, so a command with its name could fetch a stranger's."""
    return f"the extra gvss[{name}]. In your clone of gvss, run: pip install '.[{name}]'"
