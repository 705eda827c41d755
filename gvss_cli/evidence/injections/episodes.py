"""The query that reads injection records as episodes, for the latent fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gvss_cli.evidence.conditions import Condition
from gvss_cli.evidence.injections.counts import Injections
from gvss_cli.stats.categorical import Flags, Indices
from gvss_cli.stats.histogram import Floats
from gvss_cli.store.sql_text import literal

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
    injections: Injections,
    condition: Condition,
    actions: Sequence[str],
    reports: Sequence[str],
    states: Sequence[str],
) -> Episodes:
    """Only independent labels are kept. A gap in `step` ends an episode; no episode_id means one step."""
    fields = {"action": actions, "_report": reports, "_before": states, "_after": states}
    places = ", ".join(f"{_place_sql(name, names)} AS column_{name}" for name, names in fields.items())
    columns = injections.records.arrays(f"""
        SELECT * EXCLUDE (episode_id, step, time, _seq),
               episode_id IS NULL OR row_number() OVER episode = 1
               OR coalesce(step - lag(step::BIGINT) OVER episode > 1, false) AS begins
        FROM (
            SELECT episode_id, step, time, _seq, {places} FROM {injections.among(condition).relation}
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
