"""Runs an importer over a file's JSON documents, and hands its records on to be checked like any others."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from gvss_cli.core.errors import InputError
from gvss_cli.core.results import Json, Notes, Notice
from gvss_cli.ingest import nesting
from gvss_cli.ingest.batch import NOT_UTF8, BadRow, Batch, Piece
from gvss_cli.ingest.binding import path_steps
from gvss_cli.ingest.importers import dpg, dsjson, geneval, inspect_log, litellm, otel, promptfoo, replicate
from gvss_cli.ingest.importers.entries import Entry, Importer, Record, Refusal, Skip
from gvss_cli.ingest.mapping import Mapping, Origin
from gvss_cli.ingest.readers import json_records
from gvss_cli.ingest.readers.json_records import DECODER, json_batch, runs
from gvss_cli.ingest.readers.stream import PARQUET, ZIP, Block, Stream
from gvss_cli.store.database import Database

_LOGS: dict[Origin | None, Importer] = {
    Origin.LITELLM: litellm.read,
    Origin.OTEL: otel.read,
    Origin.DSJSON: dsjson.read,
    Origin.REPLICATE: replicate.read,
    Origin.GENEVAL: geneval.read,
    Origin.DPG: dpg.read,
}
IMPORTERS = (*_LOGS, Origin.PROMPTFOO, Origin.INSPECT)


def pieces(stream: Stream, mapping: Mapping, may_grow: bool, notes: Notes) -> Iterator[Piece]:
    for importer, documents in _parts(stream, mapping, may_grow, notes):
        for some in json_records.in_groups(documents):
            yield partial(_read, stream.file.name, some, importer, mapping)


def _parts(
    stream: Stream, mapping: Mapping, may_grow: bool, notes: Notes
) -> Iterator[tuple[Importer, Iterator[Block]]]:
    opening = stream.opening.lstrip()
    if mapping.origin is Origin.DSJSON:
        opening = dsjson.without_markers(opening)
    if mapping.origin is Origin.INSPECT:
        for run in inspect_log.logs(stream, mapping, notes):
            yield partial(inspect_log.read, run.around), run.rows
    elif opening.startswith((ZIP, PARQUET)):
        raise InputError(
            "cannot_read", f"{stream.file.name} is not JSON, as {mapping.origin} writes. Check --from."
        )
    elif mapping.origin is not Origin.PROMPTFOO:
        split = json_records.documents if json_records.is_spread_out(opening) else _lines
        yield _LOGS[mapping.origin], split(stream, may_grow)
    elif promptfoo.TABLE.match(opening):
        fault = "is promptfoo's CSV export, in which a scorer that broke looks like a score of 0"
        fix = "Export JSON, with 'promptfoo eval -o results.json' or 'promptfoo export eval latest -o results.json'"
        raise InputError("cannot_read", f"{stream.file.name} {fault}. {fix}.")
    elif json_records.is_spread_out(opening) or promptfoo.RUN.match(opening):
        for run in runs(stream, promptfoo.ROWS):
            yield partial(promptfoo.read, run.around), run.rows
    else:
        yield partial(promptfoo.read, {}), _lines(stream, may_grow)


def _lines(stream: Stream, may_grow: bool) -> Iterator[Block]:
    for block in json_records.whole_lines(stream, may_grow):
        for line, text in enumerate(block.data.split(b"\n"), block.line):
            if text.strip():
                yield Block(line, text)


def _read(
    file: str, documents: list[Block], importer: Importer, mapping: Mapping, database: Database
) -> Batch:
    lines, texts, bad, notices, skipped = [], [], [], set(), Counter[str]()
    paths = {path: path_steps(path) for path in mapping.columns.values()}
    for document in documents:
        nesting.check_text(file, *document)
        for entry in _entries(document.data, importer, mapping):
            if isinstance(entry, Record):
                mapped = {path: _look_up(entry.original, steps) for path, steps in paths.items()}
                lines.append(document.line)
                own = {name: value for name, value in entry.fields.items() if mapped.get(name) is None}
                texts.append(_as_json(mapped | own))
            elif isinstance(entry, Skip):
                skipped[entry.reason] += 1
            elif isinstance(entry, Notice):
                notices.add(entry)
            else:
                text = _as_json(entry.fields) if entry.fields else None
                bad.append(BadRow(document.line, entry.field, entry.reason, text))
    batch = json_batch(file, mapping, np.array(lines, int), pa.array(texts, pa.binary()), database)
    batch.unreadable += bad
    return replace(batch, skipped=skipped, notices=sorted(notices, key=str))


def _entries(text: bytes, importer: Importer, mapping: Mapping) -> Iterable[Entry]:
    if mapping.origin is Origin.DSJSON and not dsjson.without_markers(text):
        return [Skip("not_an_event")]
    try:
        line = text.decode()
        return list(
            importer({"line": line} if mapping.origin is Origin.DPG else DECODER.decode(line), mapping)
        )
    except UnicodeDecodeError:
        return [Refusal(None, NOT_UTF8)]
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
