"""The pictures that `gvss run` made, each kept under its SHA-256. A record names one as `sha256:HEX`."""

import hashlib
import re

from gvss_cli.core.locations import Location
from gvss_cli.store import log
from gvss_cli.store.storage import storage_at

PICTURES = "pictures"
_PREFIX = "sha256:"
_REFERENCE = re.compile(_PREFIX + "[0-9a-f]{64}")


def is_stored_picture(reference: str) -> bool:
    return bool(_REFERENCE.fullmatch(reference))


def reference_to(content: bytes) -> str:
    return _PREFIX + hashlib.sha256(content).hexdigest()


def picture_path(store: Location, reference: str) -> Location:
    return store / _name(reference)


def keep_picture(store: Location, content: bytes) -> str:
    """Writes it even if it is there, so that a purge that runs meanwhile sees it as new."""
    storage, reference = storage_at(store), reference_to(content)
    storage.make_folder(PICTURES)
    storage.put(_name(reference), content)
    return reference


def read_picture(store: Location, reference: str) -> bytes:
    """Raises an InputError with the code `damaged_store` if it is missing or altered."""
    try:
        content = storage_at(store).read(_name(reference))
    except FileNotFoundError:
        raise log.damaged(picture_path(store, reference), "is missing") from None
    if reference_to(content) != reference:
        raise log.damaged(picture_path(store, reference), "was altered or cut short")
    return content


def _name(reference: str) -> str:
    if not is_stored_picture(reference):
        raise ValueError(f"{reference!r} names no stored picture")
    return f"{PICTURES}/{reference.removeprefix(_PREFIX)}"
