"""The text of prompts, and its traits, in SQL."""

from gvss_cli.core.traits import TRAITS
from gvss_cli.store import prompts
from gvss_cli.store.prompts import found_sql
from gvss_cli.store.records import Records


def prompt_sql(records: Records) -> str | None:
    """A routing record's prompt, or None if no record has one."""
    return prompts.prompt_sql(records.snapshot)


def traits_sql(text: str) -> str:
    """An integer whose bit i is set where `text` has TRAITS[i]."""
    bits = (f"{found_sql(trait.pattern, text)}::INTEGER * {1 << bit}" for bit, trait in enumerate(TRAITS))
    return f"({' + '.join(bits)})"
