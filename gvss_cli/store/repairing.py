"""Makes a damaged store whole again without what was lost, and finds the files that can bring that back."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from gvss_cli.core.errors import InputError
from gvss_cli.core.locations import Location
from gvss_cli.core.results import Json
from gvss_cli.store import log, spans
from gvss_cli.store.data_files import DataFile, check_fully
from gvss_cli.store.ingests import Ingests, brought_any
from gvss_cli.store.models import check_model
from gvss_cli.store.pictures import delete_pictures, read_picture
from gvss_cli.store.retraction import removal
from gvss_cli.store.rewriting import Rewriter, rewriting
from gvss_cli.store.scans import files_sql, parquet_sql, readable_path
from gvss_cli.store.schema import RECORD_KINDS, TABLES
from gvss_cli.store.snapshot import CHECKPOINT, GAP, Snapshot, from_checkpoint, read_checkpoint, read_snapshot
from gvss_cli.store.spans import Span
from gvss_cli.store.storage import storage_at
from gvss_cli.store.verification import damage, kept_pictures

SET_ASIDE = "set-aside"


@dataclass(frozen=True)
class LostInput:
    """`file` is None for standard input, and for records that came from Python."""

    commit: int
    file: str | None


@dataclass(frozen=True)
class Repair:
    commit: int
    faults: list[str]
    set_aside: list[int] = field(default_factory=list)
    # Commits of which nothing is known, because their own entries are lost.
    unknown_commits: list[int] = field(default_factory=list)
    rows_lost: int = 0
    # Intact rows that go with their commits, since they would otherwise be ingested twice.
    rows_withdrawn: int = 0
    ingest_again: list[LostInput] = field(default_factory=list)
    models_lost: list[str] = field(default_factory=list)
    pictures_lost: int = 0


def repair(store: Location, *, dry_run: bool = False) -> Repair:
    found = _repair_records(store, dry_run=dry_run)
    if dry_run and found.faults:
        return found
    snapshot = read_snapshot(store)
    lost = damage(store, partial(read_picture, store), kept_pictures(snapshot))
    if lost and not dry_run:
        # Their records and scores still hold.
        delete_pictures(store, lost)
        while not snapshot.try_commit({"operation": "forget", "pictures": sorted(lost)}):
            pass
    return replace(
        found, commit=snapshot.commit, faults=[*found.faults, *lost.values()], pictures_lost=len(lost)
    )


def _repair_records(store: Location, *, dry_run: bool) -> Repair:
    while True:
        found = BrokenLog(store)
        snapshot = found.snapshot
        files = [*snapshot.files.values(), *(retired.file for retired in snapshot.withdrawn)]
        bad_files = damage(store, partial(check_fully, store), files)
        bad_models = damage(store, check_model, snapshot.models)
        faults = [*found.faults, *bad_files.values(), *bad_models.values()]
        if not (snapshot.gaps or bad_files or bad_models):
            if not dry_run:
                found.mend()
            return Repair(snapshot.commit, faults)
        unreadable = [(file.first_commit, until) for file, until in snapshot.withdrawn if file in bad_files]
        dropped = [file for file in snapshot.files.values() if file in bad_files]
        if snapshot.gaps or dropped:
            first = 1 if snapshot.gaps else min(file.first_commit for file in dropped)
            unreadable.append((first, snapshot.commit + 1))
        for file in dropped:
            del snapshot.files[file.name]
        with rewriting(snapshot) as rewriter:
            loss = _Loss(rewriter, Ingests(snapshot, found.entries))
            models = [model.id for model in bad_models]
            result = Repair(
                commit=snapshot.commit + (not dry_run),
                faults=faults,
                set_aside=sorted([*loss.commits, *snapshot.gaps]),
                unknown_commits=[gap for gap in snapshot.gaps if not found.inputs_of(gap)],
                rows_lost=sum(map(spans.size, loss.lost.values())),
                rows_withdrawn=sum(map(spans.size, loss.withdrawn.values())),
                ingest_again=_once_each(
                    [*loss.inputs(), *((gap, path) for gap in snapshot.gaps for path in found.inputs_of(gap))]
                ),
                models_lost=models,
            )
            if dry_run:
                return result
            change = loss.change()
            change["replaced"] += [file.name for file in dropped]
            change["repair"] |= {
                "files": [f.name for f in bad_files],
                "models": models,
                "unreadable": unreadable,
            }
            found.mend()
            # A new fit must be able to write the same id again.
            for model in models:
                set_aside(store, f"{log.MODELS}/{model}.json", remove=True)
            if snapshot.try_commit(change):
                return result


class _Loss:
    """Compares the rows that are in the intact files with those that the ingests brought."""

    def __init__(self, rewriter: Rewriter, ingests: Ingests) -> None:
        self._rewriter, self._ingests, self._snapshot = rewriter, ingests, rewriter.snapshot
        snapshot, live = self._snapshot, {source.id for source in rewriter.snapshot.sources}
        self._superseded: list[str] = []
        present = {kind: self._present(kind) for kind in TABLES}
        brought = {kind: ingests.rows_of(live, kind) for kind in TABLES}
        for kind in TABLES:
            snapshot.next_seq[kind] = max(
                [snapshot.next_seq[kind], *(s[1] for s in present[kind] + brought[kind])]
            )
        self.lost = {kind: spans.without(brought[kind], present[kind]) for kind in TABLES}
        self._incomplete = live & ingests.grown_from(self._is_incomplete)
        standing = ingests.entries.keys() - snapshot.retracted
        self.commits = self._to_set_aside(ingests.naming(standing, self._incomplete))
        self._going = ingests.sources_of(self.commits) - ingests.sources_of(standing - set(self.commits))
        self.withdrawn = {
            kind: spans.without(present[kind], ingests.rows_of(live - self._going, kind)) for kind in TABLES
        }

    def inputs(self) -> list[tuple[int, str]]:
        wanted = self._going | self._incomplete
        return [(source.commit, source.path) for source in self._snapshot.sources if source.id in wanted]

    def change(self) -> Json:
        """A retraction, so that a gvss which knows no repairs reads the same rows."""
        change = {"operation": "retract", "commits": self.commits, "forgotten": sorted(self._going)}
        files = removal(self._rewriter, self.withdrawn)
        files["replaced"] += self._superseded
        made = {
            "rows": self.lost,
            "incomplete": sorted(self._incomplete - self._going),
            "gaps": self._snapshot.gaps,
            "next_seq": self._snapshot.next_seq,
        }
        return change | files | {"repair": made}

    def _present(self, kind: str) -> list[Span]:
        """Where a lost entry had replaced a file, a later file can hold the same rows. The later one counts."""
        found: list[Span] = []
        for file in reversed([file for file in self._snapshot.files.values() if file.kind == kind]):
            rows = self._rows_in(file)
            if self._snapshot.gaps and spans.within(spans.merged(found), rows[0][0], rows[-1][1]):
                self._superseded.append(self._snapshot.files.pop(file.name).name)
            else:
                found += rows
        return spans.merged(found)

    def _rows_in(self, file: DataFile) -> list[Span]:
        if not file.rewritten:
            return [(file.first_seq, file.first_seq + file.rows)]
        scan = parquet_sql([readable_path(self._snapshot.path, file)])
        runs = f"SELECT min(_seq), max(_seq) + 1 FROM {scan} GROUP BY _seq - file_row_number"
        return spans.merged(self._rewriter.rows(runs))

    def _is_incomplete(self, source: Json) -> bool:
        began_in_a_gap = (
            self._snapshot.gaps and source["extends"] and source["extends"] not in self._ingests.sources
        )
        return bool(began_in_a_gap) or brought_any(source, self.lost)

    def _to_set_aside(self, holders: list[int]) -> list[int]:
        """A commit that only repeated lost rows stays, if ids will tell its own rows when they come again."""
        without_ids = {
            place
            for kind in RECORD_KINDS
            for place in self._rewriter.rows(
                f"SELECT DISTINCT _commit, _source FROM "
                f"{files_sql(self._snapshot.path, kind, self._snapshot.files_of(kind))} WHERE id IS NULL"
            )
        }
        names = {
            source.id for source in self._snapshot.sources if (source.commit, source.number) in without_ids
        }
        would_double = self._ingests.naming(
            holders, self._ingests.grown_from(lambda source: source["id"] in names)
        )
        first_brought = (
            commit
            for commit in holders
            for file in self._ingests.entries[commit]["added"]
            if spans.within(self.lost[file["kind"]], file["first_seq"], file["first_seq"] + file["rows"])
        )
        return sorted({*would_double, *first_brought})


def _once_each(inputs: Iterable[tuple[int, str]]) -> list[LostInput]:
    first: dict[str | int, LostInput] = {}
    for commit, path in sorted(inputs, key=lambda item: item[0]):
        first.setdefault(path or commit, LostInput(commit, path or None))
    return list(first.values())


class BrokenLog:
    """The entries and their snapshot, as they will be once `mend` has put a marker in each gap."""

    def __init__(self, store: Location) -> None:
        self._store = store
        last, found = log.listed_commits(store)[0], dict[int, Json]()
        with suppress(InputError):
            last = max(last, (read_checkpoint(store) or {}).get("commit", 0))
        commits = range(1, last + 1)
        lost = damage(store, lambda commit: found.setdefault(commit, log.read_entry(store, commit)), commits)
        self.faults = list(lost.values())
        self._markers: dict[int, Json] = {}
        self.entries: list[Json] = []
        self.snapshot = Snapshot(store)
        has_forked = False
        for commit in commits:
            if commit in found and not has_forked and not self.snapshot.is_followed_by(found[commit]):
                has_forked = True
                self.faults.append(f"Commit {commit}, and any after it, come from another copy of the store.")
            if commit in lost or has_forked:
                self._markers[commit] = log.new_entry(
                    commit, {"operation": GAP, "inputs": self._salvaged(commit)}
                )
            self.entries.append(self._markers.get(commit) or found[commit])
            self.snapshot.apply(self.entries[-1])
        if earlier := [gap for gap in self.snapshot.gaps if gap not in self._markers]:
            self.faults.append(f"An earlier repair of commit {earlier[0]} did not finish.")
        self._has_bad_checkpoint = bool(self.snapshot.gaps)
        if not self.snapshot.gaps and damage(store, from_checkpoint, [store]):
            self._has_bad_checkpoint = True
            self.faults.append(f"{store / CHECKPOINT} does not match the log, which it only repeats.")

    def inputs_of(self, gap: int) -> list[str]:
        return list(self.entries[gap - 1]["inputs"])

    def mend(self) -> None:
        """From the last gap to the first, so that a fork can still be seen if this is cut short."""
        storage = storage_at(self._store)
        if self._has_bad_checkpoint:
            storage.delete([CHECKPOINT])
        for commit, marker in reversed(self._markers.items()):
            set_aside(self._store, log.entry_name(commit))
            storage.put(log.entry_name(commit), log.as_stored(marker))

    def _salvaged(self, commit: int) -> list[str]:
        """The files that an entry names, if that much of it can still be read."""
        try:
            entry = json.loads(storage_at(self._store).read(log.entry_name(commit)))
            return [str(source["path"]) for source in entry["sources"]]
        except (FileNotFoundError, ValueError, KeyError, TypeError, RecursionError):
            return []


def set_aside(store: Location, name: str, *, remove: bool = False) -> None:
    """Keep a copy of a damaged file, if there is one, where gvss never reads it."""
    storage = storage_at(store)
    with suppress(FileNotFoundError):
        content = storage.read(name)
        storage.make_folder(SET_ASIDE)
        storage.put(f"{SET_ASIDE}/{name.rpartition('/')[2]}.{log.random_name()[:8]}", content)
        storage.delete([name] if remove else [])
