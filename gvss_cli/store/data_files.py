"""The Parquet files under data/: how one enters the store, and how it is checked."""

import hashlib
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gvss_cli.core.errors import InputError
from gvss_cli.core.locations import Location
from gvss_cli.store.log import DATA, damaged, random_name
from gvss_cli.store.storage import storage_at

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq

ROWS_READ, _BYTES_AT_ONCE = 2048, 8 << 20


class Fingerprint(NamedTuple):
    name: str
    size: int
    sha256: str
    crc32: int
    mtime_ns: int


class DataFile(NamedTuple):
    """Unless it was rewritten, a file's rows are all of `first_commit`, and count on from `first_seq`."""

    name: str
    size: int
    sha256: str
    crc32: int
    mtime_ns: int
    kind: str
    rows: int
    first_seq: int
    first_commit: int
    last_commit: int
    rewritten: bool = False


def parquet_options(columns: list[str], counters: Sequence[str]) -> dict[str, object]:
    """For pyarrow's writer. Columns that count up are stored as differences, and those that repeat by dictionary."""
    repeating = [name for name in columns if name not in (*counters, "id", "routing_id", "_draw")]
    leaves = ("", ".key_value.key", ".key_value.value")
    return {
        "use_dictionary": [name + leaf for name in repeating for leaf in leaves],
        "column_encoding": {name: "DELTA_BINARY_PACKED" for name in counters if name in columns},
        "store_schema": False,
    }


def rows_at_once(rows: int, size: int) -> int:
    """How many such rows a query can hold. It reads 2,048 at a time, which is too many where they embed images."""
    return max(_BYTES_AT_ONCE * rows // max(size, 1), 1)


def write_rows(writer: "pq.ParquetWriter", table: "pa.Table") -> None:
    """A query never reads across row groups, so very wide rows get small ones."""
    rows = rows_at_once(len(table), table.nbytes)
    writer.write_table(table, rows if rows < ROWS_READ else None)


def path_of(store: Location, name: str) -> Location:
    return store / DATA / name


def admit(store: Location, draft: Path) -> Fingerprint:
    """Copy a finished file into data/, durably. No reader sees it until a commit names it."""
    name, sha256, crc32 = f"{random_name()}.parquet", hashlib.sha256(), 0
    for block in storage_at(draft.parent).blocks(draft.name):
        sha256.update(block)
        crc32 = zlib.crc32(block, crc32)
    try:
        stored = storage_at(store).copy_in(f"{DATA}/{name}", draft)
    except InputError:
        # A failed upload leaves no part behind.
        if isinstance(store, Path):
            discard(store, [name])
        raise
    return Fingerprint(name, stored.size, sha256.hexdigest(), crc32, stored.mtime_ns)


def discard(store: Location, names: Iterable[str]) -> None:
    """Remove files that no commit names. One that stays is an orphan, which `purge` removes."""
    with suppress(OSError, InputError):
        storage_at(store).delete(f"{DATA}/{name}" for name in names)


def check_quickly(store: Location, files: Iterable[DataFile]) -> None:
    """Refuse a missing or changed file. Only one that was touched since its commit has to be read.

    A bucket's files are checked as they are fetched.
    """
    if not isinstance(store, Path):
        return
    storage = storage_at(store)
    for file in files:
        try:
            status = storage.stat(f"{DATA}/{file.name}")
        except FileNotFoundError:
            raise damaged(path_of(store, file.name), "is missing") from None
        _check_size(store, file, status.size)
        if status.mtime_ns != file.mtime_ns:
            crc32 = 0
            for block in storage.blocks(f"{DATA}/{file.name}"):
                crc32 = zlib.crc32(block, crc32)
            if crc32 != file.crc32:
                raise damaged(path_of(store, file.name), "was altered")


def check_fully(store: Location, file: DataFile) -> None:
    for _ in checked_blocks(store, file):
        pass


def checked_blocks(store: Location, file: DataFile) -> Iterable[bytes]:
    """The file's bytes. After the last of them, an error if they are not those that were committed."""
    sha256, size = hashlib.sha256(), 0
    try:
        for block in storage_at(store).blocks(f"{DATA}/{file.name}"):
            sha256.update(block)
            size += len(block)
            yield block
    except FileNotFoundError:
        raise damaged(path_of(store, file.name), "is missing") from None
    _check_size(store, file, size)
    if sha256.hexdigest() != file.sha256:
        raise damaged(path_of(store, file.name), "was altered")


def _check_size(store: Location, file: DataFile, size: int) -> None:
    if size != file.size:
        raise damaged(path_of(store, file.name), f"has {size:,} bytes, not {file.size:,}")
