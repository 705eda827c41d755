"""The store's records, open for queries."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar, cast

import duckdb

from gvss_cli.core.cell_rules import CellRules
from gvss_cli.core.event_settings import EVENTS
from gvss_cli.core.locations import Location
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Filters
from gvss_cli.core.settings import Settings
from gvss_cli.core.times import now
from gvss_cli.store import fields
from gvss_cli.store.cache import COPY_NAME, Lease
from gvss_cli.store.cell_views import RuledCells
from gvss_cli.store.data_files import DataFile, check_fully, check_quickly
from gvss_cli.store.database import Database
from gvss_cli.store.events import EventRewards, read_events
from gvss_cli.store.scans import stored_sql
from gvss_cli.store.schema import INJECTION, OUTCOME, QUARANTINE, ROUTING, TRAFFIC
from gvss_cli.store.snapshot import Snapshot, read_snapshot
from gvss_cli.store.sql_text import literal
from gvss_cli.store.views import joined_once_sql, present_columns, stored_view, view_sql

Result = TypeVar("Result")
_STRAY_GAP_DAYS = 7


class Unanswered(NamedTuple):
    providers: list[str]
    sql: str


class StoreDatabase(Database):
    """A database that reads a snapshot's files, and names the one that is damaged.

    A bucket's files are fetched when a query first names them, and all of them before it runs.
    """

    def __init__(self, snapshot: Snapshot, host: Database | None = None) -> None:
        check_quickly(snapshot.path, snapshot.files.values())
        super().__init__(host=host)
        self.snapshot = snapshot
        self._lease = None if isinstance(snapshot.path, Path) else Lease(snapshot.path)
        if self._lease:
            self._on_close.callback(self._lease.release)

    def _prepare(self, sql: str) -> None:
        if self._lease:
            named = (self._file_named(f"{stem}.parquet") for stem in COPY_NAME.findall(sql))
            self._lease.fetch(filter(None, named))

    def _file_named(self, name: str) -> DataFile | None:
        retired = (file for file, _ in self.snapshot.withdrawn if file.name == name)
        return self.snapshot.files.get(name) or next(retired, None)

    def _blame_files(self, error: Exception) -> None:
        if isinstance(error, duckdb.ParserException | duckdb.CatalogException):
            return
        if self._lease:
            self._lease.check()
        else:
            for file in self.snapshot.files.values():
                check_fully(self.snapshot.path, file)


class Records(StoreDatabase):
    """The views `routing`, `injection`, `outcome` and `quarantine`.

    Besides its fields, each has `_commit`, which added the row; `_seq`, the row's place in ingest order; and
    `_draw`, a pseudo-random number from the id, or from `_seq` where there is none.
    """

    def __init__(self, snapshot: Snapshot, host: Database | None = None) -> None:
        super().__init__(snapshot, host)
        self.commit: int | None = snapshot.commit
        self.ruled: RuledCells | None = None
        self.events: EventRewards | None = None
        # Calls that never got an answer. Once this is set, analyses count them as failed.
        self.unanswered: Unanswered | None = None
        self._remembered: dict[Hashable, Any] = {}
        # A view reads its files as it is made. So a table waits for the first query that names it.
        self._unopened = [(ROUTING, OUTCOME), (INJECTION,), (QUARANTINE,)]

    def under(self, settings: Settings) -> Self:
        """From now on, the routing records have the cells and the rewards that gvss.toml gives them."""
        self.cut_by(settings.cells)
        self.events = read_events(self, settings.events) if settings.events else None
        if self.has_event_rewards:
            self.execute(f"CREATE OR REPLACE VIEW {ROUTING} AS {self.view_sql(ROUTING)}")
        return self

    def cut_by(self, rules: CellRules) -> Self:
        """From now on, a routing record's cell and encoder version come from these rules, if there are any."""
        if rules and self.count(ROUTING):
            self.ruled = RuledCells(self.snapshot, rules)
            self.execute(f"CREATE OR REPLACE VIEW {ROUTING} AS {self.view_sql(ROUTING)}")
        return self

    def recast(self, query: str, columns: set[str], keys: dict[str, set[str]]) -> Self:
        """Replace `routing` with a query's rows. `columns` are those it adds, and `keys` those in its objects."""
        self.execute(f"CREATE OR REPLACE VIEW {ROUTING} AS FROM {self.table(query)}")
        contents, self.ruled, self.events = self.snapshot.contents[ROUTING], None, None
        contents.columns, contents.keys = contents.columns | columns, keys
        return self

    @property
    def cell_rules(self) -> CellRules:
        return self.ruled.rules if self.ruled else CellRules()

    @property
    def has_event_rewards(self) -> bool:
        return bool(self.events and self.events.traffic)

    def view_sql(self, kind: str) -> str:
        query = view_sql(self.snapshot, kind)
        if self.ruled and kind == ROUTING:
            query = self.ruled.applied_sql(f"({query})")
        if self.events and self.has_event_rewards and kind == ROUTING:
            query = self.events.shown_sql(f"({query})")
        return query

    def count(self, kind: str) -> int:
        return self.snapshot.contents[kind].rows

    def has(self, kind: str, column: str) -> bool:
        """False only if the view's column is NULL in every record."""
        is_derived = self._is_ruled(column) or (column == "failure_status" and bool(self.unanswered))
        is_derived |= self.has_event_rewards and column in ("reward", "evaluator", "evaluator_version")
        return column in present_columns(self.snapshot, kind) or (kind == ROUTING and is_derived)

    def key_sql(self, column: str) -> str:
        """SQL for a routing column to group by. It is a constant if no record fills it, which is quicker."""
        if column in self.snapshot.contents[ROUTING].columns or self._is_ruled(column):
            return column
        return f"{'NULL' if column != 'traffic' else literal(TRAFFIC[0])}::VARCHAR AS {column}"

    def metric_names(self) -> list[str]:
        return fields.keys_of(self.snapshot, ROUTING, "quality_metrics")

    def field_sql(self, kind: str, name: str) -> str:
        """A column, its alias, an extra field (always text), `task_context.KEY` or `quality_metrics.KEY`."""
        return fields.find_field(self.snapshot, kind, name).sql

    def filter_sql(self, kind: str, filters: Filters) -> str:
        """SQL for whether a record passes the filters. It is never NULL."""
        return fields.filter_sql(self.snapshot, kind, filters)

    def routing_sql(self, evaluator: Versioned | None = None, *, with_events: bool = True) -> str:
        """The `routing` view, with this evaluator's scores for every request that it scored.

        Events are the evaluator unless another is named.
        """
        if self.events and self.has_event_rewards and with_events and is_events(evaluator):
            return f"({self.events.judged_sql(self.routing_sql(with_events=False))})"
        joined = f"({joined_once_sql(self.snapshot, evaluator, self.table)})" if self.count(OUTCOME) else None
        relation, logged = joined or ROUTING, f"({view_sql(self.snapshot, ROUTING)})"
        if self.ruled:
            relation = f"({self.ruled.applied_once_sql(joined or logged, logged, self.table)})"
        if not self.unanswered:
            return relation
        return f"""(
            SELECT * REPLACE (
                CASE WHEN {self.unanswered.sql} THEN 'unanswered' ELSE failure_status END AS failure_status,
                CASE WHEN {self.unanswered.sql} THEN 0 ELSE reward END AS reward
            ) FROM {relation}
        )"""

    def table(self, query: str) -> str:
        """The query's result as a table."""
        name = f"_table_{hashlib.sha256(query.encode()).hexdigest()[:20]}"
        self.once(name, lambda: self.execute(f"CREATE TEMP TABLE {name} AS {query}"))
        return name

    def once(self, key: Hashable, work: Callable[[], Result]) -> Result:
        """An open store never changes, so the same question of it is worked out only once."""
        if key not in self._remembered:
            self._remembered[key] = work()
        return cast(Result, self._remembered[key])

    def rows_once(self, query: str) -> list[tuple[Any, ...]]:
        """The rows of a query that one command may ask many times."""
        return self.once(query, lambda: self.rows(query))

    def _prepare(self, sql: str) -> None:
        if named := [
            kind for kinds in self._unopened if any(name in sql for name in kinds) for kind in kinds
        ]:
            self._open(named)
        super()._prepare(sql)

    def _open(self, kinds: Sequence[str]) -> None:
        waiting, self._unopened = self._unopened, []
        try:
            views = {stored_view(kind): _believable_sql(self, self.snapshot, kind) for kind in kinds}
            views |= {kind: view_sql(self.snapshot, kind) for kind in kinds}
            self.execute("; ".join(f"CREATE VIEW {name} AS {query}" for name, query in views.items()))
            waiting = [group for group in waiting if group[0] not in kinds]
        finally:
            self._unopened = waiting

    def _is_ruled(self, column: str) -> bool:
        return bool(self.ruled) and column in ("task_cell", "encoder_version")


def is_events(evaluator: Versioned | None) -> bool:
    return evaluator is None or evaluator.name == EVENTS


def open_records(path: Location, as_of: int | None = None) -> Records:
    return Records(read_snapshot(path, as_of))


def _believable_sql(database: Database, snapshot: Snapshot, kind: str) -> str:
    """The stored rows, with no time where it is in the future and apart from the log, as in a row dated 2099.

    A log that runs on into the future, as a simulated one may, keeps its times.
    """
    stored, times = stored_sql(snapshot, kind), snapshot.contents[kind].times
    today = now().date()
    if not times or datetime.fromisoformat(times[-1]).date() <= today:
        return f"FROM {stored}"
    ((first_stray,),) = database.rows(f"""
        SELECT min(day) FROM (
            SELECT day, day - lag(day) OVER (ORDER BY day) AS gap, sum(n) OVER (ORDER BY day DESC) AS since,
                   sum(n) OVER () AS total
            FROM (SELECT time::DATE AS day, count(*) AS n FROM {stored} WHERE time IS NOT NULL GROUP BY 1)
        ) WHERE day > {literal(str(today))}::DATE AND gap > {_STRAY_GAP_DAYS} AND 2 * since < total
    """)
    if first_stray is None:
        return f"FROM {stored}"
    believed = f"CASE WHEN time::DATE < {literal(str(first_stray))}::DATE THEN time END"
    return f"SELECT * REPLACE ({believed} AS time) FROM {stored}"
