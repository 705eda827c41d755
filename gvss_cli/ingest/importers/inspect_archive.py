"""Inspect's .eval files: zip archives of JSON, with a header and one member for each sample."""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from gvss_cli.core.errors import InputError
from gvss_cli.core.results import Json
from gvss_cli.ingest import limits
from gvss_cli.ingest.inputs import Input
from gvss_cli.ingest.readers.json_documents import DECODER
from gvss_cli.ingest.readers.stream import Block

# The first is written when a run ends.
_HEADERS = ("header.json", "_journal/start.json")
_ZSTANDARD = 93
# A member's local header ends with the lengths of the two fields between it and the data.
_LOCAL_HEADER = struct.Struct("<26xHH")


def is_log(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return not set(archive.namelist()).isdisjoint(_HEADERS)
    except (zipfile.BadZipFile, NotImplementedError):
        return False


def header(file: Input) -> Json:
    with _opened(file) as archive:
        name = next((name for name in _HEADERS if name in archive.namelist()), _HEADERS[0])
        return {"status": "started"} | dict(DECODER.decode(_member(file, archive, name, 1).decode()))


def samples(file: Input) -> Iterator[Block]:
    """Numbered from 1, in place of lines. A sample that was run again is there twice, and the last counts."""
    with _opened(file) as archive:
        names = [
            n for n in dict.fromkeys(archive.namelist()) if n.startswith("samples/") and n.endswith(".json")
        ]
        for number, name in enumerate(names, 1):
            yield Block(number, _member(file, archive, name, number))


@contextmanager
def _opened(file: Input) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(file.path) as archive:
            yield archive
    except InputError:
        raise
    except Exception as error:  # zipfile, its codecs and the header's JSON each have errors of their own.
        raise InputError(
            "cannot_read",
            f"{file.name} is not a whole log of Inspect ({error}). Copy it again, once the run has ended.",
        ) from None


def _member(file: Input, archive: zipfile.ZipFile, name: str, number: int) -> bytes:
    """zipfile reads Zstandard only from Python 3.14."""
    member = archive.getinfo(name)
    if member.file_size > limits.LINE_BYTES:
        raise limits.line_too_long(file.name, number)
    if member.compress_type != _ZSTANDARD:
        return archive.read(member)
    with file.path.open("rb") as raw:
        raw.seek(member.header_offset)
        raw.seek(sum(_LOCAL_HEADER.unpack(raw.read(_LOCAL_HEADER.size))), 1)
        data: bytes = pa.decompress(raw.read(member.compress_size), member.file_size, "zstd", asbytes=True)
    if zlib.crc32(data) != member.CRC:
        raise zipfile.BadZipFile(f"{name} fails its checksum")
    return data
