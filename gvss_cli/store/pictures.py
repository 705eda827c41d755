"""The pictures that `gvss run` made, each kept under its SHA-256. A record names one as `sha256:HEX`."""

import hashlib
import re
from collections.abc import Iterable
from contextlib import closing

from gvss_cli.core.locations import Location
from gvss_cli.store import log
from gvss_cli.store.runs import RUN_FIELD, RUN_SQL
from gvss_cli.store.scans import stored_sql
from gvss_cli.store.schema import EXTRA, INJECTION, ROUTING
from gvss_cli.store.snapshot import Snapshot
from gvss_cli.store.storage import Stored, storage_at

PICTURES = "pictures"
# Pillow knows many more, and hands some of them to other programs.
FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "GIF", "BMP", "TIFF")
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


def named_pictures(snapshot: Snapshot) -> set[str]:
    """The pictures that the records of `run` and `inject` name."""
    from gvss_cli.store.records import StoreDatabase

    kinds = [kind for kind in (ROUTING, INJECTION) if RUN_FIELD in snapshot.contents[kind].keys_of(EXTRA)]
    if not kinds:
        return set()
    query = " UNION ".join(
        f"SELECT {EXTRA}['image'] FROM {stored_sql(snapshot, kind)} WHERE {RUN_SQL} IS NOT NULL"
        for kind in kinds
    )
    with closing(StoreDatabase(snapshot)) as database:
        return {reference for (reference,) in database.rows(query) if is_stored_picture(reference or "")}


def stored_pictures(store: Location) -> dict[str, Stored]:
    """By reference."""
    listing = storage_at(store).listing(PICTURES)
    return {_PREFIX + name: file for name, file in listing.items() if is_stored_picture(_PREFIX + name)}


def lost_pictures(snapshot: Snapshot) -> set[str]:
    """Those that a repair found lost, and that have not been drawn again."""
    forgotten = set(snapshot.forgotten_pictures)
    return forgotten - stored_pictures(snapshot.path).keys() if forgotten else forgotten


def delete_pictures(store: Location, references: Iterable[str]) -> None:
    storage_at(store).delete(map(_name, references))


def _name(reference: str) -> str:
    if not is_stored_picture(reference):
        raise ValueError(f"{reference!r} names no stored picture")
    return f"{PICTURES}/{reference.removeprefix(_PREFIX)}"
