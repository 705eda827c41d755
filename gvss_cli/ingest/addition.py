"""What staged rows add to one snapshot of the store, once repeated ids are taken out."""

from collections import Counter, defaultdict
from dataclasses import replace

from gvss_cli.core.results import Json, Notes
from gvss_cli.ingest import assumptions, limits
from gvss_cli.ingest.drafts import Draft, quarantined
from gvss_cli.ingest.importers.linking import linked, unsettled_fields
from gvss_cli.ingest.repeats import RepeatSearch
from gvss_cli.ingest.staging import Staging
from gvss_cli.ingest.tally import FAULTS_SHOWN
from gvss_cli.store.contents import Contents, survey
from gvss_cli.store.data_files import DataFile, Fingerprint
from gvss_cli.store.erasure import Erased
from gvss_cli.store.records import StoreDatabase
from gvss_cli.store.scans import stored_sql
from gvss_cli.store.schema import QUARANTINE, RECORD_KINDS, ROUTING, TABLES
from gvss_cli.store.snapshot import Snapshot
from gvss_cli.store.spans import Span
from gvss_cli.store.sql_text import all_of


class Addition:
    def __init__(self, staging: Staging, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.tallies = [replace(tally) for tally in staging.tallies]
        self.drafts: list[Draft] = []
        self.duplicates = Counter[int]()
        self.contents: dict[str, Contents] = defaultdict(Contents)
        self._staging = staging
        # The rows that each source brought, new or not, by kind.
        self._spans: dict[int, dict[str, list[Span]]] = defaultdict(lambda: defaultdict(list))
        self._first_seqs: list[int] = []
        self._database = StoreDatabase(snapshot, staging.host)
        drafts, self._erasure = self._without_erased(staging.drafts)
        self._add(drafts[QUARANTINE])
        staged, mapping = staging.drafts[ROUTING], staging.reading.mapping
        for kind in RECORD_KINDS:
            if drafts[kind].rows and (new := self._without_repeats(drafts[kind])).rows:
                self._add(linked(self._database, new, snapshot, staged, mapping))
        self._check_limits()
        self.failure_words, self.notes = assumptions.failure_words(self._database, self.drafts), Notes()
        names = [tally.file.name for tally in self.tallies]
        for draft in self.drafts:
            assumptions.warn_of_times(self._database, draft, self.contents[draft.kind], names, self.notes)
        self._database.close()

    def change(self, fingerprints: list[Fingerprint]) -> Json:
        """The commit, given the drafts' copies in the store."""
        sources = [
            {name: value for name, value in tally.source._asdict().items() if name != "commit"}
            | {"extends": tally.earlier and tally.earlier.id, "rows": self._spans[number]}
            for number, tally in enumerate(self.tallies)
            if tally.source
        ]
        commit = self.snapshot.commit + 1
        added = [
            DataFile(*fingerprint, draft.kind, draft.rows, first_seq, commit, commit)._asdict()
            for fingerprint, draft, first_seq in zip(fingerprints, self.drafts, self._first_seqs, strict=True)
        ]
        return {
            "operation": "ingest",
            "added": added,
            "contents": {kind: contents.as_json() for kind, contents in self.contents.items()},
            "sources": sources,
            "repeated": [tally.earlier.id for tally in self.tallies if tally.earlier and not tally.source],
        } | ({"erasure": self._erasure} if self._erasure else {})

    def _add(self, draft: Draft) -> None:
        if not draft.rows:
            return
        start = self.snapshot.next_seq[draft.kind] + self.contents[draft.kind].rows
        self.drafts.append(draft)
        self._first_seqs.append(start)
        self.contents[draft.kind].add(survey(self._database, draft.kind, draft.sql).as_json())
        for source, rows in sorted(draft.rows_by_source.items()):
            self._spans[source][draft.kind].append((start, start + rows))
            start += rows

    def _without_erased(self, staged: dict[str, Draft]) -> tuple[dict[str, Draft], Json | None]:
        if not self.snapshot.erasures:
            return staged, None
        database, drafts = self._database, dict(staged)
        erased = Erased(database, Erased.of(self.snapshot))
        for kind in (kind for kind in TABLES if staged[kind].rows):
            rows = f"(SELECT * REPLACE (file_row_number AS _seq) FROM {staged[kind].sql})"
            table = erased.among(kind, rows, survey(database, kind, rows))
            found = database.arrays(f"SELECT _seq, _source FROM {rows} SEMI JOIN {table} USING (_seq)")
            for source, count in Counter(found["_source"].tolist()).items():
                self.tallies[source].erase(count, are_bad=kind == QUARANTINE)
            drafts[kind] = staged[kind].without(found["_seq"]) if len(found["_seq"]) else staged[kind]
        return drafts, erased.new_requests()

    def _without_repeats(self, draft: Draft) -> Draft:
        if "id" not in draft.columns:
            return draft
        search = self._repeat_search(draft)
        places, by_source = search.run()
        set_aside = Draft(QUARANTINE, draft.path.parent)
        for source, duplicates, conflicts, spans in by_source:
            self.duplicates[source] += duplicates
            self._spans[source][draft.kind] += spans
            if conflicts:
                bad = search.conflicts(source, None if self.tallies[source].quarantines else FAULTS_SHOWN)
                self.tallies[source].turn_bad(bad, conflicts)
                set_aside.add(quarantined(self.tallies[source].file.name, bad, source))
        self._add(set_aside.close())
        return draft.without(places) if len(places) else draft

    def _repeat_search(self, draft: Draft) -> RepeatSearch:
        columns = self.snapshot.contents[draft.kind].columns
        standing = all_of(f"(_commit, _source) != ({s.commit}, {s.number})" for s in self._staging.superseded)
        stored = (
            f"(FROM {stored_sql(self.snapshot, draft.kind)} WHERE {standing})" if "id" in columns else None
        )
        compared = (columns | draft.columns) - set(unsettled_fields(self._staging.reading.mapping))
        return RepeatSearch(self._database, draft, stored, self.snapshot.next_seq[draft.kind], compared)

    def _check_limits(self) -> None:
        for kind, added in self.contents.items():
            stored, name = self.snapshot.contents[kind], "This ingest"
            keys = {(c, key) for part in (stored, added) for c in part.keys for key in part.keys[c]}
            limits.check_columns(name, len(keys))
            if kind == ROUTING:
                limits.check_distinct(name, "task_cell", len(stored.cells | added.cells))
                limits.check_distinct(name, "provider", len(stored.providers | added.providers))
