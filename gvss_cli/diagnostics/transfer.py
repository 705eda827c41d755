"""The gap between each row's synthetic and real evidence."""

from dataclasses import dataclass
from enum import StrEnum

from gvss_cli.core.results import Json
from gvss_cli.diagnostics.drift import RowChange, RowStatus, RowTest, Sides
from gvss_cli.evidence.injections.keys import key_label
from gvss_cli.evidence.injections.rows import Identification, Row, units


class GapStatus(StrEnum):
    DIFFERS = "differs"
    UNDECIDED = "undecided"
    NO_REAL = "no_real_evidence"
    NO_SYNTHETIC = "no_synthetic_evidence"
    CLOSE = "close"


@dataclass(frozen=True)
class TransferRow:
    """`gap` is in total variation. `identification` is the real row's: synthetic evidence never gives it."""

    version: str
    table: str
    action: str
    state: str
    synthetic_n: float
    real_n: float
    gap: float | None
    gap_bound: float | None
    # How far the mean of any loss in [0, largest loss] can be from its synthetic mean.
    loss_bound: float | None
    identification: Identification
    status: GapStatus
    reason: str | None


def transfer_rows(sides: Sides, version: Json, test: RowTest, largest_loss: float) -> list[TransferRow]:
    """The baseline is synthetic, and the candidate real. Only rows with both share the error level."""
    both = {row: counts for row, counts in sides.baseline.items() if row in sides.candidate}
    changes = {c.row: c for c in test.compare(Sides(both, sides.candidate, sides.pairs), plan=False)}
    rows = sorted(sides.baseline | sides.candidate)
    return [_row(row, sides, changes.get(row), key_label(version), largest_loss) for row in rows]


def _row(row: Row, sides: Sides, change: RowChange | None, version: str, largest_loss: float) -> TransferRow:
    is_real, reason = row in sides.candidate, None
    if change:
        judged = {RowStatus.CHANGED: GapStatus.DIFFERS, RowStatus.WITHIN_MARGIN: GapStatus.CLOSE}
        status = judged.get(change.status, GapStatus.UNDECIDED)
    else:
        status = GapStatus.NO_SYNTHETIC if is_real else GapStatus.NO_REAL
        reason = f"No {'synthetic' if is_real else 'real'} record with an independent label."
    return TransferRow(
        version,
        *row,
        synthetic_n=units(sides.baseline, row),
        real_n=units(sides.candidate, row),
        gap=change.tv if change else None,
        gap_bound=change.tv_bound if change else None,
        loss_bound=largest_loss * change.tv_bound if change else None,
        identification=Identification.DIRECT if is_real else Identification.UNIDENTIFIED,
        status=status,
        reason=reason,
    )
