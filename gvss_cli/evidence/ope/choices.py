"""A policy's choices, joined to records."""

from collections.abc import Mapping

from gvss_cli.core.names import Versioned
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.store.sql_text import literal, one_of

# By cell, the chance of each version; None leaves the cell to the logging router.
Choices = Mapping[str, Mapping[Versioned, float] | None]


def chosen_by_column(selection: Selection, column: str) -> list[tuple[str, Versioned]]:
    """Each cell, with each version to which the field ever gives a chance there."""
    rows = selection.records.rows(f"""
        SELECT DISTINCT task_cell, provider, provider_version FROM {selection.relation}
        WHERE TRY_CAST({selection.records.field_sql("routing", column)} AS DOUBLE) > 0 ORDER BY ALL
    """)
    return [(cell, Versioned(provider, version)) for cell, provider, version in rows]


def with_choices(relation: str, choices: Choices) -> str:
    """Adds `_chance`, that of the row's version in its cell, and `_keeps_logged`."""
    chances = ", ".join(
        f"({literal(cell)}, {literal(action.name)}, {literal(action.version)}, {literal(float(chance))})"
        for cell, choice in choices.items()
        for action, chance in (choice or {}).items()
    )
    kept = [cell for cell, choice in choices.items() if choice is None]
    return f"""(
        SELECT * REPLACE (coalesce(_chance, 0) AS _chance),
               {one_of("task_cell", kept) if kept else "false"} AS _keeps_logged
        FROM {relation} LEFT JOIN (VALUES {chances or "('', '', '', 0.0)"}) chosen(_cell, _provider, _version, _chance)
        ON task_cell = _cell AND provider = _provider AND provider_version IS NOT DISTINCT FROM _version::VARCHAR
    )"""
