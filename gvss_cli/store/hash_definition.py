"""What `gvss_hash` computes, as docs/format.md states it. DuckDB 2.0's `hash` gave release 0.1 the same numbers."""

from functools import reduce

import numpy as np
import pyarrow as pa

_MULTIPLIER = np.uint64(0xD6E8FEB86659FD93)
_TEXT_SEED = np.uint64(0xE17A1465)
_LENGTH_MULTIPLIER = np.uint64(0xC6A4A7935BD1E995)
_OF_NULL = np.uint64(0xBF58476D1CE4E5B9)


def hash_column(column: pa.Array) -> pa.Array:
    return pa.array(_hashes(column))


def _hashes(column: pa.Array) -> np.ndarray:
    if column.null_count == len(column):
        return np.full(len(column), _OF_NULL)
    if pa.types.is_struct(column.type):
        return reduce(lambda so_far, field: _stir(so_far) ^ field, map(_hashes, column.flatten()))
    mixed = _fold(_stir(_stir(_words(column))))
    if column.null_count:
        mixed[column.is_null().to_numpy(zero_copy_only=False)] = _OF_NULL
    return mixed


def _fold(words: np.ndarray) -> np.ndarray:
    folded: np.ndarray = words ^ (words >> np.uint64(32))
    return folded


def _stir(words: np.ndarray) -> np.ndarray:
    stirred: np.ndarray = _fold(words) * _MULTIPLIER
    return stirred


def _words(column: pa.Array) -> np.ndarray:
    """Each value as 64 bits."""
    if column.type in (pa.string(), pa.large_string(), pa.string_view()):
        return _text_words(column.cast(pa.large_string()))
    values: np.ndarray = column.fill_null(pa.scalar(0, column.type)).to_numpy()
    if pa.types.is_float64(column.type):
        # Equal numbers hash alike: adding zero makes -0.0 into 0.0.
        return np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)
    if pa.types.is_integer(column.type) or pa.types.is_timestamp(column.type):
        return values.view(np.uint64) if values.itemsize == 8 else values.astype(np.uint32).astype(np.uint64)
    raise TypeError(f"gvss_hash is not defined for {column.type}")


def _text_words(column: pa.Array) -> np.ndarray:
    _, offsets, content = column.buffers()
    edges = np.frombuffer(offsets, np.int64, len(column) + 1, offset=8 * column.offset)
    starts, lengths = edges[:-1], np.diff(edges)
    padded = content.to_pybytes() + bytes(8)
    word_at = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    words = _TEXT_SEED ^ (lengths.astype(np.uint64) * _LENGTH_MULTIPLIER)
    for place in range(0, lengths.max(), 8):
        rows = np.flatnonzero(lengths > place)
        spare_bits = (8 * np.maximum(place + 8 - lengths[rows], 0)).astype(np.uint64)
        word = word_at[starts[rows] + place] << spare_bits >> spare_bits
        words[rows] = (words[rows] ^ word) * _MULTIPLIER
    return words
