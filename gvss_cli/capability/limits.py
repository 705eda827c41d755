"""The cost cap and the latency constraint: which versions may serve which cells."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from gvss_cli.core.gate_settings import LatencyLimit, Limits
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Notes
from gvss_cli.core.text import listed
from gvss_cli.evidence.costs import Costs, cost_share, measured_by, pair_costs, slow_share
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.stats.betting import betting_lower
from gvss_cli.stats.histogram import Floats, Histogram

# With fewer timed requests, lateness must be proven, so that one slow call does not shut a provider out.
_ENOUGH_TIMED = 100
_PROOF_ERROR = 0.05
_ROUNDING = 1e-9

Place = tuple[str | None, Versioned]


@dataclass(frozen=True)
class Eligibility:
    """The limit that a version breaks, by cell. The cell None stands for those in which it has no record."""

    breaches: Mapping[Place, str | None] = field(default_factory=dict)
    # For a version that never logged what a limit measures, the name of that.
    unchecked: Mapping[Versioned, str] = field(default_factory=dict)

    def breach(self, cell: str | None, action: Versioned) -> str | None:
        return self.breaches.get((cell, action), self.breaches.get((None, action)))


def eligibility(selection: Selection, limits: Limits, notes: Notes) -> Eligibility:
    """A limit must hold on all of a version's calls, and on those since its cost or latency last changed.

    The latest calls alone would not do: they may be an outage's, or lack the cell that is dear.
    """
    if not limits:
        return Eligibility()
    seconds = limits.max_latency.seconds if limits.max_latency else None
    measures, sums = {"cost": limits.max_cost, "latency": seconds}, _sums(pair_costs(selection, seconds))
    unchecked: dict[Versioned, str] = {}
    for column, (name, limit) in zip((0, 2), measures.items(), strict=True):
        unknown = [action for action in selection.actions if not sums[None, action][column]]
        if unknown and limit is not None:
            unchecked |= dict.fromkeys(unknown, name)
            notes.warn(
                "limit_unchecked",
                f"No {name} is logged for {listed(unknown)}, so that limit rules nothing out, and no gain can be "
                f"proven within it. Log `{name}`.",
            )
    breaches = _breaches(sums, limits)
    if since := _last_changes(selection, measures, notes):
        for place, breach in _breaches(_sums(pair_costs(selection, seconds, since)), limits).items():
            if breach and not breaches[place]:
                breaches[place] = f"since it last changed, {breach}"
    return Eligibility(breaches, unchecked)


def _sums(costs_of: Mapping[tuple[str, Versioned], Costs]) -> dict[Place, Floats]:
    sums: dict[Place, Floats] = defaultdict(lambda: np.zeros(4))
    for (name, action), costs in costs_of.items():
        totals = [
            costs.priced,
            costs.priced * (costs.cost or 0),
            costs.timed,
            costs.timed * (costs.late_share or 0),
        ]
        for place in (name, None):
            sums[place, action] += totals
    return sums


def _breaches(sums: Mapping[Place, Floats], limits: Limits) -> dict[Place, str | None]:
    """A version is judged by its own records in the cell, or by all of its records where those say nothing."""
    breaches = {}
    for (cell, action), own in sums.items():
        whole = sums[None, action]
        prices, times = (own if own[0] else whole)[:2], (own if own[2] else whole)[2:]
        breaches[cell, action] = _over_cap(limits.max_cost, *prices) or _too_slow(limits.max_latency, *times)
    return breaches


def _last_changes(
    selection: Selection, limits: Mapping[str, float | None], notes: Notes
) -> dict[tuple[str, Versioned], datetime]:
    # It brings the test for change with it, which only a command with limits needs.
    from gvss_cli.changes.present import limit_since

    since: dict[tuple[str, Versioned], datetime] = {}
    for name, limit in limits.items():
        if limit is None:
            continue
        # Twice the cap puts it in the middle of a score's range.
        measure = cost_share(2 * limit or 1.0) if name == "cost" else slow_share(limit)
        measured = measured_by(measure, selection, known_only=True)
        alpha = _PROOF_ERROR / len(selection.actions)
        starts = {action: limit_since(measured, action, alpha) for action in selection.actions}
        if days := {action: day for action, day in starts.items() if day}:
            since |= {(name, action): day for action, day in days.items()}
            changed = listed([f"{action} around {day:%Y-%m-%d}" for action, day in days.items()])
            notes.warn(
                "limit_since_change",
                f"The {name} changed for {changed}. Its limit must hold both since then and over the whole log. "
                f"To judge the recent calls alone, use --since {max(days.values()):%Y-%m-%d}.",
            )
    return since


def _over_cap(cap: float | None, priced: float, total: float) -> str | None:
    if cap is None or not priced or total / priced <= cap * (1 + _ROUNDING):
        return None
    return f"its mean cost of {total / priced:.4g} is above the cap of {cap:g}"


def _too_slow(limit: LatencyLimit | None, timed: float, late: float) -> str | None:
    if limit is None or late <= (1 - limit.share + _ROUNDING) * timed:
        return None
    allowed = 1 - limit.share
    if timed < _ENOUGH_TIMED and betting_lower(Histogram.binary(late, timed), _PROOF_ERROR) <= allowed:
        return None
    return f"{1 - late / timed:.1%} of its calls take at most {limit.seconds:g} s, and {limit.share:.1%} must"
