"""Adds each of a binding's fields to a plan."""

from gvss_cli.ingest.binding import Binding, Column, composed
from gvss_cli.ingest.mapping import DecimalMark
from gvss_cli.ingest.plan import Plan
from gvss_cli.store.schema import EXTRA, FIELDS, NO_VALUE, NUMBER, TEXT
from gvss_cli.store.sql_text import any_of, json_pointer, literal, one_of

_NOT_AN_OBJECT = '{} is not an object. Write it like {"name": 0.5}'
# Most records lack these, and a placeholder must not become a state.
_LABEL_FIELDS = ("failure_label", "next_label", "label_source")
# These may be the name of a cell or an action, but not of a version or a request.
_NO_KEY = ("None", "null", "NA", "N/A", "n/a", "-")
# Longer text is no name by which to group, and is slow to compose.
_LONGEST_NAME = 200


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
            f"CASE WHEN NOT {any_of(f'{text} = {literal(word)}' for word in _NO_KEY)} THEN {text} END"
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
