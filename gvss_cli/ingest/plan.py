"""A query built in steps, which reads a batch's values and finds each row's first fault."""

from typing import NamedTuple

from gvss_cli.ingest import values
from gvss_cli.ingest.binding import Column
from gvss_cli.ingest.values import Locale
from gvss_cli.store.schema import BOOLEAN, INTEGER, NUMBER, TEXT, TIME

_BLANKS = "' \t\r\n\u00a0'"


class Check(NamedTuple):
    """`fault` is shown with `{}` replaced by the value of `shown`."""

    field: str
    fails: str
    fault: str
    shown: str = "NULL"


class Plan:
    def __init__(self, locale: Locale, *, is_sheet: bool) -> None:
        self.locale = locale
        self.is_sheet = is_sheet
        self.checks: list[Check] = []
        # SQL for each field's value, and for its text as written.
        self.value: dict[str, str] = {}
        self.written: dict[str, str] = {}
        self._steps: list[dict[str, str]] = []
        self._depth: dict[str, int] = {}

    def let(self, sql: str) -> str:
        """Name an expression, so that it is computed once. It may use earlier names."""
        depth = max((depth + 1 for name, depth in self._depth.items() if name in sql), default=0)
        name = f"v{len(self._depth)}_"
        self._depth[name] = depth
        self._steps += [{}] * (depth + 1 - len(self._steps))
        self._steps[depth] = self._steps[depth] | {name: sql}
        return name

    def refuse(self, field: str, fails: str, fault: str, shown: str | None = None) -> None:
        self.checks.append(Check(field, fails, fault, shown or self.written.get(field, "NULL")))

    def text(self, column: Column) -> str:
        """A column's trimmed text, or NULL if it is blank."""
        return self.let(f"nullif({self.let(f'trim({column.text}, {_BLANKS})')}, '')")

    def read(self, field: str, column: Column, type_: str) -> str:
        """SQL for a column as this type, with checks that it could be read."""
        if column.type == type_ != TEXT:
            text, value = column.text, column.sql
        else:
            text = self.text(column)
            value = text if type_ == TEXT else self.let(self._parsed(text, type_))
        self.written[field] = text
        if type_ in (NUMBER, INTEGER):
            self._check_number(field, text, value)
        if type_ == INTEGER:
            self.refuse(
                field, f"{value} % 1 != 0 OR abs({value}) > 2e9", "{} is not a whole number. Count in ones"
            )
            return f"TRY_CAST({value} AS INTEGER)"
        if type_ == BOOLEAN:
            self.refuse(field, values.is_unread(text, value), "{} is not a boolean. Write true or false")
        if type_ == TIME:
            self._check_time(field, text, value)
        return value

    def sql(self, outputs: dict[str, str], rows: str) -> str:
        """Gives `outputs`, with `_check` (the first that failed, or NULL) and `_shown`."""
        relation = f"(FROM batch WHERE {rows})"
        for step in self._steps:
            relation = (
                f"(SELECT *, {', '.join(f'{sql} AS {name}' for name, sql in step.items())} FROM {relation})"
            )
        failed = " ".join(f"WHEN {check.fails} THEN {index}" for index, check in enumerate(self.checks))
        shown = " ".join(
            f"WHEN {index} THEN ({check.shown})::VARCHAR" for index, check in enumerate(self.checks)
        )
        return f"""
            SELECT {", ".join(f"{sql} AS {name}" for name, sql in outputs.items())}, _check,
                CASE WHEN _check IS NOT NULL THEN CASE _check WHEN -1 THEN '' {shown} END END AS _shown
            FROM (SELECT *, CASE WHEN false THEN -1 {failed} END AS _check FROM {relation})"""

    def _parsed(self, text: str, type_: str) -> str:
        if type_ == TIME:
            return values.time(text, self.locale, is_sheet=self.is_sheet)
        return values.boolean(text) if type_ == BOOLEAN else values.number(text, self.locale)

    def _check_number(self, field: str, text: str, value: str) -> None:
        self.refuse(
            field, f"NOT isfinite({value})", "{} is not a finite number. Leave it empty if it is unknown"
        )
        self.refuse(
            field,
            f"CASE WHEN {value} IS NULL THEN {values.is_ambiguous_number(values.bare_number(text))} END",
            "{} could be a fraction or a thousand. Say which with --decimal comma or --decimal point",
        )
        self.refuse(field, values.is_unread(text, value), "{} is not a number. Write one, or leave it empty")

    def _check_time(self, field: str, text: str, value: str) -> None:
        unread = f"CASE WHEN {value} IS NULL THEN {{}} END".replace
        if self.locale.dates is None:
            self.refuse(
                field,
                unread("{}", rf"regexp_matches({text}, '^(0?\d|1[012])[/.-](0?\d|1[012])[/.-]\d\d')"),
                "{} could be day first or month first. Say which with --dates dmy or --dates mdy",
            )
        self.refuse(
            field,
            unread("{}", values.is_day_number(text)),
            "{} looks like a date saved as a number. Format the column as a date, such as 2026-03-01",
        )
        self.refuse(
            field,
            f"({values.is_unread(text, value)}) OR {value} NOT BETWEEN '1900-01-01' AND '9000-01-01'",
            "{} is not a time. Write ISO 8601, such as 2026-03-01T12:00:00Z, or Unix time",
        )
