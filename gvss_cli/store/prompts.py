"""Where a record's prompt is, and how a pattern is looked for in it."""

from gvss_cli.core.cell_rules import PROMPT
from gvss_cli.core.patterns import Pattern
from gvss_cli.store.fields import extra_sql, find_field, keys_of
from gvss_cli.store.schema import EXTRA, ROUTING, spelled_like
from gvss_cli.store.snapshot import Snapshot
from gvss_cli.store.sql_text import literal


def prompt_sql(snapshot: Snapshot) -> str | None:
    """The field `prompt`, else `task_context.prompt`; None if no routing record has either."""
    places = []
    if spellings := spelled_like(PROMPT, keys_of(snapshot, ROUTING, EXTRA)):
        places.append(extra_sql(spellings))
    if PROMPT in keys_of(snapshot, ROUTING, "task_context"):
        places.append(f"nullif({find_field(snapshot, ROUTING, f'task_context.{PROMPT}').sql}, '')")
    return f"coalesce({', '.join(places)})" if places else None


def found_sql(pattern: Pattern, text: str) -> str:
    """Whether the pattern is in the SQL expression `text`. It is never NULL."""
    return f"coalesce(regexp_matches({text}, {literal(pattern.re2)}), false)"
