"""The store at one commit, found by replaying the log. It needs the standard library only."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gvss_cli.core.errors import InputError, UsageError
from gvss_cli.core.locations import Location
from gvss_cli.core.results import Json
from gvss_cli.store import log
from gvss_cli.store.contents import Contents
from gvss_cli.store.data_files import DataFile, path_of
from gvss_cli.store.schema import TABLES
from gvss_cli.store.storage import for_each, storage_at

# The file that holds the replayed log, so that opening a store reads few entries.
CHECKPOINT = f"{log.LOG}/checkpoint.jsonl"
CHECKPOINT_EVERY = 100
# In a bucket, each entry after the checkpoint costs a request.
CHECKPOINT_EVERY_IN_A_BUCKET = 5
RECENT_COMMITS = 10
# The operation of the marker that a repair puts in place of a lost entry.
GAP = "lost"
# An entry with more files and ranges than this is slow to read, so a checkpoint follows it.
_LARGE_ENTRY = 1000


@dataclass(frozen=True)
class ModelEntry:
    id: str
    kind: str
    name: str
    commit: int
    path: Location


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
    path: Location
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
    # The last entry's hash, which the next one names.
    sha256: str = ""
    # The commits whose entries are lost, until a repair has dealt with them.
    gaps: list[int] = field(default_factory=list)
    # By URL, each ingested bucket object's version, the mapping that it was read with, and its source's id.
    objects: dict[str, list[str]] = field(default_factory=dict)
    # The commits whose entries say which records must stay out.
    erasures: list[int] = field(default_factory=list)
    # By name, the id of the policy that was published last.
    published: dict[str, str] = field(default_factory=dict)
    # For each list of models that `gvss run` was given, the commit of its last plan.
    plans: list[tuple[int, list[str]]] = field(default_factory=list)
    # Pictures that a repair found lost.
    forgotten_pictures: list[str] = field(default_factory=list)
    recent: list[Json] = field(default_factory=list, compare=False)
    checkpointed: int = field(default=0, compare=False)

    def files_of(self, kind: str) -> list[DataFile]:
        return sorted((file for file in self.files.values() if file.kind == kind), key=lambda f: f.first_seq)

    def catch_up(self, until: int | None = None) -> None:
        last = log.last_commit(self.path, self.commit) if until is None else until
        for entry in log.read_entries(self.path, range(self.commit + 1, last + 1)):
            self.apply(entry)

    def try_commit(self, change: Json) -> bool:
        """Commit `change` next. If another writer was first, only catch up, for the caller to look again."""
        new_files = change.get("added", []) + change.get("withdrawn", [])
        list(for_each(self.path, self._require_unpurged, new_files))
        link = {"previous": self.sha256} if self.sha256 else {}
        entry = log.append(self.path, self.commit + 1, change | link)
        if entry is None:
            self.catch_up()
            return False
        self.apply(entry)
        every = CHECKPOINT_EVERY if isinstance(self.path, Path) else CHECKPOINT_EVERY_IN_A_BUCKET
        if self.commit - self.checkpointed >= every or _is_large(entry):
            with suppress(InputError):  # The commit stands, and the next checkpoint will cover it.
                _write_checkpoint(self)
                self.checkpointed = self.commit
        return True

    def is_followed_by(self, entry: Json) -> bool:
        """Release 0.1 names no predecessor, and a lost one cannot be checked."""
        return not self.sha256 or entry.get("previous", self.sha256) == self.sha256

    def apply(self, entry: Json) -> None:
        if not self.is_followed_by(entry):
            raise log.damaged(
                log.entry_path(self.path, entry["commit"]),
                f"does not follow commit {self.commit}, so one copy of the store was restored over another",
                "Restore one copy into an empty folder, or run 'gvss repair' to set aside the commits from there on.",
            )
        self.commit, self.sha256 = entry["commit"], entry["sha256"]
        self.recent = [*self.recent[1 - RECENT_COMMITS :], summary_of(entry)]
        for name in entry.get("replaced", ()):
            self.files.pop(name, None)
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
            case "publish":
                self.published[entry["model"]["name"]] = entry["model"]["id"]
            case "plan":
                models = list(entry["plan"]["records"])
                self.plans = [*(plan for plan in self.plans if plan[1] != models), (self.commit, models)]
            case "forget":
                self.forgotten_pictures += entry["pictures"]
            case operation if operation == GAP:
                self.gaps, self.sha256 = [*self.gaps, self.commit], ""
        if "erasure" in entry:
            self.erasures.append(self.commit)
        if "repair" in entry:
            self._apply_repair(entry["repair"])

    def _require_unpurged(self, file: Json) -> None:
        with suppress(FileNotFoundError):
            if file["name"] not in self.last_purged:
                storage_at(self.path).stat(f"{log.DATA}/{file['name']}")
                return
        raise InputError(
            "purged_meanwhile",
            f"{path_of(self.path, file['name'])} was purged before it could be committed. Run the "
            "command again, and give 'gvss purge' a longer --grace.",
        )

    def _apply_ingest(self, entry: Json) -> None:
        self.objects |= entry.get("objects", {})
        for kind, added in entry["contents"].items():
            self.contents[kind].add(added)
        for file in entry["added"]:
            self.next_seq[file["kind"]] = file["first_seq"] + file["rows"]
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

    def _apply_repair(self, repair: Json) -> None:
        if not set(repair["gaps"]) <= set(self.gaps):
            raise log.damaged(
                log.entry_path(self.path, self.commit),
                "repaired the loss of entries that have since been put back",
                "Restore the whole store from one backup, or delete those entries and run 'gvss repair'.",
            )
        files, models, incomplete = (set(repair[key]) for key in ("files", "models", "incomplete"))
        self.gaps = [gap for gap in self.gaps if gap not in repair["gaps"]]
        self.next_seq = dict(repair["next_seq"])
        self.withdrawn = [retired for retired in self.withdrawn if retired.file.name not in files]
        self.models = [model for model in self.models if model.id not in models]
        self.lost += [(first, until) for first, until in repair["unreadable"]]
        # No mapping matches these any more, so their files are read again from the start.
        self.sources = [s._replace(mapping="") if s.id in incomplete else s for s in self.sources]

    def _apply_purge(self, entry: Json) -> None:
        self.last_purged = entry["purged"]
        purged = set(self.last_purged)
        self.replaced = {name: commit for name, commit in self.replaced.items() if name not in purged}
        self.lost += [(file.first_commit, commit) for file, commit in self.withdrawn if file.name in purged]
        self.withdrawn = [retired for retired in self.withdrawn if retired.file.name not in purged]


def read_snapshot(path: Location, as_of: int | None = None) -> Snapshot:
    latest = from_checkpoint(path) or Snapshot(path)
    latest.catch_up()
    require_repaired(latest)
    if as_of is None or as_of == latest.commit:
        return latest
    if not 0 <= as_of <= latest.commit:
        raise UsageError(
            "unknown_commit", f"There is no commit {as_of}: the last is {latest.commit}. See 'gvss status'."
        )
    return _earlier(latest, as_of)


def replay(path: Location, until: int) -> Snapshot:
    """The snapshot from the entries alone, with no checkpoint."""
    snapshot = Snapshot(path)
    snapshot.catch_up(until)
    return snapshot


def require_repaired(snapshot: Snapshot) -> None:
    if snapshot.gaps:
        path = log.entry_path(snapshot.path, snapshot.gaps[0])
        raise log.damaged(path, "was lost, and its repair did not finish", "Run 'gvss repair' again.")


def summary_of(entry: Json) -> Json:
    """What `status` shows of a commit."""
    changed = entry["added"] if entry["operation"] == "ingest" else entry.get("withdrawn", [])
    return {
        "commit": entry["commit"],
        "time": entry["time"],
        "operation": "repair" if "repair" in entry else entry["operation"],
        "rows": sum(file["rows"] for file in changed),
        "files": list(dict.fromkeys(source["path"] or "stdin" for source in entry.get("sources", ()))),
        "retracts": entry.get("commits", []),
        "model": entry.get("model", {}).get("id"),
    }


def _earlier(latest: Snapshot, commit: int) -> Snapshot:
    """An earlier snapshot, over the files that hold its rows today. They may hold later rows too."""
    for first, retraction in latest.lost:
        if first <= commit < retraction:
            raise InputError(
                "purged",
                f"Commit {commit} held records that commit {retraction} removed, and that were purged or lost. "
                f"Use --as-of {retraction} or later.",
            )
    snapshot = replay(latest.path, commit)
    files = [*latest.files.values(), *(file for file, retraction in latest.withdrawn if retraction > commit)]
    snapshot.files = {file.name: file for file in files if file.first_commit <= commit}
    return snapshot


def _data_file(described: Json) -> DataFile:
    """Keys that it does not know are ignored, so that adding one needs no new format version."""
    return DataFile._make(described[name] for name in DataFile._fields)


def _model(store: Location, model_id: str, kind: str, name: str, commit: int) -> ModelEntry:
    return ModelEntry(model_id, kind, name, commit, store / log.MODELS / f"{model_id}.json")


def _is_large(entry: Json) -> bool:
    ranges = sum(len(spans) for source in entry.get("sources", ()) for spans in source["rows"].values())
    ranges += sum(map(len, entry.get("plan", {}).get("records", {}).values()))
    return ranges + len(entry.get("replaced", ())) + len(entry.get("purged", ())) > _LARGE_ENTRY


def read_checkpoint(store: Location) -> Json | None:
    try:
        first_line, body = storage_at(store).read(CHECKPOINT).splitlines()
        header = json.loads(first_line)
        log.require_known_format(header["format_version"], store / CHECKPOINT)
        is_intact = header["sha256"] == hashlib.sha256(body).hexdigest()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, KeyError, TypeError):
        is_intact = False
    if not is_intact:
        raise _bad_checkpoint(store, "was altered or cut short")
    state: Json = json.loads(body)
    return state


def _bad_checkpoint(store: Location, fault: str) -> InputError:
    return log.damaged(store / CHECKPOINT, fault, "Delete it, or run 'gvss repair': it only repeats the log.")


def _write_checkpoint(snapshot: Snapshot) -> None:
    state = {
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
        "sha256": snapshot.sha256,
        "objects": snapshot.objects,
        "erasures": snapshot.erasures,
        "published": snapshot.published,
        "plans": snapshot.plans,
        "forgotten_pictures": snapshot.forgotten_pictures,
        "recent": snapshot.recent,
    }
    body = json.dumps(state, separators=(",", ":"))
    header = {"format_version": log.FORMAT_VERSION, "sha256": hashlib.sha256(body.encode()).hexdigest()}
    storage_at(snapshot.path).put(CHECKPOINT, f"{json.dumps(header)}\n{body}\n".encode())


def from_checkpoint(store: Location) -> Snapshot | None:
    if (state := read_checkpoint(store)) is None:
        return None
    # A checkpoint must not stand in for a log that was lost, or for another store's.
    sha256 = log.read_entry(store, state["commit"])["sha256"]
    if state.get("sha256", sha256) != sha256:
        raise _bad_checkpoint(store, "comes from another copy of the store")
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
        sha256,
        objects=state.get("objects", {}),
        erasures=state.get("erasures", []),
        published=state.get("published", {}),
        plans=[(commit, models) for commit, models in state.get("plans", [])],
        forgotten_pictures=state.get("forgotten_pictures", []),
        recent=state.get("recent", []),
        checkpointed=state["commit"],
    )
