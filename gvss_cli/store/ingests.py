"""Which rows each ingest brought, whether as new rows or as duplicates."""

from collections.abc import Callable, Collection, Iterable

from gvss_cli.core.results import Json
from gvss_cli.store import log, spans
from gvss_cli.store.snapshot import Snapshot
from gvss_cli.store.spans import Span


class Ingests:
    def __init__(self, snapshot: Snapshot, entries: Iterable[Json] | None = None) -> None:
        self.entries: dict[int, Json] = {}
        self._gone: list[Json] = []
        for entry in entries or log.read_entries(snapshot.path, range(1, snapshot.commit + 1)):
            if entry["operation"] == "ingest":
                self.entries[entry["commit"]] = entry
            elif gone := entry.get("repair") or entry.get("erasure"):
                self._gone.append(gone["rows"])
        self.sources = {source["id"]: source for e in self.entries.values() for source in e["sources"]}
        self._live = {source.id for source in snapshot.sources}

    def sources_of(self, commits: Iterable[int]) -> set[str]:
        """The live sources that these commits brought, with the earlier sources that those grew from."""
        found: set[str] = set()
        for commit in commits:
            for name in self._named_by(commit):
                while name in self.sources and name not in found:
                    found.add(name)
                    name = self.sources[name]["extends"]
        return found & self._live

    def rows_of(self, sources: Iterable[str], kind: str) -> list[Span]:
        """Without the rows that were erased, or that a repair found to be lost."""
        brought = spans.merged(span for name in sources for span in self.sources[name]["rows"].get(kind, ()))
        return spans.without(brought, spans.merged(s for rows in self._gone for s in rows.get(kind, ())))

    def holding(self, commits: Collection[int], rows: dict[str, list[Span]]) -> list[int]:
        """Those of `commits` that brought any of these rows."""
        return self.naming(commits, self.grown_from(lambda source: brought_any(source, rows)))

    def grown_from(self, is_wanted: Callable[[Json], bool]) -> set[str]:
        """The wanted sources, and those that grew from them."""
        found: set[str] = set()
        for name, source in self.sources.items():
            if source["extends"] in found or is_wanted(source):
                found.add(name)
        return found

    def naming(self, commits: Collection[int], sources: set[str]) -> list[int]:
        return [commit for commit in sorted(commits) if not sources.isdisjoint(self._named_by(commit))]

    def _named_by(self, commit: int) -> list[str]:
        entry = self.entries[commit]
        return [*(source["id"] for source in entry["sources"]), *entry["repeated"]]


def brought_any(source: Json, rows: dict[str, list[Span]]) -> bool:
    return any(spans.within(rows[kind], *span) for kind, runs in source["rows"].items() for span in runs)
