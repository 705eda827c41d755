"""The audit's one scan: requests by cell, version, age and propensity, and what the router offered."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gvss_cli.core.names import Versioned
from gvss_cli.evidence.like_requests import cuts_of, has_few_propensities, like_requests
from gvss_cli.evidence.periods import live_span
from gvss_cli.evidence.propensities.offers import entries_sql
from gvss_cli.evidence.selection.reward import FAILED
from gvss_cli.evidence.selection.select import CERTAIN, Selection
from gvss_cli.evidence.unit_shares import with_shares
from gvss_cli.stats.histogram import Floats
from gvss_cli.stats.propensities import BINS_PER_DOUBLING, Draws, Ints, Offered
from gvss_cli.store.schema import UNKNOWN_PROVIDER

_AGES_PER_DOUBLING = 4
_COUNTS = ("n", "with_propensity", "certain", "listing", "failed", "unplaced", "evaluated", "reviewed")
_SUMS = (*_COUNTS, "inverse", "score", "known")


@dataclass(frozen=True)
class Offers:
    """By cell, key of `probabilities`, age and band of probability: requests, total chance, times chosen."""

    keys: list[Versioned]
    cell: Ints
    key: Ints
    age: Ints
    band: Ints
    n: Floats
    chance: Floats
    chosen: Floats


@dataclass(frozen=True)
class Counts:
    """One entry a group. `age` grows with the logarithm of the distance from the newest record."""

    cells: list[str]
    actions: list[Versioned]
    cell: Ints
    action: Ints
    age: Ints
    least: Floats
    # Counts, but for the sums `inverse` (of 1/propensity), `score` and `known` (of the scores' weights).
    sums: dict[str, Floats]
    offers: Offers | None
    # What is counted. Under a unit, a request counts by its share of it.
    noun: str = "request"

    @cached_property
    def n(self) -> Floats:
        return self.by_pair("n")

    def draws(self) -> Draws:
        offered = None
        if offers := self.offers:
            sums = offers.n, offers.chance, offers.chosen
            offered = Offered(list(map(str, offers.keys)), offers.cell, offers.key, offers.band, *sums)
        n, inverse, unplaced = (self.sums[name] for name in ("with_propensity", "inverse", "unplaced"))
        names = list(map(str, self.actions))
        return Draws(self.cells, names, self.cell, self.action, n, inverse, unplaced, offered)

    def by_pair(self, name: str) -> Floats:
        """Cells by actions."""
        shape = (len(self.cells), len(self.actions))
        totals = np.bincount(self.cell * shape[1] + self.action, self.sums[name], shape[0] * shape[1])
        return totals.astype(float).reshape(shape)


def count_requests(selection: Selection) -> Counts:
    records = selection.records
    table = records.table(f"""
        SELECT task_cell, provider, provider_version, probabilities, age,
               floor({BINS_PER_DOUBLING} * log2(propensity))::SMALLINT AS weight_bin,
               sum(part.n) AS n, sum(part.n * (propensity IS NOT NULL)::INT) AS with_propensity,
               sum(part.n * (propensity >= {CERTAIN})::INT) AS certain,
               sum(part.n / CASE WHEN propensity < 1e-30 THEN 1e-30 ELSE propensity END) AS inverse,
               min(propensity) AS least, sum(part.n * (probabilities IS NOT NULL)::INT) AS listing,
               sum(part.failed) AS failed, sum(part.failed * (propensity IS NULL)::INT) AS unplaced,
               sum(evaluated) AS evaluated, sum(reviewed) AS reviewed, sum(earned) AS score, sum(scored) AS known
        FROM {_parts(selection)} part GROUP BY 1, 2, 3, 4, 5, 6
        """)
    cells = [cell for (cell,) in records.rows(f"SELECT DISTINCT task_cell FROM {table} ORDER BY ALL")]
    actions = records.rows(f"SELECT DISTINCT provider, provider_version FROM {table} ORDER BY ALL")
    groups = records.arrays(f"""
        SELECT dense_rank() OVER (ORDER BY task_cell) - 1 AS cell,
               dense_rank() OVER (ORDER BY provider, provider_version) - 1 AS action,
               age, coalesce(min(least), 1) AS least,
               {", ".join(f"coalesce(sum({name}), 0)::DOUBLE AS {name}" for name in _SUMS)}
        FROM {table} GROUP BY task_cell, provider, provider_version, age, weight_bin
    """)
    return Counts(
        cells,
        [Versioned(*action) for action in actions],
        sums={name: np.asarray(groups[name]) for name in _SUMS},
        offers=_offers(selection, table) if groups["listing"].any() else None,
        noun=selection.unit.name if selection.unit else "request",
        **{name: np.asarray(groups[name]) for name in ("cell", "action", "age", "least")},
    )


def _parts(selection: Selection) -> str:
    """SQL for the requests, with alike ones summed into one row where that is possible."""
    records, newest = selection.records, selection.order.span(selection.strata)[1]
    merges = not selection.unit and has_few_propensities(records)

    def count(condition: str, column: str | None = None) -> str:
        if column and not records.has("routing", column):
            return "0"
        return f"count_if({condition})" if merges else f"_share * ({condition})::INT"

    own = f"""
        {records.key_sql("probabilities")},
        floor({_AGES_PER_DOUBLING} * log2(greatest({newest} - {selection.order.sql}, 1)))::SMALLINT AS age,
        {count(FAILED, "failure_status")} AS failed, {count("_evaluated")} AS evaluated,
        {count(f"human_review AND NOT {FAILED}", "human_review")} AS reviewed"""
    if merges and not selection.is_weighted:
        # Cut where the audit will later value each version, so that one scan serves both.
        cuts = cuts_of(live_span(selection, a) for a in selection.actions if a.name != UNKNOWN_PROVIDER)
        table = like_requests(selection, cuts, own)
        return f"(SELECT *, known AS earned, n * (bin IS NOT NULL)::INT AS scored FROM {table})"
    total = "sum" if merges else ""
    return f"""(
        SELECT task_cell, provider, provider_version, propensity, {own}, {"count(*)" if merges else "_share"} AS n,
               {total}(_share * weight * score) AS earned,
               {total}(CASE WHEN score IS NOT NULL THEN _share * weight END) AS scored
        FROM {with_shares(selection)} {"GROUP BY ALL" if merges else ""}
    )"""


def _offers(selection: Selection, table: str) -> Offers:
    listings = f"(SELECT task_cell, age, n, provider, provider_version, probabilities FROM {table})"
    offers = selection.records.table(f"""
        SELECT task_cell, key, age, band, sum(n)::DOUBLE AS n, sum(n * value) AS chance,
               sum(n * is_chosen::INT)::DOUBLE AS chosen
        FROM {entries_sql(listings)} GROUP BY 1, 2, 3, 4
        """)
    keys = selection.records.rows(f"SELECT DISTINCT key FROM {offers} ORDER BY ALL")
    columns = selection.records.arrays(f"""
        SELECT cell, dense_rank() OVER (ORDER BY key) - 1 AS key, age, band, n, chance, chosen
        FROM {offers} JOIN (
            SELECT task_cell, dense_rank() OVER (ORDER BY task_cell) - 1 AS cell FROM {table} GROUP BY 1
        ) USING (task_cell)
    """)
    return Offers([_named(key) for (key,) in keys], **{name: np.asarray(v) for name, v in columns.items()})


def _named(key: str) -> Versioned:
    return Versioned.parse(key) if key and not key.endswith("@") else Versioned(key)
