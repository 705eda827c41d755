"""Times in the future that stand apart from the log, such as a row dated 2099. They are read as unknown."""

from datetime import datetime

from gvss_cli.core.times import now
from gvss_cli.store.database import Database
from gvss_cli.store.scans import stored_sql
from gvss_cli.store.snapshot import Snapshot
from gvss_cli.store.sql_text import literal

_GAP_DAYS = 7


def believable_sql(database: Database, snapshot: Snapshot, kind: str) -> str:
    """The stored rows. A log that runs on into the future, as a simulated one may, keeps its times."""
    stored, times = stored_sql(snapshot, kind), snapshot.contents[kind].times
    today = now().date()
    if not times or datetime.fromisoformat(times[-1]).date() <= today:
        return f"FROM {stored}"
    ((first_stray,),) = database.rows(f"""
        SELECT min(day) FROM (
            SELECT day, day - lag(day) OVER (ORDER BY day) AS gap, sum(n) OVER (ORDER BY day DESC) AS since,
                   sum(n) OVER () AS total
            FROM (SELECT time::DATE AS day, count(*) AS n FROM {stored} WHERE time IS NOT NULL GROUP BY 1)
        ) WHERE day > {literal(str(today))}::DATE AND gap > {_GAP_DAYS} AND 2 * since < total
    """)
    if first_stray is None:
        return f"FROM {stored}"
    believed = f"CASE WHEN time::DATE < {literal(str(first_stray))}::DATE THEN time END"
    return f"SELECT * REPLACE ({believed} AS time) FROM {stored}"
