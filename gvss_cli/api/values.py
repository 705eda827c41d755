"""An option's value, whether it was typed on a command line or given as a Python object."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, timedelta

from gvss_cli.core.errors import UsageError
from gvss_cli.core.names import Versioned
from gvss_cli.core.times import parse_age, parse_time

Names = str | Sequence[str]
# Texts such as "NAME=VALUE", or a mapping in which a list gives one name several values.
Assignments = str | Sequence[str] | Mapping[str, object]
Time = str | datetime | date | timedelta
Age = str | timedelta
Span = str | tuple[float, float]


def names(value: object) -> list[str]:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(map(str, value))
    return [] if value is None else [str(value)]


def assignments(value: Assignments | None, flag: str) -> list[tuple[str, str]]:
    if isinstance(value, Mapping):
        return [
            (name, text) for name, texts in value.items() for text in names("" if texts is None else texts)
        ]
    pairs = []
    for text in names(value):
        name, sign, assigned = text.partition("=")
        if not sign or not name.strip():
            raise UsageError("bad_option", f"{flag}: '{text}' must look like NAME=VALUE.")
        pairs.append((name.strip(), assigned))
    return pairs


def amounts(value: Assignments | None, flag: str) -> list[tuple[str, float]]:
    def amount(name: str, text: str) -> float:
        try:
            if 0 <= float(text) < 1e100:
                return float(text)
        except ValueError:
            pass
        raise UsageError(
            "bad_option", f"{flag}: '{text}' in '{name}={text}' must be a number, 0 or more, like 0.7."
        )

    return [(name, amount(name, text)) for name, text in assignments(value, flag)]


def span(value: Span, flag: str) -> tuple[float, float]:
    try:
        low, high = map(float, value.split(":") if isinstance(value, str) else value)
    except (ValueError, TypeError):
        low = high = math.nan
    if low == high or not math.isfinite(high - low):
        raise UsageError("bad_option", f"{flag}: '{value}' must be two different numbers, such as 1:5.")
    return low, high


def age(value: Age | None, flag: str) -> timedelta | None:
    if isinstance(value, timedelta) and value >= timedelta(0):
        return value
    return None if value in (None, "") else parse_age(str(value), flag)


def time(value: Time | None, flag: str, now: datetime) -> datetime | None:
    """An age counts back from `now`."""
    if isinstance(value, timedelta):
        return now - value
    return (
        parse_time(value.isoformat() if isinstance(value, date) else str(value), flag, now) if value else None
    )


def providers(value: Names | None) -> list[Versioned]:
    return [Versioned.parse(name) for name in dict.fromkeys(names(value))]
