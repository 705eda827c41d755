"""JSON Lines, in blocks of whole lines."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from gvss_cli.ingest import nesting
from gvss_cli.ingest.batch import Batch, Piece
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.readers.json_records import json_batch
from gvss_cli.ingest.readers.stream import BYTE_ORDER_MARK, Block, Stream
from gvss_cli.store.database import Database


def pieces(stream: Stream, mapping: Mapping, may_grow: bool) -> Iterator[Piece]:
    for block in whole_lines(stream, may_grow):
        yield partial(_read_block, stream.file.name, block, mapping)


def whole_lines(stream: Stream, may_grow: bool) -> Iterator[Block]:
    """The file's lines, but for a last one that is still being written."""
    yield from stream.blocks()
    tail = stream.pending.removeprefix(BYTE_ORDER_MARK).lstrip()
    is_unfinished = tail.startswith(b"{") and nesting.depths(tail)[-1] > 0
    if stream.pending and not (may_grow and is_unfinished):
        yield stream.take(len(stream.pending))


def _read_block(file: str, block: Block, mapping: Mapping, database: Database) -> Batch:
    data = np.frombuffer(block.data, np.uint8)
    ends = np.flatnonzero(data[:-1] == ord("\n")) + 1
    offsets = np.concatenate([[0], ends, [len(data)]]).astype(np.int32)
    lines = np.arange(len(offsets) - 1) + block.first_line
    raw = pa.Array.from_buffers(
        pa.binary(), len(lines), [None, pa.py_buffer(offsets), pa.py_buffer(block.data)]
    )
    return json_batch(database, file, pa.array(lines), raw, mapping)
