"""What an importer makes of a JSON document. Fractions reach it as text, as they were written."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from gvss_cli.core.results import Json, Notice
from gvss_cli.ingest.mapping import Mapping


class Record(NamedTuple):
    """`original` is what --map can read more from."""

    fields: Json
    original: Json


class Skip(NamedTuple):
    reason: str


class Refusal(NamedTuple):
    field: str | None
    reason: str
    fields: Json | None = None


Entry = Record | Skip | Refusal | Notice
Importer = Callable[[Json, Mapping], Iterable[Entry]]


def model_name(vendor: Any, model: Any, mapping: Mapping) -> str:
    """`vendor/model`, unless it is the model's name alone that has an alias."""
    model = model.strip()
    full = model if not vendor or model.startswith(f"{vendor}/") else f"{vendor}/{model}".rstrip("/")
    return str(model if model in mapping.aliases and full not in mapping.aliases else full)


def seconds_between(start: float, end: float) -> float | None:
    """Unknown where a clock ran backwards."""
    return round(end - start, 6) if end >= start else None
