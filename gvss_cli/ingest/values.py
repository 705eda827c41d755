"""SQL that reads text as numbers, times, durations and booleans. Each gives NULL for what it cannot read."""

import re
from typing import NamedTuple

from gvss_cli.ingest.mapping import DateOrder, DecimalMark
from gvss_cli.store.schema import FALSE_WORDS, NO_VALUE, NUMBER, TIME, TRUE_WORDS
from gvss_cli.store.sql_text import literal, one_of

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
# These are not taken for units in a column's name, where they may mean a minimum or a mean.
_NOT_IN_NAMES = ("m", "min", "d", "h")
_PART = rf"(\d+(?:\.\d+)?) ?({'|'.join(sorted(_UNITS, key=len, reverse=True))})"
_CLOCK = r"(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)$"
# What databases, data frames and spreadsheets write for no value, and nobody would choose as a name.
NULL_MARKERS = ("\\N", "\\\\N", "NULL", "<NA>", "NaT", "#N/A", "[NULL]", "(null)", "<null>")
# These mean no value in a version or an id. A cell or an action may really have such a name.
NO_KEY = ("None", "null", "NA", "N/A", "n/a", "-")
_ABSENT = (*NO_VALUE, *map(str.lower, NULL_MARKERS), "none", "nan", "0000-00-00", "0000-00-00 00:00:00")
# MySQL writes a BIT column as a byte, or escaped.
_BITS = {"true": ("\x01", "0x01", "b'1'"), "false": ("\x00", "\\0", "0x00", "b'0'")}
# Each stands for several time zones.
_AMBIGUOUS_ZONE = " [ABCIS]ST$"

# 1,234 and 1.234 could each be a fraction or a thousand. Any other number shows the file's decimal mark.
_AMBIGUOUS_NUMBER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_PLAIN = r"(\d+({mark}\d*)?|{mark}\d+)([eE][-+]?\d+)?"
_GROUPED = r"[1-9]\d{{0,2}}(([{group}]\d{{3}})+|('\d{{3}})+)({mark}\d+)?"
_MINUS = "\u2212"
_SPACE = r"\s\x{a0}\x{202f}"
_DRESSED = rf"^[$€£{_SPACE}]*([-+]?)[$€£{_SPACE}]*(.*?)[$€£%{_SPACE}]*$"

DAY_AND_MONTH = r"(\d{1,2})([/.-])(\d{1,2})[/.-](\d{4}|\d\d)\b,?"
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_NAMED_MONTHS = ("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%Y", "%Y-%m-%d")
_OTHER_FORMATS = "'%Y%m%dT%H%M%SZ', '%a, %d %b %Y %H:%M:%S GMT'"


class Locale(NamedTuple):
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None


def means_absent(text: str) -> str:
    return one_of(f"lower({text})", _ABSENT)


def bare_number(text: str) -> str:
    """SQL for the number without the symbols around it. A space inside groups thousands, and becomes an apostrophe."""
    undressed = rf"regexp_replace(replace({text}, '{_MINUS}', '-'), {literal(_DRESSED)}, '\1\2')"
    return f"regexp_replace({undressed}, '[{_SPACE}]', chr(39), 'g')"


def written_with(text: str, decimal: DecimalMark) -> str:
    mark, group = (",", ".") if decimal is DecimalMark.COMMA else (r"\.", ",")
    pattern = f"[-+]?({_PLAIN}|{_GROUPED})".format(mark=mark, group=group)
    return f"regexp_full_match({text}, {literal(pattern)})"


def number(text: str, locale: Locale) -> str:
    bare = bare_number(text)
    with_point = f"WHEN {written_with(bare, DecimalMark.POINT)} THEN translate({bare}, ',''', '')"
    with_comma = f"WHEN {written_with(bare, DecimalMark.COMMA)} THEN translate({bare}, ',.''', '.')"
    cases = (
        f"{with_comma} {with_point}" if locale.decimal is DecimalMark.COMMA else f"{with_point} {with_comma}"
    )
    if locale.decimal is None:
        cases = f"WHEN contains({bare}, ',') AND {_is_ambiguous_number(bare)} THEN NULL {cases}"
    # Moving the exponent keeps 12.3% the same double as 0.123.
    exponent = f"CASE WHEN suffix({text}, '%') THEN 'e-2' ELSE '' END"
    return f"coalesce({plain_number(text, locale)}, TRY_CAST(CASE {cases} END || {exponent} AS DOUBLE))"


def plain_number(text: str, locale: Locale) -> str:
    if locale.decimal is DecimalMark.COMMA:
        return f"CASE WHEN NOT regexp_matches({text}, '[._]') THEN TRY_CAST(replace({text}, ',', '.') AS DOUBLE) END"
    return f"CASE WHEN NOT contains({text}, '_') THEN TRY_CAST({text} AS DOUBLE) END"


def _is_ambiguous_number(text: str) -> str:
    return f"regexp_full_match({text}, {literal(_AMBIGUOUS_NUMBER)})"


def boolean(text: str) -> str:
    word = f"lower({text})"
    is_true, is_false = (
        one_of(word, (*w, *_BITS[k])) for k, w in (("true", TRUE_WORDS), ("false", FALSE_WORDS))
    )
    return f"CASE WHEN {is_true} THEN true WHEN {is_false} THEN false END"


def plain_time(text: str, *, is_sheet: bool) -> str:
    """ISO 8601 or Unix time, in UTC. A bare cast would drop the offset, and read 26-01-02 as the year 26."""
    is_unix = f"NOT {_is_day_number(text) if is_sheet else _is_packed_date(text)}"
    return f"CASE WHEN substring({text}, 5, 1) = '-' THEN {_iso_time(text)} WHEN {is_unix} THEN {_unix_time(text)} END"


def likely_causes(text: str, type_: str, locale: Locale) -> list[tuple[str, str]]:
    """For text that could not be read: conditions on it, each with what to tell the user."""
    if type_ == NUMBER:
        fault = "{} could be a fraction or a thousand. Say which with --decimal comma or --decimal point"
        return [(_is_ambiguous_number(bare_number(text)), fault)]
    if type_ != TIME:
        return []
    either_order = rf"regexp_matches({text}, '^(0?\d|1[012])[/.-](0?\d|1[012])[/.-]\d\d')"
    return [
        (
            either_order if locale.dates is None else "false",
            "{} could be day first or month first. Say which with --dates dmy or --dates mdy",
        ),
        (
            f"regexp_matches(upper({text}), '{_AMBIGUOUS_ZONE}')",
            "{} ends in a name that several time zones have. Write the offset, such as +01:00",
        ),
        (
            _is_day_number(text),
            "{} looks like a date saved as a number. Format it as a date, like 2026-03-01",
        ),
    ]


def _is_day_number(text: str) -> str:
    """A spreadsheet's count of days, or a packed date. As Unix times, these would be in the 1970s."""
    return rf"(regexp_full_match({text}, '[3-6]\d{{4}}([.,]\d+)?') OR {_is_packed_date(text)})"


def _is_packed_date(text: str) -> str:
    """20260301 or 202603011200."""
    return rf"(length({text}) IN (8, 12) AND regexp_full_match({text}, '20\d\d[01]\d[0-3]\d+'))"


def _iso_time(text: str) -> str:
    is_ambiguous = (
        f"(suffix({text}, 'T') OR suffix({text}, 't')) AND regexp_matches(upper({text}), '{_AMBIGUOUS_ZONE}')"
    )
    time = f"try(make_timestamp(epoch_us(TRY_CAST({text} AS TIMESTAMPTZ))))"
    return f"CASE WHEN {is_ambiguous} THEN NULL ELSE {time} END"


def _unix_time(text: str) -> str:
    """Seconds, milli-, micro- or nanoseconds, told apart by size, which works from 1973 to 2572.

    After that comes 20260301120000, which is a date and a time.
    """
    size = f"TRY_CAST({text} AS DOUBLE)"
    return f"""try(make_timestamp(CASE
        WHEN {size} < 0 THEN NULL
        WHEN {size} < 1e11 THEN round({size} * 1e6)::BIGINT
        WHEN {size} < 1.9e13 THEN round({size} * 1e3)::BIGINT
        WHEN {size} < 1e14 THEN epoch_us(try_strptime({text}, '%Y%m%d%H%M%S'))
        WHEN {size} < 1e17 THEN TRY_CAST({text} AS BIGINT)
        ELSE TRY_CAST({text} AS BIGINT) // 1000 END))"""


def written_time(text: str, locale: Locale) -> str:
    """Dates as people write them. With no known order, only one that reads just one way."""

    def as_iso(month: int, day: int) -> str:
        century = rf"CASE WHEN regexp_matches({text}, '^\d+\D\d+\D\d{{4}}') THEN '' ELSE '20' END"
        moved = rf"regexp_replace({text}, '^{DAY_AND_MONTH}', '\4-\{month}-\{day}')"
        return _spelled(f"({century} || {moved})")

    day_first, month_first = as_iso(3, 1), as_iso(1, 3)
    either = (
        f"CASE WHEN coalesce({day_first} = {month_first}, true) THEN coalesce({day_first}, {month_first}) END"
    )
    by_order = {DateOrder.DMY: day_first, DateOrder.MDY: month_first, None: either}[locale.dates]
    year_first = _spelled(rf"regexp_replace({text}, '^(\d{{4}})[/.](\d+)[/.]', '\1-\2-')")
    return f"CASE WHEN regexp_matches({text}, '^{DAY_AND_MONTH}') THEN {by_order} ELSE {year_first} END"


def _spelled(text: str) -> str:
    formats = ", ".join(literal(date + clock) for date in _NAMED_MONTHS for clock in _CLOCKS)
    # As loggers write it: a comma before the fraction, a space before the offset, its name after it, or lower case.
    offset = r"(:[\d.]+) ?(Z|[-+][\d:]+)( [A-Z]+|\[.*\])?$"
    tidied = rf"regexp_replace(upper(replace({text}, ',', '.')), '{offset}', '\1\2')"
    nearly_iso = f"CASE WHEN substring({text}, 5, 1) = '-' THEN {_iso_time(tidied)} END"
    with_offset = f"make_timestamp(epoch_us(try_strptime({text}, '%a, %d %b %Y %H:%M:%S %z')))"
    return f"coalesce(try_strptime({text}, [{formats}, {_OTHER_FORMATS}]), {nearly_iso}, {with_offset})"


def unit_named(column: str) -> float:
    """The seconds in one unit of `latency_ms`, `Duration (ms)` or `elapsedMillis`."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).lower())
    units = [word for word in words if word in _UNITS and word not in _NOT_IN_NAMES]
    # In the middle of a name, `us` may be a region and `second` an attempt.
    return _UNITS[units[-1]] if units and units[-1] in (words[-1], "ms", "millis") else 1.0


def duration(text: str, locale: Locale) -> str:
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
