"""What the logged `probabilities` gave each provider."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gvss_cli.stats.propensities import BAND_SQL, Offered
from gvss_cli.store.records import Records


@dataclass(frozen=True)
class Chance:
    """Of one key, in one cell, segment of the log and band of probability. The key None counts every record."""

    cell: str
    segment: int
    key: str | None
    # Of the records that gave it any chance.
    weight: float
    least: float
    band: int = 0
    # Of all that list it, with their total chance and the times that it was chosen.
    n: float = 0.0
    total: float = 0.0
    chosen: float = 0.0


def entries_sql(listings: str) -> str:
    """A row for each `key` and `value` in `probabilities`, with whether it `is_chosen`."""
    return rf"""(
        SELECT *, key = chosen_key AS is_chosen, {BAND_SQL} AS band FROM (
            SELECT * EXCLUDE (shares), unnest(map_entries(shares), recursive := true),
                   CASE WHEN map_contains(shares, action) THEN action
                        WHEN map_contains(shares, name) THEN name ELSE provider END AS chosen_key
            FROM (
                SELECT *, probabilities::JSON::MAP(VARCHAR, DOUBLE) AS shares,
                       replace(provider, '@', '\@') AS name, name || '@' || provider_version AS action
                FROM {listings} WHERE probabilities IS NOT NULL
            )
        )
    )"""


def chances(records: Records, relation: str, segment: str = "0", weight: str = "weight") -> list[Chance]:
    rows = records.rows_once(f"""
        WITH logged AS MATERIALIZED (
            SELECT task_cell, {segment} AS segment, provider, provider_version, probabilities,
                   sum({weight})::DOUBLE AS n
            FROM {relation} WHERE probabilities IS NOT NULL GROUP BY ALL
        )
        SELECT task_cell, segment, NULL, sum(n), 1.0, 0, 0.0, 0.0, 0.0 FROM logged GROUP BY task_cell, segment
        UNION ALL
        SELECT task_cell, segment, key, sum(n * (value > 0)::INT), coalesce(min(nullif(value, 0)), 1), band,
               sum(n), sum(n * value), sum(n * is_chosen::INT)
        FROM {entries_sql("logged")} GROUP BY task_cell, segment, key, band
    """)
    return [Chance(*row) for row in rows]


def offered(found: Sequence[Chance], cells: Sequence[str]) -> Offered | None:
    keys = sorted({chance.key for chance in found if chance.key is not None})
    if not keys:
        return None
    row_of, column_of = ({name: index for index, name in enumerate(names)} for names in (cells, keys))
    entries = [
        (row_of[c.cell], column_of[c.key], c.band, c.n, c.total, c.chosen) for c in found if c.key is not None
    ]
    return Offered(keys, *map(np.array, zip(*entries, strict=True)))
