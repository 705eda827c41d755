"""Recognises a file that was ingested before, whole or in part, so that rows without ids are added once."""

import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gvss_cli.ingest.inputs import Input
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.readers.stream import Stream
from gvss_cli.store.snapshot import Source

# Two logs may well begin with the same few records, but not with this many.
ROTATED_RECORDS = 100
_OPENING_BYTES = 4096


class HalfWrittenLine(Exception):
    """A stored source is a last line that looked complete, and has since grown longer."""

    def __init__(self, source: Source) -> None:
        self.source = source


class Opening(NamedTuple):
    """A file's first bytes, whose checksum rules out most sources without reading on."""

    data: bytes

    @classmethod
    def of(cls, stream: Stream) -> "Opening":
        return cls(stream.opening[:_OPENING_BYTES])

    def checksum(self, size: int) -> int:
        return zlib.crc32(self.data[:size])

    def matches(self, known: Iterable[Source]) -> list[Source]:
        """The sources that the file may begin with."""
        whole = self.checksum(_OPENING_BYTES)
        return [
            s for s in known if s.opening == (whole if s.size >= len(self.data) else self.checksum(s.size))
        ]


def resume(file: Input, mapping: Mapping, known: Sequence[Source]) -> tuple[Stream, Source | None]:
    """Open a file just past the longest known source that it begins with."""
    stream = Stream(file, mapping.encoding)
    fingerprint = mapping.fingerprint()
    candidates = [source for source in Opening.of(stream).matches(known) if source.mapping == fingerprint]
    longest = None
    for source in sorted(candidates, key=lambda source: source.size):
        stream.skip_to(source.size)
        if stream.digest == source.digest and _may_continue(stream, source):
            longest = source
    if stream.size != (longest.size if longest else 0):
        stream.close()
        return resume(file, mapping, [longest] if longest else [])
    return stream, longest


def _may_continue(stream: Stream, source: Source) -> bool:
    if not stream.pending and not stream.fill():
        return True
    if source.records < ROTATED_RECORDS and not (source.path and source.path == stream.file.home):
        return False
    if not source.is_open_line or stream.pending.startswith((b"\r", b"\n")):
        return True
    if source.commit:
        stream.close()
        raise HalfWrittenLine(source)
    return False
