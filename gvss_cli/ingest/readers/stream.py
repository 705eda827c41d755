"""A file's bytes, decompressed and in UTF-8, with a running hash of those that were taken."""

import codecs
import hashlib
import os
import re
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import webencodings

from gvss_cli.core.errors import InputError
from gvss_cli.ingest import limits
from gvss_cli.ingest.inputs import Input

BLOCK_BYTES = 16 << 20
_BLOCK_LINES = 500_000
# A writer that has been silent for this long is not in the middle of a line.
IDLE_SECONDS = 3600
_OPENING_BYTES = 1 << 20
# How Parquet, a zip archive and the container of Office's older formats begin.
PARQUET, ZIP, OFFICE = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_FIRST_LINE_ENDS_IN_RETURN = re.compile(rb'(?:[^"\r\n]++|"[^"]*+"|")*+\r++(?!\n)')
_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}


class Block(NamedTuple):
    """Some of a file's text, and the line on which it begins."""

    line: int
    data: bytes


def as_text(data: bytes) -> str:
    """What a stream gave, for Python's parsers. `as_bytes` gives exactly the same back."""
    return data.decode(errors="surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


class Stream:
    def __init__(self, file: Input, encoding: str | None = None) -> None:
        self.file = file
        self.line = 1
        self.holds_last_line = False
        # Whether whole rows follow the one that is held back.
        self.has_moved_on = False
        self.is_drained = False
        self._unpacked = 0
        self._raw = file.path.open("rb")
        magic = self._raw.peek(4)
        self.codec = next((codec for start, codec in _CODECS.items() if magic.startswith(start)), None)
        self._bytes = pa.CompressedInputStream(self._raw, self.codec) if self.codec else self._raw
        opening = self._read(_OPENING_BYTES)
        self._decoder = webencodings.IncrementalDecoder(encoding or "utf-8", "surrogateescape")
        self._is_text = not opening.startswith((PARQUET, ZIP, OFFICE))
        # Read, but not yet taken.
        self.pending = self.opening = self._in_utf8(opening)
        self.newline = b"\r" if _FIRST_LINE_ENDS_IN_RETURN.match(self.opening) else b"\n"
        # Stores know a file by a size and a hash that count UTF-8's byte-order mark.
        self.mark = codecs.BOM_UTF8 if opening.startswith(codecs.BOM_UTF8) else b""
        self.size = self.start = len(self.mark)
        self._hash = hashlib.sha256(self.mark)

    def close(self) -> None:
        self._raw.close()

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    @property
    def is_resumed(self) -> bool:
        return self.size > self.start

    @property
    def share_read(self) -> float:
        return self._raw.tell() / max(os.fstat(self._raw.fileno()).st_size, 1)

    @property
    def idle_seconds(self) -> float:
        return time.time() - os.fstat(self._raw.fileno()).st_mtime

    @property
    def is_at_rest(self) -> bool:
        """Whether nobody is writing the file."""
        return bool(self.codec) or self.idle_seconds >= IDLE_SECONDS

    def fill(self, count: int | None = None) -> bool:
        """Reads more.

        It is False once the end has been reached, even if the file has grown since, as a busy log does.
        """
        more = b"" if self.is_drained else self._in_utf8(self._read(count or BLOCK_BYTES))
        self.pending += more
        return bool(more) or not self.is_drained

    def check_size(self) -> None:
        """Refuse a file that unpacks past the limit, before any time goes into its rows."""
        if self.codec and not self.is_drained:
            with closing(Stream(self.file)) as ahead:
                while ahead._unpacked <= 4 * limits.COMPRESSED[0] and ahead._read(_OPENING_BYTES):
                    pass
        # Any other fault is for the archive's reader to name.
        with suppress(zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
            if self.opening.startswith(ZIP):
                with zipfile.ZipFile(self.file.path) as archive:
                    unpacked = sum(member.file_size for member in archive.infolist())
                limits.check_unpacked(self.file.name, self.file.path.stat().st_size, unpacked)

    def _read(self, count: int) -> bytes:
        try:
            more: bytes = self._bytes.read(count)
        except (OSError, pa.ArrowException) as error:
            cause = f"is not whole {self.codec} data" if self.codec else "cannot be read"
            raise InputError(
                "cannot_read", f"{self.file.name} {cause} ({error}). Copy it again, once it is complete."
            ) from None
        self.is_drained, self._unpacked = len(more) < count, self._unpacked + len(more)
        limits.check_unpacked(self.file.name, self._raw.tell(), self._unpacked)
        return more

    def _in_utf8(self, data: bytes) -> bytes:
        """A byte that cannot be decoded is handed on as it is, so that it costs only its record."""
        try:
            return as_bytes(self._decoder.decode(data, final=self.is_drained)) if self._is_text else data
        except UnicodeDecodeError as error:
            raise InputError(
                "cannot_read",
                f"{self.file.name} is not {error.encoding} text throughout. Check --encoding, or save it as UTF-8.",
            ) from None

    def take(self, count: int) -> Block:
        data, self.pending = self.pending[:count], self.pending[count:]
        block = Block(self.line, data)
        self._hash.update(data)
        self.size += len(data)
        self.line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == self.newline[0]))
        return block

    def rest(self) -> bytes:
        parts = []
        while self.pending or self.fill():
            parts.append(self.take(len(self.pending)).data)
        return b"".join(parts)

    def end_at(self, size: int) -> None:
        """Treat a file from which nothing has been taken as if it were no longer than this."""
        size -= self.start
        while len(self.pending) < size and self.fill():
            pass
        self.pending, self.opening, self.is_drained = self.pending[:size], self.opening[:size], True

    def skip_to(self, size: int) -> None:
        """Take bytes up to `size`, or to the end of a shorter file."""
        while self.size < size and (self.pending or self.fill(min(size - self.size, BLOCK_BYTES))):
            self.take(size - self.size)

    def blocks(
        self,
        whole_records: Callable[[bytes], int] = len,
        is_broken: Callable[[bytes], bool] = lambda lines: False,
    ) -> Iterator[Block]:
        """Blocks of whole lines, cut back to `whole_records` bytes. What is left at the end stays pending.

        A record that outruns the limit, or that `is_broken` at the end of the file, gives up its first line.
        """
        line_bytes = 1 + len(self.opening) // (1 + self.opening.count(self.newline))
        reach = usual = min(BLOCK_BYTES, _BLOCK_LINES * line_bytes)
        while True:
            while len(self.pending) < reach and self.fill(reach - len(self.pending)):
                pass
            lines = self.pending[: self.pending.rfind(self.newline, 0, reach) + 1]
            end, is_at_end = whole_records(lines), len(self.pending) < reach
            if not end and not is_at_end and reach <= limits.LINE_BYTES:
                reach = min(2 * reach, limits.LINE_BYTES + 1)
                continue
            if not end and is_at_end and not (lines and is_broken(lines)):
                return
            if not lines:
                raise limits.line_too_long(self.file.name, self.line)
            end, reach = end or lines.index(self.newline) + 1, usual
            del lines
            yield self.take(end)
