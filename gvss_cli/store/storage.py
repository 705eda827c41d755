"""What the commit protocol needs of the place where a store is kept. A folder and a bucket each provide it."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from gvss_cli.core.errors import InputError
from gvss_cli.core.files import write_atomically
from gvss_cli.core.locations import Location, located

RANDOM_NAME_PATTERN = "[0-9a-f]" * 24
_REQUESTS_AT_ONCE = 8

Item = TypeVar("Item")
Result = TypeVar("Result")


class Stored(NamedTuple):
    size: int
    mtime_ns: int
    # Changes whenever the content does.
    version: str = ""


class UncertainWrite(InputError):
    """A write may or may not have happened, so nothing that it names may be deleted."""


class NoSpace(InputError):
    """The disk is full."""


class Storage(Protocol):
    """Names are relative to the store, such as `log/00000001.json`. A missing file is a FileNotFoundError."""

    def read(self, name: str) -> bytes: ...

    def blocks(self, name: str) -> Iterator[bytes]: ...

    def stat(self, name: str) -> Stored: ...

    def has_folder(self, folder: str) -> bool: ...

    def names(self, folder: str, after: str = "") -> list[str]:
        """The names in a folder that sort after `after`. A missing folder has none."""

    def listing(self, folder: str) -> dict[str, Stored]: ...

    def make_folder(self, folder: str) -> None: ...

    def put_new(self, name: str, content: bytes) -> bool:
        """Write a whole file, durably, unless the name is taken. Of several writers, exactly one succeeds."""

    def put(self, name: str, content: bytes) -> None:
        """Create or replace a file, so that no reader sees half of it."""

    def copy_in(self, name: str, file: Path) -> Stored:
        """Store a local file, durably, under a name that no one else uses."""

    def delete(self, names: Iterable[str]) -> None: ...


def storage_at(location: Location) -> Storage:
    if isinstance(location, Path):
        from gvss_cli.store.folder import Folder

        return Folder(location)
    from gvss_cli.store.bucket import Bucket

    return Bucket(location)


def random_name() -> str:
    return os.urandom(12).hex()


def for_each(location: Location, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterable[Result]:
    """`map`, but several at once in a bucket, where work is mostly waiting. A failure cancels the rest."""
    if isinstance(location, Path):
        return map(work, items)
    from concurrent.futures import ThreadPoolExecutor
    from threading import Event

    has_failed = Event()

    def unless_failed(item: Item) -> list[Result]:
        try:
            return [] if has_failed.is_set() else [work(item)]
        except BaseException:
            has_failed.set()
            raise

    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return [result for results in pool.map(unless_failed, items) for result in results]


def publish_text(target: str | os.PathLike[str], text: str) -> None:
    """Create or replace a file or an object outside the store, such as a router's policy. No reader sees a part."""
    location = located(target)
    if isinstance(location, Path):
        write_atomically(location, text)
    else:
        storage_at(location.parent).put(location.name, text.encode())


def read_published(target: str | os.PathLike[str]) -> bytes:
    """Raises FileNotFoundError if nothing is there, and a GvssError if a bucket cannot be read."""
    location = located(target)
    return storage_at(location.parent).read(location.name)
