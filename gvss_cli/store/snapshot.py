"""The store at one commit, found by replaying the log. It needs the standard library only."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gvss_cli.core.errors import InputError, UsageError
from gvss_cli.core.files import write_atomically
from gvss_cli.core.results import Json
from gvss_cli.store import log
from gvss_cli.store.contents import Contents
from gvss_cli.store.data_files import DataFile, path_of
from gvss_cli.store.schema import TABLES

CHECKPOINT_EVERY = 100
# An entry with more files and ranges than this is slow to read, so a checkpoint follows it.
_LARGE_ENTRY = 1000


@dataclass(frozen=True)
class ModelEntry:
    id: str
    kind: str
    name: str
    commit: int
    path: Path


class Source(NamedTuple):
    """The first `size` bytes of an ingested file, after decompression, and what they held."""

    id: str
    commit: int
    number: int
    path: str
    size: int
    digest: str
    opening: int
    mapping: str
    # Whether all that it adds to an earlier source is a last row with no newline.
    is_open_line: bool
    records: int
    quarantined: int
    skipped: int


class Retired(NamedTuple):
    """A file that left the store at `commit`."""

    file: DataFile
    commit: int


@dataclass
class Snapshot:
    path: Path
    commit: int = 0
    retracted: frozenset[int] = frozenset()
    models: list[ModelEntry] = field(default_factory=list)
    contents: dict[str, Contents] = field(default_factory=lambda: {kind: Contents() for kind in TABLES})
    next_seq: dict[str, int] = field(default_factory=lambda: dict.fromkeys(TABLES, 0))
    files: dict[str, DataFile] = field(default_factory=dict)
    sources: list[Source] = field(default_factory=list)
    # Files whose rows are now in other files, by name, with the commit that replaced them.
    replaced: dict[str, int] = field(default_factory=dict)
    # Files of retracted rows, which --as-of reads until they are purged.
    withdrawn: list[Retired] = field(default_factory=list)
    # The commits, from the first up to but not including the second, whose rows are no longer all there.
    lost: list[tuple[int, int]] = field(default_factory=list)
    last_purged: list[str] = field(default_factory=list)

    def files_of(self, kind: str) -> list[DataFile]:
        return sorted((file for file in self.files.values() if file.kind == kind), key=lambda f: f.first_seq)

    def catch_up(self, until: int | None = None) -> None:
        last = log.last_commit(self.path) if until is None else until
        for commit in range(self.commit + 1, last + 1):
            self._apply(log.read_entry(self.path, commit))

    def try_commit(self, change: Json) -> bool:
        """Commit `change` next. If another writer was first, only catch up, for the caller to look again."""
        for file in change.get("added", []) + change.get("withdrawn", []):
            if file["name"] in self.last_purged or not path_of(self.path, file["name"]).exists():
                raise InputError(
                    "purged_meanwhile",
                    f"{path_of(self.path, file['name'])} was purged before it could be committed. Run the "
                    "command again, and give 'gvss purge' a longer --grace.",
                )
        entry = log.append(self.path, self.commit + 1, change)
        if entry is None:
            self.catch_up()
            return False
        self._apply(entry)
        if self.commit % CHECKPOINT_EVERY == 0 or _is_large(entry):
            with suppress(InputError):  # The commit stands, and the next checkpoint will cover it.
                _write_checkpoint(self)
        return True

    def _apply(self, entry: Json) -> None:
        self.commit = entry["commit"]
        for name in entry.get("replaced", ()):
            del self.files[name]
            self.replaced[name] = self.commit
        for described in entry.get("added", ()):
            self.files[described["name"]] = _data_file(described)
        match entry["operation"]:
            case "ingest":
                self._apply_ingest(entry)
            case "retract":
                self._apply_retraction(entry)
            case "purge":
                self._apply_purge(entry)
            case "model":
                model = entry["model"]
                self.models.append(_model(self.path, model["id"], model["kind"], model["name"], self.commit))

    def _apply_ingest(self, entry: Json) -> None:
        for kind, added in entry["contents"].items():
            self.contents[kind].add(added)
            self.next_seq[kind] += added["rows"]
        for source in entry["sources"]:
            known = source | {"commit": self.commit}
            self.sources.append(Source(*(known[name] for name in Source._fields)))

    def _apply_retraction(self, entry: Json) -> None:
        self.retracted |= frozenset(entry["commits"])
        self.contents |= {kind: Contents.from_json(left) for kind, left in entry["contents"].items()}
        forgotten = set(entry["forgotten"])
        self.sources = [source for source in self.sources if source.id not in forgotten]
        for described in entry["withdrawn"]:
            self.files.pop(described["name"], None)
            self.withdrawn.append(Retired(_data_file(described), self.commit))

    def _apply_purge(self, entry: Json) -> None:
        self.last_purged = entry["purged"]
        purged = set(self.last_purged)
        self.replaced = {name: commit for name, commit in self.replaced.items() if name not in purged}
        self.lost += [(file.first_commit, commit) for file, commit in self.withdrawn if file.name in purged]
        self.withdrawn = [retired for retired in self.withdrawn if retired.file.name not in purged]


def read_snapshot(path: Path, as_of: int | None = None) -> Snapshot:
    latest = _read_checkpoint(path) or Snapshot(path)
    latest.catch_up()
    if as_of is None or as_of == latest.commit:
        return latest
    if not 0 <= as_of <= latest.commit:
        raise UsageError(
            "unknown_commit", f"There is no commit {as_of}: the last is {latest.commit}. See 'gvss status'."
        )
    return _earlier(latest, as_of)


def replay(path: Path, until: int) -> Snapshot:
    """The snapshot from the entries alone, with no checkpoint."""
    snapshot = Snapshot(path)
    snapshot.catch_up(until)
    return snapshot


def checkpoint_path(store: Path) -> Path:
    return store / log.LOG / "checkpoint.jsonl"


def _earlier(latest: Snapshot, commit: int) -> Snapshot:
    """An earlier snapshot, over the files that hold its rows today. They may hold later rows too."""
    for first, retraction in latest.lost:
        if first <= commit < retraction:
            raise InputError(
                "purged",
                f"Commit {commit} held records that were retracted in commit {retraction} and then purged. "
                f"Use --as-of {retraction} or later.",
            )
    snapshot = replay(latest.path, commit)
    files = [*latest.files.values(), *(file for file, retraction in latest.withdrawn if retraction > commit)]
    snapshot.files = {file.name: file for file in files if file.first_commit <= commit}
    return snapshot


def _data_file(described: Json) -> DataFile:
    """Keys that it does not know are ignored, so that adding one needs no new format version."""
    return DataFile._make(described[name] for name in DataFile._fields)


def _model(store: Path, model_id: str, kind: str, name: str, commit: int) -> ModelEntry:
    return ModelEntry(model_id, kind, name, commit, store / log.MODELS / f"{model_id}.json")


def _is_large(entry: Json) -> bool:
    ranges = sum(len(spans) for source in entry.get("sources", ()) for spans in source["rows"].values())
    return ranges + len(entry.get("replaced", ())) + len(entry.get("purged", ())) > _LARGE_ENTRY


def _write_checkpoint(snapshot: Snapshot) -> None:
    state = json.dumps(
        {
            "commit": snapshot.commit,
            "retracted": sorted(snapshot.retracted),
            "models": [(model.id, model.kind, model.name, model.commit) for model in snapshot.models],
            "contents": {kind: contents.as_json() for kind, contents in snapshot.contents.items()},
            "next_seq": snapshot.next_seq,
            "files": list(snapshot.files.values()),
            "sources": snapshot.sources,
            "replaced": snapshot.replaced,
            "withdrawn": snapshot.withdrawn,
            "lost": snapshot.lost,
            "last_purged": snapshot.last_purged,
        },
        separators=(",", ":"),
    )
    header = {"format_version": log.FORMAT_VERSION, "sha256": hashlib.sha256(state.encode()).hexdigest()}
    write_atomically(checkpoint_path(snapshot.path), f"{json.dumps(header)}\n{state}\n")


def _read_checkpoint(store: Path) -> Snapshot | None:
    path = checkpoint_path(store)
    if not path.exists():
        return None
    try:
        first_line, body = path.read_bytes().splitlines()
        header = json.loads(first_line)
        log.require_known_format(header["format_version"], path)
        is_intact = header["sha256"] == hashlib.sha256(body).hexdigest()
    except (ValueError, KeyError, TypeError):
        is_intact = False
    if not is_intact:
        raise log.damaged(path, "was altered or cut short", "Delete it: it only repeats the log.")
    state = json.loads(body)
    log.read_entry(store, state["commit"])  # A checkpoint must not stand in for a log that was lost.
    return Snapshot(
        store,
        state["commit"],
        frozenset(state["retracted"]),
        [_model(store, *model) for model in state["models"]],
        {kind: Contents.from_json(contents) for kind, contents in state["contents"].items()},
        state["next_seq"],
        {file[0]: DataFile._make(file) for file in state["files"]},
        list(map(Source._make, state["sources"])),
        state["replaced"],
        [Retired(DataFile(*file), commit) for file, commit in state["withdrawn"]],
        [(first, retraction) for first, retraction in state["lost"]],
        state["last_purged"],
    )
