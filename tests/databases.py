"""Starting DuckDB takes as long as a small command's queries, so the tests empty a database and use it again.

Many tests also ingest the same rows, whose conversion is then worked out once. A command that is started as a process
of its own does neither.
"""

import hashlib
import os
import threading
from collections import deque
from functools import partial

import duckdb
import pyarrow as pa

from gvss_cli.ingest import batch
from gvss_cli.store import database, hashing
from gvss_cli.store.sql_text import literal

_start, _run_query = database._connect, batch.query
_converted = {}
_LARGEST_KEPT, _MOST_KEPT = 1 << 20, 200
_lock = threading.Lock()
# Each database, with its last user's scratch folder, which goes when that user closes it.
_lent = deque(maxlen=8)


def _emptied(scratch):
    while True:
        with _lock:
            place = next((place for place, (_, folder) in enumerate(_lent) if not folder.exists()), None)
            if place is None:
                return None
            instance, _ = _lent[place]
            del _lent[place]
        try:
            instance.execute(f"""
                SET temp_directory = {literal(str(scratch / "spill"))};
                ATTACH ':memory:' AS spare; USE spare; DETACH memory;
                ATTACH ':memory:' AS memory; USE memory; DETACH spare
            """)
            return instance
        except duckdb.Error:
            # It has spilled to disk, or `gvss sql` has locked its settings.
            instance.close()


def _connect(threads, scratch):
    instance = _emptied(scratch) or _start(threads, scratch)
    with _lock:
        _lent.append((instance, scratch))
        return instance.cursor()


def _query(db, table, sql):
    """A plain database has no tables, so the result depends only on the rows and the SQL."""
    if type(db) is not database.Database or database._connect is _start or table.nbytes > _LARGEST_KEPT:
        return _run_query(db, table, sql)
    with pa.ipc.new_stream(written := pa.BufferOutputStream(), table.schema) as stream:
        stream.write_table(table)
    key = sql, hashlib.sha256(written.getvalue()).digest()
    if (result := _converted.get(key)) is None:
        if len(_converted) >= _MOST_KEPT:
            _converted.clear()
        result = _converted[key] = _run_query(db, table, sql)
    return result


def _hash_is_built_in():
    with duckdb.connect() as probed:
        return probed.execute(hashing.PROBE.format(hash="hash")).fetchall() == [(hashing.PROBE_SUM,)]


def _define_hash(connection):
    connection.execute("CREATE MACRO gvss_hash(value) AS hash(value)")


def reuse():
    # The function that stands in for a changed hash would outlive the emptying.
    if _hash_is_built_in():
        database._connect, database.define_hash = _connect, _define_hash
        batch.query = _query
        # A forked child has none of the databases' threads.
        os.register_at_fork(after_in_child=partial(start_afresh, setattr))


def start_afresh(patch):
    """From now on, each database is a new one. `patch` is a function like `setattr`."""
    patch(database, "_connect", _start)
    patch(database, "define_hash", hashing.define_hash)
