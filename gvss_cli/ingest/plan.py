"""A query built in steps, which reads each of a binding's fields and finds each row's first fault."""

import re
from collections import defaultdict
from typing import NamedTuple

from gvss_cli.ingest import values
from gvss_cli.ingest.binding import Binding, Column, composed
from gvss_cli.ingest.mapping import DecimalMark
from gvss_cli.ingest.values import Locale
from gvss_cli.store.schema import BOOLEAN, EXTRA, FIELDS, INTEGER, NO_VALUE, NUMBER, TEXT, TIME
from gvss_cli.store.sql_text import any_of, json_pointer, literal, one_of

_NOT_AN_OBJECT = '{} is not an object. Write it like {"name": 0.5}'
# Most records lack these, and a placeholder must not become a state.
_LABEL_FIELDS = ("failure_label", "next_label", "label_source")
# Longer text is no name by which to group, and is slow to compose.
_LONGEST_NAME = 200
_STEP_NAME = re.compile(r"v\d+_")
NOT_A_SCORE = "{} is not a number. Write one, or say with --recode what each word is worth"
_UNREAD = {
    NUMBER: "{} is not a number. Write one, or leave it empty",
    INTEGER: "{} is not a number. Write one, or leave it empty",
    BOOLEAN: "{} is not a boolean. Write true or false",
    TIME: "{} is not a time. Write ISO 8601, such as 2026-03-01T12:00:00Z, or Unix time",
}
_NOT_A_DURATION = "{} is not a duration. Write seconds, or give a unit, as in 1200ms or 00:00:01.2"
_BLANKS = ("", *values.NULL_MARKERS)
_TOO_OLD = (
    "{} is before the year 2000, and no log is that old. Write a whole date and time, such as "
    "2026-03-01T12:00:00Z, or leave it empty"
)


class Check(NamedTuple):
    """`fault` is shown with `{}` replaced by the value of `shown`."""

    field: str
    fails: str
    fault: str
    shown: str


class Plan:
    """Builds the query that reads a batch.

    Unless it `is_thorough`, it is quick: it rejects every value that is not plainly written, and gives no reason.
    """

    def __init__(self, locale: Locale, *, is_sheet: bool, is_thorough: bool) -> None:
        self.locale = locale
        self.is_sheet = is_sheet
        self.is_thorough = is_thorough
        self.checks: list[Check] = []
        # SQL for each field's value, for its text as written, and for each key of a field that is a map.
        self.value: dict[str, str] = {}
        self.written: dict[str, str] = {}
        self.members: dict[str, dict[str, str]] = {}
        # Other raters' rewards, each with its text.
        self.other_ratings: list[tuple[str, str]] = []
        # SQL for whether each of a row's rewards was written as NaN.
        self.is_nan: list[str] = []
        self._steps: dict[int, list[str]] = defaultdict(list)
        self._depth: dict[str, int] = {}

    def let(self, sql: str) -> str:
        """Name an expression, so that it is computed once. It may use earlier names."""
        name = f"v{len(self._depth)}_"
        self._depth[name] = 1 + max((self._depth.get(used, 0) for used in _STEP_NAME.findall(sql)), default=0)
        self._steps[self._depth[name]].append(f"{sql} AS {name}")
        return name

    def refuse(self, field: str, fails: str, fault: str, shown: str | None = None) -> None:
        self.checks.append(Check(field, fails, fault, shown or self.written.get(field, "NULL")))

    def text(self, column: Column) -> str:
        """A column's trimmed text, or NULL if it is blank. Whole columns come trimmed."""
        if column.is_whole:
            return self.let(f"nullif({column.text}, '')")
        text = self.let(f"trim({column.text})")
        return self.let(
            f"CASE WHEN NOT {any_of(f'{text} = {literal(none)}' for none in _BLANKS)} THEN {text} END"
        )

    def read(self, field: str, column: Column, type_: str, seconds: float = 1.0) -> str:
        """SQL for a column as this type, with checks that it could be read. `seconds` is a latency's unit."""
        if column.type == type_ != TEXT:
            text, value = column.text, column.sql
        else:
            text = self.text(column)
            value = self.let(self._parsed(text, type_))
        if type_ in (NUMBER, INTEGER):
            value = self._number(field, text, value, seconds)
        self.written[field] = text
        if column.type != type_:
            self._refuse_unread(field, text, value, type_)
        if type_ in (NUMBER, INTEGER):
            fault = "{} is not a finite number. Leave it empty if it is unknown"
            self.refuse(field, f"NOT isfinite({value})", fault)
        if type_ == TIME:
            self.refuse(field, f"{value} < '2000-01-01'", _TOO_OLD)
            self.refuse(field, f"{value} > '9000-01-01'", _UNREAD[TIME])
        if type_ == INTEGER:
            fault = "{} is not a whole number. Count in ones"
            self.refuse(field, f"{value} != floor({value}) OR abs({value}) > 2e9", fault)
            return f"TRY_CAST({value} AS INTEGER)"
        return value

    def sql(self, rows: str) -> str:
        """Selects the fields, a map's keys as NAME0, NAME1, ..., the first failed `_check`, and its `_shown`."""
        relation = f"(FROM batch WHERE {rows})"
        for depth in sorted(self._steps):
            relation = f"(SELECT *, {', '.join(self._steps[depth])} FROM {relation})"
        outputs = ["line AS _line", "place", *(f'{sql} AS "{name}"' for name, sql in self.value.items())]
        for name, members in self.members.items():
            outputs += [f"{sql} AS {name}{index}" for index, sql in enumerate(members.values())]
        if record_id := self.value.get("id"):
            outputs.append(f"CASE WHEN {record_id} IS NOT NULL THEN gvss_hash({record_id}) END AS _draw")
        outputs.append(f"{any_of(self.is_nan)} AS _is_nan")
        failed = "".join(f" WHEN {check.fails} THEN {index}" for index, check in enumerate(self.checks))
        explained = self.checks if self.is_thorough else []
        shown = "".join(
            f" WHEN {index} THEN ({check.shown})::VARCHAR" for index, check in enumerate(explained)
        )
        return f"""
            SELECT {", ".join(outputs)}, _check, CASE _check WHEN -1 THEN ''{shown} END AS _shown
            FROM (SELECT *, CASE WHEN false THEN -1{failed} END AS _check FROM {relation})"""

    def _number(self, field: str, text: str, value: str, seconds: float) -> str:
        """With NaN as no value, a score as true or false, and a latency in seconds."""
        if field == "reward":
            self.is_nan.append(f"isnan({value})")
        value = f"nullif({value}, 'NaN'::DOUBLE)"
        if seconds != 1:
            value = f"round({value} * {literal(seconds)}, 12)"
        if self.is_thorough and field == "latency":
            value = f"coalesce({value}, {values.duration(text, self.locale)})"
        if self.is_thorough and _is_score(field):
            value = f"coalesce({value}, ({values.boolean(text)})::DOUBLE)"
        return self.let(value)

    def _parsed(self, text: str, type_: str) -> str:
        if type_ == BOOLEAN:
            return values.boolean(text)
        if type_ == TIME:
            plain = values.plain_time(text, is_sheet=self.is_sheet)
            if not self.is_thorough:
                return plain
            # Some databases export a time as JSON, in quotes of its own.
            bare = self.let(f"""trim({text}, '"')""")
            plain = values.plain_time(bare, is_sheet=self.is_sheet)
            return f"coalesce({plain}, {values.written_time(bare, self.locale)})"
        return (
            values.number(text, self.locale) if self.is_thorough else values.plain_number(text, self.locale)
        )

    def _refuse_unread(self, field: str, text: str, value: str, type_: str) -> None:
        if not self.is_thorough:
            self.refuse(field, f"{value} IS NULL AND {text} IS NOT NULL", "")
            return
        for looks_like, fault in values.likely_causes(text, type_, self.locale):
            self.refuse(field, f"CASE WHEN {value} IS NULL THEN {looks_like} END", fault)
        fault = NOT_A_SCORE if _is_score(field) else _NOT_A_DURATION if field == "latency" else _UNREAD[type_]
        self.refuse(field, f"{value} IS NULL AND NOT {values.means_absent(text)}", fault)


def _is_score(field: str) -> bool:
    return field == "reward" or field.startswith("quality_metrics.")


def plan_fields(plan: Plan, binding: Binding, metric_names: list[str]) -> None:
    """`metric_names` are the keys in the batch's `quality_metrics` objects."""
    for rating in binding.other_ratings:
        plan.other_ratings.append((plan.read("reward", rating, NUMBER), plan.written["reward"]))
    for name, type_ in FIELDS[binding.kind].items():
        column, members = _one_column(plan, name, binding.fields.get(name, [])), binding.members.get(name, {})
        if name == "quality_metrics":
            plan.members[name] = _scores(plan, column, metric_names, members)
        elif name in ("task_context", "probabilities") and (column or members):
            plan.value[name] = _object(plan, name, column, members)
        elif column and type_ == TEXT:
            plan.value[name] = plan.written[name] = _name(plan, name, column)
        elif column:
            plan.value[name] = plan.read(
                name, column, type_, binding.latency_unit if name == "latency" else 1.0
            )
    plan.members[EXTRA] = {name: _extra(plan, column) for name, column in sorted(binding.extras.items())}


def _one_column(plan: Plan, name: str, columns: list[Column]) -> Column | None:
    if len(columns) < 2:
        return columns[0] if columns else None
    texts = [plan.text(column) for column in columns]
    first = plan.let(f"coalesce({', '.join(texts)})")
    plan.refuse(
        name,
        " OR ".join(f"{text} != {first}" for text in texts),
        "is given by two columns, which differ. Remove one, or choose with --map",
    )
    return Column(first)


def _name(plan: Plan, name: str, column: Column) -> str:
    is_version = name.endswith("_version")
    if column.type == NUMBER:
        if is_version:
            fault = "{} is a floating-point number, in which 1.10 and 1.1 are one. Export the column as text"
            plan.refuse(name, f"NOT isnan({column.sql})", fault, column.sql)
        # Data frames make whole numbers into floats as soon as one is missing.
        return plan.let(rf"nullif(regexp_replace({column.text}, '\.0$', ''), 'nan')")
    text = _text(plan, column) if is_version else plan.text(column)
    text = plan.let(f"nfc_normalize(nullif(nullif({text}, 'NaN'), 'nan'))")
    if is_version or name.endswith("_id") or name == "id":
        text = plan.let(
            f"CASE WHEN NOT {any_of(f'{text} = {literal(word)}' for word in values.NO_KEY)} THEN {text} END"
        )
    if name in _LABEL_FIELDS:
        return plan.let(f"CASE WHEN NOT {one_of(f'lower({text})', NO_VALUE)} THEN {text} END")
    if name in ("id", "provider", "provider_version", "task_cell"):
        fault = "{} is an object or a list, not a name. Pick a value inside it with --map"
        plan.refuse(name, f"""prefix({text}, '{{"') OR prefix({text}, '["')""", fault, text)
    return text


def _text(plan: Plan, column: Column) -> str:
    """Text, in which a sheet's decimal comma becomes a point."""
    text = plan.text(column)
    if plan.locale.decimal is not DecimalMark.COMMA:
        return text
    return plan.let(rf"regexp_replace({text}, '^(-?\d+),(\d+)$', '\1.\2')")


def _extra(plan: Plan, column: Column) -> str:
    text = _text(plan, column)
    return f"CASE WHEN strlen({text}) <= {_LONGEST_NAME} THEN nfc_normalize({text}) ELSE {text} END"


def _object(plan: Plan, name: str, column: Column | None, members: dict[str, Column]) -> str:
    text = plan.written[name] = plan.text(column) if column else "NULL::VARCHAR"
    if members:
        pairs = ", ".join(f"{literal(key)}, {_text(plan, member)}" for key, member in members.items())
        plan.refuse(name, f"NOT (json_valid({text}) AND prefix({text}, '{{'))", _NOT_AN_OBJECT)
        given = (
            f"json_merge_patch('{{}}', json_object({pairs}))"  # Without its nulls, which would delete keys.
        )
        text = plan.let(f"try(json_merge_patch(coalesce({text}, '{{}}'), {given})::VARCHAR)")
    if name == "probabilities":
        return f"nfc_normalize({text})"
    # With its keys sorted, so that equal contexts are equal text.
    tidy = plan.let(f"try(nfc_normalize(json_normalize({text})::VARCHAR))")
    plan.refuse(name, f"{text} IS NOT NULL AND NOT prefix(coalesce({tidy}, ''), '{{')", _NOT_AN_OBJECT)
    return f"nullif({tidy}, '{{}}')"


def _scores(plan: Plan, column: Column | None, keys: list[str], members: dict[str, Column]) -> dict[str, str]:
    if column:
        text = plan.text(column)
        pointers = ", ".join(json_pointer([key]) for key in keys) or "'/'"
        found = plan.let(f"try(json_extract_string({text}, [{pointers}]))")
        is_object = f"{found} IS NOT NULL AND prefix({text}, '{{')"
        plan.refuse("quality_metrics", f"{text} IS NOT NULL AND NOT ({is_object})", _NOT_AN_OBJECT, text)
        spellings: dict[str, list[str]] = {}
        for index, key in enumerate(keys):
            spellings.setdefault(composed(key), []).append(f"{found}[{index + 1}]")
        members = {key: Column(f"coalesce({', '.join(each)})") for key, each in spellings.items()} | members
    return {key: plan.read(f"quality_metrics.{key}", members[key], NUMBER) for key in sorted(members)}
