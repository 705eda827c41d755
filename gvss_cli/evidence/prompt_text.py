"""The text of prompts, and its traits, in SQL."""

from gvss_cli.core.cell_rules import PROMPT
from gvss_cli.core.patterns import Pattern
from gvss_cli.core.traits import TRAITS
from gvss_cli.store.fields import extra_sql, keys_of
from gvss_cli.store.records import Records
from gvss_cli.store.schema import EXTRA, ROUTING, spelled_like
from gvss_cli.store.sql_text import literal


def prompt_sql(records: Records) -> str | None:
    """A routing record's prompt, or None if no record has one. It is `prompt`, else `task_context.prompt`."""
    places = []
    if spellings := spelled_like(PROMPT, keys_of(records.snapshot, ROUTING, EXTRA)):
        places.append(extra_sql(spellings))
    if PROMPT in keys_of(records.snapshot, ROUTING, "task_context"):
        places.append(records.field_sql(ROUTING, f"task_context.{PROMPT}"))
    return f"coalesce({', '.join(places)})" if places else None


def found_sql(pattern: Pattern, text: str) -> str:
    """Whether the pattern is in the SQL expression `text`. It is never NULL."""
    return f"coalesce(regexp_matches({text}, {literal(pattern.re2)}), false)"


def traits_sql(text: str) -> str:
    """An integer whose bit i is set where `text` has TRAITS[i]."""
    bits = (f"{found_sql(trait.pattern, text)}::INTEGER * {1 << bit}" for bit, trait in enumerate(TRAITS))
    return f"({' + '.join(bits)})"
