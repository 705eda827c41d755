"""Reads TOML tables into dataclasses, refusing unknown keys and wrong types by name."""

import json
from dataclasses import MISSING, fields, is_dataclass
from decimal import Decimal
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from gvss_cli.core.errors import suggest
from gvss_cli.core.margin import Margin

Shape = TypeVar("Shape")


class TableError(ValueError):
    """Names the key at fault; the caller adds the file."""


def require(holds: bool, message: str) -> None:
    if not holds:
        raise TableError(message)


def read_table(shape: type[Shape], table: Any, path: str = "") -> Shape:
    """`table` must come from `tomllib` with `parse_float=Decimal`, so that a version 1.10 stays 1.10."""
    _expect(isinstance(table, dict), path, "a table")
    hints = get_type_hints(shape)
    # A trailing underscore lets a key be a Python keyword, such as `from`.
    known = {item.name.rstrip("_"): item for item in fields(shape)}  # type: ignore[arg-type]
    prefix = f"{path}." if path else ""
    for key in sorted(table.keys() - known.keys()):
        raise TableError(f"unknown key '{prefix}{key}'. {suggest(key, known)}")
    for key, item in known.items():
        if key not in table and item.default is MISSING and item.default_factory is MISSING:
            raise TableError(f"'{prefix}{key}' is required.")
    names = {key: known[key].name for key in table}
    return shape(**{name: _read(hints[name], table[key], prefix + key) for key, name in names.items()})


def _read(hint: Any, value: Any, path: str) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is UnionType:
        return _read(next(item for item in arguments if item is not NoneType), value, path)
    if hint is Any:
        return json.loads(
            json.dumps(value, default=lambda item: float(item) if isinstance(item, Decimal) else str(item))
        )
    if hint is Margin:
        is_bare = not isinstance(value, str) or value.strip().endswith("%")
        _expect(is_bare, path, 'a number without quotes, or a percentage in quotes, such as "10%"')
        try:
            return hint.parse(str(value))
        except ValueError as error:
            raise TableError(f"'{path}' {error}.") from None
    if isinstance(hint, type) and is_dataclass(hint):
        return read_table(hint, value, path)
    if origin is dict:
        _expect(isinstance(value, dict), path, "a table")
        return {key: _read(arguments[1], item, f"{path}.{key}") for key, item in value.items()}
    if origin is list:
        _expect(isinstance(value, list), path, 'a list, such as ["a", "b"]')
        return [_read(arguments[0], item, path) for item in value]
    if origin is tuple:
        _expect(isinstance(value, list) and len(value) == len(arguments), path, "a pair, such as [0, 1]")
        return tuple(_read(kind, item, path) for kind, item in zip(arguments, value, strict=True))
    is_number = type(value) in (int, Decimal) and abs(float(Decimal(value))) < float("inf")
    if hint is float:
        _expect(is_number, path, "a number, without quotes")
        return float(value)
    _expect(is_number or isinstance(value, str), path, "text in quotes")
    return str(value)


def _expect(holds: bool, path: str, wanted: str) -> None:
    require(holds, f"'{path}' must be {wanted}.")
