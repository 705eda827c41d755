"""Erases the records that hold a value, for good. The log keeps salted digests, by which they stay out."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from gvss_cli.core.errors import UsageError
from gvss_cli.core.locations import Location
from gvss_cli.core.results import Json
from gvss_cli.core.times import iso, now
from gvss_cli.store import log, spans
from gvss_cli.store.contents import Contents, survey
from gvss_cli.store.database import Database
from gvss_cli.store.fields import find_field, known_field_sql
from gvss_cli.store.retraction import Retraction, removal
from gvss_cli.store.rewriting import Rewriter, rewriting
from gvss_cli.store.scans import files_sql
from gvss_cli.store.schema import OUTCOME, QUARANTINE, RECORD_KINDS, ROUTING, TABLES, TEXT
from gvss_cli.store.snapshot import Snapshot, read_snapshot
from gvss_cli.store.sql_text import literal
from gvss_cli.store.storage import storage_at

_DIGITS = 16
# A shorter id, such as 17, could be any number in the text of a bad row.
_TELLING_ID = 8
# A bad row has no fields, so its text is cut at each mark that may stand around a value, with and without spaces.
_AROUND_A_VALUE = (r'[",;\t|]', r"""[\s"',;|:=\\{}\[\]()]""")


class Erased:
    """Finds the rows that some erasures cover. Ask for requests before outcomes, since those follow their requests.

    An erasure has three parts. `salt` is the same for all of a store's. `values` has digests by field, and covers
    records dated up to `until`. `requests` has the digests of the erased requests' ids.
    """

    def __init__(self, database: Database, erasures: Sequence[Json]) -> None:
        self._database, self._salt = database, erasures[0]["salt"]
        self._fields = sorted({name for erasure in erasures for name in erasure["values"]})
        values = ", ".join(
            f"({number}, {len(erasure['values'])}, {literal(erasure['until'])}::TIMESTAMP, {literal(name)}, '{digest}')"
            for number, erasure in enumerate(erasures)
            for name, digests in erasure["values"].items()
            for digest in digests
        )
        ids = literal(" ".join(erasure["requests"] for erasure in erasures))
        database.execute(f"""
            CREATE OR REPLACE TEMP TABLE erased AS FROM (VALUES {values or "(0, 0, NULL, '', '')"})
                _(erasure, fields, until, field, digest);
            CREATE OR REPLACE TEMP TABLE erased_ids AS SELECT unnest(split({ids}, ' ')) AS digest, false AS is_new
        """)

    @staticmethod
    def of(snapshot: Snapshot) -> list[Json]:
        return [entry["erasure"] for entry in log.read_entries(snapshot.path, snapshot.erasures)]

    def among(self, kind: str, relation: str, contents: Contents) -> str:
        """A table of the `_seq` of each row that is covered."""
        described = Snapshot(self._database.scratch)
        described.contents[kind] = contents
        request = {ROUTING: "id", OUTCOME: "routing_id"}.get(kind, "NULL")
        fields = {name: sql for name in self._fields if (sql := known_field_sql(described, kind, name))}
        held = " UNION ALL ".join(
            f"SELECT _seq, time, {literal(name)} AS name, {sql}::VARCHAR AS value FROM {relation}"
            for name, sql in (fields or {"": "NULL"}).items()
        )
        ids = f"SELECT _seq, {request} AS value FROM {relation}"
        if kind == QUARANTINE:
            pieces = " || ".join(
                f"regexp_split_to_array(text, {literal(marks)})" for marks in _AROUND_A_VALUE
            )
            held = f"SELECT _seq, NULL AS time, NULL AS name, trim(unnest({pieces})) AS value FROM {relation}"
            ids = f"FROM ({held}) WHERE length(value) >= {_TELLING_ID}"
        table, digest = f"erased_{kind}", self._digest_sql("value")
        self._database.execute(f"""
            CREATE OR REPLACE TEMP TABLE {table} AS
            SELECT _seq FROM ({held}) JOIN erased ON digest = {digest}
            WHERE coalesce(name = field, true) AND coalesce(time <= until, true)
            GROUP BY _seq, erasure, fields HAVING count(DISTINCT field) = fields
            UNION SELECT _seq FROM ({ids}) WHERE {digest} IN (SELECT digest FROM erased_ids)
        """)
        if kind == ROUTING:
            self._database.execute(f"""
                INSERT INTO erased_ids SELECT {digest}, true FROM ({ids}) SEMI JOIN {table} USING (_seq)
                WHERE value IS NOT NULL AND {digest} NOT IN (SELECT digest FROM erased_ids)
            """)
        return table

    def new_requests(self) -> Json | None:
        """An erasure of the requests that were found by their values, so that their later outcomes stay out too."""
        ((ids,),) = self._database.rows(
            "SELECT string_agg(DISTINCT digest, ' ') FROM erased_ids WHERE is_new"
        )
        return {"salt": self._salt, "values": {}, "requests": ids} if ids else None

    def _digest_sql(self, value: str) -> str:
        return f"left(sha256({literal(self._salt)} || {value}), {_DIGITS})"


def erase(store: Location, where: Sequence[tuple[str, str]], *, dry_run: bool) -> Retraction:
    """Several values of one field are alternatives, and a record must match in every field that is named."""
    snapshot = read_snapshot(store)
    while True:
        with rewriting(snapshot) as rewriter:
            if found := _try_erasing(rewriter, where, dry_run):
                return found


def _try_erasing(rewriter: Rewriter, where: Sequence[tuple[str, str]], dry_run: bool) -> Retraction | None:
    snapshot = rewriter.snapshot
    # Retracted requests count too, since their outcomes stay and their files may come again.
    retired = [file for file, _ in snapshot.withdrawn]
    files = {kind: [*snapshot.files_of(kind), *(f for f in retired if f.kind == kind)] for kind in TABLES}
    stored = {kind: files_sql(snapshot.path, kind, files[kind]) for kind in TABLES}
    contents = (
        {kind: survey(rewriter, kind, stored[kind]) for kind in TABLES} if retired else snapshot.contents
    )
    earlier = Erased.of(replace(snapshot, erasures=snapshot.erasures[:1]))
    erasure = _described(where, replace(snapshot, contents=contents), earlier[0]["salt"] if earlier else None)
    erased = Erased(rewriter, [erasure | {"until": "infinity"}])
    rows, sources, latest = {}, set(), now()
    for kind in TABLES:
        covered = f"{stored[kind]} SEMI JOIN {erased.among(kind, stored[kind], contents[kind])} USING (_seq)"
        current = (
            f"{files_sql(snapshot.path, kind, snapshot.files_of(kind))} SEMI JOIN erased_{kind} USING (_seq)"
        )
        runs = f"SELECT _seq, _seq - row_number() OVER (ORDER BY _seq) AS run FROM {current}"
        rows[kind] = spans.merged(
            rewriter.rows(f"SELECT min(_seq), max(_seq) + 1 FROM ({runs}) GROUP BY run")
        )
        time = "NULL" if kind == QUARANTINE else "max(time)"
        for commit, source, last in rewriter.rows(
            f"SELECT _commit, _source, {time} FROM {covered} GROUP BY 1, 2"
        ):
            sources.add((commit, source))
            latest = max(latest, last.replace(tzinfo=latest.tzinfo) if last else latest)
    if sources and not dry_run:
        erasure |= {
            "until": iso(latest),
            "requests": (erased.new_requests() or erasure)["requests"],
            "rows": rows,
        }
        change = {"operation": "retract", "commits": [], "forgotten": [], "erasure": erasure}
        if not snapshot.try_commit(
            change | removal(rewriter, {kind: own for kind, own in rows.items() if own})
        ):
            return None
    removed = {kind: spans.size(own) for kind, own in rows.items()}
    outside = _also_in(snapshot, sources, [value for _, value in where])
    return Retraction(snapshot.commit, [], [], sum(removed.values()), removed, also_in=outside)


def _described(where: Sequence[tuple[str, str]], snapshot: Snapshot, salt: str | None) -> Json:
    salt, values = salt or log.random_name(), defaultdict(list)
    for name, value in where:
        kind = next((kind for kind in RECORD_KINDS if known_field_sql(snapshot, kind, name)), ROUTING)
        if find_field(snapshot, kind, name).type != TEXT or not value.strip():
            raise UsageError(
                "bad_option", "Name a field that holds text, and a value, such as --where user_id=u17."
            )
        # The second spelling is the one in a bad line of JSON.
        for spelling in dict.fromkeys([value.strip(), json.dumps(value.strip())[1:-1]]):
            values[name].append(hashlib.sha256(f"{salt}{spelling}".encode()).hexdigest()[:_DIGITS])
    return {"salt": salt, "values": values, "requests": ""}


def _also_in(snapshot: Snapshot, sources: set[tuple[int, int]], values: list[str]) -> list[str]:
    """The files that the rows were read from, and the models that name a value, as one fitted with --where does."""
    entries = log.read_entries(snapshot.path, sorted({commit for commit, _ in sources}))
    logs = [
        source["path"]
        for entry in entries
        for source in entry.get("sources", ())
        if source["path"] and (entry["commit"], source["number"]) in sources
    ]
    quoted = [json.dumps(value.strip()).encode() for value in values]
    models = [
        str(model.path)
        for model in snapshot.models
        for content in [storage_at(snapshot.path).read(f"{log.MODELS}/{model.id}.json")]
        if any(value in content for value in quoted)
    ]
    return list(dict.fromkeys(logs + models))
