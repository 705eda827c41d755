"""A file's bytes, decompressed, with a running hash of those that were taken."""

import hashlib
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gvss_cli.core.errors import InputError
from gvss_cli.ingest import limits
from gvss_cli.ingest.inputs import Input

BLOCK_BYTES = 16 << 20
BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_OPENING_BYTES = 1 << 20
_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}


class Block(NamedTuple):
    first_line: int
    data: bytes


class Stream:
    def __init__(self, file: Input) -> None:
        self.file = file
        self.size = 0
        self.line = 1
        self.holds_last_line = False
        self._hash = hashlib.sha256()
        self._raw = file.path.open("rb")
        magic = self._raw.peek(4)
        self.codec = next((codec for start, codec in _CODECS.items() if magic.startswith(start)), None)
        self._bytes = pa.CompressedInputStream(self._raw, self.codec) if self.codec else self._raw
        # Read, but not yet taken.
        self.pending = b""
        self.fill(_OPENING_BYTES)
        self.opening = self.pending
        self.newline = b"\r" if b"\r" in self.opening and b"\n" not in self.opening else b"\n"

    def close(self) -> None:
        self._raw.close()

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    @property
    def share_read(self) -> float:
        return self._raw.tell() / max(os.fstat(self._raw.fileno()).st_size, 1)

    def fill(self, count: int | None = None) -> bool:
        """Read on. False at the end of the file."""
        try:
            more = self._bytes.read(count or BLOCK_BYTES)
        except (OSError, pa.ArrowException) as error:
            cause = f"is not whole {self.codec} data" if self.codec else "cannot be read"
            raise InputError(
                "cannot_read", f"{self.file.name} {cause} ({error}). Copy it again, once it is complete."
            ) from None
        self.pending += more
        return bool(more)

    def take(self, count: int) -> Block:
        data, self.pending = self.pending[:count], self.pending[count:]
        block = Block(self.line, data if self.size else data.removeprefix(BYTE_ORDER_MARK))
        self._hash.update(data)
        self.size += len(data)
        self.line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == self.newline[0]))
        return block

    def skip_to(self, size: int) -> None:
        """Take bytes up to `size`, or to the end of a shorter file."""
        while self.size < size and (self.pending or self.fill(min(size - self.size, BLOCK_BYTES))):
            self.take(size - self.size)

    def blocks(self, whole_records: Callable[[bytes], int] | None = None) -> Iterator[Block]:
        """Blocks of whole lines, cut back to `whole_records` bytes. What is left at the end stays pending."""
        is_open = True
        while is_open:
            is_open = self.fill()
            first_end = self.pending.find(self.newline)
            end = self.pending.rfind(self.newline) + 1
            end = whole_records(self.pending[:end]) if whole_records else end
            if (first_end if end else len(self.pending)) > limits.LINE_BYTES:
                raise limits.line_too_long(self.file.name, self.line)
            if end:
                yield self.take(end)
