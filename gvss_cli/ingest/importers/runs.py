"""Takes apart a harness's JSON document, which holds a whole run, so that each row has its own line and size."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from gvss_cli.core.results import Json
from gvss_cli.ingest.readers.json_documents import DECODER, Document, not_json, past
from gvss_cli.ingest.readers.stream import Stream, as_bytes, as_text

_BETWEEN = re.compile(r"[\s,:]*")


class Run(NamedTuple):
    """`around` is the document without its rows."""

    around: Json
    rows: Iterator[Document]


def runs(stream: Stream, rows_at: tuple[str, ...]) -> Iterator[Run]:
    """Each document in the file. A list holds only rows, and an object with nothing at `rows_at` is one."""
    first_line = stream.line
    splitter = _Splitter(as_text(stream.rest()), first_line)
    start = splitter.skip(0)
    while start < len(splitter.text):
        try:
            around, spans, end = splitter.split(start, rows_at)
        except (ValueError, RecursionError) as error:
            raise not_json(stream.file.name, first_line, first_line, error) from None
        if spans is None:
            around, spans = {}, [(start, end)]
        yield Run(around, splitter.documents(spans))
        start = splitter.skip(end)


class _Splitter:
    def __init__(self, text: str, first_line: int) -> None:
        self.text = text
        self._line, self._counted_to = first_line, 0

    def skip(self, at: int) -> int:
        return past(_BETWEEN, self.text, at)

    def split(self, at: int, path: tuple[str, ...]) -> tuple[Any, list[tuple[int, int]] | None, int]:
        """The value at `at` without its rows, where each row starts and ends, and where the value ends."""
        spans: list[tuple[int, int]] | None = None
        around: Json = {}
        if self.text.startswith("[", at):
            spans, at = [], self.skip(at + 1)
            while not self.text.startswith("]", at):
                spans.append((at, DECODER.raw_decode(self.text, at)[1]))
                at = self.skip(spans[-1][1])
        elif self.text.startswith("{", at) and path:
            at = self.skip(at + 1)
            while not self.text.startswith("}", at):
                key, at = DECODER.raw_decode(self.text, at)
                if key == path[0]:
                    around[key], spans, at = self.split(self.skip(at), path[1:])
                else:
                    around[str(key)], at = DECODER.raw_decode(self.text, self.skip(at))
                at = self.skip(at)
        else:
            value, at = DECODER.raw_decode(self.text, at)
            return value, None, at
        return around, spans, at + 1

    def documents(self, spans: list[tuple[int, int]]) -> Iterator[Document]:
        for start, end in spans:
            self._line += self.text.count("\n", self._counted_to, start)
            self._counted_to = start
            yield Document(self._line, as_bytes(self.text[start:end]))
