"""Providers and evaluators, written NAME or NAME@VERSION."""

import re
from typing import NamedTuple

from gvss_cli.core.errors import UsageError


class Versioned(NamedTuple):
    name: str
    version: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Versioned":
        r"""Split at the first `@`; `\@` is a literal one."""
        name, *rest = (part.replace(r"\@", "@") for part in re.split(r"(?<!\\)@", text, maxsplit=1))
        if rest == [""] or not text:
            raise UsageError("bad_name", f"'{text}' is not a name. Write NAME or NAME@VERSION.")
        return cls(name, rest[0] if rest else None)

    def __str__(self) -> str:
        name = self.name.replace("@", r"\@")
        return name if self.version is None else f"{name}@{self.version}"

    def covers(self, other: "Versioned") -> bool:
        """A bare name stands for each of its versions."""
        return self.name == other.name and self.version in (None, other.version)

    def sort_key(self) -> tuple[str, list[tuple[str, int]], str]:
        """1.9 before 1.10. Which version is newer comes from the records; this only settles a close call."""
        version = self.version or ""
        parts = re.findall(r"([^0-9]*)([0-9]{0,18})", version)
        return self.name, [(text, int(digits or -1)) for text, digits in parts], version


# A baseline and its candidate.
Pair = tuple[Versioned, Versioned]
