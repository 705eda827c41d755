"""Writing a file so that a reader never sees half of it."""

import os
from pathlib import Path

from gvss_cli.core.errors import InputError


def write_atomically(path: Path, text: str) -> None:
    """Create or replace `path`, and any missing folders above it."""
    partial = path.parent / f".{os.urandom(8).hex()}.tmp"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("x", encoding="utf-8", newline="") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError("cannot_write", f"Cannot write {path}: {error.strerror}.") from None
