"""Runs an importer over a file's JSON documents, and hands its records on to be checked like any others."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from gvss_cli.core.results import Json
from gvss_cli.ingest import nesting
from gvss_cli.ingest.batch import BadRow, Batch, Piece
from gvss_cli.ingest.binding import path_steps
from gvss_cli.ingest.importers import dsjson, litellm, otel, replicate
from gvss_cli.ingest.importers.entries import Entry, Importer, Record, Refusal, Skip
from gvss_cli.ingest.mapping import Mapping, Origin
from gvss_cli.ingest.readers import json_documents, json_lines, json_records
from gvss_cli.ingest.readers.json_documents import DECODER, Document
from gvss_cli.ingest.readers.stream import Stream
from gvss_cli.store.database import Database

IMPORTERS: dict[Origin | None, Importer] = {
    Origin.LITELLM: litellm.read,
    Origin.OTEL: otel.read,
    Origin.DSJSON: dsjson.read,
    Origin.REPLICATE: replicate.read,
}


def pieces(stream: Stream, mapping: Mapping, may_grow: bool, *, by_line: bool) -> Iterator[Piece]:
    documents = _lines(stream, may_grow) if by_line else json_documents.documents(stream, may_grow)
    for some in json_documents.in_groups(documents):
        yield partial(_read, stream.file.name, some, mapping)


def _lines(stream: Stream, may_grow: bool) -> Iterator[Document]:
    for block in json_lines.whole_lines(stream, may_grow):
        for line, text in enumerate(block.data.split(b"\n"), block.first_line):
            if text.strip():
                yield Document(line, text)


def _read(file: str, documents: list[Document], mapping: Mapping, database: Database) -> Batch:
    lines, texts, bad, skipped = [], [], [], Counter[str]()
    for document in documents:
        nesting.check_text(file, *document)
        for entry in _entries(document.text, mapping):
            if isinstance(entry, Record):
                mapped = {
                    path: _look_up(entry.original, path_steps(path)) for path in mapping.columns.values()
                }
                lines.append(document.line)
                texts.append(
                    _as_json(
                        mapped | {name: v for name, v in entry.fields.items() if mapped.get(name) is None}
                    )
                )
            elif isinstance(entry, Skip):
                skipped[entry.reason] += 1
            else:
                text = _as_json(entry.fields) if entry.fields else None
                bad.append(BadRow(document.line, entry.field, entry.reason, text))
    batch = json_records.json_batch(
        database, file, pa.array(lines, pa.int64()), pa.array(texts, pa.binary()), mapping
    )
    batch.unreadable += bad
    batch.skipped += skipped
    return batch


def _entries(text: bytes, mapping: Mapping) -> Iterable[Entry]:
    try:
        return list(IMPORTERS[mapping.origin](DECODER.decode(text.decode()), mapping))
    except UnicodeDecodeError:
        return [Refusal(None, json_records.NOT_UTF8)]
    except json.JSONDecodeError as error:
        return [Refusal(None, json_records.syntax_fault(error))]
    except KeyError as error:
        return [Refusal(None, f"this is not a record of {mapping.origin}: it has no {error}. Check --from")]
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError) as error:
        cause = f"a value is of the wrong type ({str(error)[:80]})"
        return [Refusal(None, f"this is not a record of {mapping.origin}: {cause}. Check --from")]


def _look_up(value: Any, steps: list[str]) -> Any:
    """A key may itself have dots, as OpenTelemetry's do."""
    if not steps:
        return value
    if isinstance(value, list):
        value = {str(index): item for index, item in enumerate(value)}
    for count in range(len(steps), 0, -1):
        if isinstance(value, dict) and (key := ".".join(steps[:count])) in value:
            return _look_up(value[key], steps[count:])
    return None


def _as_json(fields: Json) -> str:
    """A field that is None stays out, but for `provider`, whose absence is then one row's fault."""
    return json.dumps(
        {name: value for name, value in fields.items() if value is not None or name == "provider"}
    )
