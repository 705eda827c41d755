"""The unit of evidence, where it is not the request or the prompt: whatever was assigned or drawn as one."""

from collections.abc import Sequence
from dataclasses import dataclass

from gvss_cli.core.results import Notes
from gvss_cli.evidence.selection.survey import Order, Stratum, Survey
from gvss_cli.store.fields import keys_of
from gvss_cli.store.records import Records
from gvss_cli.store.schema import EXTRA, ROUTING, loose, spelled_like

_OFF = ("request", "record")
_USER, _SESSION = "user_id", "session_id"
# A router that draws once for each user says so in this field.
_STICKY = "sticky"
_SAMPLED_RECORDS = 100_000
# With fewer switches due than this, seeing few shows nothing.
_SWITCHES_DUE = 10
_MOVED_UNITS = 0.05


@dataclass(frozen=True)
class Unit:
    """`sql` is text that is never NULL: a record that lacks the field is a unit of its own, or with its prompt."""

    name: str
    sql: str


def is_off(name: str) -> bool:
    return loose(name) in _OFF


def unit_of(
    survey: Survey, relation: str, strata: Sequence[Stratum], notes: Notes, *, is_suite: bool
) -> Unit | None:
    """The field that was asked for, else `user_id` or `session_id` where the router's choice sticks to it."""
    records, name = survey.records, survey.unit
    # In a suite of prompts, a session is one run of it.
    has_prompts = is_suite and records.has(ROUTING, "prompt_id")
    if name is None and not has_prompts and (name := _sticky_field(records, relation, strata)):
        who = name.removesuffix("_id")
        notes.warn(
            "unit_detected",
            f"Requests with the same {name} keep the same provider and version, so each {who} counts once, and "
            f"the answer is about the average {who}. Use --unit request to count each request.",
        )
    if name is None or is_off(name):
        return None
    own = "'prompt ' || prompt_id, " * is_suite
    return Unit(name, f"coalesce('=' || {records.field_sql(ROUTING, name)}::VARCHAR, {own}_seq::VARCHAR)")


def _sticky_field(records: Records, relation: str, strata: Sequence[Stratum]) -> str | None:
    extras = keys_of(records.snapshot, ROUTING, EXTRA)
    fields = {
        name: records.field_sql(ROUTING, name) for name in (_USER, _SESSION) if spelled_like(name, extras)
    }
    if len({stratum.action for stratum in strata}) < 2:
        return None
    if _USER in fields and spelled_like(_STICKY, extras):
        declared = f"SELECT 1 FROM {relation} WHERE {records.field_sql(ROUTING, _STICKY)} = 'true' LIMIT 1"
        if records.rows_once(declared):
            return _USER
    for name, sql in fields.items():
        # A user whose sessions are each drawn afresh also seldom switches, so only new sessions count for one.
        part = fields.get(_SESSION, "NULL") if name == _USER else "NULL"
        if _sticks(records, relation, strata, sql, part):
            return name
    return None


def _sticks(records: Records, relation: str, strata: Sequence[Stratum], unit: str, part: str) -> bool:
    """Whether a unit's next request switches less than half as often as another unit's does.

    That other is its neighbour in the cell or, if hardly any unit ever switches, any unit at all.
    """
    every = sum(stratum.n for stratum in strata) // _SAMPLED_RECORDS + 1
    ((repeats, switches, repeating, neighbours, overall),) = records.rows_once(f"""
        WITH sample AS MATERIALIZED (
            SELECT {unit} AS unit, {part}::VARCHAR AS part, task_cell, {Order.of(strata).sql} AS place, _draw,
                   dense_rank() OVER (ORDER BY provider, provider_version) AS choice
            FROM {relation} WHERE {unit} IS NOT NULL AND gvss_hash({unit}) % {every} = 0
        ), steps AS (
            SELECT unit, CASE WHEN coalesce(part <> lag(part) OVER own, true)
                              THEN choice <> lag(choice) OVER own END AS switched,
                   CASE WHEN unit <> lag(unit) OVER cell THEN choice <> lag(choice) OVER cell END AS differs
            FROM sample
            WINDOW own AS (PARTITION BY unit ORDER BY place, _draw),
                   cell AS (PARTITION BY task_cell ORDER BY place, _draw)
        )
        SELECT count(switched), count(*) FILTER (switched), count(DISTINCT unit) FILTER (switched IS NOT NULL),
               coalesce(avg(differs::INT), 0),
               (SELECT coalesce(1 - sum(n * n) / sum(n) ^ 2, 0) FROM (SELECT count(*) AS n FROM sample GROUP BY choice))
        FROM steps
    """)
    due = repeats * (max(neighbours, overall) if switches <= _MOVED_UNITS * repeating else neighbours)
    return bool(due >= _SWITCHES_DUE and switches < due / 2)
