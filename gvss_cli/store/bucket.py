"""A store's files in a bucket, where a conditional put claims a name."""

import random
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from gvss_cli.core.errors import GvssError, InputError
from gvss_cli.core.locations import BucketUrl
from gvss_cli.store.bucket_clients import client_for
from gvss_cli.store.bucket_faults import UNREACHABLE, fault_of, no_condition
from gvss_cli.store.storage import Stored, UncertainWrite, for_each

if TYPE_CHECKING:
    from obstore import GetOptions, ObjectMeta

    from gvss_cli.store.bucket_clients import Client

Result = TypeVar("Result")

PROBE = "log/conditional-put"
# No attempt starts later than this after the first, so that a dead service is reported within 30 seconds.
PATIENCE_SECONDS = 6.0
_SMALL_BYTES = 256 << 10
_BLOCK_BYTES = 8 << 20

# The clients whose service has been seen to honour the condition.
_tested: dict[BucketUrl, "Client"] = {}


class Bucket:
    def __init__(self, root: BucketUrl) -> None:
        self._root = root

    def read(self, name: str) -> bytes:
        return self._call(name, lambda client, key: bytes(client.get(key).bytes()))

    def blocks(self, name: str) -> Iterator[bytes]:
        """Each block is a request of its own, which can be repeated. They all come from one version."""
        done = 0

        def block(client: "Client", key: str) -> bytes:
            options: GetOptions = {
                "range": (done, min(done + _BLOCK_BYTES, meta["size"])),
                "if_match": meta["e_tag"],
            }
            return bytes(client.get(key, options=options).bytes())

        meta = self._call(name, lambda client, key: client.head(key))
        while done < meta["size"]:
            try:
                content = self._call(name, block)
            except FileExistsError:
                raise InputError(
                    "cannot_read",
                    f"{self._root / name} was replaced while it was read. Run the command again.",
                ) from None
            done += len(content)
            yield content

    def stat(self, name: str) -> Stored:
        return _stored(self._call(name, lambda client, key: client.head(key)))

    def has_folder(self, folder: str) -> bool:
        return bool(self._call(folder, lambda client, key: next(client.list(key, chunk_size=1), None)))

    def names(self, folder: str, after: str = "") -> list[str]:
        return list(self.listing(folder, after))

    def listing(self, folder: str, after: str = "") -> dict[str, Stored]:
        """Objects at any depth. The console's markers of folders are left out."""

        def listed(client: "Client", key: str) -> dict[str, Stored]:
            found = client.list(key or None, offset=f"{key}/{after}" if after else None).collect()
            names = {meta["path"][len(key) :].lstrip("/"): _stored(meta) for meta in found}
            folders = {name.rpartition("/")[0] for name in names}
            return {name: item for name, item in names.items() if name and (item.size or name not in folders)}

        return self._call(folder, listed)

    def make_folder(self, folder: str) -> None:
        """A bucket has no folders. The object that tests the service is what shows that log/ is there."""
        self._require_condition()

    def put_new(self, name: str, content: bytes) -> bool:
        self._require_condition()
        is_in_doubt = False

        def attempt(client: "Client", key: str) -> bool:
            """After any failure, the object says who won: even "exists" may answer a repeat of our own request."""
            nonlocal is_in_doubt
            try:
                with self._explained(name):
                    client.put(key, content, mode="create")
                return True
            except (FileExistsError, InputError) as error:
                if isinstance(error, InputError) and error.code != UNREACHABLE:
                    raise
                is_in_doubt = True
            try:
                return bytes(client_for(self._root).get(key).bytes()) == content
            except FileNotFoundError:
                raise InputError(UNREACHABLE, f"Cannot write {self._root / name}.") from None

        try:
            return self._call(name, attempt, uploads=len(content) > _SMALL_BYTES)
        except InputError as error:
            if not is_in_doubt:
                raise
            raise UncertainWrite(
                "uncertain_write",
                f"{error.message} The write may or may not have happened. Run the command again; that is safe.",
                file=str(self._root / name),
            ) from None

    def put(self, name: str, content: bytes) -> None:
        self._call(name, lambda client, key: client.put(key, content), uploads=len(content) > _SMALL_BYTES)

    def copy_in(self, name: str, file: Path) -> Stored:
        self._require_condition()
        size = file.stat().st_size
        self._call(
            name, lambda client, key: client.put(key, file, max_concurrency=4), uploads=size > _SMALL_BYTES
        )
        return Stored(size, time.time_ns())

    def delete(self, names: Iterable[str]) -> None:
        def remove(client: "Client", key: str) -> None:
            with suppress(FileNotFoundError):
                client.delete(key)

        for_each(self._root, lambda name: self._call(name, remove), names)

    def _require_condition(self) -> None:
        """Some services accept If-None-Match and ignore it. They are found by creating one object twice."""

        def is_refused() -> bool:
            try:
                self._call(PROBE, lambda client, key: client.put(key, b"", mode="create"))
            except FileExistsError:
                return True
            return False

        with self._explained(""):
            client = client_for(self._root)
        if _tested.get(self._root) is not client:
            if not (is_refused() or is_refused()):
                with suppress(InputError):
                    self.delete([PROBE])
                raise no_condition(self._root)
            _tested[self._root] = client

    def _call(
        self, name: str, request: Callable[["Client", str], Result], *, uploads: bool = False
    ) -> Result:
        """obstore gives up on a connection that breaks during a write, so the request is repeated here."""
        start, pause = time.monotonic(), 0.02
        while True:
            try:
                with self._explained(name):
                    return request(client_for(self._root, uploads=uploads), (self._root / name).key)
            except InputError as error:
                if error.code != UNREACHABLE or time.monotonic() + pause - start > PATIENCE_SECONDS:
                    raise
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, 1)

    @contextmanager
    def _explained(self, name: str) -> Iterator[None]:
        try:
            yield
        except GvssError:
            raise
        except Exception as error:
            if not isinstance(error, OSError | ValueError | NotImplementedError) and not _is_obstores(error):
                raise
            raise fault_of(error, self._root / name) from None


def _is_obstores(error: Exception) -> bool:
    from obstore.exceptions import BaseError

    return isinstance(error, BaseError)


def _stored(meta: "ObjectMeta") -> Stored:
    changed = int(meta["last_modified"].timestamp() * 1e9)
    return Stored(meta["size"], changed, (meta["e_tag"] or str(changed)).strip('"'))
