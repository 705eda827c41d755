"""The unit of evidence, where it is not the request or the prompt: whatever was assigned or drawn as one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gvss_cli.core.results import Notes
from gvss_cli.evidence.selection.survey import Order, Stratum, Survey
from gvss_cli.store.fields import keys_of
from gvss_cli.store.records import Records
from gvss_cli.store.schema import EXTRA, ROUTING, loose, spelled_like

_OFF = ("request", "record")
_USER = "user_id"
_ID_LIKE = re.compile(
    r"(.*[\W_])?(id|uuid|tenant|account|customer|org|organi[sz]ation|team|workspace|user|session)"
)
# Fields with these names say what served a request, or which request it is. Each value has one version, but the router
# did not draw by them, so they are no unit.
_NOT_DRAWN = re.compile(
    r"model|provider|deploy|version|variant|experiment|release|build|commit|config|policy|server|host|instance|worker|"
    r"pod|endpoint|run|batch|call|request|response|trace|span|image|output|rater|voter|judge|evaluator"
)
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
    # Whether one prompt's records may belong to several units, as its votes do to several voters.
    splits_prompts: bool = False


def is_off(name: str) -> bool:
    return loose(name) in _OFF


def unit_of(
    survey: Survey, relation: str, strata: Sequence[Stratum], notes: Notes, *, is_suite: bool
) -> Unit | None:
    """The field that was asked for, else the coarsest id, such as `tenant_id`, to which the router's choice sticks."""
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
    own = "'prompt ' || prompt_id, " if is_suite else ""
    return Unit(name, f"coalesce('=' || {records.field_sql(ROUTING, name)}::VARCHAR, {own}_seq::VARCHAR)")


def _sticky_field(records: Records, relation: str, strata: Sequence[Stratum]) -> str | None:
    extras, versions = keys_of(records.snapshot, ROUTING, EXTRA), len({stratum.action for stratum in strata})
    context = [f"task_context.{key}" for key in keys_of(records.snapshot, ROUTING, "task_context")]
    names = sorted({re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", name).lower() for name in extras}) + context
    ids = [name for name in names if _ID_LIKE.fullmatch(name.lower()) and not _NOT_DRAWN.search(name.lower())]
    if spelled_like(_USER, extras):
        ids = [_USER, *(name for name in ids if loose(name) != loose(_USER))]
    if versions < 2 or not ids:
        return None
    fields = {name: records.field_sql(ROUTING, name) for name in ids}
    says_so = f"{records.field_sql(ROUTING, _STICKY)} = 'true'" if spelled_like(_STICKY, extras) else "false"
    counts = ", ".join(f"approx_count_distinct({sql})" for sql in fields.values())
    ((is_declared, *sizes),) = records.rows_once(f"SELECT bool_or({says_so}), {counts} FROM {relation}")
    coarsest = None
    for name, size in sorted(zip(fields, sizes, strict=True), key=lambda item: -item[1]):
        # A user seldom switches even if each session is drawn afresh. So once a finer id is found, a coarser one is
        # judged only by the switches between the finer one's values.
        finer = fields[coarsest] if coarsest else "NULL"
        # A field with no more values than there are versions may only name the version, so it is no unit.
        if (name == _USER and is_declared) or (
            size > versions and _sticks(records, relation, strata, fields[name], finer)
        ):
            coarsest = name
    return coarsest


def _sticks(records: Records, relation: str, strata: Sequence[Stratum], unit: str, part: str) -> bool:
    """Whether a unit's next request switches less than half as often as another unit's does.

    That other is its neighbour in the cell or, if hardly any unit ever switches, any unit at all.
    """
    # Sample both by unit, which keeps small units whole, and by record, which catches the large ones.
    every = sum(stratum.n for stratum in strata) // _SAMPLED_RECORDS + 1
    ((repeats, switches, repeating, neighbours, overall),) = records.rows_once(f"""
        WITH sample AS MATERIALIZED (
            SELECT {unit} AS unit, {part}::VARCHAR AS part, task_cell, {Order.of(strata).sql} AS place, _draw,
                   dense_rank() OVER (ORDER BY provider, provider_version) AS choice
            FROM {relation} WHERE {unit} IS NOT NULL AND (gvss_hash({unit}) % {every} = 0 OR _draw % {every} = 0)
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
