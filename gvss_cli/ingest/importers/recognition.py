"""Tells which program wrote a file, from the keys of its first record."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from gvss_cli.core.errors import InputError
from gvss_cli.ingest.importers import dpg, inspect_log, open_bandit, promptfoo
from gvss_cli.ingest.inputs import Input
from gvss_cli.ingest.mapping import Mapping, Origin
from gvss_cli.ingest.readers.stream import ZIP, Stream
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


def settled(mapping: Mapping, files: Sequence[Input]) -> Mapping:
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
    """Whoever names a log's provider is reading it as a plain file. A harness's rows mislead when so read."""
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
    """As much of the record that begins on the first of these lines as they hold."""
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
