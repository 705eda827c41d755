"""A caller's values, checked and made fit for a log. One bad row would stop the whole of an ingest."""

import json
import math
import time
from collections.abc import Mapping
from functools import lru_cache
from json.encoder import encode_basestring
from typing import Any

from gvss_cli.core.errors import UsageError
from gvss_cli.ingest.limits import NESTING
from gvss_cli.store.schema import ROUTING, field_named, loose

quoted = encode_basestring
to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=str).encode

_OPEN_FIELDS = (None, "prompt_id", "task_context")
# Besides a routing record's own: the router's extra fields, and those that make a row another kind of record.
_TAKEN = frozenset(map(loose, ("user_id", "prompt", "sticky", "routing_id", "action")))


def timestamp(seconds: float) -> str:
    whole = int(seconds)
    return f"{_second(whole)}.{int((seconds - whole) * 1e6):06d}Z"


@lru_cache(maxsize=4)
def _second(whole: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(whole))


def text(value: object) -> str:
    """As ingest will read it."""
    return "" if value is None else str(value).strip()


def number(name: str, value: Any, least: float = 0.0, most: float = math.inf) -> float:
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if least <= result <= most and math.isfinite(result):
        return result
    if most < math.inf:
        wanted = f"a number from {least:g} to {most:g}"
    else:
        wanted = f"a number, {least:g} or more" if least > -math.inf else "a finite number"
    raise UsageError("bad_value", f"{name} must be {wanted}, and is {value!r}. Give None if it is unknown.")


def members(**values: object) -> str:
    """Those that are not None, to follow other members of a JSON object."""
    return "".join(f',"{name}":{to_json(value)}' for name, value in values.items() if value is not None)


def scores(metrics: Mapping[str, Any] | None) -> dict[str, float] | None:
    if not isinstance(metrics, Mapping | None):
        raise UsageError("bad_value", f"quality_metrics must be a dict of numbers, and is {metrics!r}.")
    known = {text(name): value for name, value in (metrics or {}).items() if value is not None}
    return {name: number(f"The metric '{name}'", value, -math.inf) for name, value in known.items()} or None


def flag(name: str, value: Any) -> bool | None:
    if value not in (None, True, False):
        raise UsageError("bad_value", f"{name} must be True, False or None, and is {value!r}.")
    return None if value is None else bool(value)


def extra_members(fields: Mapping[str, object]) -> str:
    if len(set(map(_checked_name, fields))) < len(fields):
        raise UsageError(
            "bad_value", f"Two of the fields differ only in case or spacing: {', '.join(fields)}."
        )
    for name, value in fields.items():
        if _checked_name(name) == "taskcontext" and not isinstance(value, Mapping | None):
            raise UsageError("bad_value", f"task_context must be a dict, and is {value!r}.")
    if not _fits(dict(fields), NESTING):
        raise UsageError("bad_value", f"The fields nest past the limit of {NESTING} levels. Flatten them.")
    try:
        return "," + to_json(dict(fields))[1:-1]
    except (TypeError, ValueError) as error:
        raise UsageError("bad_value", f"The fields cannot be written as JSON: {error}.") from None


def _fits(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list | tuple):
        return True
    parts = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(_fits(part, levels - 1) for part in parts)


@lru_cache(maxsize=1024)
def _checked_name(name: str) -> str:
    if not isinstance(name, str) or not loose(name):
        raise UsageError("bad_value", f"A field's name must be text, and {name!r} is not.")
    # After a dot comes a key of the field before it.
    if field_named(ROUTING, name.partition(".")[0]) not in _OPEN_FIELDS or loose(name) in _TAKEN:
        raise UsageError(
            "bad_value", f"The field '{name}' has a meaning in a gvss log. Give yours another name."
        )
    return loose(name)
