"""One file outside the store, on this machine or in a bucket, such as the policy that a router follows."""

import os
from pathlib import Path

from gvss_cli.core.files import write_atomically
from gvss_cli.core.locations import located
from gvss_cli.store.storage import storage_at


def publish_text(target: str | os.PathLike[str], text: str) -> None:
    """Create or replace a file or an object. A reader sees the old text or the new, never a part."""
    location = located(target)
    if isinstance(location, Path):
        write_atomically(location, text)
    else:
        storage_at(location.parent).put(location.name, text.encode())


def read_published(target: str | os.PathLike[str]) -> bytes:
    """Raises FileNotFoundError if nothing is there, and a GvssError if a bucket cannot be read."""
    location = located(target)
    return storage_at(location.parent).read(location.name)
