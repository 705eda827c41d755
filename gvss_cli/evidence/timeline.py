"""Each provider version's mean reward over time, for drawing. `changes` is what tests it."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from gvss_cli.core.names import Versioned
from gvss_cli.core.times import from_micros
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.tally import UNKNOWN_TOLERANCE
from gvss_cli.evidence.units import evidence_units

MOST_PERIODS = 60
_HOUR, _DAY = 3600, 86_400
_PERIOD_SECONDS = (60, 600, _HOUR, 6 * _HOUR, _DAY, 7 * _DAY)
# Fewer units than this in the average period would draw mostly noise.
_UNITS_WANTED = 50


@dataclass(frozen=True)
class PeriodMean:
    """`estimate` is None where too many rewards are unknown."""

    start: datetime
    n: int
    estimate: float | None


@dataclass(frozen=True)
class Series:
    action: Versioned
    first_seen: datetime
    periods: list[PeriodMean]


@dataclass(frozen=True)
class Timeline:
    period: timedelta
    series: list[Series]


def reward_timeline(selection: Selection) -> Timeline | None:
    """A period's mean is the provider's overall mean, plus how far its scores were from their cells' means.

    So a shift of traffic between easy and hard cells does not look like a change. None if nothing is dated.
    """
    times: dict[Versioned, list[int]] = {}
    for stratum in selection.strata:
        if stratum.first_time is not None and stratum.last_time is not None:
            times.setdefault(stratum.action, []).extend([stratum.first_time, stratum.last_time])
    if not times:
        return None
    seconds = (max(map(max, times.values())) - min(map(min, times.values()))) / 1e6
    units = sum(stratum.n for stratum in selection.strata) / len(times)
    period = _period_seconds(seconds, min(max(units / _UNITS_WANTED, 14), MOST_PERIODS))

    periods: dict[Versioned, list[PeriodMean]] = {}
    for provider, version, index, n, score in selection.records.rows(_means_sql(selection, period)):
        estimate = None if score is None else selection.reward.value(min(max(score, 0), 1))
        mean = PeriodMean(from_micros(index * period * 1_000_000), n, estimate)
        periods.setdefault(Versioned(provider, version), []).append(mean)
    series = [Series(action, from_micros(min(times[action])), own) for action, own in periods.items()]
    return Timeline(timedelta(seconds=period), sorted(series, key=lambda s: s.first_seen)) if series else None


def _period_seconds(span: float, most_periods: float) -> int:
    weeks = (int(span / most_periods) // _PERIOD_SECONDS[-1] + 1) * _PERIOD_SECONDS[-1]
    return next((period for period in _PERIOD_SECONDS if span / period <= most_periods), weeks)


def _means_sql(selection: Selection, period: int) -> str:
    units = evidence_units(selection, period=f"floor(epoch_us(time) / {period}e6)::BIGINT")
    return f"""
        SELECT provider, provider_version, period, sum(n)::BIGINT,
               CASE WHEN sum(known) >= {1 - UNKNOWN_TOLERANCE} * sum(weight)
                    THEN any_value(overall) + sum(earned - known * coalesce(usual, 0)) / sum(known) END
        FROM (
            SELECT *, sum(earned) OVER cell / nullif(sum(known) OVER cell, 0) AS usual,
                   sum(earned) OVER whole / nullif(sum(known) OVER whole, 0) AS overall
            FROM (
                SELECT task_cell, provider, provider_version, period, count(*) AS n, sum(weight) AS weight,
                       sum(weight * (1 - best + worst)) AS known, sum(weight * worst) AS earned
                FROM {units} WHERE period IS NOT NULL GROUP BY 1, 2, 3, 4
            ) WINDOW cell AS (PARTITION BY provider, task_cell), whole AS (PARTITION BY provider)
        ) GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
    """
