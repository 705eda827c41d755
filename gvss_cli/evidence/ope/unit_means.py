"""A policy's weighted scores, reduced to one mean for each unit over all of its cells and providers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gvss_cli.evidence.ope.choices import Choices, with_choices
from gvss_cli.evidence.ope.weighted_groups import Log
from gvss_cli.stats.histogram import EDGES_PER_DOUBLING, SMALLEST_EDGE, Values, ratio
from gvss_cli.store.records import Records
from gvss_cli.store.sql_text import literal


@dataclass(frozen=True)
class UnitMeans:
    """`table` has a row for each unit, with its `mass` and its means. The mass is 1 unless scores were sampled.

    With w the importance weight and r the score, the means are of w, w r and r, where an unknown r is 0. Three more are
    0 where r is known, and otherwise w, 1 and min(w - 1, 0).
    """

    records: Records
    table: str

    @classmethod
    def of(cls, records: Records, log: Log, choices: Choices, offset: int = 0) -> "UnitMeans":
        assert log.parts
        terms = {
            "w": "w",
            "wr": "w * coalesce(score, 0)",
            "r": "coalesce(score, 0)",
            "unknown_w": "w * (score IS NULL)::INT",
            "unknown": "(score IS NULL)::INT",
            "unknown_loss": "least(w - 1, 0) * (score IS NULL)::INT",
        }
        means = ", ".join(f"sum(weight * {term}) / sum(weight) AS {name}" for name, term in terms.items())
        table = records.table(f"""
            SELECT sum(weight) AS mass, {means} FROM (
                SELECT _unit, weight, score, CASE WHEN _keeps_logged THEN 1
                       ELSE {offset} + _chance * numerator / greatest(coalesce(propensity, 1), 1e-30) END AS w
                FROM {with_choices(log.parts, choices)}
            ) part GROUP BY _unit
        """)
        return cls(records, table)

    @cached_property
    def _totals(self) -> tuple[int, float, float, float]:
        sums = "count(*), greatest(max(mass), 1), sum(mass * w), sum((mass * w) ^ 2)"
        return self.records.rows(f"SELECT {sums} FROM {self.table}")[0]

    @property
    def n(self) -> int:
        return self._totals[0]

    @property
    def effective_n(self) -> float:
        return float(ratio(self._totals[2] ** 2, self._totals[3]))

    def weights(self) -> Values:
        return self._binned("w")

    def products(self, centre: float, baseline: float, *, flipped: bool) -> Values:
        k, b = literal(float(centre)), literal(float(baseline))
        least = f"wr - {k} * r + {k} * unknown_loss"
        most = f"wr - {k} * r + unknown_w - {k} * unknown - {k} * unknown_loss"
        return self._binned(f"(w - {k}) * (1 - {b}) - ({most})" if flipped else f"{least} - (w - {k}) * {b}")

    def _binned(self, value: str) -> Values:
        """The units' values in bins, with masses scaled so that no unit counts more than once.

        No bin crosses an edge of the histogram, so a bin's mean can stand for its values.
        """
        columns = self.records.arrays(f"""
            SELECT sum(mass * value) / sum(mass) AS value, sum(mass) / {literal(self._totals[1])} AS mass
            FROM (SELECT mass, round({value}, 12) AS value FROM {self.table}) unit
            GROUP BY sign(unit.value),
                     floor({EDGES_PER_DOUBLING} * log2(greatest(abs(unit.value), {SMALLEST_EDGE / 2})))
        """)
        return Values(np.asarray(columns["value"]), np.asarray(columns["mass"]))
