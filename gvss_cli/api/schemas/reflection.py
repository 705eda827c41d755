"""A Python type as the JSON Schema of what `plain` makes of it."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from datetime import datetime
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Json, plain

# An object's keys, and the type of each. It stands for a dataclass where the code builds a dict.
Shape = dict[str, Any]

_SIMPLE: dict[Any, Json] = {
    Any: {},
    object: {},
    NoneType: {"type": "null"},
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number"},
    str: {"type": "string"},
    Path: {"type": "string"},
    Versioned: {"type": "string"},
    datetime: {"type": "string", "format": "date-time"},
}


def shape_of(cls: Any) -> Shape:
    hints = get_type_hints(cls)
    if is_dataclass(cls):
        return {item.name: hints[item.name] for item in fields(cls) if item.repr}
    return hints


def object_schema(required: Shape, optional: Shape | None = None) -> Json:
    """Other keys are allowed, since a later release may add some."""
    properties = {name: schema_of(hint) for name, hint in (required | (optional or {})).items()}
    return {"type": "object", "properties": properties, "required": list(required)}


def schema_of(hint: Any) -> Json:
    """Besides types, takes a Shape, and a list of one Shape for an array of such objects."""
    if isinstance(hint, dict):
        return object_schema(hint)
    if isinstance(hint, list):
        return {"type": "array", "items": schema_of(hint[0])}
    origin, parts = get_origin(hint), get_args(hint)
    if origin is None:
        return _of_class(hint)
    if origin is UnionType:
        return {"anyOf": list(map(schema_of, parts))}
    if origin is tuple and parts[-1] is not Ellipsis:
        size = {"minItems": len(parts), "maxItems": len(parts)}
        return {"type": "array", "prefixItems": list(map(schema_of, parts)), **size}
    if issubclass(origin, Mapping):
        return {"type": "object", "additionalProperties": schema_of(parts[1])}
    if issubclass(origin, Sequence):
        return schema_of([parts[0]])
    raise TypeError(f"{hint} has no JSON form")


def _of_class(cls: Any) -> Json:
    if cls in _SIMPLE:
        return dict(_SIMPLE[cls])
    if issubclass(cls, Enum):
        return {"enum": list(dict.fromkeys(plain(list(cls))))}
    if is_dataclass(cls):
        return object_schema(shape_of(cls))
    if issubclass(cls, tuple):
        return schema_of(tuple.__class_getitem__(tuple(shape_of(cls).values())))
    raise TypeError(f"{cls} has no JSON form")
