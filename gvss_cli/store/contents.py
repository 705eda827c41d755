"""What the log knows about a table's rows, so that opening a store scans nothing."""

import zlib
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Json
from gvss_cli.core.times import iso
from gvss_cli.store.schema import EXTRA, FIELDS, QUARANTINE, ROUTING, ROUTING_DEFAULTS

if TYPE_CHECKING:
    from gvss_cli.store.database import Database

_KEYS_OF = {EXTRA: "map_keys", "quality_metrics": "map_keys", "task_context": "json_keys"}


@dataclass
class Contents:
    rows: int = 0
    # The columns that are not NULL throughout, and the keys of those that are objects.
    columns: set[str] = field(default_factory=set)
    keys: dict[str, set[str]] = field(default_factory=dict)
    # The earliest and latest time, to the second; empty if no row has one.
    times: list[str] = field(default_factory=list)
    providers: dict[str, int] = field(default_factory=dict)
    # Checksums, since a cell may be a prompt that was mapped by mistake, and the log is never purged.
    cells: set[int] = field(default_factory=set)

    def keys_of(self, column: str) -> list[str]:
        return sorted(self.keys.get(column, ()))

    def may_have_cell(self, cell: str) -> bool:
        return _checksum(cell) in self.cells

    def add(self, other: Json) -> None:
        """Count in more rows, described as by `as_json`."""
        self.rows += other["rows"]
        self.columns.update(other["columns"])
        self.cells.update(other["cells"])
        for column, keys in other["keys"].items():
            self.keys.setdefault(column, set()).update(keys)
        for provider, rows in other["providers"].items():
            self.providers[provider] = self.providers.get(provider, 0) + rows
        if times := self.times + other["times"]:
            self.times = [min(times), max(times)]

    def as_json(self) -> Json:
        return {
            "rows": self.rows,
            "columns": sorted(self.columns),
            "keys": {column: self.keys_of(column) for column in self.keys},
            "times": self.times,
            "providers": self.providers,
            "cells": sorted(self.cells),
        }

    @classmethod
    def from_json(cls, described: Json) -> "Contents":
        contents = cls()
        contents.add(described)
        return contents


def survey(database: "Database", kind: str, relation: str) -> Contents:
    """The contents of a relation that has the stored columns."""
    names = [*FIELDS[kind], EXTRA]
    rows, *counts = database.rows(
        f"SELECT count(*), {', '.join(f'count({name})' for name in names)} FROM {relation}"
    )[0]
    contents = Contents(rows, {name for name, count in zip(names, counts, strict=True) if count})
    if kind == QUARANTINE:
        return contents
    for column in sorted(contents.columns & _KEYS_OF.keys()):
        keys = database.rows(f"SELECT DISTINCT unnest({_KEYS_OF[column]}({column})) FROM {relation}")
        contents.keys[column] = {key for (key,) in keys}
    if "time" in contents.columns:
        ends = database.rows(f"SELECT min(time), max(time) FROM {relation}")[0]
        contents.times = [iso(end.replace(microsecond=0)) for end in ends]
    if kind == ROUTING:
        for cell, provider, version, count in database.rows(
            f"SELECT {ROUTING_DEFAULTS['task_cell']}, provider, provider_version, count(*) FROM {relation} "
            "GROUP BY ALL ORDER BY ALL"
        ):
            name = str(Versioned(provider or "", version))
            contents.providers[name] = contents.providers.get(name, 0) + count
            contents.cells.add(_checksum(cell))
    return contents


def _checksum(cell: str) -> int:
    return zlib.crc32(cell.encode())
