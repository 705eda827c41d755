"""Which reader a file needs, judged by its content."""

from collections.abc import Callable, Iterator
from functools import partial

from gvss_cli.core.errors import InputError
from gvss_cli.ingest.batch import Piece
from gvss_cli.ingest.importers import documents, open_bandit
from gvss_cli.ingest.mapping import Mapping, Origin
from gvss_cli.ingest.readers import delimited, json_documents, json_lines, parquet
from gvss_cli.ingest.readers.stream import BYTE_ORDER_MARK, Stream

_READERS: dict[Origin, Callable[[Stream, Mapping, bool], Iterator[Piece | None]]] = {
    Origin.JSONL: json_lines.pieces,
    Origin.JSON: json_documents.pieces,
    Origin.CSV: delimited.pieces,
    Origin.PARQUET: parquet.pieces,
}


def read(stream: Stream, mapping: Mapping, may_grow: bool) -> Iterator[Piece | None]:
    """With `may_grow`, an unfinished last record is left pending in the stream, and is no error."""
    form = _format_of(stream, mapping)
    if mapping.origin in documents.IMPORTERS:
        return documents.pieces(stream, mapping, may_grow, by_line=form is not Origin.JSON)
    pieces = _READERS[form](stream, mapping, may_grow)
    if mapping.origin is Origin.OBD:
        return (piece and partial(open_bandit.read, piece, mapping) for piece in pieces)
    return pieces


def _format_of(stream: Stream, mapping: Mapping) -> Origin:
    if stream.opening.startswith(b"PAR1") or mapping.origin is Origin.PARQUET:
        return Origin.PARQUET
    _refuse_binary(stream)
    name = stream.file.name.lower().removesuffix(".gz").removesuffix(".zst")
    text = stream.opening.removeprefix(BYTE_ORDER_MARK).lstrip()
    if mapping.origin in (Origin.CSV, Origin.OBD):
        return Origin.CSV
    if mapping.origin is None and not text.startswith(b"{") and not name.endswith(("json", "jsonl")):
        is_array = text.startswith(b"[") and text[1:].lstrip()[:1] in (b"{", b"]")
        return Origin.JSON if is_array else Origin.CSV
    return Origin.JSON if _is_spread_out(text) else Origin.JSONL


def _is_spread_out(text: bytes) -> bool:
    """Whether the first record is in an array, runs over several lines, or shares its line with the next."""
    first_line = text.partition(b"\n")[0].rstrip()
    if text.startswith(b"[") or first_line == b"{":
        return True
    try:
        end = json_documents.DECODER.raw_decode(text.decode("latin-1"))[1]
    except (ValueError, RecursionError):
        return False
    return end > len(first_line) or first_line[end:].lstrip().startswith((b"{", b","))


def _refuse_binary(stream: Stream) -> None:
    if stream.opening.startswith(b"PK\x03\x04"):
        fix = "is a zip archive or a workbook. Unpack it, or save the sheet as 'CSV UTF-8'"
    elif stream.opening.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" in stream.opening[:8]:
        fix = "is not UTF-8 text; it may be UTF-16. Save it as UTF-8"
    else:
        return
    raise InputError("cannot_read", f"{stream.file.name} {fix}.")
