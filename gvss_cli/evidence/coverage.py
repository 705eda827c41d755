"""Where there is evidence: task cell by provider version, holes included."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from gvss_cli.core.names import Versioned
from gvss_cli.evidence.confounding import pair_summary
from gvss_cli.evidence.selection.select import CERTAIN, Selection

# More production records than this with no propensity may be the router's own picks.
_STRAY_SHARE = 0.01


class Support(StrEnum):
    RANDOMIZED = "randomized"
    OBSERVED_NONRANDOM = "observed_nonrandom"
    TRANSFERRED = "transferred"
    PRIOR_ONLY = "prior_only"
    UNSUPPORTED = "unsupported"


@dataclass(frozen=True)
class CellCoverage:
    """`n` counts units of evidence: requests in live traffic, prompts in a suite, or those of `--unit`."""

    task_cell: str
    provider: str
    provider_version: str | None
    n: int
    support: Support
    records: int
    scored: int
    least_propensity: float | None
    exploration_debt: float
    cost: float | None = None
    latency: float | None = None
    failure_rate: float | None = None
    last_calibrated: datetime | None = None

    @property
    def action(self) -> Versioned:
        return Versioned(self.provider, self.provider_version)


def cell_coverage(selection: Selection) -> list[CellCoverage]:
    rows = selection.records.rows(f"""
        SELECT task_cell, provider, provider_version, sum(records), sum(scored), min(low),
               sum(greatest(records - with_propensity - failed, 0) * (traffic = 'production')::INT),
               sum(cost) / sum(with_cost), sum(latency) / sum(with_latency), sum(failed) / sum(records), max(latest)
        FROM {pair_summary(selection)} GROUP BY task_cell, provider, provider_version
    """)
    units = _unit_counts(selection) if selection.is_suite or selection.unit else {}
    found = {(cell, Versioned(provider, version)): rest for cell, provider, version, *rest in rows}
    cells = []
    for cell in sorted({cell for cell, _ in found}):
        for action in selection.actions:
            records, scored, least, picked, *means = found.get((cell, action), (0, 0, None, 0))
            n = units.get((cell, *action), records)
            is_drawn = least is not None and least < CERTAIN and picked <= _STRAY_SHARE * records
            support = Support.RANDOMIZED if selection.is_suite or is_drawn else Support.OBSERVED_NONRANDOM
            if not n:
                support = Support.UNSUPPORTED
            cells.append(
                CellCoverage(cell, *action, n, support, records, scored, least, (n + 1) ** -0.5, *means)
            )
    return cells


def _unit_counts(selection: Selection) -> dict[tuple[str | None, ...], int]:
    unit = f"hash({selection.unit.sql})" if selection.unit else "prompt_id"
    rows = selection.records.rows_once(f"""
        SELECT task_cell, provider, provider_version, count(DISTINCT {unit}) + count(*) - count({unit})
        FROM {selection.relation} GROUP BY task_cell, provider, provider_version
    """)
    return {row[:3]: row[3] for row in rows}
