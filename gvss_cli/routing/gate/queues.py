"""The scores that the matched pairs will use: each cell's first ones."""

import numpy as np

from gvss_cli.routing.gate.matched_pairs import Ints, Queues
from gvss_cli.routing.tally import Tally
from gvss_cli.store.records import Records
from gvss_cli.store.sql_text import literal

_SURPLUS_WORTH_A_SCAN = 500_000
_BANDS_PER_DOUBLING = 16


def first_units(records: Records, units: str, own: Tally, wanted: Ints, place: str) -> Queues:
    """One version's units, by `place` and then by lot. Where weights differ, they are thinned to equal chances.

    `own` is their tally, with a row for each cell.
    """
    quotas = ", ".join(
        f"({literal(str(key[0]))}, {index}, {count}, {literal(float(largest))})"
        for index, (key, count, largest) in enumerate(zip(own.keys, wanted, own.largest_weight, strict=True))
    )
    queued = f"""(
        SELECT _queue, _wanted, {place} AS place, _draw,
               CASE WHEN best - worst < 1e-9 THEN worst ELSE 'nan' END AS score
        FROM {units} JOIN (VALUES {quotas}) quota(task_cell, _queue, _wanted, _largest) USING (task_cell)
        WHERE _wanted > 0 AND (_draw >> 8) % 1048576 < 1048576 * weight / _largest
    )"""
    if own.n.sum() - wanted.sum() > _SURPLUS_WORTH_A_SCAN:
        queued = f"(FROM {queued} JOIN {_last_places(records, queued)} USING (_queue) WHERE place <= last)"
    found = records.arrays(f"SELECT _queue, score FROM {queued} ORDER BY _queue, place, _draw")
    lengths = np.bincount(found["_queue"], minlength=len(wanted))
    ends = np.cumsum(lengths) - lengths + wanted
    is_wanted = np.arange(len(found["_queue"])) < np.repeat(ends, lengths)
    return Queues(np.asarray(found["score"][is_wanted], dtype=float), np.minimum(lengths, wanted))


def _last_places(records: Records, queued: str) -> str:
    """For each cell, a place a little beyond its last wanted unit, so that the rest need not be sorted."""
    return records.table(f"""
        SELECT _queue, max(last) AS last FROM (
            SELECT _queue, max(place) AS last, floor({_BANDS_PER_DOUBLING} * log2(place::DOUBLE + 1)) AS band
            FROM {queued} GROUP BY _queue, _wanted, band
            QUALIFY sum(count(*)) OVER (PARTITION BY _queue ORDER BY band) - count(*) < _wanted
        ) GROUP BY _queue
    """)
