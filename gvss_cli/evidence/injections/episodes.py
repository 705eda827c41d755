"""The queries on episodes: their steps, each row's counts by what came before, how they start, and their costs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gvss_cli.evidence.conditions import Condition
from gvss_cli.evidence.injections.counts import Discount, Labelled
from gvss_cli.evidence.injections.names import MOST_NAMES, is_probe_sql
from gvss_cli.evidence.injections.rows import OBSERVATION, TRANSITION, Row, Tally
from gvss_cli.stats.categorical import Flags, Indices
from gvss_cli.stats.histogram import Floats
from gvss_cli.store.schema import INJECTION
from gvss_cli.store.sql_text import literal

ATTEMPT, PREVIOUS_REPORT, PREVIOUS_ACTION = "attempt", "previous_report", "previous_action"
# An attempt comes before any repair, after a repair that left the state as it was, or after one that did not.
FIRST, RETRY, MOVED = "first", "retry", "after_change"

# By row, field, the field's value and category. The value is None where nothing came before.
StepCounts = dict[Row, dict[str, dict[str | None, dict[str, float]]]]

_EPISODE = "coalesce('=' || episode_id, CASE WHEN step IS NOT NULL THEN 'fixture ' || fixture_id END)"
# For a repair, how many repairs came before it in its episode. Records of one step share a rank.
_TRIES = f"""CASE WHEN {_EPISODE} IS NULL THEN 0 ELSE dense_rank() OVER (
    PARTITION BY {_EPISODE}, _probe ORDER BY step, CASE WHEN step IS NULL THEN (time, _seq) END
) - 1 END"""
# Later repairs get no rows of their own.
MOST_TRIES = 8
UNKNOWN = -1

# Steps are batched by position, so a longer episode is cut into pieces of this length.
_LONGEST = 200


@dataclass(frozen=True)
class Episodes:
    """`steps` has the columns action, report, state before and state after; the last three may be UNKNOWN."""

    steps: Indices
    starts: Indices
    lengths: Indices
    # How many times each episode occurred.
    weights: Floats

    def __getitem__(self, which: slice | Flags) -> "Episodes":
        return Episodes(self.steps, self.starts[which], self.lengths[which], self.weights[which])

    @property
    def places(self) -> Indices:
        """Where each episode's steps are in `steps`, one episode after another."""
        offsets = np.repeat(self.starts - (self.lengths.cumsum() - self.lengths), self.lengths)
        return np.asarray(offsets + np.arange(len(offsets)))


def read_episodes(
    labelled: Labelled, actions: Sequence[str], reports: Sequence[str], states: Sequence[str]
) -> Episodes:
    """Only independent labels are kept. A gap in `step` ends an episode; no episode_id means one step."""
    fields = {"action": actions, "_report": reports, "_before": states, "_after": states}
    places = ", ".join(f"{_place_sql(name, names)} AS column_{name}" for name, names in fields.items())
    columns = labelled.records.arrays(f"""
        SELECT * EXCLUDE (episode_id, step, time, _seq),
               episode_id IS NULL OR row_number() OVER episode = 1
               OR coalesce(step - lag(step::BIGINT) OVER episode > 1, false) AS begins
        FROM (SELECT episode_id, step, time, _seq, {places} FROM {labelled.steps_sql()})
        WINDOW episode AS (PARTITION BY episode_id ORDER BY step, time, _seq)
        ORDER BY episode_id, step, time, _seq
    """)
    steps = np.column_stack([columns[f"column_{name}"] for name in fields]).astype(np.intp)
    return distinct_episodes(steps, np.flatnonzero(columns["begins"]))


def distinct_episodes(steps: Indices, starts: Indices) -> Episodes:
    """Each different episode once, with its count, in an order that does not depend on the log's."""
    positions = np.arange(len(steps)) - np.repeat(starts, np.diff(starts, append=len(steps)))
    starts = np.flatnonzero(positions % _LONGEST == 0)
    lengths = np.diff(starts, append=len(steps))
    firsts, counts = [np.zeros(0, dtype=np.intp)], [np.zeros(0, dtype=np.intp)]
    for length in np.unique(lengths):
        among = np.flatnonzero(lengths == length)
        contents = steps.astype(np.int16)[starts[among, None] + np.arange(length)].reshape(len(among), -1)
        as_bytes = contents.view(np.dtype((np.void, contents.strides[0]))).ravel()
        _, first, count = np.unique(as_bytes, return_index=True, return_counts=True)
        firsts.append(among[first])
        counts.append(count)
    kept = np.concatenate(firsts)
    return Episodes(steps, starts[kept], lengths[kept], np.concatenate(counts).astype(float))


def _place_sql(column: str, names: Sequence[str]) -> str:
    listed = f"[{', '.join(map(literal, names))}]::VARCHAR[]"
    return f"coalesce(list_position({listed}, {column}) - 1, {UNKNOWN})::SMALLINT"


def count_steps(labelled: Labelled) -> dict[int | None, StepCounts]:
    """Every visit to a row counts. Under None are all steps; under a number, the repairs after that many."""
    found: dict[int | None, StepCounts] = {None: {}}
    if not labelled.has_steps:
        return found
    columns = "action, _probe, _before, _after, _report"
    for table, action, state, category, tries, *values, count in labelled.records.rows(f"""
        SELECT kind, action, CASE WHEN kind = '{OBSERVATION}' THEN _after ELSE _before END AS state,
               CASE WHEN kind = '{OBSERVATION}' THEN _report WHEN NOT _probe THEN _after END AS category,
               least(tries, {MOST_TRIES}),
               CASE WHEN repaired IS NULL THEN '{FIRST}' WHEN repaired NOT IN ('', _before) THEN '{MOVED}'
                    ELSE '{RETRY}' END,
               previous_report, previous_action, count(*)
        FROM (
            SELECT {columns}, lag(_report) OVER earlier AS previous_report,
                   lag(action) OVER earlier AS previous_action,
                   last_value(CASE WHEN NOT _probe THEN coalesce(_before, '') END IGNORE NULLS) OVER earlier
                       AS repaired,
                   count(*) FILTER (NOT _probe) OVER earlier AS tries
            FROM {labelled.steps_sql(_EPISODE, f"{_EPISODE} IS NOT NULL")}
            WINDOW earlier AS (
                PARTITION BY {_EPISODE} ORDER BY step, time, _seq
                ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
            )
            UNION ALL
            SELECT {columns}, NULL, NULL, NULL, 0 FROM {labelled.relation} WHERE {_EPISODE} IS NULL
        ), (VALUES ('{OBSERVATION}'), ('{TRANSITION}')) kinds(kind)
        WHERE state IS NOT NULL AND category IS NOT NULL GROUP BY ALL ORDER BY ALL
    """):
        for part in (None, tries) if table == TRANSITION else (None,):
            by_field = found.setdefault(part, {}).setdefault(Row(table, action, state), {})
            for field, value in zip((ATTEMPT, PREVIOUS_REPORT, PREVIOUS_ACTION), values, strict=True):
                counts = by_field.setdefault(field, {}).setdefault(value, {})
                counts[category] = counts.get(category, 0) + count
    return found


def by_try(labelled: Labelled, discount: Discount | None) -> list[Tally]:
    """The transitions of first repairs, of second ones, and so on to the last that has a label."""
    numbered = replace(labelled, relation=f"(SELECT *, {_TRIES} AS _tries FROM {labelled.relation})")
    found = {
        tries: {row: counts for row, counts in tally.items() if row.table == TRANSITION}
        for tries, tally in numbered.tallies("_tries", discount.weight_sql if discount else "1").items()
    }
    last = max((tries for tries, tally in found.items() if tally and tries < MOST_TRIES), default=-1)
    return [found.get(tries, {}) for tries in range(last + 1)]


def with_each_value(labelled: Labelled, field: str) -> dict[str, Condition]:
    """The records with each value of the field. A record that lacks it goes with the rest of its episode."""
    column = f"({labelled.records.field_sql(INJECTION, field)})::VARCHAR"
    values = labelled.records.rows(f"""
        SELECT DISTINCT {column} FROM injection WHERE {labelled.condition} AND {column} IS NOT NULL
        ORDER BY 1 LIMIT {MOST_NAMES + 1}
    """)
    found = {}
    for (value,) in values:
        same = f"{column} = {literal(value)}"
        episodes = f"SELECT episode_id FROM injection WHERE {same}"
        found[value] = labelled.condition & Condition(f"coalesce({same}, episode_id IN ({episodes}), false)")
    return found


class Start(NamedTuple):
    """The probe with which a loop's episodes begin, whether it also comes later, and the states that it met."""

    action: str
    is_repeated: bool
    states: dict[str, float]


def read_start(labelled: Labelled, discount: Discount | None) -> Start | None:
    """None unless some episode has a step 0 that declares itself a probe, as a repair loop's does."""
    records, is_probe = labelled.records, is_probe_sql(labelled.records)
    if not records.has(INJECTION, "episode_id"):
        return None
    first = (
        f"FROM injection WHERE {labelled.condition} AND step = 0 AND episode_id IS NOT NULL AND {is_probe}"
    )
    actions = records.rows(f"SELECT DISTINCT action {first}")
    if len(actions) != 1:
        return None
    ((action,),) = actions
    later = f"SELECT 1 FROM injection WHERE {labelled.condition} AND step > 0 AND action = {literal(action)}"
    opening = f"step = 0 AND _before IS NOT NULL AND episode_id IN (SELECT episode_id {first})"
    states = records.rows(f"""
        SELECT _before, sum(share) FROM (
            SELECT _before, coalesce(_unit, episode_id) AS _owner,
                   sum({discount.weight_sql if discount else 1}) / sum(count(*)) OVER (PARTITION BY _owner) AS share
            FROM {labelled.steps_sql(where=opening)} GROUP BY _before, _owner
        ) GROUP BY ALL
    """)
    return Start(action, bool(records.rows(f"{later} LIMIT 1")), dict(states))


class LoggedCost(NamedTuple):
    n: int
    mean: float
    least: float
    most: float


def logged_costs(labelled: Labelled) -> dict[str, LoggedCost]:
    """By action. A step needs no label for its cost to count."""
    if not labelled.records.has(INJECTION, "cost"):
        return {}
    rows = labelled.records.rows(f"""
        SELECT action, count(*), avg(cost), min(cost), max(cost)
        FROM {labelled.steps_sql(where="cost IS NOT NULL")} GROUP BY ALL ORDER BY ALL
    """)
    return {action: LoggedCost(*figures) for action, *figures in rows}
