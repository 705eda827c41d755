"""Which reader a file needs, judged by its content."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from gvss_cli.core.errors import InputError
from gvss_cli.core.results import Notes
from gvss_cli.ingest.batch import Piece
from gvss_cli.ingest.importers import documents, open_bandit
from gvss_cli.ingest.mapping import Mapping, Origin
from gvss_cli.ingest.readers import delimited, json_documents, json_tables, parquet, workbooks
from gvss_cli.ingest.readers.stream import OFFICE, PARQUET, ZIP, Block, Stream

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
            return json_documents.line_pieces(stream, mapping, may_grow)
        rows = rows or json_documents.documents(stream, may_grow)
        return json_documents.as_pieces(stream.file.name, rows, mapping)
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
        return json_tables.rows_at_path(file, json_documents.documents(stream, may_grow), mapping)
    suffixes = "".join(Path(file.lower()).suffixes)
    if stream.is_resumed or mapping.origin is Origin.JSONL or any(suffix in suffixes for suffix in _LINES):
        return None
    document = json_documents.only_document(stream)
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
    return Origin.JSON if json_documents.is_spread_out(text) else Origin.JSONL
