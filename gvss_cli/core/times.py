"""Dates, times and ages as users type them."""

import re
from datetime import UTC, datetime, timedelta

from gvss_cli.core.errors import UsageError

_AGE = re.compile(r"(\d{1,6}(?:\.\d+)?) ?([smhdw])", re.IGNORECASE)
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_LONGEST_AGE = timedelta(days=365_000)


def now() -> datetime:
    return datetime.now(UTC)


def parse_age(text: str, option: str) -> timedelta:
    match = _AGE.fullmatch(text.strip())
    if not match:
        raise UsageError("bad_age", f"{option}: '{text}' is not an age. Write one like 90m, 48h, 7d or 2w.")
    return min(timedelta(seconds=float(match[1]) * _UNIT_SECONDS[match[2].lower()]), _LONGEST_AGE)


def parse_time(text: str, option: str, present: datetime | None = None) -> datetime:
    """A date or time (UTC unless it has an offset), or an age counted back from now."""
    if _AGE.fullmatch(text.strip()):
        return (present or now()) - parse_age(text, option)
    try:
        moment = datetime.fromisoformat(text.strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise UsageError(
            "bad_time",
            f"{option}: '{text}' is not a time. Write one like 2026-03-01, 2026-03-01T12:00Z or 7d.",
        ) from None


def from_micros(micros: int) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=micros)


def to_micros(moment: datetime) -> int:
    return (moment - from_micros(0)) // timedelta(microseconds=1)


def iso(moment: datetime) -> str:
    """ISO 8601 in UTC. A time with no zone is UTC already, as the store's are."""
    in_utc = moment.astimezone(UTC) if moment.tzinfo else moment
    return in_utc.replace(tzinfo=None).isoformat() + "Z"
