"""Which reader and which importer a file needs, judged by its first bytes and the keys of its first record."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from gvss_cli.core.errors import InputError
from gvss_cli.core.results import Notes
from gvss_cli.ingest.batch import Piece
from gvss_cli.ingest.importers import documents, dpg, inspect_log, open_bandit, promptfoo
from gvss_cli.ingest.inputs import Input
from gvss_cli.ingest.mapping import Mapping, Origin
from gvss_cli.ingest.readers import delimited, json_records, json_tables, parquet, workbooks
from gvss_cli.ingest.readers.stream import OFFICE, PARQUET, ZIP, Block, Stream
from gvss_cli.store.schema import ROUTING, field_named

_HARNESSES = {
    Origin.PROMPTFOO: ["evalId results", "results.version results.prompts", "testIdx promptIdx provider.id"],
    Origin.INSPECT: ["version eval.task eval.model eval.created"],
    Origin.GENEVAL: ["filename tag prompt correct reason"],
}
_LOGS = {
    Origin.LITELLM: ["call_type startTime model response_cost", "call_type startTime request_id spend"],
    Origin.OTEL: [
        "resourceSpans",
        "resourceLogs",
        "resourceMetrics",
        "context.span_id start_time attributes",
    ],
    Origin.DSJSON: ["_label_cost _label_probability", "EventId a p c"],
    Origin.REPLICATE: ["model status created_at urls.get", "results.0.status results.0.urls.get"],
}
# A title, a marker or the rest of a rotated line may come before the first record.
_OPENING_LINES = 10
# Each line of such a file is a record, even while it has only one.
_LINES = (".jsonl", ".ndjson", ".log")


def read(stream: Stream, mapping: Mapping, may_grow: bool, notes: Notes) -> Iterator[Piece | None]:
    """With `may_grow`, an unfinished last record is left pending in the stream, and is no error."""
    stream.check_size()
    form = _format_of(stream, mapping)
    if mapping.origin in documents.IMPORTERS:
        return documents.pieces(stream, mapping, may_grow, notes)
    if form in (Origin.JSON, Origin.JSONL):
        rows = _rows_inside(stream, mapping, may_grow)
        if rows is None and form is Origin.JSONL:
            return json_records.line_pieces(stream, mapping, may_grow)
        rows = rows or json_records.documents(stream, may_grow)
        return json_records.as_pieces(stream.file.name, rows, mapping)
    if form is Origin.CSV:
        pieces = delimited.pieces(stream, mapping, may_grow)
    else:
        pieces = parquet.pieces(stream) if form is Origin.PARQUET else workbooks.pieces(stream, mapping)
    if mapping.origin is Origin.OBD:
        return (piece and partial(open_bandit.read, piece, mapping) for piece in pieces)
    return pieces


def _rows_inside(stream: Stream, mapping: Mapping, may_grow: bool) -> Iterator[Block] | None:
    """None where a file's documents are themselves the records."""
    file = stream.file.name
    if mapping.records == json_tables.WHOLE:
        return None
    if mapping.records:
        return json_tables.rows_at_path(file, json_records.documents(stream, may_grow), mapping)
    suffixes = "".join(Path(file.lower()).suffixes)
    if stream.is_resumed or mapping.origin is Origin.JSONL or any(suffix in suffixes for suffix in _LINES):
        return None
    document = json_records.only_document(stream)
    if not document or (rows := json_tables.rows_inside(file, document, mapping)) is None:
        return None
    stream.take(len(stream.pending))
    return iter(rows)


def _format_of(stream: Stream, mapping: Mapping) -> Origin:
    if stream.opening.startswith(PARQUET) or mapping.origin is Origin.PARQUET:
        return Origin.PARQUET
    if stream.opening.startswith((ZIP, OFFICE)) or mapping.origin is Origin.XLSX:
        return Origin.XLSX
    if b"\0" in stream.opening[:8]:
        raise InputError(
            "cannot_read",
            f"{stream.file.name} is not UTF-8 text. If it is UTF-16, add --encoding utf-16le or --encoding utf-16be.",
        )
    name = stream.file.name.lower().removesuffix(".gz").removesuffix(".zst")
    text = stream.opening.lstrip()
    if mapping.origin in (Origin.CSV, Origin.OBD):
        return Origin.CSV
    if mapping.origin is None and not text.startswith(b"{") and not name.endswith(("json", "jsonl")):
        is_array = text.startswith(b"[") and text[1:].lstrip()[:1] in (b"{", b"]")
        return Origin.JSON if is_array else Origin.CSV
    return Origin.JSON if json_records.is_spread_out(text) else Origin.JSONL


def with_importer(mapping: Mapping, files: Sequence[Input]) -> Mapping:
    """The mapping, with the importer that the files need, and what that importer adds to it."""
    says_who_served = mapping.gives("provider")
    is_shaped_by_user = (
        mapping.records or mapping.sheet or mapping.wide or mapping.kind not in (None, ROUTING)
    )
    if mapping.origin is None and not is_shaped_by_user:
        mapping = replace(mapping, origin=_common_origin(files, mapping))
    if mapping.origin in (Origin.GENEVAL, Origin.DPG) and not (says_who_served or mapping.is_loose):
        raise InputError(
            "missing_field",
            f"The results of {mapping.origin} do not say which model made the images. Add --set provider=NAME, and "
            "--set provider_version=VERSION if it has one.",
        )
    return open_bandit.with_columns(mapping) if mapping.origin is Origin.OBD else mapping


def _common_origin(files: Sequence[Input], mapping: Mapping) -> Origin | None:
    examples: dict[Origin | None, str] = {}
    for file in files:
        with closing(Stream(file, mapping.encoding)) as stream:
            if opening := stream.opening.lstrip():
                examples.setdefault(_origin(file, opening, mapping), file.name)
    if len(examples) > 1:
        origin = next(filter(None, examples))
        other = next(name for found, name in examples.items() if found is not origin)
        raise InputError(
            "mixed_files",
            f"{examples[origin]} was written by {origin}, and {other} seems not to be. Read each kind in a "
            f"command of its own, or add --from {origin} if they are of one kind.",
        )
    return next(iter(examples), None)


def _origin(file: Input, opening: bytes, mapping: Mapping) -> Origin | None:
    """The program that wrote the file, or None for a plain file.

    A log is read as plain if its provider is named or mapped. A harness's results never are, since that would mislead.
    """
    if opening.startswith(ZIP):
        return Origin.INSPECT if file.name.endswith(".eval") or inspect_log.is_archive(file.path) else None
    lines, says_who_served = opening.split(b"\n", _OPENING_LINES), mapping.gives("provider")
    record = next(filter(None, (_record_at(lines[first:]) for first in range(len(lines)))), {})
    # gvss.Router wrote it, whatever its caller's fields are named.
    if record.keys() >= {"provider", "lineage_id", "attempt"}:
        return None
    is_plain = says_who_served or any(field_named(ROUTING, key) == "provider" for key in record)
    for origin, signatures in (_HARNESSES if is_plain else _HARNESSES | _LOGS).items():
        if any(all(_has(record, path) for path in signature.split()) for signature in signatures):
            return origin
    if not record and not mapping.gives("reward") and promptfoo.TABLE.match(opening):
        return Origin.PROMPTFOO
    if dpg.is_row(lines[0].decode(errors="replace")):
        return Origin.DPG
    is_obd = not says_who_served and any(map(open_bandit.is_header, lines[:_OPENING_LINES]))
    return Origin.OBD if is_obd and not record else None


def _record_at(lines: list[bytes]) -> dict[str, Any]:
    """Parses the JSON record that begins on the first line, as far as these lines go."""
    if not lines[0].startswith((b"{", b"[")):
        return {}
    from pydantic_core import from_json

    try:
        value = from_json(b"\n".join(lines), allow_partial=True)
    except ValueError:
        return {}
    value = value[0] if isinstance(value, list) and value else value
    return value if isinstance(value, dict) else {}


def _has(value: Any, path: str) -> bool:
    for step in path.split("."):
        value = {"0": value[0]} if isinstance(value, list) and value else value
        if not isinstance(value, dict) or step not in value:
            return False
        value = value[step]
    return True
