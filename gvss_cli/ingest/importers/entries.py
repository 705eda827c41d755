"""What an importer makes of a JSON document, and what the importers have in common.

Fractions reach an importer as text, as they were written.
"""

import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Json, Notice
from gvss_cli.core.sealing import digest
from gvss_cli.ingest.mapping import Mapping

_ID_DIGITS = 12
# Longer metadata is content, and no feature of a task.
_FEATURE_LENGTH = 200
_IMAGE = re.compile(
    r"!\[.*?\]\((https?://\S+)\)|(https?://\S+|[^\n:]{1,500}\.(?:png|jpe?g|webp|gif))", re.S | re.I
)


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


def suite_record(fields: Json, original: Json, mapping: Mapping) -> Record:
    """A suite's record. If the user names a reward, the harness's own judgement is dropped and never fills its gaps."""
    named = {*mapping.columns, *mapping.constants}
    replaced = named | ({"accepted", "evaluator"} if "reward" in named else set())
    fields = {name: v for name, v in ({"traffic": "suite"} | fields).items() if name not in replaced}
    return Record(fields, (fields.get("quality_metrics") or {}) | original)


def served_by(name: str, mapping: Mapping) -> Json:
    """`flux@1.1` is a provider and its version, as it is on the command line."""
    if "provider" in (*mapping.columns, *mapping.constants):
        return {"harness_provider": name}
    is_whole = name in mapping.aliases or name.startswith("@") or name.endswith("@") or not name
    provider = Versioned(name) if is_whole else Versioned.parse(name)
    return {"provider": provider.name, "provider_version": provider.version}


def prompt_id(test: Any) -> str:
    """From a test's content, since its place changes when tests are added, filtered or repeated."""
    content = json.dumps(test, sort_keys=True, ensure_ascii=False)
    return digest(unicodedata.normalize("NFC", content))[:_ID_DIGITS]


def task_fields(metadata: Json | None) -> Json:
    features = {
        name: value
        for name, value in (metadata or {}).items()
        if isinstance(value, str | int) and len(str(value)) <= _FEATURE_LENGTH and not name.startswith("_")
    }
    return {"task_cell": features.pop("task_cell", None), "task_context": features or None}


def image_in(output: Any) -> str | None:
    """The address or path that is the whole of an output. An image's own bytes are never kept."""
    found = _IMAGE.fullmatch(output.strip()) if isinstance(output, str) else None
    return (found[1] or found[2]) if found else None


def finite(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) else None
