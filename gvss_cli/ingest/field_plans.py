"""Adds each of a binding's fields to a plan."""

from gvss_cli.ingest.binding import Binding, Column
from gvss_cli.ingest.mapping import DecimalMark
from gvss_cli.ingest.plan import Plan
from gvss_cli.store.schema import EXTRA, FIELDS, NO_VALUE, NUMBER, TEXT
from gvss_cli.store.sql_text import json_pointer, literal, one_of

_NOT_AN_OBJECT = '{} is not an object. Write it like {"name": 0.5}'
# Most records lack these, and a placeholder must not become a state.
_LABEL_FIELDS = ("failure_label", "next_label", "label_source")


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
            plan.value[name] = plan.read(name, column, type_)
    plan.members[EXTRA] = {name: _text(plan, column) for name, column in sorted(binding.extras.items())}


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
    if name in _LABEL_FIELDS:
        return plan.let(f"CASE WHEN NOT {one_of(f'lower({text})', [*NO_VALUE, 'nan'])} THEN {text} END")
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
        return text
    # With its keys sorted, so that equal contexts are equal text.
    tidy = plan.let(f"try(json_normalize({text})::VARCHAR)")
    plan.refuse(name, f"{text} IS NOT NULL AND NOT prefix(coalesce({tidy}, ''), '{{')", _NOT_AN_OBJECT)
    return f"nullif({tidy}, '{{}}')"


def _scores(plan: Plan, column: Column | None, keys: list[str], members: dict[str, Column]) -> dict[str, str]:
    if column:
        text = plan.text(column)
        pointers = ", ".join(json_pointer([key]) for key in keys) or "'/'"
        found = plan.let(f"try(json_extract_string({text}, [{pointers}]))")
        is_object = f"{found} IS NOT NULL AND prefix({text}, '{{')"
        plan.refuse("quality_metrics", f"{text} IS NOT NULL AND NOT ({is_object})", _NOT_AN_OBJECT, text)
        members = {key: Column(f"{found}[{index + 1}]") for index, key in enumerate(keys)} | members
    return {key: plan.read(f"quality_metrics.{key}", members[key], NUMBER) for key in sorted(members)}
