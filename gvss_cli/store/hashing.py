"""`gvss_hash(value)` in SQL: the hash for whatever is stored or shapes a result. It must never change.

DuckDB's own `hash` may change in any release, so it is only for keys that last as long as one connection.
"""

import duckdb

# Every kind of value that gvss hashes, with text of each length up to five words. Tests pin the sum.
PROBE = """
    SELECT sum({hash}(text)::HUGEINT + {hash}(n) + {hash}(row(
        make_timestamp(n * 86400000001), text, n / 8, -0.0::DOUBLE, n::INTEGER, nullif(n % 2, 0), NULL::VARCHAR
    )))
    FROM (SELECT range - 20 AS n, left('request-0001 排版 abcdefghijklmnopqrstuvwxyz', range) AS text FROM range(43))
"""
PROBE_SUM = 1123096534571780654852


def define_hash(connection: duckdb.DuckDBPyConnection) -> None:
    """The built-in is several times quicker, and stands in for as long as it gives the same numbers."""
    if connection.execute(PROBE.format(hash="hash")).fetchall() == [(PROBE_SUM,)]:
        connection.execute("CREATE MACRO gvss_hash(value) AS hash(value)")
        return
    from duckdb.func import FunctionNullHandling, PythonUDFType

    from gvss_cli.store.hash_definition import hash_column

    connection.create_function(
        "gvss_hash",
        lambda column: hash_column(column.combine_chunks()),
        return_type=duckdb.sqltype("UBIGINT"),
        type=PythonUDFType.ARROW,
        null_handling=FunctionNullHandling.SPECIAL,
    )
