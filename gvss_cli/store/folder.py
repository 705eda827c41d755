"""A store's files in a folder, where a hard link claims a name."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gvss_cli.core.errors import InputError
from gvss_cli.store.storage import NoSpace, Stored, UncertainWrite, random_name

_BLOCK_BYTES = 1 << 20
_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root

    def read(self, name: str) -> bytes:
        return (self._root / name).read_bytes()

    def blocks(self, name: str) -> Iterator[bytes]:
        with (self._root / name).open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                yield block

    def stat(self, name: str) -> Stored:
        status = os.stat(f"{self._root}/{name}")  # noqa: PTH116 (three times as fast, over many files)
        return Stored(status.st_size, status.st_mtime_ns)

    def has_folder(self, folder: str) -> bool:
        return (self._root / folder).is_dir()

    def names(self, folder: str, after: str = "") -> list[str]:
        try:
            return [name for name in os.listdir(self._root / folder) if name > after]  # noqa: PTH208 (faster)
        except (FileNotFoundError, NotADirectoryError):
            return []

    def listing(self, folder: str) -> dict[str, Stored]:
        found = {}
        for name in self.names(folder):
            with suppress(FileNotFoundError):
                found[name] = self.stat(f"{folder}/{name}")
        return found

    def make_folder(self, folder: str) -> None:
        with writing(self._root):
            if not self.has_folder(folder):
                (self._root / folder).mkdir(parents=True, exist_ok=True)
                _sync_folder(self._root)

    def put_new(self, name: str, content: bytes) -> bool:
        path = self._root / name
        with _drafted(path, content) as draft:
            if not _link(draft, path):
                return False
        try:
            _sync_folder(path.parent)
        except OSError as error:
            raise _uncertain(path, error) from None
        return True

    def put(self, name: str, content: bytes) -> None:
        path = self._root / name
        if not content and not path.exists():
            with writing(path):
                path.touch()
        else:
            with _drafted(path, content) as draft:
                draft.replace(path)

    def copy_in(self, name: str, file: Path) -> Stored:
        path = self._root / name
        with writing(path):
            shutil.copyfile(file, path)
            _sync(path)
            _sync_folder(path.parent)
            return self.stat(name)

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            (self._root / name).unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name `path` in a failed write, which the system's error often does not."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        fault = NoSpace if error.errno in (errno.ENOSPC, errno.EDQUOT) else InputError
        raise fault(
            "cannot_write", f"Cannot write {path}: {cause}. Nothing was committed.", file=str(path)
        ) from None


@contextmanager
def _drafted(path: Path, content: bytes) -> Iterator[Path]:
    draft = path.with_name(f".{random_name()}.tmp")
    with writing(path):
        try:
            draft.write_bytes(content)
            _sync(draft)
            yield draft
        finally:
            with suppress(OSError):
                draft.unlink()


def _link(draft: Path, path: Path) -> bool:
    """Give `draft` the name `path`, unless that is taken."""
    try:
        os.link(draft, path)
    except OSError as error:
        # Over NFS a link whose reply is lost is reported as any error, even as "exists".
        try:
            return path.samefile(draft)
        except FileNotFoundError:
            pass
        except OSError:
            raise _uncertain(path, error) from None
        if error.errno in _NO_HARD_LINKS:
            raise InputError(
                "no_hard_links",
                f"The file system of {path.parent} has no hard links, which commits need. "
                "Put the store on a local disk, on NFS or in a bucket, with --store.",
            ) from None
        if error.errno in (errno.EEXIST, errno.ETIMEDOUT, errno.EIO):
            # The server may have the link, or be about to make it, though this machine does not see it yet.
            raise _uncertain(path, error) from None
        raise
    return True


def _uncertain(path: Path, error: OSError) -> UncertainWrite:
    return UncertainWrite(
        "uncertain_write",
        f"{path} may or may not have been written: {error.strerror}. Run the command again; that is safe.",
        file=str(path),
    )


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _sync_folder(path: Path) -> None:
    try:
        _sync(path)
    except OSError as error:
        # Some file systems, such as SMB mounts, cannot sync a folder.
        if error.errno != errno.EINVAL:
            raise
