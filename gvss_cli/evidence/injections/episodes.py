"""The queries on episodes: their steps for the latent fit, and each row's counts by what came before."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gvss_cli.evidence.injections.counts import Labelled
from gvss_cli.evidence.injections.rows import OBSERVATION, TRANSITION, Row
from gvss_cli.stats.categorical import Flags, Indices
from gvss_cli.stats.histogram import Floats
from gvss_cli.store.sql_text import literal

ATTEMPT, PREVIOUS_REPORT, PREVIOUS_ACTION = "attempt", "previous_report", "previous_action"
# An attempt comes before any repair, after a repair that left the state as it was, or after one that did not.
FIRST, RETRY, MOVED = "first", "retry", "after_change"

# By row, field, the field's value and category. The value is None where nothing came before.
StepCounts = dict[Row, dict[str, dict[str | None, dict[str, float]]]]

_EPISODE = "coalesce('=' || episode_id, CASE WHEN step IS NOT NULL THEN 'fixture ' || fixture_id END)"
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
        FROM (
            SELECT episode_id, step, time, _seq, {places} FROM {labelled.relation}
            QUALIFY episode_id IS NULL OR step IS NULL
                    OR row_number() OVER (PARTITION BY episode_id, step ORDER BY _after IS NULL, _seq) = 1
        )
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


def count_steps(labelled: Labelled) -> StepCounts:
    """Every visit to a row counts, and a step that two people labelled counts once."""
    if not labelled.has_steps:
        return {}
    columns = "action, _probe, _before, _after, _report"
    records = f"(SELECT {_EPISODE} AS episode, step, time, _seq, {columns} FROM {labelled.relation})"
    found: StepCounts = {}
    for table, action, state, category, *values, count in labelled.records.rows(f"""
        SELECT kind, action, CASE WHEN kind = '{OBSERVATION}' THEN _after ELSE _before END AS state,
               CASE WHEN kind = '{OBSERVATION}' THEN _report WHEN NOT _probe THEN _after END AS category,
               CASE WHEN repaired IS NULL THEN '{FIRST}' WHEN repaired NOT IN ('', _before) THEN '{MOVED}'
                    ELSE '{RETRY}' END,
               previous_report, previous_action, count(*)
        FROM (
            SELECT {columns}, lag(_report) OVER earlier AS previous_report,
                   lag(action) OVER earlier AS previous_action,
                   last_value(CASE WHEN NOT _probe THEN coalesce(_before, '') END IGNORE NULLS) OVER earlier
                       AS repaired
            FROM (
                SELECT * FROM {records} WHERE episode IS NOT NULL
                QUALIFY step IS NULL
                        OR row_number() OVER (PARTITION BY episode, step ORDER BY _after IS NULL, _seq) = 1
            )
            WINDOW earlier AS (
                PARTITION BY episode ORDER BY step, time, _seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
            )
            UNION ALL
            SELECT {columns}, NULL, NULL, NULL FROM {records} WHERE episode IS NULL
        ), (VALUES ('{OBSERVATION}'), ('{TRANSITION}')) kinds(kind)
        WHERE state IS NOT NULL AND category IS NOT NULL GROUP BY ALL ORDER BY ALL
    """):
        by_field = found.setdefault(Row(table, action, state), {})
        for field, value in zip((ATTEMPT, PREVIOUS_REPORT, PREVIOUS_ACTION), values, strict=True):
            counts = by_field.setdefault(field, {}).setdefault(value, {})
            counts[category] = counts.get(category, 0) + count
    return found
