"""JSON Lines, in blocks of whole lines."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from gvss_cli.ingest import nesting
from gvss_cli.ingest.batch import Piece, cut_at, line_starts
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.readers.json_records import as_piece
from gvss_cli.ingest.readers.stream import Block, Stream


def line_pieces(stream: Stream, mapping: Mapping, may_grow: bool) -> Iterator[Piece]:
    for block in whole_lines(stream, may_grow):
        yield as_piece(stream.file.name, len(block.data), partial(_cut, block, stream.newline), mapping)


def whole_lines(stream: Stream, may_grow: bool) -> Iterator[Block]:
    """The file's lines, but for a last one that is still being written."""
    yield from stream.blocks()
    tail = stream.pending.lstrip()
    is_unfinished = tail.startswith(b"{") and nesting.depths(tail)[-1] > 0
    if stream.pending and not (may_grow and is_unfinished):
        yield stream.take(len(stream.pending))


def _cut(block: Block, newline: bytes) -> tuple[np.ndarray, pa.Array]:
    raw = cut_at(line_starts(block.data, newline), block.data)
    return np.arange(len(raw)) + block.line, raw
