"""Finds staged rows whose id was seen before: duplicates if they say the same, else bad rows."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from gvss_cli.ingest.batch import BadRow
from gvss_cli.ingest.drafts import Draft
from gvss_cli.store.database import Database
from gvss_cli.store.schema import EXTRA, FIELDS
from gvss_cli.store.spans import Span

_DEFAULTS = {"task_cell": "coalesce(task_cell, 'all')", "traffic": "coalesce(traffic, 'production')"}


@dataclass
class Repeats:
    """Staged rows that are not added, in order. `original` is the `_seq` of the row that stands for each."""

    place: np.ndarray
    source: np.ndarray
    original: np.ndarray
    is_same: np.ndarray

    def spans(self, source: int) -> list[Span]:
        """The rows that a source brought again, as runs of `_seq`."""
        rows = np.unique(self.original[self.is_same & (self.source == source)])
        breaks = np.flatnonzero(np.diff(rows) > 1)
        starts, stops = np.append(rows[:1], rows[breaks + 1]), np.append(rows[breaks], rows[-1:]) + 1
        return list(zip(starts.tolist(), stops.tolist(), strict=True))


def find_repeats(
    database: Database, draft: Draft, stored: str | None, next_seq: int, ignored: Collection[str] = ()
) -> Repeats | None:
    """Leaves the table `repeats` for `conflicts` to read. Content is compared only where ids collide."""
    twice = f"SELECT _draw FROM {draft.sql} WHERE _draw IS NOT NULL GROUP BY ALL HAVING count(*) > 1"
    known = f"SELECT _seq FROM {stored} WHERE id IN (SELECT id FROM {draft.sql})"
    compared = (_DEFAULTS.get(name, name) for name in (*FIELDS[draft.kind], EXTRA) if name not in ignored)
    content = f"hash({', '.join(compared)}) AS content"
    staged = f"(SELECT id, _draw, {content}, file_row_number AS place, _source AS source FROM {draft.sql})"
    database.execute(
        "CREATE OR REPLACE TEMP TABLE repeats (place BIGINT, source INTEGER, original BIGINT, is_same BOOLEAN)"
    )
    # The cheap questions come first, since most ingests repeat nothing.
    first, last = database.rows(f"SELECT min(_seq), max(_seq) FROM ({known})")[0] if stored else (None, None)
    if first is not None:
        database.execute(f"""
            INSERT INTO repeats SELECT place, source, _seq, new.content = old.content FROM {staged} new
            JOIN (SELECT id, {content}, _seq FROM {stored} WHERE _seq BETWEEN {first} AND {last}) old USING (id)""")
    if database.rows(f"{twice} LIMIT 1"):
        database.execute(f"""
            INSERT INTO repeats
            WITH copies AS MATERIALIZED (FROM {staged} SEMI JOIN ({twice}) USING (_draw) ANTI JOIN repeats USING (place))
            SELECT place, source, {next_seq} + first, content = first_content FROM copies JOIN (
                SELECT id, min(place) AS first, arg_min(content, place) AS first_content FROM copies GROUP BY id
            ) USING (id) WHERE place > first""")
    repeats = Repeats(**database.arrays("FROM repeats ORDER BY place"))
    # A staged original moves up by the number of rows dropped before it.
    repeats.original = repeats.original - np.searchsorted(repeats.place, repeats.original - next_seq)
    return repeats if len(repeats.place) else None


def conflicts(
    database: Database, draft: Draft, stored: str | None, next_seq: int, source: int, most: int | None
) -> list[BadRow]:
    """A source's rows that reuse an id with other content, as found by the last `find_repeats`."""
    names = [name for name in (*FIELDS[draft.kind], EXTRA) if name != "id"]
    columns = ", ".join(["id", *names])
    earlier = f"SELECT {next_seq} + file_row_number AS turn, {columns} FROM {draft.sql}"
    if stored:
        earlier += f" UNION ALL SELECT _seq, {columns} FROM {stored}"
    differing = ", ".join(
        f"CASE WHEN new.{name} IS DISTINCT FROM old.{name} THEN '{name}' END" for name in names
    )
    limit = f"ORDER BY place LIMIT {most}" if most else ""
    rows = database.rows(f"""
        SELECT new._line, new.id, concat_ws(', ', {differing}),
            json_merge_patch('{{}}', to_json(struct_pack({", ".join(f"new.{name}" for name in ["id", *names])})))
        FROM (FROM repeats WHERE NOT is_same AND source = {source} {limit}) r
        JOIN (SELECT *, file_row_number AS place FROM {draft.sql}) new USING (place)
        JOIN ({earlier}) old ON old.turn = r.original ORDER BY place""")
    return [
        BadRow(
            line,
            "id",
            f"'{record_id[:60]}' came before with another {fields.replace(EXTRA, 'extra field')}. Give each "
            "record its own id, or --drop id; send a correction as an outcome record",
            text,
        )
        for line, record_id, fields, text in rows
    ]
