"""The store's models, by family."""

from collections.abc import Collection
from dataclasses import dataclass

from gvss_cli.core.artifacts import Artifact
from gvss_cli.models.registry import Registry, read_model
from gvss_cli.store.snapshot import ModelEntry

# Years of nightly fits make thousands of files, of which only the last few are worth opening.
GENERATIONS_READ = 4


@dataclass(frozen=True)
class Lineage:
    """The newest models of one kind and name, oldest first, and how many older ones are left out."""

    artifacts: list[Artifact]
    earlier: int


def lineages(registry: Registry, in_use: Collection[str]) -> list[Lineage]:
    """Each has its model that is in use, however old."""
    families: dict[tuple[str, str], list[ModelEntry]] = {}
    for entry in registry.entries:
        families.setdefault((entry.kind, entry.name), []).append(entry)
    found = []
    for entries in families.values():
        kept = [entry for entry in entries[:-GENERATIONS_READ] if entry.id in in_use] + entries[
            -GENERATIONS_READ:
        ]
        found.append(Lineage([read_model(entry.path) for entry in kept], len(entries) - len(kept)))
    return found
