"""Which reader a file needs, judged by its content."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from gvss_cli.core.errors import InputError
from gvss_cli.core.results import Notes
from gvss_cli.ingest.batch import Piece
from gvss_cli.ingest.importers import documents, open_bandit
from gvss_cli.ingest.mapping import Mapping, Origin
from gvss_cli.ingest.readers import delimited, json_documents, json_lines, json_tables, parquet, workbooks
from gvss_cli.ingest.readers.stream import Stream

_READERS: dict[Origin, Callable[[Stream, Mapping, bool], Iterator[Piece | None]]] = {
    Origin.JSONL: json_lines.pieces,
    Origin.JSON: json_documents.pieces,
    Origin.CSV: delimited.pieces,
    Origin.PARQUET: parquet.pieces,
    Origin.XLSX: workbooks.pieces,
}
# Each line of such a file is a record, even while it has only one.
_LINES = (".jsonl", ".ndjson", ".log")


def read(stream: Stream, mapping: Mapping, may_grow: bool, notes: Notes) -> Iterator[Piece | None]:
    """With `may_grow`, an unfinished last record is left pending in the stream, and is no error."""
    stream.check_size()
    form = _format_of(stream, mapping)
    if mapping.origin in documents.IMPORTERS:
        return documents.pieces(stream, mapping, may_grow, notes)
    if form in (Origin.JSON, Origin.JSONL) and mapping.records != json_tables.WHOLE:
        if mapping.records:
            inside = json_tables.rows_at_path(
                stream.file.name, json_documents.documents(stream, may_grow), mapping
            )
            return json_documents.as_pieces(stream.file.name, inside, mapping)
        if (rows := _rows_inside(stream, mapping)) is not None:
            stream.take(len(stream.pending))
            return json_documents.as_pieces(stream.file.name, iter(rows), mapping)
    pieces = _READERS[form](stream, mapping, may_grow)
    if mapping.origin is Origin.OBD:
        return (piece and partial(open_bandit.read, piece, mapping) for piece in pieces)
    return pieces


def _rows_inside(stream: Stream, mapping: Mapping) -> list[json_documents.Document] | None:
    suffixes = "".join(Path(stream.file.name.lower()).suffixes)
    if stream.is_resumed or mapping.origin is Origin.JSONL or any(suffix in suffixes for suffix in _LINES):
        return None
    document = json_documents.only_document(stream)
    return json_tables.rows_inside(stream.file.name, document, mapping) if document else None


def _format_of(stream: Stream, mapping: Mapping) -> Origin:
    if stream.opening.startswith(b"PAR1") or mapping.origin is Origin.PARQUET:
        return Origin.PARQUET
    if stream.opening.startswith(workbooks.SIGNATURES) or mapping.origin is Origin.XLSX:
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
    return Origin.JSON if json_documents.is_spread_out(text) else Origin.JSONL
