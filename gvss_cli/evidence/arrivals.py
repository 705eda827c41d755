"""Logs and providers whose records have stopped arriving, so that no news is not taken for good news."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from gvss_cli.core.question import Filters
from gvss_cli.core.times import now
from gvss_cli.store import log
from gvss_cli.store.records import Records
from gvss_cli.store.scans import stored_sql
from gvss_cli.store.schema import UNKNOWN_PROVIDER
from gvss_cli.store.sql_text import literal


@dataclass(frozen=True)
class Arrival:
    """`provider` is None for a whole log. An undated record counts from when it was ingested."""

    log: str
    provider: str | None
    last_seen: datetime | None
    silent: bool

    @property
    def subject(self) -> str:
        return self.provider or f"the {self.log} log"


def arrivals(records: Records, filters: Filters, longest: timedelta) -> list[Arrival]:
    """Live traffic, each provider in it that passes the filters, and outcomes.

    Suites and injections are run now and then, so they are watched only where there is nothing else.
    """
    has_live = bool(records.rows("SELECT 1 FROM routing WHERE traffic <> 'suite' LIMIT 1"))
    main = "routing" if records.count("routing") or not records.count("injection") else "injection"
    watched = "traffic <> 'suite'" if has_live else "true"
    found = []
    for kind in (main, "outcome") if records.count("outcome") else (main,):
        found += records.rows(f"""
            SELECT {literal(kind)}, NULL, {_latest_sql(records, kind)} FROM {kind}
            WHERE {watched if kind == main else "true"}
        """)
    found += records.rows(f"""
        SELECT {literal(main)}, provider, {_latest_sql(records, main)} FROM {main}
        WHERE {watched} AND provider <> {literal(UNKNOWN_PROVIDER)} AND {records.filter_sql(main, filters)}
        GROUP BY provider ORDER BY provider
    """)
    seen = [(kind, provider, _last_seen(records, time, commit)) for kind, provider, time, commit in found]
    return [
        Arrival(kind, provider, last, last is None or now() - last > longest) for kind, provider, last in seen
    ]


def _latest_sql(records: Records, kind: str) -> str:
    """SQL for the newest time, and for the last commit that brought an undated record.

    Times in the future are ignored unless there are no others, so that a wrong clock cannot hide a silent log.
    """
    undated = f"_seq IN (SELECT _seq FROM {stored_sql(records.snapshot, kind)} WHERE time IS NULL)"
    past = f"time <= {literal(now())}"
    return f"coalesce(max(time) FILTER ({past}), max(time)), max(_commit) FILTER ({undated})"


def _last_seen(records: Records, time: datetime | None, undated_commit: int | None) -> datetime | None:
    times = [time.replace(tzinfo=now().tzinfo)] if time else []
    if undated_commit:
        times.append(datetime.fromisoformat(log.read_entry(records.snapshot.path, undated_commit)["time"]))
    return max(times, default=None)
