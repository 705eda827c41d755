"""What staged rows add to one snapshot of the store. A repeated id is a duplicate, or else a bad row."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gvss_cli.core.results import Json
from gvss_cli.ingest import limits
from gvss_cli.ingest.batch import BadRow
from gvss_cli.ingest.drafts import Draft, quarantined
from gvss_cli.ingest.importers.linking import linked, unsettled_fields
from gvss_cli.ingest.staging import Staging
from gvss_cli.ingest.tally import FAULTS_SHOWN
from gvss_cli.store.contents import Contents, survey
from gvss_cli.store.data_files import DataFile, Fingerprint
from gvss_cli.store.database import Database
from gvss_cli.store.erasure import Erased
from gvss_cli.store.records import StoreDatabase
from gvss_cli.store.scans import stored_sql
from gvss_cli.store.schema import EXTRA, FIELDS, QUARANTINE, RECORD_KINDS, ROUTING, ROUTING_DEFAULTS, TABLES
from gvss_cli.store.snapshot import Snapshot
from gvss_cli.store.spans import Span
from gvss_cli.store.sql_text import all_of

_MOST_WORDS = 20
# A source's number, its duplicates, its conflicts, and the rows that it brought again.
SourceRepeats = tuple[int, int, int, list[Span]]


class Addition:
    """What staged rows would add to a snapshot. The caller closes `database` once it has checked the drafts."""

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
        self.database = StoreDatabase(snapshot, staging.host)
        drafts, self._erasure = self._without_erased(staging.drafts)
        self._add(drafts[QUARANTINE])
        staged, mapping = staging.drafts[ROUTING], staging.reading.mapping
        for kind in RECORD_KINDS:
            if drafts[kind].rows and (new := self._without_repeats(drafts[kind])).rows:
                self._add(linked(self.database, new, snapshot, staged, mapping))
        self._check_limits()
        self.failure_words = self._failure_words()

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
        self.contents[draft.kind].add(survey(self.database, draft.kind, draft.sql).as_json())
        for source, rows in sorted(draft.rows_by_source.items()):
            self._spans[source][draft.kind].append((start, start + rows))
            start += rows

    def _without_erased(self, staged: dict[str, Draft]) -> tuple[dict[str, Draft], Json | None]:
        if not self.snapshot.erasures:
            return staged, None
        database, drafts = self.database, dict(staged)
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
        search = _RepeatSearch(self.database, draft, self.snapshot, self._staging)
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

    def _failure_words(self) -> dict[str, int]:
        """The commonest values that were counted as failures."""
        words = Counter[str]()
        for draft in (draft for draft in self.drafts if "failure_status" in draft.columns):
            rows = self.database.rows(
                f"SELECT left(failure_status, 60), count(*) FROM {draft.sql} WHERE failure_status != 'ok' "
                f"GROUP BY ALL ORDER BY 2 DESC, 1 LIMIT {_MOST_WORDS}"
            )
            words.update(dict(rows))
        return dict(words.most_common(_MOST_WORDS))

    def _check_limits(self) -> None:
        for kind, added in self.contents.items():
            stored, name = self.snapshot.contents[kind], "This ingest"
            keys = {(c, key) for part in (stored, added) for c in part.keys for key in part.keys[c]}
            limits.check_columns(name, len(keys))
            if kind == ROUTING:
                limits.check_distinct(name, "task_cell", len(stored.cells | added.cells))
                limits.check_distinct(name, "provider", len(stored.providers | added.providers))


class _RepeatSearch:
    """A draft's ids against its own, and against the store's."""

    def __init__(self, database: Database, draft: Draft, snapshot: Snapshot, staging: Staging) -> None:
        self.database, self.draft, self.next_seq = database, draft, snapshot.next_seq[draft.kind]
        known = snapshot.contents[draft.kind].columns
        standing = all_of(f"(_commit, _source) != ({s.commit}, {s.number})" for s in staging.superseded)
        self.stored = f"(FROM {stored_sql(snapshot, draft.kind)} WHERE {standing})" if "id" in known else None
        compared = (known | draft.columns) - set(unsettled_fields(staging.reading.mapping))
        self._names = [name for name in (*FIELDS[draft.kind], EXTRA) if name in compared]
        self._content = f"hash({', '.join(ROUTING_DEFAULTS.get(n, n) for n in self._names)}) AS content"
        columns = f"id, _draw, {self._content}, file_row_number AS place, _source AS source"
        self._staged = f"(SELECT {columns} FROM {draft.sql})"

    def run(self) -> tuple[np.ndarray, Iterator[SourceRepeats]]:
        """The places of the repeated rows, which are not added, and each source's duplicates and conflicts."""
        self.database.execute(
            "CREATE OR REPLACE TABLE repeats (place BIGINT, source INTEGER, original BIGINT, is_same BOOLEAN)"
        )
        if self.stored:
            self._find_stored()
        self._find_staged_twice()
        found = self.database.arrays("FROM repeats ORDER BY place")
        # A staged original moves up by the number of rows dropped before it.
        originals = found["original"] - np.searchsorted(found["place"], found["original"] - self.next_seq)
        return found["place"], _by_source(found["source"], originals, found["is_same"])

    def conflicts(self, source: int, most: int | None) -> list[BadRow]:
        """A source's rows that reuse an id with other content."""
        columns = ", ".join(self._names)
        earlier = f"SELECT {self.next_seq} + file_row_number AS turn, {columns} FROM {self.draft.sql}"
        if self.stored:
            earlier += f" UNION ALL SELECT _seq, {columns} FROM {self.stored}"
        differing = ", ".join(
            f"CASE WHEN new.{n} IS DISTINCT FROM old.{n} THEN '{n}' END" for n in self._names
        )
        record = f"to_json(struct_pack({', '.join(f'new.{name}' for name in self._names)}))"
        limit = f"ORDER BY place LIMIT {most}" if most else ""
        rows = self.database.rows(f"""
            SELECT new._line, new.id, concat_ws(', ', {differing}), json_merge_patch('{{}}', {record})
            FROM (FROM repeats WHERE NOT is_same AND source = {source} {limit}) r
            JOIN (SELECT *, file_row_number AS place FROM {self.draft.sql}) new USING (place)
            JOIN ({earlier}) old ON old.turn = r.original ORDER BY place""")
        return [BadRow(line, "id", _conflict(name, fields), text) for line, name, fields, text in rows]

    def _find_stored(self) -> None:
        """Most ingests repeat nothing, or only recent rows, so ids are matched before any content is read."""
        first, last = self.database.rows(
            f"SELECT min(_seq), max(_seq) FROM {self.stored} WHERE id IN (SELECT id FROM {self.draft.sql})"
        )[0]
        if first is not None:
            old = f"SELECT id, {self._content}, _seq FROM {self.stored} WHERE _seq BETWEEN {first} AND {last}"
            self.database.execute(f"""
                INSERT INTO repeats SELECT place, source, _seq, new.content = old.content
                FROM {self._staged} new JOIN ({old}) old USING (id)""")

    def _find_staged_twice(self) -> None:
        twice = f"SELECT _draw FROM {self.draft.sql} WHERE _draw IS NOT NULL GROUP BY ALL HAVING count(*) > 1"
        if self.database.rows(f"{twice} LIMIT 1"):
            self.database.execute(f"""
                INSERT INTO repeats
                WITH copies AS MATERIALIZED (
                    FROM {self._staged} SEMI JOIN ({twice}) USING (_draw) ANTI JOIN repeats USING (place)
                ), firsts AS (
                    SELECT id, min(place) AS first, arg_min(content, place) AS said FROM copies GROUP BY id
                )
                SELECT place, source, {self.next_seq} + first, content = said
                FROM copies JOIN firsts USING (id) WHERE place > first""")


def _by_source(sources: np.ndarray, originals: np.ndarray, is_same: np.ndarray) -> Iterator[SourceRepeats]:
    starts = np.flatnonzero(np.diff(sources, prepend=-1)).tolist()
    for start, stop in zip(starts, [*starts[1:], len(sources)], strict=False):
        rows = np.sort(originals[start:stop][is_same[start:stop]])
        breaks = np.flatnonzero(np.diff(rows) > 1)
        firsts, lasts = np.append(rows[:1], rows[breaks + 1]), np.append(rows[breaks], rows[-1:])
        spans = list(zip(firsts.tolist(), (lasts + 1).tolist(), strict=True))
        yield int(sources[start]), len(rows), stop - start - len(rows), spans


def _conflict(record_id: str, fields: str) -> str:
    return (
        f"'{record_id[:60]}' came before with another {fields.replace(EXTRA, 'extra field')}. "
        "Give each record its own id, or --drop id; send a correction as an outcome record"
    )
