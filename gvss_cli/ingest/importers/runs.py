"""Takes apart a harness's JSON document, which holds a whole run, so that each row has its own line and size."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from gvss_cli.core.results import Json
from gvss_cli.ingest.readers.json_documents import DECODER, not_json, skip
from gvss_cli.ingest.readers.stream import Block, Stream, as_bytes, as_text


class Run(NamedTuple):
    """`around` is the document without its rows."""

    around: Json
    rows: Iterator[Block]


def runs(stream: Stream, rows_at: tuple[str, ...]) -> Iterator[Run]:
    """Each document in the file. A list holds only rows, and an object with nothing at `rows_at` is one."""
    first_line = line = stream.line
    text, end, counted_to = as_text(stream.rest()), 0, 0

    def rows(spans: list[tuple[int, int]]) -> Iterator[Block]:
        nonlocal line, counted_to
        for start, stop in spans:
            line, counted_to = line + text.count("\n", counted_to, start), start
            yield Block(line, as_bytes(text[start:stop]))

    while (start := skip(text, end)) < len(text):
        try:
            around, spans, end = _split(text, start, rows_at)
        except (ValueError, RecursionError) as error:
            raise not_json(stream.file.name, first_line, first_line, error) from None
        yield Run({}, rows([(start, end)])) if spans is None else Run(around, rows(spans))


def _split(text: str, at: int, path: tuple[str, ...]) -> tuple[Any, list[tuple[int, int]] | None, int]:
    """The value at `at` without its rows, where each row starts and ends, and where the value ends."""
    spans: list[tuple[int, int]] | None = None
    around: Json = {}
    if text.startswith("[", at):
        spans, at = [], skip(text, at + 1)
        while not text.startswith("]", at):
            spans.append((at, DECODER.raw_decode(text, at)[1]))
            at = skip(text, spans[-1][1])
    elif text.startswith("{", at) and path:
        at = skip(text, at + 1)
        while not text.startswith("}", at):
            key, at = DECODER.raw_decode(text, at)
            if key == path[0]:
                around[key], spans, at = _split(text, skip(text, at), path[1:])
            else:
                around[str(key)], at = DECODER.raw_decode(text, skip(text, at))
            at = skip(text, at)
    else:
        value, at = DECODER.raw_decode(text, at)
        return value, None, at
    return around, spans, at + 1
