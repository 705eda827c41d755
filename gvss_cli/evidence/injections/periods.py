"""Injection records by period: by day, or by commit where there are no days."""

from dataclasses import dataclass

from gvss_cli.evidence.conditions import Condition
from gvss_cli.evidence.injections.counts import Injections
from gvss_cli.evidence.injections.rows import Tally
from gvss_cli.stats.scan import PERIOD_SECONDS


@dataclass(frozen=True)
class Periods:
    """Gives each record a period's number. A record with no time has no day."""

    _number: str

    def starting(self, first: int) -> Condition:
        return Condition(f"{self._number} >= {first}")

    def tallies(self, injections: Injections, condition: Condition) -> dict[int | None, Tally]:
        return injections.among(condition).tallies(self._number)

    def share_a_unit(self, injections: Injections, condition: Condition) -> bool:
        query = f"""
            SELECT 1 FROM injection WHERE {condition} AND {injections.unit_sql} IS NOT NULL
            GROUP BY {injections.unit_sql} HAVING min({self._number}) < max({self._number}) LIMIT 1
        """
        return bool(injections.records.rows(query))


DAYS = Periods(f"floor(epoch(time) / {PERIOD_SECONDS})::BIGINT")


def commits_from(first: int) -> Periods:
    """The earlier commits count as part of the first."""
    return Periods(f"greatest(_commit, {first})")
