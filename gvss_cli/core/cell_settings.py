"""`[[cells]]` in gvss.toml, or `cells = "traits"`."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from gvss_cli.core.cell_rules import CellRule, CellRules
from gvss_cli.core.patterns import Pattern, PatternError
from gvss_cli.core.table_files import ANY_CELL
from gvss_cli.core.typed_tables import TableError, read_table, require

_WHERE = 'a table of fields and values, such as { tier = "pro", size = [512, 1024] }'


@dataclass(frozen=True)
class _Entry:
    name: str
    prompt: str | None = None
    # `_conditions` reads this key, since it takes several forms.
    where: str | None = None


def read_cells(setting: object) -> CellRules:
    if isinstance(setting, str) and setting.strip().lower() == "traits":
        return CellRules.of_traits()
    if not isinstance(setting, list) or not all(isinstance(table, dict) for table in setting):
        raise TableError("""'cells' must be "traits", or rules that each start with the line [[cells]].""")
    return CellRules(tuple(_rule(table, f"cells[{number}]") for number, table in enumerate(setting, 1)))


def _rule(table: dict[str, object], path: str) -> CellRule:
    entry = read_table(_Entry, {key: value for key, value in table.items() if key != "where"}, path)
    name = entry.name.strip()
    require(name not in ("", ANY_CELL), f"'{path}.name' cannot be empty or '{ANY_CELL}'.")
    require(not name.startswith(('{"', '["')), f"'{path}.name' must be a name, and not JSON.")
    where: dict[str, set[str]] = {}
    for field, value in _conditions(table.get("where", {}), f"the 'where' of the cell '{name}'"):
        where.setdefault(field.strip(), set()).add(value.strip())
    require(
        entry.prompt is not None or bool(where), f"the cell '{name}' needs a 'prompt' pattern or a 'where'."
    )
    try:
        pattern = None if entry.prompt is None else Pattern(entry.prompt)
    except PatternError as error:
        raise TableError(f"the 'prompt' of the cell '{name}' {error}.") from None
    return CellRule(name, pattern, tuple((field, tuple(sorted(where[field]))) for field in sorted(where)))


def _conditions(where: object, place: str) -> Iterator[tuple[str, str]]:
    """From a table, or from FIELD=VALUE as --where takes it."""
    if isinstance(where, dict):
        for field, values in where.items():
            if isinstance(values, dict):
                # TOML reads the key task_context.size as a table within a table.
                yield from ((f"{field}.{key}", value) for key, value in _conditions(values, place))
                continue
            listed = values if isinstance(values, list) else [values]
            is_plain = all(isinstance(value, str | int | Decimal) for value in listed)
            require(bool(listed) and is_plain, f"{place} must be {_WHERE}.")
            yield from (
                (field, str(value).lower() if isinstance(value, bool) else str(value)) for value in listed
            )
        return
    for text in where if isinstance(where, list) else [where]:
        field, equals, value = str(text).partition("=")
        # Quotes or another operator mean that the user wrote SQL, which would match no record.
        is_plain = bool(equals and field.strip()) and not {*field} & {*"!<>"} and not {*value} & {*"='\""}
        require(isinstance(text, str) and is_plain, f"{place} must be {_WHERE}.")
        yield field, value
