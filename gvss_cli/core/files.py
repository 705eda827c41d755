"""Writing a file so that a reader never sees half of it, and scratch folders that do not outlive the process."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gvss_cli.core.errors import InputError
from gvss_cli.core.locations import is_url

_scratch_folders: list[Path] = []
_partial_files: set[Path] = set()


def write_atomically(path: Path, text: str) -> None:
    """Create or replace `path`, and any missing folders above it. A link or a device is written through."""
    with _writing(path):
        if path.exists() and not path.is_file():
            path.write_text(text, encoding="utf-8", errors="backslashreplace")
            return
    with replacing(path) as partial:
        partial.write_bytes(text.encode(errors="backslashreplace"))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """An empty file to fill, which takes the place of `path` if the block succeeds."""
    with _writing(path):
        target = Path(os.path.realpath(path))
        partial = target.parent / f".{os.urandom(8).hex()}.tmp"
        partial.touch(exist_ok=False)
        _partial_files.add(partial)
        try:
            yield partial
            with partial.open("rb") as file:
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
            _partial_files.discard(partial)


def append_whole(path: Path, text: str) -> None:
    """Append all of `text`, or leave the file as it was."""
    with _writing(path), path.open("ab", buffering=0) as file:
        size, rest = os.fstat(file.fileno()).st_size, text.encode(errors="backslashreplace")
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except OSError:
            if path.is_file():
                file.truncate(size)
            raise


def scratch_folder() -> Path:
    """A private folder. Its maker removes it, unless a signal ends the process first."""
    _scratch_folders.append(Path(tempfile.mkdtemp(prefix="gvss-")))
    return _scratch_folders[-1]


def remove_scratch_folders() -> None:
    for folder in _scratch_folders:
        shutil.rmtree(folder, ignore_errors=True)
    for partial in list(_partial_files):
        partial.unlink(missing_ok=True)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    if is_url(path):
        raise InputError(
            "cannot_write", "This output cannot go to a URL. Name a file on this machine, and upload it."
        )
    try:
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError("cannot_write", f"Cannot write {path}: {error.strerror}.") from None
