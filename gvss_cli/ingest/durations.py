"""Latencies with a unit, in the value or in the column's name."""

import re

from gvss_cli.ingest.mapping import DecimalMark
from gvss_cli.ingest.values import Locale
from gvss_cli.store.sql_text import literal

_SECONDS_IN = {
    "ns nanos nanosecond nanoseconds": 1e-9,
    "us \u00b5s \u03bcs usec micros microsecond microseconds": 1e-6,
    "ms msec msecs millis millisecond milliseconds": 1e-3,
    "s sec secs second seconds": 1.0,
    "m min mins minute minutes": 60.0,
    "h hr hrs hour hours": 3600.0,
    "d day days": 86_400.0,
}
_UNITS = {unit: seconds for units, seconds in _SECONDS_IN.items() for unit in units.split()}
# In a column's name, these may be a minimum or a mean.
_NOT_IN_NAMES = ("m", "min", "d", "h")
_PART = rf"(\d+(?:\.\d+)?) ?({'|'.join(sorted(_UNITS, key=len, reverse=True))})"
_CLOCK = r"(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)$"


def unit_named(column: str) -> float:
    """The seconds in one unit of `latency_ms`, `Duration (ms)` or `elapsedMillis`."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).lower())
    units = [word for word in words if word in _UNITS and word not in _NOT_IN_NAMES]
    # In the middle of a name, `us` may be a region and `second` an attempt.
    return _UNITS[units[-1]] if units and units[-1] in (words[-1], "ms", "millis") else 1.0


def seconds(text: str, locale: Locale) -> str:
    """SQL for `1200ms`, `1m30s`, `00:00:01.2`, `0 days 00:00:01.2` or `PT1.2S`; NULL for anything else."""
    pointed = _with_decimal_point(f"lower({text})", locale.decimal)
    parts = rf"regexp_replace(regexp_replace({pointed}, '^pt', ''), '{_CLOCK}', '\1h\2m\3s')"
    factors = " ".join(f"WHEN {literal(unit)} THEN {literal(size)}" for unit, size in _UNITS.items())
    each = (
        f"regexp_extract(part, '{_PART}', 1)::DOUBLE * CASE regexp_extract(part, '{_PART}', 2) {factors} END"
    )
    total = f"list_sum(list_transform(regexp_extract_all({parts}, '{_PART}'), lambda part: {each}))"
    return f"CASE WHEN regexp_full_match({parts}, '({_PART},? ?)+') THEN round({total}, 12) END"


def _with_decimal_point(text: str, decimal: DecimalMark | None) -> str:
    """A mark before three digits may group thousands, so the file's decimal mark decides, as for a bare number."""
    if decimal:
        group = r"\." if decimal is DecimalMark.COMMA else ","
        # The seconds of a clock, and of PT1.200S, are never grouped.
        text = rf"regexp_replace({text}, '^([1-9]\d{{0,2}}){group}(\d{{3}})(\D)', '\1\2\3')"
    digits = r"\d+" if decimal is DecimalMark.COMMA else r"\d\d?|\d{4,}"
    return rf"regexp_replace({text}, '(\d),({digits})(\D|$)', '\1.\2\3')"
