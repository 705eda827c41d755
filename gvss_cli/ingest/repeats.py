"""Finds staged rows whose id was seen before: duplicates if they say the same, else bad rows."""

from collections.abc import Iterator, Set

import numpy as np

from gvss_cli.ingest.batch import BadRow
from gvss_cli.ingest.drafts import Draft
from gvss_cli.store.database import Database
from gvss_cli.store.schema import EXTRA, FIELDS, ROUTING_DEFAULTS
from gvss_cli.store.spans import Span

# A source's number, its duplicates, its conflicts, and the rows that it brought again.
SourceRepeats = tuple[int, int, int, list[Span]]


class RepeatSearch:
    """A draft against itself, and against `stored` if that has ids. Only `compared` columns are content."""

    def __init__(
        self, db: Database, draft: Draft, stored: str | None, next_seq: int, compared: Set[str]
    ) -> None:
        self.database, self.draft, self.stored, self.next_seq = db, draft, stored, next_seq
        self._names = [name for name in (*FIELDS[draft.kind], EXTRA) if name in compared]
        self._content = (
            f"hash({', '.join(ROUTING_DEFAULTS.get(name, name) for name in self._names)}) AS content"
        )
        columns = f"id, _draw, {self._content}, file_row_number AS place, _source AS source"
        self._staged = f"(SELECT {columns} FROM {draft.sql})"

    def run(self) -> tuple[np.ndarray, Iterator[SourceRepeats]]:
        """The places of the rows not to add, and what they amount to for each source."""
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
