"""A caller's values, checked and made fit for a log. One bad row would stop the whole of an ingest."""

import json
import math
import re
import time
from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate
from json.encoder import encode_basestring
from typing import Any

from gvss_cli.core.errors import UsageError
from gvss_cli.ingest.limits import LINE_BYTES, NESTING
from gvss_cli.store.schema import NO_VALUE, ROUTING, field_named, loose

# These hold the cell and the keys that were one too many for a store.
UNLISTED_CELL, UNLISTED_FIELDS = "unlisted_cell", "unlisted_fields"
JSON_STARTS = ('{"', '["')

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=str).encode

_OPEN_FIELDS = (None, "prompt_id", "task_context")
# Besides a routing record's own: the router's extra fields, and those that make a row another kind of record.
_TAKEN = frozenset(
    map(loose, ("user_id", "prompt", "sticky", UNLISTED_CELL, UNLISTED_FIELDS, "routing_id", "action"))
)
_ANOTHER_RATING = "reward#"
# In lower case, what ingest may read as no value.
_NOTHING = frozenset((*NO_VALUE, "", "none", "nan", "nat", "\\\\n", "[null]", "(null)", "<null>"))
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_BRACKET = re.compile(r"[\[\]{}]")


def timestamp(seconds: float) -> str:
    whole = int(seconds)
    return f"{_second(whole)}.{int((seconds - whole) * 1e6):06d}Z"


@lru_cache(maxsize=4)
def _second(whole: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(whole))


def text(value: object) -> str:
    """The value as ingest will read it: as text, trimmed, and empty for None."""
    return "" if value is None else str(value).strip()


def is_name(name: str) -> bool:
    """Whether ingest reads it as a name, and not as no value or as JSON."""
    return not (name.lower() in _NOTHING or name.startswith(JSON_STARTS) or _looks_deep(name))


def line(members: str) -> bytes:
    data = f"{{{members}}}\n".encode(errors="replace")
    if len(data) > LINE_BYTES:
        raise UsageError("bad_value", f"The row would be longer than the limit of {LINE_BYTES >> 20} MB.")
    return data


def quoted(value: str) -> str:
    """Ingest cannot tell a text from JSON, so one that looks nested too deeply gets an apostrophe before it."""
    return encode_basestring(f"'{value}" if _looks_deep(value) else value)


def _looks_deep(value: str) -> bool:
    if len(value) <= NESTING or not value.lstrip().startswith(("[", "{")):
        return False
    steps = (1 if bracket in "[{" else -1 for bracket in _BRACKET.findall(_STRING.sub("", value)))
    return max(accumulate(steps)) > NESTING


def to_json(value: object) -> str:
    if not isinstance(value, dict | list | tuple | int | float | None):
        return quoted(value if isinstance(value, str) else str(value))
    try:
        return _encode(value)
    except (TypeError, ValueError) as error:
        raise UsageError("bad_value", f"The fields cannot be written as JSON: {error}.") from None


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
    """The values that are not None as JSON members, each with a leading comma."""
    return "".join(f',"{name}":{to_json(value)}' for name, value in values.items() if value is not None)


def members_of(values: Mapping[str, object]) -> str:
    return "".join(f",{encode_basestring(name)}:{to_json(value)}" for name, value in values.items())


def scores(metrics: Mapping[str, Any] | None) -> dict[str, float]:
    if not isinstance(metrics, Mapping | None):
        raise UsageError("bad_value", f"quality_metrics must be a dict of numbers, and is {metrics!r}.")
    known = {text(name): value for name, value in (metrics or {}).items() if value is not None}
    return {name: number(f"The metric '{name}'", value, -math.inf) for name, value in known.items()}


def flag(name: str, value: Any) -> bool | None:
    if value not in (None, True, False):
        raise UsageError("bad_value", f"{name} must be True, False or None, and is {value!r}.")
    return None if value is None else bool(value)


def checked_fields(fields: Mapping[str, object]) -> dict[str, object]:
    if len(set(map(_checked_name, fields))) < len(fields):
        raise UsageError(
            "bad_value", f"Two of the fields differ only in case or spacing: {', '.join(fields)}."
        )
    for name, value in fields.items():
        if is_context(name) and not isinstance(value, Mapping | None):
            raise UsageError("bad_value", f"task_context must be a dict, and is {value!r}.")
    plain = {name: dict(value) if isinstance(value, Mapping) else value for name, value in fields.items()}
    if not _fits(plain, NESTING):
        raise UsageError("bad_value", f"The fields nest past the limit of {NESTING} levels. Flatten them.")
    return plain


def is_context(name: str) -> bool:
    return _checked_name(name) == "taskcontext"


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
    is_open = field_named(ROUTING, name.partition(".")[0]) in _OPEN_FIELDS
    if not is_open or loose(name) in _TAKEN or loose(name).startswith(_ANOTHER_RATING):
        raise UsageError(
            "bad_value", f"The field '{name}' has a meaning in a gvss log. Give yours another name."
        )
    return loose(name.encode(errors="replace").decode())
