"""Rewards from what users did, which are worked out from `[events]` as a query runs."""

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from gvss_cli.core.event_settings import EventSettings
from gvss_cli.core.times import from_micros
from gvss_cli.store.fields import known_field_sql
from gvss_cli.store.schema import EVENT, OUTCOME, ROUTING, ROUTING_DEFAULTS
from gvss_cli.store.sql_text import literal, one_of
from gvss_cli.store.views import stored_view

if TYPE_CHECKING:
    from gvss_cli.store.records import Records

# A silent stretch of requests that would usually have brought this many events was not exported.
_MISSED = 20


@dataclass(frozen=True)
class EventRewards:
    settings: EventSettings
    # How many events have each name, in lower case.
    names: dict[str, int]
    # How many of the events with a reward match no request, and how many came after their request's window.
    unmatched: int
    late: int
    # Those dated before their request still count, but they show that a clock or a time zone is wrong.
    early: int
    # The table of each request's best event, and the kinds of traffic in which some request has one.
    table: str
    traffic: list[str]
    # The export of events misses the requests before `begins`, and the windows of those from `open_from` on.
    begins: datetime | None
    open_from: datetime | None
    # Whether any request's window has closed.
    has_closed: bool

    @property
    def too_early_sql(self) -> str:
        return f"coalesce(time < {literal(self.begins)} AND {one_of('traffic', self.traffic)}, false)"

    def shown_sql(self, relation: str) -> str:
        """For people to read: the best event so far, and `otherwise` only where no other score was logged."""
        return self._applied_sql(relation, "_best IS NOT NULL OR reward IS NULL", "true")

    def judged_sql(self, relation: str) -> str:
        """For analyses: no other score is mixed in, and a reward that a later event could change is unknown."""
        is_final = f"coalesce({self._is_covered_sql}, true)" if self.has_closed else "true"
        return self._applied_sql(relation, "true", is_final)

    @property
    def _is_covered_sql(self) -> str:
        closed = f"time < {literal(self.open_from)}"
        return f"time >= {literal(self.begins)} AND {closed}" if self.begins else closed

    def _applied_sql(self, relation: str, replaces: str, best_counts: str) -> str:
        is_scored = f"{one_of('traffic', self.traffic)} AND ({replaces})"
        # A request with no id can never be matched, so its lack of events says nothing.
        reward = f"""CASE WHEN _best IS NOT NULL AND {best_counts} THEN _best
                          WHEN failure_status IS NOT NULL THEN 0
                          WHEN id IS NOT NULL AND {self._is_covered_sql} THEN {literal(self.settings.otherwise)} END"""
        name, version = map(literal, self.settings.evaluator)
        return f"""
            SELECT * EXCLUDE (_of, _best) REPLACE (
                CASE WHEN {is_scored} THEN {reward} ELSE reward END AS reward,
                CASE WHEN {is_scored} THEN {name} ELSE evaluator END AS evaluator,
                CASE WHEN {is_scored} THEN {version} ELSE evaluator_version END AS evaluator_version,
                CASE WHEN NOT ({is_scored}) THEN rating_probability END AS rating_probability
            ) FROM {relation}
            LEFT JOIN (SELECT _seq AS _of, best AS _best FROM {self.table} WHERE best IS NOT NULL) ON _seq = _of"""


def event_names(records: "Records") -> dict[str, int]:
    """How many outcomes have each event, the commonest first."""
    event = known_field_sql(records.snapshot, OUTCOME, EVENT)
    query = (
        f"SELECT lower({event}), count(*) FROM {OUTCOME} WHERE {event} <> '' GROUP BY 1 ORDER BY 2 DESC, 1"
    )
    return dict(records.rows_once(query)) if event else {}


def read_events(records: "Records", settings: EventSettings) -> EventRewards | None:
    """None if no outcome has an event."""
    if not (names := event_names(records)):
        return None
    window, requests = round(settings.window.total_seconds() * 1e6), stored_view(ROUTING)
    event = known_field_sql(records.snapshot, OUTCOME, EVENT)
    cases = " ".join(f"WHEN {literal(name)} THEN {literal(r)}" for name, r in settings.worth.items())
    # The events that match no request share one row. An event with no time came no sooner than its request.
    table = records.table(f"""
        SELECT _seq, any_value(traffic) AS traffic, max(worth) FILTER (in_time) AS best, count(worth) AS rewarded,
               count(worth) FILTER (NOT in_time) AS late, count(worth) FILTER (is_early) AS early,
               min(came) FILTER (in_time) AS first,
               max(came) FILTER (in_time) AS last, max(came) AS reach
        FROM (
            SELECT r._seq, {ROUTING_DEFAULTS["traffic"]} AS traffic, worth, epoch_us(coalesce(o.time, r.time)) AS came,
                   coalesce(came <= epoch_us(r.time) + {window}, true) AS in_time,
                   o.time < r.time - INTERVAL 10 MINUTE AS is_early
            FROM (
                SELECT routing_id, time, CASE lower({event}) {cases} END AS worth FROM {OUTCOME} WHERE {event} <> ''
            ) o LEFT JOIN {requests} r ON routing_id = r.id
        ) GROUP BY _seq
    """)
    # A suite has no users. In a file that is read with no store, though, any log with a prompt_id passes for one.
    has_users = "traffic <> 'suite'" if records.commit is not None else "true"
    ((traffic, unmatched, late, early, first, last, reach),) = records.rows(f"""
        SELECT list(DISTINCT traffic) FILTER (best IS NOT NULL AND _seq IS NOT NULL AND {has_users}),
               max(rewarded) FILTER (_seq IS NULL), sum(late), sum(early),
               min(first), max(last), max(reach) FROM {table}
    """)
    begins = open_from = earliest = None
    if traffic and first is not None:
        ((earliest, before, during, after, heard),) = records.rows(f"""
            SELECT min(sent), count(*) FILTER (sent < {first}), count(*) FILTER (sent BETWEEN {first} AND {last}),
                   count(*) FILTER (sent > {last} AND sent < {reach - window}),
                   (SELECT count(last) FROM {table} WHERE _seq IS NOT NULL)
            FROM (
                SELECT epoch_us(time) AS sent FROM {requests}
                WHERE id IS NOT NULL AND {one_of(ROUTING_DEFAULTS["traffic"], traffic)}
            )
        """)
        usual = heard / max(during, heard, 1)
        begins = first if heard >= _MISSED and before * usual >= _MISSED else None
        # One event from a clock that runs ahead must not close the windows of all that is yet to be exported.
        open_from = (last if after * usual >= _MISSED else reach) - window
    return EventRewards(
        settings,
        names,
        unmatched or 0,
        late,
        early,
        table,
        sorted(traffic or ()),
        from_micros(begins) if begins else None,
        from_micros(open_from) if open_from else None,
        has_closed=bool(earliest and open_from and max(earliest, begins or 0) < open_from),
    )
