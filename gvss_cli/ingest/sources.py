"""Recognises a file that was ingested before, whole or in part, so that rows without ids are added once."""

import re
import zlib
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gvss_cli.core.errors import InputError
from gvss_cli.core.results import Notes
from gvss_cli.ingest.conversion import convert
from gvss_cli.ingest.inputs import Input, copy_of
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.readers import formats
from gvss_cli.ingest.readers.stream import Stream
from gvss_cli.store.database import Database
from gvss_cli.store.snapshot import Source

# Two logs may well begin with the same few undated records, but not with this many.
_NO_COINCIDENCE = 100
OPENING_BYTES = 4096


class HalfWrittenLine(Exception):
    """A stored source is a last line that looked complete, and has since grown longer."""

    def __init__(self, source: Source) -> None:
        self.source = source


class ShorterCopy(Exception):
    """All of a file is the beginning of a stored source, as while logrotate copies a log."""

    def __init__(self, source: Source) -> None:
        self.source = source


class Opening(NamedTuple):
    """A file's first bytes, whose checksum rules out most sources without reading on."""

    data: bytes

    @classmethod
    def of(cls, stream: Stream) -> "Opening":
        return cls((stream.mark + stream.opening[:OPENING_BYTES])[:OPENING_BYTES])

    def checksum(self, size: int) -> int:
        return zlib.crc32(self.data[:size])

    def matches(self, known: Iterable[Source]) -> list[Source]:
        """The sources that the file may begin with."""
        whole = self.checksum(OPENING_BYTES)
        return [
            s for s in known if s.opening == (whole if s.size >= len(self.data) else self.checksum(s.size))
        ]


def resume(
    stream: Stream, mapping: Mapping, known: Sequence[Source], *, growing: bool = False
) -> tuple[Stream, Source | None]:
    """A file that was just opened, moved past the longest known source that it begins with."""
    file = stream.file
    fingerprint = mapping.fingerprint()
    candidates = [source for source in Opening.of(stream).matches(known) if source.mapping == fingerprint]
    shared: list[Source] = []
    grown, is_at_end, was_torn = [], False, False
    for source in sorted(candidates, key=lambda source: source.size):
        stream.skip_to(source.size)
        if stream.digest == source.digest:
            is_at_end = not stream.pending and not stream.fill()
            was_torn = source.is_open_line and source.quarantined > (shared[-1].quarantined if shared else 0)
            shared.append(source)
            if source.is_open_line and not (
                is_at_end or was_torn or stream.pending.startswith((b"\r", b"\n"))
            ):
                grown.append(source)
    # A torn line that was set aside may be a good row now, even if only its newline was added.
    grown += shared[-1:] if was_torn and not is_at_end else []
    # Only sources after the last match count. Earlier ones are from before the log was cut back.
    later = candidates[candidates.index(shared[-1]) + 1 :] if shared else candidates
    longer = [source for source in later if source.size > stream.size]
    if longer and not is_at_end and _is_copy_of(longer[-1], stream, mapping, growing):
        stream.close()
        raise ShorterCopy(longer[-1])
    if shared and not is_at_end and not _is_same_log(file, mapping, shared):
        shared = grown = []
    for source in (source for source in grown if source.commit):
        stream.close()
        raise HalfWrittenLine(source)
    longest = next((source for source in reversed(shared) if source not in grown), None)
    if stream.size != (size := longest.size if longest else stream.start):
        stream.close()
        stream = Stream(file, mapping.encoding)
        stream.skip_to(size)
        if longest and stream.digest != longest.digest:  # It was rotated just now.
            stream.close()
            return resume(Stream(file, mapping.encoding), mapping, known, growing=growing)
    return stream, longest


def _is_copy_of(source: Source, stream: Stream, mapping: Mapping, growing: bool) -> bool:
    """Whether the whole file is only the beginning of a longer stored source."""
    try:
        if not _names_its_events(stream.file, mapping, stream.start + len(stream.opening)):
            return False
    except InputError:  # A file that cannot be read in part is no log.
        return False
    if _digest_at_home(source, source.size, stream.file, mapping) == source.digest:
        return _digest_at_home(source, stream.size, stream.file, mapping) == stream.digest
    # The original log was emptied after the copy was made, so judge by the copy's name.
    old, new = Path(source.path), Path(stream.file.home)
    return growing and old != new and old.parent == new.parent and _was_rotated(source, stream.file, mapping)


def _digest_at_home(source: Source, size: int, file: Input, mapping: Mapping) -> str | None:
    """The digest of the first `size` bytes now at the source's path. No bucket but that of `file` is asked."""
    old = Path(source.path)
    if file.remote and source.path.startswith(bucket := f"{replace(file.remote.url, key='')}/"):
        url = replace(file.remote.url, key=source.path.removeprefix(bucket))
        old = copy_of(url, file.path.with_name(f"{source.id}.home"))
    try:
        with closing(Stream(Input(old.name, old, source.path), mapping.encoding)) as stream:
            stream.skip_to(size)
            return stream.digest
    except (OSError, InputError):
        return None


def _is_same_log(file: Input, mapping: Mapping, shared: list[Source]) -> bool:
    """Whether a file grew from these sources, or only happens to begin as they do."""
    longest = shared[-1]
    if longest.records >= _NO_COINCIDENCE or (file.home and longest.path == file.home):
        return True
    return _was_rotated(longest, file, mapping) or _names_its_events(file, mapping, longest.size)


def _was_rotated(source: Source, file: Input, mapping: Mapping) -> bool:
    """Whether the source has left its path, and `file` has a rotated name such as app.log.1 or app-2026-03-01.log."""
    old = Path(source.path)
    if not source.path or not re.match(
        rf"{re.escape(old.name.partition('.')[0])}[-._]", Path(file.home).name
    ):
        return False
    return _digest_at_home(source, source.size, file, mapping) != source.digest


def _names_its_events(file: Input, mapping: Mapping, size: int) -> bool:
    """Whether the rows in a file's first bytes have times or ids, which another log's would not share."""
    given = {name: value for name, value in mapping.constants.items() if name not in ("time", "id")}
    mapping = replace(mapping, constants=given)
    with closing(Stream(file, mapping.encoding)) as stream, closing(Database(threads=1)) as database:
        stream.end_at(size)
        return any(
            name in rows.column_names and rows[name].null_count < len(rows)
            for piece in filter(None, formats.read(stream, mapping, may_grow=True, notes=Notes()))
            for rows in convert(database, file.name, piece(database), mapping).rows.values()
            for name in ("time", "id")
        )
