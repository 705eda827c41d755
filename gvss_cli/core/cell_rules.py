"""Rules that put a request in a task cell, by its prompt or its fields. The first that matches wins."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self
from unicodedata import normalize

from gvss_cli.core.patterns import Pattern
from gvss_cli.core.sealing import digest
from gvss_cli.core.traits import TRAITS

if TYPE_CHECKING:
    from gvss_cli.core.artifacts import SavedRule

# The field that holds a request's text, and the cell of a request that no rule matches.
PROMPT = "prompt"
OTHER = "other"
# What is trimmed from both ends of a prompt or a value. Ingest trims the same, where it trims at all.
SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
# Ingest stores a text of up to this many bytes in one Unicode form.
_LONGEST_COMPOSED = 200
_VERSION_PREFIX = "rules-"
_VERSION_DIGITS = 12


@dataclass(frozen=True)
class CellRule:
    """It matches where the pattern is found and each field has one of its values. An empty value means none."""

    name: str
    prompt: Pattern | None = None
    where: tuple[tuple[str, tuple[str, ...]], ...] = ()

    def saved(self) -> "SavedRule":
        rule: SavedRule = {"name": self.name}
        if self.prompt:
            rule["prompt"] = self.prompt.text
        if self.where:
            rule["where"] = {name: sorted(values) for name, values in sorted(self.where)}
        return rule

    def matches(self, prompt: str, fields: Mapping[str, object]) -> bool:
        if not all(_text(_field(fields, name)) in values for name, values in self.where):
            return False
        return self.prompt is None or (bool(prompt) and self.prompt.is_in(prompt))


@dataclass(frozen=True)
class CellRules:
    """False where there are none, and cells are then the logged ones."""

    rules: tuple[CellRule, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.rules)

    @classmethod
    def of_traits(cls) -> Self:
        return cls(tuple(CellRule(trait.name, trait.pattern) for trait in TRAITS))

    @classmethod
    def from_saved(cls, saved: Sequence["SavedRule"]) -> Self:
        """Raises PatternError."""
        rules = []
        for rule in saved:
            pattern = Pattern(rule["prompt"]) if "prompt" in rule else None
            where = tuple((name, tuple(values)) for name, values in rule.get("where", {}).items())
            rules.append(CellRule(rule["name"], pattern, where))
        return cls(tuple(rules))

    def saved(self) -> list["SavedRule"]:
        """In full, so that an artifact keeps its meaning if the built-in traits change."""
        return [rule.saved() for rule in self.rules]

    @cached_property
    def version(self) -> str:
        """The encoder version of the cells that they give."""
        return _VERSION_PREFIX + digest(self.saved())[:_VERSION_DIGITS]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*(rule.name for rule in self.rules), OTHER]))

    @property
    def reads_prompt(self) -> bool:
        return any(rule.prompt for rule in self.rules)

    @property
    def fields(self) -> list[str]:
        """Those that `where` reads."""
        return list(dict.fromkeys(name for rule in self.rules for name, _ in rule.where))

    def cell_of(self, prompt: str | None = None, fields: Mapping[str, object] | None = None) -> str:
        """The cell that this request will have once it is logged and ingested."""
        text = _text(prompt)
        request = {PROMPT: text, **(fields or {})}
        return next((rule.name for rule in self.rules if rule.matches(text, request)), OTHER)


def is_of_rules(encoder_version: str | None) -> bool:
    return bool(re.fullmatch(f"{_VERSION_PREFIX}[0-9a-f]{{{_VERSION_DIGITS}}}", encoder_version or ""))


def _field(fields: Mapping[str, object], name: str) -> object:
    """As in a store, case and spacing do not matter in a field's name, and a dot looks inside an object."""

    def loose(key: str) -> str:
        return re.sub(r"[\s_-]+", "", key).casefold()

    known = {loose(key): value for key, value in fields.items()}
    head, _, path = name.partition(".")
    if loose(name) in known or not path:
        return known.get(loose(name))
    value = known.get(loose(head))
    for step in [path] if isinstance(value, Mapping) and path in value else path.split("."):
        value = value.get(step) if isinstance(value, Mapping) else None
    return value


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    text = "" if value is None else str(value).strip(SPACES)
    return normalize("NFC", text) if len(text.encode(errors="replace")) <= _LONGEST_COMPOSED else text
