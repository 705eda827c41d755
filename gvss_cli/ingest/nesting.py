"""How deeply JSON text nests. Parsers recurse, so depth is measured before they see it."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gvss_cli.ingest import limits

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


def depths(text: bytes) -> np.ndarray:
    """How many objects and lists are open after each byte outside strings."""
    data = np.frombuffer(b" " + _STRING.sub(b"", text), np.uint8) | 0x20  # Makes `[` into `{`.
    return np.cumsum((data == ord("{")).astype(np.int32) - (data == ord("}")))


def check_text(file: str, line: int, text: bytes) -> None:
    if text.count(b"{") + text.count(b"[") > limits.NESTING and depths(text).max() > limits.NESTING:
        raise limits.too_deep(file, line)


def check_table(file: str, table: pa.Table) -> None:
    """Only a long cell with many brackets needs a closer look."""
    for column in table.columns:
        if column.type == pa.string() and (pc.max(pc.binary_length(column)).as_py() or 0) > limits.NESTING:
            brackets = pc.add(pc.count_substring(column, "{"), pc.count_substring(column, "["))
            suspects = pa.table([table["line"], column], ["line", "text"]).filter(
                pc.greater(brackets, limits.NESTING)
            )
            for row in suspects.to_pylist():
                if row["text"].startswith(("{", "[")):
                    check_text(file, row["line"], row["text"].encode())
