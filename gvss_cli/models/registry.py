"""The store's models: finding one by id or path, saving a new one as its parent's child, and their families."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, cast, overload

from gvss_cli.core.artifacts import Artifact, CapabilityArtifact, DiagnosticArtifact, PolicyArtifact
from gvss_cli.core.errors import InputError, UsageError, suggest
from gvss_cli.core.locations import Location, is_url, located, path_or_url
from gvss_cli.core.results import Json, plain
from gvss_cli.core.sealing import write_artifact
from gvss_cli.core.text import listed
from gvss_cli.models.artifact import MODEL_KINDS, Draft, model_artifact
from gvss_cli.store import log
from gvss_cli.store.models import artifact_at, register_model
from gvss_cli.store.snapshot import ModelEntry, Snapshot, read_snapshot

# Years of nightly fits make thousands of files, of which only the last few are worth opening.
GENERATIONS_READ = 4


@dataclass(frozen=True)
class Fitted:
    id: str
    kind: str
    name: str
    path: Path | str
    version_key: Json
    parent_model_id: str | None
    is_new: bool
    records: int


def read_model(path: Location) -> Artifact:
    """Its seal shows that it is as `fit` wrote it, so its keys need no other check."""
    return cast(Artifact, artifact_at(path))


def names_a_model(reference: str) -> bool:
    return reference.endswith(".json") or reference.startswith(tuple(f"{kind}-" for kind in MODEL_KINDS))


class Registry:
    """Opens the store only when it has to, so that an artifact's path works without one."""

    def __init__(self, store: Location, as_of: int | None = None, copies: Path | None = None) -> None:
        self.store, self._as_of, self._copies = store, as_of, copies

    @classmethod
    def at(cls, snapshot: Snapshot, copies: Path | None = None) -> "Registry":
        registry = cls(snapshot.path, snapshot.commit, copies)
        registry.snapshot = snapshot
        return registry

    @property
    def has_store(self) -> bool:
        return log.exists(self.store)

    @cached_property
    def snapshot(self) -> Snapshot:
        return read_snapshot(self.store, self._as_of)

    @cached_property
    def entries(self) -> list[ModelEntry]:
        return list(self.snapshot.models)

    @overload
    def load(self, reference: str, kind: Literal["diagnostic"]) -> DiagnosticArtifact: ...
    @overload
    def load(self, reference: str, kind: Literal["policy"]) -> PolicyArtifact: ...
    @overload
    def load(self, reference: str, kind: str | None = None) -> Artifact: ...
    def load(self, reference: str, kind: str | None = None) -> Artifact:
        """A model by its file's path, its id or the start of it; or the newest of this kind with that name."""
        is_path = reference.endswith(".json") or is_url(reference) or Path(reference).is_file()
        artifact = read_model(located(reference) if is_path else self._entry(reference, kind).path)
        found = artifact.get("kind")
        if found not in MODEL_KINDS:
            raise InputError("not_a_model", f"{reference} is a saved result, not a model from 'gvss fit'.")
        if kind and found != kind:
            raise UsageError(
                "wrong_model_kind", f"{reference} is a {found} model, and this needs a {kind} model."
            )
        return artifact

    @overload
    def newest_first(
        self, kind: Literal["diagnostic"], name: str | None = None
    ) -> Iterator[DiagnosticArtifact]: ...
    @overload
    def newest_first(self, kind: str, name: str | None = None) -> Iterator[Artifact]: ...
    def newest_first(self, kind: str, name: str | None = None) -> Iterator[Artifact]:
        for entry in reversed(self.entries):
            if entry.kind == kind and name in (None, entry.name):
                yield read_model(entry.path)

    @overload
    def newest(
        self, kind: Literal["capability"], name: str, version_key: Json
    ) -> CapabilityArtifact | None: ...
    @overload
    def newest(self, kind: Literal["policy"], name: str | None = None) -> PolicyArtifact | None: ...
    @overload
    def newest(self, kind: str, name: str | None = None) -> Artifact | None: ...
    def newest(self, kind: str, name: str | None = None, version_key: Json | None = None) -> Artifact | None:
        wanted = plain(version_key)
        return next((m for m in self.newest_first(kind, name) if wanted in (None, m["version_key"])), None)

    def holds(self, artifact: Artifact) -> bool:
        """Whether this store made the artifact. Another store's commit numbers mean nothing here."""
        entry = self._exact(artifact["id"])
        return entry is not None and read_model(entry.path) == artifact

    def retracted_commits(self, artifact: Artifact) -> list[int]:
        return sorted(self.snapshot.retracted.intersection(artifact["calibration_data_refs"]))

    def save(self, draft: Draft) -> Fitted:
        model_id = draft.identity()
        # The same records, retracted and ingested again, need a model that points at their new commits.
        while (entry := self._exact(model_id)) and self.retracted_commits(read_model(entry.path)):
            model_id = draft.identity(model_id)
        is_new = False
        if entry is None:
            parent = self.newest(draft.kind, draft.name)
            entry, is_new = register_model(self.store, model_artifact(draft, model_id, parent))
            self.entries.append(entry)
        saved = read_model(entry.path)
        path = write_artifact(saved, self._copies) if self._copies else path_or_url(entry.path)
        return Fitted(
            id=model_id,
            kind=draft.kind,
            name=draft.name,
            path=path,
            version_key=dict(saved["version_key"]),
            parent_model_id=saved["parent_model_id"],
            is_new=is_new,
            records=saved["records"],
        )

    def _exact(self, model_id: str) -> ModelEntry | None:
        return next((entry for entry in self.entries if entry.id == model_id), None)

    def _entry(self, reference: str, kind: str | None) -> ModelEntry:
        matches = [entry for entry in self.entries if reference and entry.id.startswith(reference)]
        matches = matches or [e for e in self.entries if e.name == reference and kind in (None, e.kind)][-1:]
        if len(matches) > 1:
            ids = listed(entry.id for entry in matches)
            raise UsageError("ambiguous_model", f"'{reference}' begins several ids: {ids}. Give more of it.")
        if not matches:
            known = suggest(reference, (entry.id for entry in self.entries))
            raise UsageError("unknown_model", f"No model '{reference}'. {known} 'gvss fit' makes models.")
        return matches[0]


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
        older, newest = entries[:-GENERATIONS_READ], entries[-GENERATIONS_READ:]
        kept = [entry for entry in older if entry.id in in_use] + newest
        found.append(Lineage([read_model(entry.path) for entry in kept], len(entries) - len(kept)))
    return found
